"""The base class of log formats. Subclasses in `formats/` are discovered automatically."""

from collections.abc import Iterable
from pathlib import Path
from typing import ClassVar

from context_lab.core import Call, Json
from context_lab.importers.context import ImportContext


class Importer:
    """Converts the records of one log format to calls. One instance serves a whole import."""

    name: ClassVar[str]  # identifies the format in error messages
    container_keys: ClassVar[tuple[str, ...]] = ()  # keys under which a file nests its records
    rank: ClassVar[int] = 0  # a less specific format has a higher rank and is tried later

    def __init__(self, context: ImportContext):
        self.context = context

    @staticmethod
    def find_related_files(path: Path) -> list[Path]:
        """Return the other files that belong to the log at `path`."""
        return []

    def can_import(self, record: Json) -> bool:
        """Return whether `record` is in this format."""
        raise NotImplementedError

    def import_record(self, record: Json) -> Iterable[Call]:
        """Return the calls that `record` completes. An exception is reported as a problem."""
        raise NotImplementedError

    def finish_list(self) -> Iterable[Call]:
        """Return the calls that are complete when a JSON array of records ends."""
        return ()

    def finish_file(self) -> Iterable[Call]:
        """Return the calls that are complete when a file ends."""
        return ()

    def finish_import(self) -> Iterable[Call]:
        """Return the calls that are complete only after every file has been read."""
        return ()


# Raised while reading a record that has a missing field or a field of the wrong type.
MALFORMED_RECORD_ERRORS = (
    AttributeError,
    LookupError,
    TypeError,
    ValueError,
    ArithmeticError,
    RecursionError,
)
