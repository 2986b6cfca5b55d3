"""Temporary storage for records that cannot be converted until all files are read."""

import marshal
from tempfile import SpooledTemporaryFile
from typing import Any
from weakref import finalize

MAX_MEMORY_BYTES = 32 << 20
type SpoolLocation = tuple[int, int]  # the offset and size of a value, in bytes


class Spool:
    """An append-only store of JSON values that spills to disk above `MAX_MEMORY_BYTES`."""

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(MAX_MEMORY_BYTES)  # noqa: SIM115
        finalize(self, self._file.close)

    def write_value(self, value: Any) -> SpoolLocation:
        """Append `value`; return its offset and size."""
        return self._file.seek(0, 2), self._file.write(marshal.dumps(value))

    def read_value(self, location: SpoolLocation) -> Any:
        self._file.seek(location[0])
        return marshal.loads(self._file.read(location[1]))
