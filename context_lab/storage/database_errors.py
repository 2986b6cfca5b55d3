"""Classify the errors that DuckDB and the operating system raise for a lab's file."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum, auto
from pathlib import Path

from context_lab.errors import StoreError


class UnavailableReason(StrEnum):
    """Why a valid database file cannot be used now."""

    OPEN_IN_PROCESS = auto()  # this process has a connection with other options
    LOCKED = auto()  # by another process
    NO_FILE_LOCKS = auto()  # the file system does not support them
    UNWRITABLE = auto()


class DatabaseUnavailableError(StoreError):
    """The database file is valid, but cannot be opened or written now."""

    def __init__(self, message: str, reason: UnavailableReason) -> None:
        super().__init__(message)
        self.reason = reason


# The first reason with a fragment in DuckDB's message applies.
_MESSAGE_FRAGMENTS = {
    UnavailableReason.OPEN_IN_PROCESS: (
        "different configuration",
        "Unique file handle",
        "already attached",
    ),
    UnavailableReason.LOCKED: (
        "Conflicting lock",
        "being used by another process",
        "already open in",
        "temporarily unav",
    ),
    UnavailableReason.NO_FILE_LOCKS: ("Could not set lock",),
    UnavailableReason.UNWRITABLE: (
        "Could not write",
        "No space",
        "Permission denied",
        "Read-only",
        "too large",
        "quota",
    ),
}


@contextmanager
def translate_errors(path: Path) -> Iterator[None]:
    """Convert DuckDB and OS errors about the file at `path` to one-line `StoreError`s."""
    import duckdb

    try:
        yield
    except OSError as error:
        message = f"Cannot write {path}: {error.strerror}."
        raise DatabaseUnavailableError(message, UnavailableReason.UNWRITABLE) from None
    except (duckdb.Error, RuntimeError) as error:
        if is_interrupt(error):
            raise KeyboardInterrupt from None
        message = " ".join(str(error).split())
        for reason, fragments in _MESSAGE_FRAGMENTS.items():
            if any(fragment in message for fragment in fragments):
                raise DatabaseUnavailableError(f"Cannot use {path}: {message}", reason) from None
        if isinstance(error, duckdb.IOException | duckdb.SerializationException):
            raise StoreError(f"{path} cannot be opened as a lab: {message}") from None
        raise


def is_interrupt(error: Exception) -> bool:
    """Return whether `error` is the exception that DuckDB raises for Ctrl-C."""
    return str(error).startswith(("Query interrupted", "INTERRUPT Error"))
