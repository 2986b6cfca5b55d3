"""Rebuild the derived tables of a database that has an older `RULES_VERSION`."""

from collections.abc import Iterator

from context_lab.matching.trace_ids import get_user
from context_lab.storage import database_file, schema
from context_lab.storage.database import Database
from context_lab.storage.ingest import Ingestor
from context_lab.storage.journal_format import IngestEntry, get_ingest_order
from context_lab.storage.repository import StoredTrace, load_trace_pages


def rebuild_database(db: Database) -> None:
    """Match and derive every call again, in one transaction."""
    from tqdm.auto import tqdm

    with db.transaction():
        db.execute("create schema if not exists _old")
        for table in ("_traces", "_calls", "_values", "_texts"):
            db.execute(f"create or replace table _old.{table} as from {table}; delete from {table}")
        database_file.create_derived_tables(db)
        [(trace_count,)] = db.execute("select count(*) from _old._traces")
        with tqdm(
            total=trace_count, desc="Updating the lab", unit=" traces", delay=1
        ) as progress_bar:
            for page in _load_old_pages(db):
                # Forks and notebooks refer to trace ids, so each stays with its first user.
                users = {stored.row.trace: get_user(stored.calls[0]) for stored in page}
                Ingestor().write_entries(
                    db, sorted(_create_entries(page), key=get_ingest_order), users
                )
                progress_bar.update(len(page))
        db.execute(f"update _lab set rules = {schema.RULES_VERSION}")
    db.execute("drop schema _old cascade")  # DuckDB cannot drop a table as it fills it


def _load_old_pages(db: Database) -> Iterator[list[StoredTrace]]:
    page_iterator = load_trace_pages(db)
    while True:
        db.execute("set schema = '_old'")
        page = next(page_iterator, None)
        db.execute("set schema = 'main'")
        if page is None:
            return
        yield page


def _create_entries(page: list[StoredTrace]) -> Iterator[IngestEntry]:
    for stored in page:
        row = stored.row
        for call in stored.calls:
            yield IngestEntry(
                call, row.settings, call.labels.kernel or next(iter(row.kernels), None)
            )
