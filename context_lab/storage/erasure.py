"""Erase data permanently, by replacing the database file with a copy that omits it."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from context_lab.capture.request_parser import REQUEST_PARSER
from context_lab.errors import StoreError
from context_lab.storage import database_file, snapshot
from context_lab.storage.database import Database, quote_path
from context_lab.storage.database_errors import (
    DatabaseUnavailableError,
    UnavailableReason,
    translate_errors,
)
from context_lab.storage.store import Store
from context_lab.storage.text_store import TEXT_MARKER

ERASE_LOCK_TIMEOUT_SECONDS = 3.0
_TRACE_TABLES = ("_traces", "_calls", "_values", "_links", "_windows", "_pieces", "_totals")
_TEXT_KEY_PATTERN = f"'{TEXT_MARKER}([0-9a-f]{{24}})'"
_DELETE_UNUSED_TEXTS = f"""
    delete from _texts where key not in (
        select unnest(regexp_extract_all(json, {_TEXT_KEY_PATTERN}, 1)) from _values
        union select unnest(regexp_extract_all(record, {_TEXT_KEY_PATTERN}, 1)) from _calls
        union select unnest(regexp_extract_all(text, {_TEXT_KEY_PATTERN}, 1)) from _texts
            where '{TEXT_MARKER}' || key in (select json from _values)
        union select key from _pieces where key is not null)"""


def erase_traces(store: Store, select_traces: Callable[[Database], list[str]]) -> list[str]:
    """Erase the traces that `select_traces` returns, and deleted notes, from the disk.

    Returns the ids of the erased traces.
    """
    try:
        with store.lock:
            store.journal.close_segment()
            _raise_if_open_in_process(store.path)
            with store.lock_database(ERASE_LOCK_TIMEOUT_SECONDS) as db:
                trace_ids = select_traces(db)
                _delete_traces(db, trace_ids)
                _compact_file(db, store.path)
    except DatabaseUnavailableError as error:
        is_locked = error.reason in (UnavailableReason.LOCKED, UnavailableReason.OPEN_IN_PROCESS)
        cause = "Close the program that has it open." if is_locked else error
        raise StoreError(f"Cannot erase anything from {store.path} just now. {cause}") from None
    store.clear_caches()
    REQUEST_PARSER.clear_cache()
    snapshots = Path(tempfile.gettempdir()).glob(f"{snapshot.get_snapshot_prefix(store.path)}*")
    for leftover in (*snapshots, *store.journal_directory.glob("new-*")):
        shutil.rmtree(leftover, ignore_errors=True)
    if undeleted_names := store.journal.delete_segments(store.skipped_segments):
        segment_path = store.journal_directory / min(undeleted_names)
        raise StoreError(f"{segment_path} is in use and still holds text: try again.")
    return trace_ids


def _delete_traces(db: Database, trace_ids: list[str]) -> None:
    with db.transaction():
        for table in _TRACE_TABLES:
            db.execute_for_values(f"delete from {table} where trace in ?", trace_ids)
        db.execute(f"{_DELETE_UNUSED_TEXTS}; drop schema if exists _old cascade")
        db.execute("delete from _notes where value is null; update _lab set erased = erased + 1")


def _compact_file(db: Database, path: Path) -> None:
    """Copy all live rows and the user's tables to a new file, as deleted rows keep their bytes."""
    [(name,)] = db.execute("select current_database()")
    source = '"' + name.replace('"', '""') + '"'
    with _replace_database_file(db, path) as staging_path:
        db.execute(f"attach {quote_path(staging_path)} as _new")
        db.execute(f"copy from database {source} to _new; use _new")
        database_file.describe_views(db)
        db.execute(f"use {source}; detach _new; checkpoint")


@contextmanager
def _replace_database_file(db: Database, path: Path) -> Iterator[Path]:
    """Yield the path of an empty database that then replaces `path`. Closes `db`."""
    import duckdb

    staging_path = database_file.create_staging_file(path, with_tables=False)
    try:
        yield staging_path
        # Windows cannot replace an open file, which prevents a race
        if os.name == "nt":
            db.close()
            os.replace(staging_path, path)
            return
        # With both files locked, no process can write to the one that is being replaced.
        with closing(duckdb.connect(str(staging_path))):
            os.replace(staging_path, path)
            db.close()
    finally:
        shutil.rmtree(staging_path.parent, ignore_errors=True)


def _raise_if_open_in_process(path: Path) -> None:
    """Raise if this process has a connection to `path`, which would keep reading the old file.

    Connecting with different options detects such a connection.
    """
    import duckdb

    try:
        with translate_errors(path):
            if path.exists():
                duckdb.connect(str(path), read_only=True).close()
    except DatabaseUnavailableError as error:
        if error.reason == UnavailableReason.OPEN_IN_PROCESS:
            raise
