"""Encode calls as JSON lines, each with only the values that earlier lines lack.

A line is `[start, fields, values]`, and its values have the pool indexes from `start` on. Journals
and exports both consist of such lines, so later releases must be able to read them.
"""

import zlib
from typing import Any, NamedTuple

from context_lab.capture import CapturedCall
from context_lab.capture.request_parser import REQUEST_PARSER
from context_lab.core import Call, Json, LinkedSequence
from context_lab.core.json_codec import dump_compact_json, parse_json_at
from context_lab.storage.serialization import deserialize_call, serialize_call
from context_lab.storage.value_pool import PoolDecoder, ValuePool

_MISSING_VALUE = object()
_ENTRY_ORDER = ("settings", "kernel", "trace")  # the stored order of the `entry` list
MAX_MISSING_VALUES = 10_000_000


class IngestEntry(NamedTuple):
    """A call to be stored, with its metadata."""

    call: Call
    settings: str = "{}"  # the counting settings of the recording lab, as JSON
    kernel: str | None = None  # the process that recorded or imported the call
    trace: str | None = None  # the trace id, if it is already assigned


def get_ingest_order(entry: IngestEntry) -> float:
    """Return a sort key that orders recorded calls by time, and keeps the order of a log."""
    return 0.0 if entry.call.labels.source else entry.call.time or 0.0


class LineEncoder:
    """Encodes the lines of one journal segment or export."""

    def __init__(self) -> None:
        self.pool = ValuePool(REQUEST_PARSER.serialize_value)
        self.line_count = 0
        self._written_value_count = 0

    def encode_line(self, call: Call | None, fields: Json) -> bytes:
        """Return one line with `fields`, `call` and the values that `call` adds to the pool."""
        if call:
            fields = {**fields, "call": serialize_call(call, self.pool)}
        start, self._written_value_count = self._written_value_count, len(self.pool.keys)
        self.line_count += 1
        text = f"[{start},{dump_compact_json(fields)},[{','.join(self.pool.keys[start:])}]]"
        return text.encode("utf-8", "backslashreplace")


class LineDecoder:
    """Decodes the lines of one journal segment or export.

    A missing line loses only its own call and the calls that refer to its values.
    """

    def __init__(self) -> None:
        self._values: list[Any] = []
        self._decoder = PoolDecoder(self._values)
        self._has_gaps = False

    def decode_line(self, line: list[Any]) -> IngestEntry | None:
        """Return the entry of `line`, if any. Raises LookupError if its values are missing."""
        start, fields, new_values = line
        if start < len(self._values):  # decoded lists may contain the values that are replaced
            self._decoder = PoolDecoder(self._values)
        missing_count = min(start - len(self._values), MAX_MISSING_VALUES)
        self._has_gaps = self._has_gaps or missing_count > 0
        self._values += [_MISSING_VALUE] * missing_count
        self._values[start:] = new_values
        if "call" not in fields:
            return None
        call = deserialize_call(fields["call"], self._decoder)
        if self._has_gaps and _has_missing_values(call):
            raise LookupError(call.id)
        metadata = dict(zip(_ENTRY_ORDER, fields["entry"], strict=False))
        return IngestEntry(CapturedCall(call, fields.get("body")).call, **metadata)


def _has_missing_values(call: Call) -> bool:
    bodies = (call.body, call.labels.before_body or {}, call.response or {})
    return any(
        item is _MISSING_VALUE
        for body in bodies
        for value in body.values()
        for item in (value if isinstance(value, list | LinkedSequence) else [value])
    )


def add_checksum(line: bytes) -> bytes:
    """Return `line` with its CRC-32, between newlines that isolate it from a partial line."""
    return b"\n%08x%s\n" % (zlib.crc32(line), line)


class SegmentContents(NamedTuple):
    """The decoded calls and notes of a journal segment."""

    entries: list[IngestEntry]
    notes: list[list[Any]]
    corrupt_line_count: int


class SegmentDecoder:
    """Decodes journal segments.

    A segment begins by repeating its conversation. A value whose text was in the previous batch
    becomes the same object again, so that ingest identifies the old messages without reading them.
    """

    def __init__(self) -> None:
        self._previous_values: dict[str, Any] = {}
        self._values: dict[str, Any] = {}

    def start_batch(self) -> None:
        """Release the values that the last batch with any values did not contain."""
        if self._values:
            self._previous_values, self._values = self._values, {}

    def decode_segment(self, data: bytes) -> SegmentContents:
        """Decode the segment `data`, skipping and counting its corrupt lines."""
        entries, notes, corrupt_line_count, decoder = [], [], 0, LineDecoder()
        for checked_line in filter(None, data.split(b"\n")):
            try:
                line = self._parse_line(_verify_checksum(checked_line))
                entry = decoder.decode_line(line)
            except LookupError, ValueError:
                corrupt_line_count += 1
                continue
            notes += line[1].get("notes", ())
            if entry:
                entries.append(entry)
        return SegmentContents(entries, notes, corrupt_line_count)

    def _parse_line(self, text: str) -> list[Any]:
        start, offset = parse_json_at(text, len("["))
        fields, offset = parse_json_at(text, offset + len(","))
        values = []
        offset += len(",[")
        while text[offset] != "]":
            value, end = parse_json_at(text, offset)
            values.append(self._intern_value(text[offset:end], value))
            offset = end + len(",")
        return [start, fields, values]

    def _intern_value(self, source: str, value: Any) -> Any:
        """Return the earlier object that was parsed from `source`, or else `value`.

        `Call.request` exposes that object, so it is reused only if it still equals `value`.
        """
        cached = self._values.get(source, self._previous_values.get(source, value))
        interned = self._values[source] = cached if cached == value else value
        return interned


def _verify_checksum(checked_line: bytes) -> str:
    """Return `checked_line` without its checksum. Raises ValueError if that is wrong."""
    checksum, line = checked_line[:8], checked_line[8:]
    if not line or checksum != b"%08x" % zlib.crc32(line):
        raise ValueError("The checksum of a journal line is wrong.")
    return line.decode()
