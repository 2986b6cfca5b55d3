"""Append-only files that hold calls and notes until they are ingested into DuckDB.

Each process appends lines to its own segment. The process that has locked the DuckDB file seals
segments by renaming them, ingests them and deletes them. After each append, a writer checks that
its segment has not been renamed, and otherwise writes the line again in a new segment. No line can
therefore be missed, a writer waits for no lock, and no process needs to know which others are
alive.
"""

import os
import tempfile
import threading
import time
from collections import deque
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from io import FileIO
from pathlib import Path
from typing import Any

from context_lab.capture import CapturedCall, get_kernel_id
from context_lab.capture.warnings import WarningEmitter
from context_lab.core import Call, Json
from context_lab.storage.journal_format import IngestEntry, LineEncoder, add_checksum
from context_lab.storage.paths import create_private_directory
from context_lab.storage.serialization import serialize_call

MAX_SEGMENT_LINES = 500  # bounds the memory of both the writer and the reader
MAX_BUFFERED_BYTES = 64_000_000  # of lines that could not be written to disk
DISK_RETRY_LINES = 50  # lines to buffer before the next attempt to write to disk
OPEN_SUFFIX, SEALED_SUFFIX = ".open", ".sealed"
_APPEND_FLAGS = os.O_WRONLY | os.O_APPEND | getattr(os, "O_BINARY", 0)


