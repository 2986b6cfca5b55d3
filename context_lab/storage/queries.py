"""Run a user's SQL on the views, derived under the same settings as the Python API."""

from typing import Any

from context_lab.errors import BadInput
from context_lab.storage.columns import VIEW_DESCRIPTIONS
from context_lab.storage.database import Database
from context_lab.storage.database_errors import is_interrupt
from context_lab.storage.repository import merge_settings, paginate_trace_rows, read_trace_rows
from context_lab.storage.store import Store


def execute_user_query(store: Store, query: str, params: Any, settings: str) -> Any:
    """Return the result of the read-only `query` as a DataFrame."""
    import duckdb
    import pandas  # noqa: F401  # so that the file is not held while it loads

    from context_lab.storage.read_only_sql import execute_read_only

    def execute_query(db: Database) -> Any:
        rederive_stale_traces(db, store, settings)
        try:
            return execute_read_only(db.connection, query, params)
        except (duckdb.Error, RuntimeError) as error:
            if is_interrupt(error):
                raise KeyboardInterrupt from None
            cause = " ".join(str(error).partition("\n\nLINE")[0].split()).rstrip(".")
            raise BadInput(f"{cause}. The views are {', '.join(VIEW_DESCRIPTIONS)}.") from None

    if not isinstance(query, str) or not query.strip():
        raise BadInput("Give a query, such as `from steps`.")
    return store.read_database(execute_query)


def rederive_stale_traces(db: Database, store: Store, settings: str) -> None:
    """Derive again each trace whose rows were not derived under `settings`."""
    query = "select settings, derived_under, list(trace) from _traces group by all"
    stale_ids = [
        trace_id
        for recorded_settings, derived_settings, trace_ids in db.execute(query)
        if merge_settings(recorded_settings, settings) != derived_settings
        for trace_id in trace_ids
    ]
    for page in paginate_trace_rows(list(read_trace_rows(db, stale_ids).values())):
        with db.transaction():
            store.ingestor.rederive_traces(db, [row.trace for row in page], settings)
