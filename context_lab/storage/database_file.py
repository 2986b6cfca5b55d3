"""Create, open and migrate a lab's DuckDB file, which one process at a time can lock."""

import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from context_lab.core.window import UNSEEN_HASH
from context_lab.errors import StoreError
from context_lab.storage import schema
from context_lab.storage.columns import VIEW_DESCRIPTIONS, build_comment_statements
from context_lab.storage.database import Database, quote_path
from context_lab.storage.database_errors import (
    DatabaseUnavailableError,
    UnavailableReason,
    translate_errors,
)
from context_lab.storage.paths import create_private_directory, get_journal_directory

LOCK_RETRY_SECONDS = 0.02


def get_file_version(path: Path) -> tuple[object, ...]:
    """Return a value that changes whenever the file at `path` or its WAL changes."""
    return tuple(map(_get_stat_signature, (str(path), f"{path}.wal")))


def _get_stat_signature(path: str) -> object:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return (status.st_ino, status.st_size, status.st_mtime_ns) if status.st_size else None


def connect_to_file(path: Path) -> Database:
    """Open the database at `path`, creating or migrating it if necessary.

    It uses the default options, so that a user's `duckdb.connect` in this process can share it.
    """
    import duckdb

    with translate_errors(path):
        if not path.exists() or not path.stat().st_size:
            _create_atomically(path)
        inode = path.stat().st_ino
        db = Database(duckdb.connect(str(path)))
        try:
            if path.stat().st_ino != inode:
                raise DatabaseUnavailableError(
                    f"{path} is being rewritten.", UnavailableReason.LOCKED
                )
            _apply_migrations(db, path)
        except BaseException:
            db.close()
            raise
        return db


def retry_while_busy(open_database: Callable[[], Database], timeout: float) -> Database:
    """Call `open_database` until no other process locks the file, for `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            return open_database()
        except DatabaseUnavailableError as error:
            if error.reason != UnavailableReason.LOCKED or time.monotonic() >= deadline:
                raise
        time.sleep(LOCK_RETRY_SECONDS)


def connect_in_memory() -> Database:
    """Return an empty database that never spills to disk."""
    import duckdb

    return Database(duckdb.connect(config={"temp_directory": ""}))


def copy_to_memory(path: Path) -> Database:
    """Return an in-memory copy of the lab at `path`, without writing any file."""
    db = connect_in_memory()
    try:
        with translate_errors(path):
            if get_file_version(path)[0] is None:
                create_tables(db)
                return db
            db.execute(f"attach {quote_path(path)} as _source (read_only)")
            db.execute("copy from database _source to memory; detach _source")
            _apply_migrations(db, path)
            describe_views(db)
    except BaseException:
        db.close()
        raise
    return db


def create_staging_file(path: Path, *, with_tables: bool = True) -> Path:
    """Create an owner-only database on the file system of `path`, and return its path."""
    import duckdb

    journal_directory = get_journal_directory(path)
    create_private_directory(journal_directory)
    staging_path = Path(tempfile.mkdtemp(prefix="new-", dir=journal_directory), "new.duckdb")
    try:
        with duckdb.connect() as connection:
            # Small blocks make a small file 14 times smaller; v1.2.0 is the first format with zstd.
            options = "block_size 16384, storage_version 'v1.2.0'"
            connection.execute(f"attach {quote_path(staging_path)} as new ({options}); use new")
            if with_tables:
                create_tables(Database(connection))
            # Closing ignores a failed checkpoint, which would leave the tables in the WAL only.
            connection.execute("checkpoint new")
    except BaseException:
        shutil.rmtree(staging_path.parent, ignore_errors=True)
        raise
    staging_path.chmod(0o600)
    return staging_path


def create_tables(db: Database) -> None:
    """Create all tables and views in the empty database `db`."""
    with db.transaction():
        db.execute(
            "create table _lab (format integer, rules integer, release varchar, erased integer)"
        )
        versions = schema.FORMAT_VERSION, schema.RULES_VERSION, _get_package_version()
        db.execute("insert into _lab values ($1, $2, $3, 0)", *versions)
        db.execute(";".join(schema.MIGRATIONS.values()))
        create_derived_tables(db)


def create_derived_tables(db: Database) -> None:
    """Replace the derived tables with empty ones, and recreate the views."""
    db.execute(schema.read_derived_sql().replace("$UNSEEN", UNSEEN_HASH))
    describe_views(db)


def describe_views(db: Database) -> None:
    """Store the description of each view and column as a comment."""
    columns = {view: db.connection.view(view).columns for view in VIEW_DESCRIPTIONS}
    db.execute(";".join(build_comment_statements(columns)))


def _create_atomically(path: Path) -> None:
    """Create the database atomically, without replacing one that another process created."""
    staging_path = create_staging_file(path)
    try:
        os.link(staging_path, path)
    except OSError:  # the file system has no hard links, or `path` is an empty file
        if not path.exists() or not path.stat().st_size:
            os.replace(staging_path, path)
    finally:
        shutil.rmtree(staging_path.parent, ignore_errors=True)


def _apply_migrations(db: Database, path: Path) -> None:
    import duckdb

    try:
        query = "select format, rules, release from _lab"
        [(version, db.rules_version, release)] = db.execute(query)
    except duckdb.CatalogException:
        if db.execute("select 1 from duckdb_tables() where database_name = current_database()"):
            raise StoreError(f"{path} is a DuckDB file, but not a lab: name another.") from None
        path.chmod(0o600)
        return create_tables(db)  # a DuckDB client opened the path before any lab did
    if version > schema.FORMAT_VERSION:
        raise StoreError(
            f"{path} was written by Context Lab {release} (format {version}), and this is "
            f"{_get_package_version()} (format {schema.FORMAT_VERSION}). "
            "Run `pip install --upgrade context-lab`."
        )
    if version < schema.FORMAT_VERSION:
        with db.transaction():
            db.execute(";".join(list(schema.MIGRATIONS.values())[version:]))
            versions = schema.FORMAT_VERSION, _get_package_version()
            db.execute("update _lab set format = $1, release = $2", *versions)
    return None


def _get_package_version() -> str:
    return str(getattr(sys.modules["context_lab"], "__version__", "0"))