class JournalWriter:
    """Appends this process's lines. After a disk error it buffers them, and never raises."""

    def __init__(self, directory: Path, warnings: WarningEmitter) -> None:
        self.directory, self._warnings = directory, warnings
        self._file: FileIO | None = None
        self._segment_time_ns = 0
        self.reset_state()

    def reset_state(self) -> None:
        """Discard all in-memory state and start a new segment, as a forked child must."""
        self._lock, self._is_appending = threading.RLock(), False
        self._queue: deque[tuple[CapturedCall | None, Json]] = deque()
        self.buffered_segments: dict[str, bytearray] = {}
        self._last_call: Call | None = None
        self._start_segment()

    def __del__(self) -> None:
        self._close_file()

    def _start_segment(self) -> None:
        self._close_file()
        # The clock of Windows ticks only 64 times a second.
        self._segment_time_ns = max(time.time_ns(), self._segment_time_ns + 1)
        self._segment_name = f"{self._segment_time_ns:020}-{get_kernel_id()}"
        self._segment_path = os.path.join(self.directory, self._segment_name + OPEN_SUFFIX)
        self._encoder, self._has_new_data = LineEncoder(), False

    def append_entry(self, entry: IngestEntry) -> None:
        """Append the call of `entry` with its metadata."""
        self.append_line(
            CapturedCall(entry.call), entry=(entry.settings, entry.kernel, entry.trace)
        )

    def append_line(self, captured: CapturedCall | None, **fields: Any) -> None:
        """Append one line with `fields` and, if supplied, the call of `captured`."""
        self._queue.append((captured, fields))
        with self._lock:
            if self._is_appending:  # the garbage collector closed a stream during an append
                return
            self._is_appending = True
            try:
                while self._queue:
                    self._write_or_buffer(*self._queue.popleft())
            except BaseException:
                self._start_segment()  # the pool may refer to values that were never written
                raise
            finally:
                self._is_appending = False

    def preload_segment(self) -> None:
        """Start a segment with the latest call's messages, so that the next append is short."""
        with self._lock:
            if (
                self._last_call
                and not os.path.exists(self._segment_path)
                and not self.buffered_segments
            ):
                self._start_segment()
                serialize_call(self._last_call, self._encoder.pool)
                self.append_line(None)
            # only once, because another process may erase the conversation
            self._last_call = None

    def close_segment(self) -> None:
        """Drop the latest call from memory, and delete a segment that was only preloaded."""
        with self._lock:
            self._last_call = None
            self._close_file()
            if not self._has_new_data:
                with suppress(OSError):
                    os.unlink(self._segment_path)
                self._start_segment()

    def has_new_data(self, name: str) -> bool:
        """Return whether the segment `name` may hold more than preloaded messages."""
        return self._has_new_data or name != self._segment_name + OPEN_SUFFIX

    def seal_segments(self, skipped_names: Container[str]) -> Iterator[tuple[str, bytes]]:
        """Seal the segments of all processes, and yield each name and content, oldest first."""
        with self._lock:  # so that no line of this process is written twice
            if self._segment_name in self.buffered_segments:
                self._start_segment()
            buffered = dict(self.buffered_segments)
            self._close_file()
            for name in list_segments(self.directory):
                if name.endswith(OPEN_SUFFIX):
                    path = self.directory / name
                    with suppress(OSError):  # on Windows, while its writer is appending
                        os.rename(path, path.with_suffix(SEALED_SUFFIX))
        for name in sorted([*list_segments(self.directory), *buffered]):
            if name in skipped_names or name.endswith(OPEN_SUFFIX):
                continue
            if name in buffered:
                yield name, bytes(buffered[name])
                continue
            with suppress(FileNotFoundError, PermissionError):  # it is being deleted
                yield name, _read_segment_file(self.directory / name)

    def persist_buffered(self) -> None:
        """Write the in-memory segments to disk as sealed files, as far as there is space."""
        with self._lock, suppress(OSError):
            if self._segment_name in self.buffered_segments:
                self._start_segment()
            for name, data in list(self.buffered_segments.items()):
                create_private_directory(self.directory)
                with tempfile.TemporaryDirectory(prefix="new-", dir=self.directory) as directory:
                    staged = Path(directory, name)
                    staged.touch(0o600)
                    staged.write_bytes(data)
                    staged.rename(self.directory / f"{name}{SEALED_SUFFIX}")
                self.buffered_segments.pop(name, None)

    def delete_segments(self, names: Iterable[str]) -> set[str]:
        """Delete the segments `names`, and return those that could not be deleted.

        Windows cannot delete a file that is being read.
        """
        undeleted_names = set()
        for name in names:
            try:
                if self.buffered_segments.pop(name, None) is None:
                    (self.directory / name).unlink(missing_ok=True)
            except PermissionError:
                undeleted_names.add(name)
        return undeleted_names

    def _write_or_buffer(self, captured: CapturedCall | None, fields: Json) -> None:
        if self._encoder.line_count >= MAX_SEGMENT_LINES or (
            self._segment_name in self.buffered_segments
            and self._encoder.line_count >= DISK_RETRY_LINES
        ):
            self._start_segment()
        if self._segment_name not in self.buffered_segments:
            try:
                while not self._write_line(self._encode_line(captured, fields)):
                    self._start_segment()
                return
            except OSError as error:
                if self._encoder.line_count <= 1:  # or each retry would leave an empty segment
                    self._close_file()
                    with suppress(OSError):
                        os.unlink(self._segment_path)
                self._start_segment()
                self._warnings.warn_once(
                    "disk",
                    f"Cannot write in {self.directory.parent} ({error.strerror}), so new calls "
                    "stay in memory. Free some space, or set CONTEXT_LAB_DB to another folder.",
                )
        self._buffer_line(self._encode_line(captured, fields))

    def _encode_line(self, captured: CapturedCall | None, fields: Json) -> bytes:
        self._has_new_data = self._has_new_data or bool(captured or fields)
        if captured is None:
            return add_checksum(self._encoder.encode_line(None, fields))
        self._last_call = captured.unparsed_call
        fields = {**fields, "body": captured.response_text}
        return add_checksum(self._encoder.encode_line(captured.unparsed_call, fields))

    def _write_line(self, line: bytes) -> bool:
        """Write `line`, and return whether its segment is still unsealed."""
        if self._file is None and not self._open_file():
            return False
        assert self._file
        written_count = 0
        try:
            while written_count < len(line):
                written_count += self._file.write(line[written_count:])
        except OSError:
            self._file.truncate(os.fstat(self._file.fileno()).st_size - written_count)
            raise
        finally:
            if os.name == "nt":  # Windows cannot rename an open file
                self._close_file()
        return os.access(self._segment_path, os.F_OK)

    def _open_file(self) -> bool:
        is_first_line = self._encoder.line_count == 1
        if is_first_line:
            create_private_directory(self.directory)
        flags = _APPEND_FLAGS | os.O_CREAT if is_first_line else _APPEND_FLAGS
        try:
            self._file = FileIO(os.open(self._segment_path, flags, 0o600), "a")
        except FileNotFoundError, PermissionError:
            if is_first_line:
                raise
        return self._file is not None

    def _close_file(self) -> None:
        if self._file:
            self._file.close()
        self._file = None

    def _buffer_line(self, line: bytes) -> None:
        self.buffered_segments.setdefault(self._segment_name, bytearray()).extend(line)
        while (
            sum(map(len, self.buffered_segments.values())) > MAX_BUFFERED_BYTES
            and len(self.buffered_segments) > 1
        ):
            del self.buffered_segments[next(iter(self.buffered_segments))]
            self._warnings.warn_once(
                "buffer overflow",
                f"Calls that cannot be written in {self.directory.parent} exceed "
                f"{MAX_BUFFERED_BYTES:,} bytes of memory, so the oldest of them are being "
                "discarded. Free some space, or set CONTEXT_LAB_DB to another directory.",
            )


def list_segments(directory: Path) -> list[str]:
    """Return the names of the segments in `directory`, oldest first."""
    try:
        return sorted(
            name for name in os.listdir(directory) if name.endswith((OPEN_SUFFIX, SEALED_SUFFIX))
        )
    except OSError:
        return []


def _read_segment_file(path: Path) -> bytes:
    data = path.read_bytes()
    if data and not data.endswith(b"\n"):  # its writer may be in the middle of a line
        time.sleep(0.05)
        return path.read_bytes()
    return data
