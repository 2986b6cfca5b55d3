"""A private copy of a lab's database, read while the file is locked or unwritable."""

import shutil
import subprocess
import sys
import tempfile
import weakref
from contextlib import suppress
from pathlib import Path

from context_lab.core import hash_texts
from context_lab.storage import database_file
from context_lab.storage.database import Database
from context_lab.storage.database_errors import (
    DatabaseUnavailableError,
    UnavailableReason,
)

LOCK_TIMEOUT_SECONDS = 1.0  # other processes lock an unwritable file to retry their writes


def get_snapshot_prefix(path: Path) -> str:
    """Return the name prefix of the temporary directories that hold snapshots of `path`."""
    return f"context-lab-{hash_texts(str(path))[:12]}-"


class DatabaseSnapshot:
    """A copy of the database at `path`, which is unavailable for `reason`.

    Journal segments are ingested into it but not deleted, so that the database gets them later. It
    is a temporary file if possible, or else in memory. If the database cannot be read at all, the
    snapshot is empty and `is_complete` is False.
    """

    def __init__(
        self, path: Path, reason: UnavailableReason, *, allow_temporary_file: bool
    ) -> None:
        self.file_version = database_file.get_file_version(path)
        self.ingested_segments: set[str] = set()
        self.is_complete = True
        self._remove_directory: weakref.finalize[..., DatabaseSnapshot] | None = None
        if allow_temporary_file:
            with suppress(OSError, subprocess.SubprocessError, DatabaseUnavailableError):
                self.db = self._copy_to_file(path, reason)
                return
            self._remove_files()
        try:
            timeout = LOCK_TIMEOUT_SECONDS if reason == UnavailableReason.UNWRITABLE else 0
            self.db = database_file.retry_while_busy(
                lambda: database_file.copy_to_memory(path), timeout
            )
        except DatabaseUnavailableError:
            self.db, self.is_complete = database_file.connect_in_memory(), False
            database_file.create_tables(self.db)

    def close(self) -> None:
        with suppress(Exception):  # closing checkpoints the copy, which fails on a full disk
            self.db.close()
        self._remove_files()

    def _copy_to_file(self, path: Path, reason: UnavailableReason) -> Database:
        directory = Path(tempfile.mkdtemp(prefix=get_snapshot_prefix(path)))
        self._remove_directory = weakref.finalize(self, shutil.rmtree, directory, True)
        may_hold_lock = reason in (UnavailableReason.OPEN_IN_PROCESS, UnavailableReason.UNWRITABLE)
        copy_file = _copy_in_subprocess if may_hold_lock else shutil.copyfile
        for suffix in ("", ".wal"):
            if (source := Path(f"{path}{suffix}")).exists():
                copy_file(source, directory / f"copy.duckdb{suffix}")
        return database_file.connect_to_file(directory / "copy.duckdb")

    def _remove_files(self) -> None:
        if self._remove_directory:
            self._remove_directory()


def _copy_in_subprocess(source: Path, target: Path) -> None:
    """Closing any descriptor of `source` would release this process's POSIX lock on it."""
    code = "import shutil, sys; shutil.copyfile(*sys.argv[1:])"
    subprocess.run([sys.executable, "-Ic", code, source, target], check=True, capture_output=True)
