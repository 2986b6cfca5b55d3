"""Finds log files, and opens plain, gzip and zip files as text."""

import gzip
import io
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

from context_lab.errors import BadInput
from context_lab.importers.context import ImportContext

GZIP_SIGNATURE = b"\x1f\x8b"
ZIP_SIGNATURE = b"PK\x03\x04"
MAX_COMPRESSION_RATIO = 500  # logs reach 5 to 100; decompression bombs reach deflate's 1,030
RATIO_EXEMPT_BYTES = 32 << 20  # the ratio is not checked below this size


def find_files(path: Path) -> list[Path]:
    """Return `path` if it is a file, else the files under it, except hidden ones.

    Hidden files and directories contain other programs' state.
    """
    if not path.exists():
        raise BadInput(f"There is no file or directory {path}.")
    if not path.is_dir():
        return [path]
    paths: list[Path] = []
    for directory, subdirectories, names in os.walk(path):
        subdirectories[:] = sorted(name for name in subdirectories if not name.startswith("."))
        paths += (Path(directory, name) for name in sorted(names) if not name.startswith("."))
    return [file for file in paths if file.is_file()]


def open_text_streams(
    path: Path, context: ImportContext, on_bytes_read: Callable[[int], object]
) -> Iterator[IO[str]]:
    """Yield the file at `path` as a text stream, or one stream per member of a zip archive."""
    with (
        _ByteCountingFile(path, on_bytes_read) as counting_file,
        io.BufferedReader(counting_file) as file,
    ):
        signature = file.peek(4)[:4]
        if signature == ZIP_SIGNATURE:
            yield from _open_zip_members(file, counting_file, context)
        elif signature.startswith(GZIP_SIGNATURE):
            stream = _DecompressedStream(gzip.GzipFile(fileobj=file), counting_file, context)
            yield _open_as_text(io.BufferedReader(stream))
        else:
            yield _open_as_text(file)


def _open_zip_members(
    file: IO[bytes], counting_file: _ByteCountingFile, context: ImportContext
) -> Iterator[IO[str]]:
    try:
        with zipfile.ZipFile(file) as archive:
            for member in archive.infolist():
                if not member.is_dir() and not member.filename.startswith("__MACOSX/"):
                    stream = _DecompressedStream(archive.open(member), counting_file, context)
                    yield _open_as_text(io.BufferedReader(stream))
    except (zipfile.BadZipFile, RuntimeError, ValueError) as error:
        raise BadInput(f"the zip archive cannot be read ({error})") from error


def _open_as_text(file: IO[bytes]) -> IO[str]:
    return io.TextIOWrapper(file, encoding="utf-8-sig", errors="surrogateescape")


class _ByteCountingFile(io.FileIO):
    """A file that counts the bytes read from it, and their size after decompression."""

    def __init__(self, path: Path, on_bytes_read: Callable[[int], object]):
        super().__init__(path)
        self.on_bytes_read = on_bytes_read
        self.compressed_size = self.decompressed_size = 0

    def readinto(self, buffer: Any, /) -> int:
        size = super().readinto(buffer) or 0
        self.compressed_size += size
        self.on_bytes_read(size)
        return size


class _DecompressedStream(io.RawIOBase):
    """A decompressed stream that ends at corrupt data and rejects decompression bombs."""

    def __init__(self, stream: Any, counting_file: _ByteCountingFile, context: ImportContext):
        self.stream, self.counting_file, self.context = stream, counting_file, context

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any, /) -> int:
        try:
            data = self.stream.read1(len(buffer))
        except EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile:
            self.context.report_problem(
                "the compressed data is damaged or ends early; the rest is not read"
            )
            self.stream, data = io.BytesIO(), b""
        self.counting_file.decompressed_size += len(data)
        max_size = MAX_COMPRESSION_RATIO * self.counting_file.compressed_size
        if self.counting_file.decompressed_size > max(max_size, RATIO_EXEMPT_BYTES):
            raise BadInput(f"it unpacks to over {MAX_COMPRESSION_RATIO} times its size, the limit")
        buffer[: len(data)] = data
        return len(data)
