"""Streams the values of JSON Lines, or of a JSON document of any size."""

import json
import re
from collections.abc import Callable, Iterator
from typing import IO, Any

from context_lab.core import Json
from context_lab.core.json_codec import parse_json_at
from context_lab.errors import BadInput
from context_lab.importers.context import ImportContext
from context_lab.importers.normalize.values import MAX_DEPTH, exceeds_max_depth

MAX_RECORD_LENGTH = 128_000_000  # characters; providers refuse requests of over 50 MB
MAX_UNSPLIT_LENGTH = 8_000_000  # a larger object is read member by member
CHUNK_LENGTH = 1 << 18  # characters per read
END_OF_LIST = object()  # yielded after the last item of an array
INVALID_VALUE = object()  # yielded for a value that was skipped

_SEPARATORS = re.compile(r"[\s,\ufeff]*")  # extra and missing commas are tolerated
# The "surrogateescape" error handler decodes an invalid byte to one of these.
_UNDECODABLE_BYTE = re.compile("[\udc80-\udcff]")
_TOO_LARGE = object()


class _InvalidJsonError(Exception):
    """The text at the current position is not a usable JSON value."""


class JsonStreamReader:
    """Yields each value, `INVALID_VALUE` for a skipped one, and `END_OF_LIST` after an array.

    A top-level array is yielded item by item. So is a member of a large object, if `is_container`
    returns true for the preceding members and its key.
    """

    def __init__(
        self, file: IO[str], context: ImportContext, is_container: Callable[[Json, str], bool]
    ):
        self.file, self.context, self.is_container = file, context, is_container
        self.buffer, self.position, self.line_number = "", 0, 1
        self.is_at_eof = self.has_undecodable_bytes = False

    def __iter__(self) -> Iterator[Any]:
        while self._peek_character():
            try:
                yield from self._read_value(0)
            except _InvalidJsonError as error:
                yield self._skip_invalid_value(error, indent="")

    def _read_value(self, depth: int, *, in_list: bool = False) -> Iterator[Any]:
        first_character = self._peek_character()
        if depth > MAX_DEPTH:
            raise _InvalidJsonError(f"it is nested over {MAX_DEPTH} deep, the limit")
        self.context.line_number = self.line_number
        if first_character == "[" and not in_list:
            yield from self._read_array(depth + 1)
            return
        max_length = MAX_UNSPLIT_LENGTH if first_character == "{" else MAX_RECORD_LENGTH
        if (value := self._read_complete_value(max_length)) is _TOO_LARGE:
            yield from self._read_object_members(depth + 1)
        else:
            yield value

    def _read_array(self, depth: int) -> Iterator[Any]:
        self._advance_to(self.position + 1)
        try:
            while self._peek_character() != "]":
                yield from self._read_array_item(depth)
            self._advance_to(self.position + 1)
        except _InvalidJsonError:
            yield END_OF_LIST
            raise
        yield END_OF_LIST

    def _read_array_item(self, depth: int) -> Iterator[Any]:
        """Read one item. If items start on their own lines, recover from an invalid one."""
        indent = self.buffer[max(0, self.position - 80) : self.position].rpartition("\n")[2]
        try:
            yield from self._read_value(depth, in_list=True)
        except _InvalidJsonError as error:
            if indent.strip() or not self._peek_character():
                raise
            yield self._skip_invalid_value(error, indent)
            if not self._peek_character():
                self.buffer, self.position = "]", 0  # skipping consumed the closing bracket

    def _read_object_members(self, depth: int) -> Iterator[Any]:
        self._advance_to(self.position + 1)
        members: Json = {}
        start_offset = self.context.character_offset
        while self._peek_character() != "}":
            key = self._read_key()
            if self.is_container(members, key) and self._peek_character() in ("[", "{"):
                members[key] = []
                yield from self._read_value(depth)
                start_offset = self.context.character_offset
            else:
                members[key] = self._read_complete_value(MAX_RECORD_LENGTH)
                self._check_record_length(self.context.character_offset - start_offset)
        self._advance_to(self.position + 1)
        yield members

    def _read_key(self) -> str:
        key = self._read_complete_value(MAX_RECORD_LENGTH)
        if not isinstance(key, str) or self._peek_character() != ":":
            raise _InvalidJsonError("it is not valid JSON")
        self._advance_to(self.position + 1)
        self._peek_character()
        return key

    def _read_complete_value(self, max_length: int) -> Any:
        """Return the next value, or `_TOO_LARGE` if it is longer than `max_length`."""
        while (decoded := self._try_decode()) is None:
            size = len(self.buffer) - self.position
            self._check_record_length(size)
            if size > max_length:
                return _TOO_LARGE
            self._fill_buffer(min(3 * size, max_length + 1 - size))
        value, end = decoded
        if self.has_undecodable_bytes and _UNDECODABLE_BYTE.search(self.buffer, self.position, end):
            raise _InvalidJsonError("it is not UTF-8 text")
        # Each nesting level takes two brackets, so a shorter value cannot be too deep.
        if end - self.position > 2 * MAX_DEPTH and exceeds_max_depth(value):
            raise _InvalidJsonError(f"it is nested over {MAX_DEPTH} deep, the limit")
        self._advance_to(end)
        return value

    def _try_decode(self) -> tuple[Any, int] | None:
        """Return the next value and its end offset, or None if more input is needed."""
        try:
            value, end = parse_json_at(self.buffer, self.position)
        except json.JSONDecodeError as error:
            # An error in the last 10 characters may be a token that the buffer's end splits.
            is_truncated = error.msg.startswith("Unterminated") or error.pos > len(self.buffer) - 10
            if is_truncated and not self.is_at_eof:
                return None
            if self.buffer.startswith("{\n", self.position):
                line_count = self.buffer.count("\n", self.position, error.pos)
                self.context.line_number = self.line_number + line_count
            raise _InvalidJsonError(self._describe_error(error)) from None
        except RecursionError:
            raise _InvalidJsonError(f"it is nested over {MAX_DEPTH} deep, the limit") from None
        except ValueError:
            raise _InvalidJsonError("it has a number too long to read") from None
        return (value, end) if end < len(self.buffer) or self.is_at_eof else None

    def _describe_error(self, error: json.JSONDecodeError) -> str:
        if _UNDECODABLE_BYTE.match(self.buffer, error.pos):
            return "it is not UTF-8 text"
        if error.msg.startswith("Unterminated") or error.pos >= len(self.buffer):
            return "it is incomplete: the file is cut short or still being written"
        return f"it is not valid JSON ({error.msg.removesuffix(' at')})"

    def _check_record_length(self, length: int) -> None:
        if length > MAX_RECORD_LENGTH:
            raise BadInput(f"a record is over {MAX_RECORD_LENGTH // 10**6} MB, the limit")

    def _skip_invalid_value(self, error: _InvalidJsonError, indent: str) -> object:
        """Report `error`, and advance to the next line that starts a value at `indent`."""
        self.context.report_problem(f"skipped a record: {error}")
        value_start = re.compile(rf"\n{indent}(?=[\[{{])")
        while not (match := value_start.search(self.buffer, self.position)) and not self.is_at_eof:
            self._advance_to(max(self.position, len(self.buffer) - len(indent) - 1))
            self._fill_buffer()
        self._advance_to(match.end() if match else len(self.buffer))
        return INVALID_VALUE

    def _peek_character(self) -> str:
        """Skip white space and commas; return the next character, or "" at the end of the file."""
        while True:
            if separators := _SEPARATORS.match(self.buffer, self.position):
                self._advance_to(separators.end())
            if self.position < len(self.buffer) or self.is_at_eof:
                return self.buffer[self.position : self.position + 1]
            self._fill_buffer()

    def _advance_to(self, position: int) -> None:
        self.line_number += self.buffer.count("\n", self.position, position)
        self.context.character_offset += position - self.position
        self.position = position

    def _fill_buffer(self, min_length: int = 0) -> None:
        chunk = self.file.read(max(min_length, CHUNK_LENGTH))
        if chunk and not chunk.endswith("\n"):
            # Complete the last line, so that it is parsed only once.
            chunk += self.file.readline(4 * CHUNK_LENGTH)
        self.is_at_eof = not chunk
        if not (self.has_undecodable_bytes or chunk.isascii()):
            self.has_undecodable_bytes = not _is_valid_unicode(chunk)
        self.buffer, self.position = self.buffer[self.position :] + chunk, 0


def _is_valid_unicode(text: str) -> bool:
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True
