"""Resolve a lab's paths, and create directories and files that only their owner can read."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

DEFAULT_PATH = Path(".context_lab", "lab.duckdb")


def resolve_lab_path(path: str | os.PathLike[str] | None) -> Path:
    """Return the absolute database path, which a later `chdir` does not affect."""
    return Path(path or os.environ.get("CONTEXT_LAB_DB") or DEFAULT_PATH).expanduser().resolve()


def get_journal_directory(path: Path) -> Path:
    """Return the directory that holds the journal of the database at `path`."""
    return path.with_name(f"{path.name}.journal")


def create_private_directory(directory: Path) -> None:
    """Create `directory` and its parent with mode 0700 and a `.gitignore`.

    A directory that the user created is not modified.
    """
    if directory.is_dir():
        return
    directory.parent.parent.mkdir(parents=True, exist_ok=True)
    for path in (directory.parent, directory):
        if not path.is_dir() or (path.name == DEFAULT_PATH.parent.name and not os.listdir(path)):
            path.mkdir(mode=0o700, exist_ok=True)
            try:
                (path / ".gitignore").write_text("*\n", "utf-8")
            except OSError:  # remove the directory, so that the next attempt writes the file
                (path / ".gitignore").unlink(missing_ok=True)
                path.rmdir()
                raise


@contextmanager
def replace_private_file(path: Path) -> Iterator[Path]:
    """Yield a path to write. On success, that file atomically replaces `path`, with mode 0600."""
    if path.exists() and not path.is_file():  # a device or a pipe must not be replaced
        yield path
        return
    target = path.resolve()
    target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".context-lab-", dir=target.parent) as private_directory:
        temporary_path = Path(private_directory, target.name)
        yield temporary_path
        temporary_path.chmod(0o600)
        temporary_path.replace(target)
