"""Look up and list a lab's traces, loading each one's windows on first use."""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, overload

from context_lab.core import Trace, Window
from context_lab.errors import NotFound
from context_lab.formatting import pluralize
from context_lab.storage.database import Database, SqlRow, replace_lone_surrogates
from context_lab.storage.pseudonyms import get_pseudonym, get_pseudonym_suffix
from context_lab.storage.queries import rederive_stale_traces
from context_lab.storage.repository import (
    StoredTrace,
    TraceRow,
    paginate_trace_rows,
    read_trace_rows,
)
from context_lab.storage.store import Store

if TYPE_CHECKING:
    from context_lab.analysis.trace_totals import TotalsTable


class TraceSummary(NamedTuple):
    """The columns of the `traces` view that a trace listing shows."""

    trace: str
    name: str | None
    steps: int
    started: datetime | None  # in UTC
    tokens: int
    peak_tokens: int | None
    cost: float | None
    models: list[str]
    user: str | None


class TraceSequence(Sequence[Trace]):
    """The traces that existed when the sequence was created, oldest first."""

    def __init__(self, store: Store, ids: Sequence[str], settings: str) -> None:
        self._store, self.ids, self._settings = store, ids, settings

    def __repr__(self) -> str:
        return f"<{pluralize(len(self), 'trace')}>"

    def __len__(self) -> int:
        return len(self.ids)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and len(self) == len(other) and list(self) == list(other)

    def __add__(self, other: Sequence[Trace]) -> list[Trace]:
        return [*self, *other]

    def __iter__(self) -> Iterator[Trace]:
        """Yield lazy traces that load by page, as a connection costs more than most traces."""
        if not self.ids:
            return
        rows = self._store.read_database(lambda db: read_trace_rows(db, self.ids))
        for page in paginate_trace_rows(filter(None, map(rows.get, self.ids))):
            loader = _TracePage(self._store, [row.trace for row in page])
            for row in page:
                yield _create_lazy_trace(row, loader.get_stored_trace, self._settings)

    def list_summaries(self, last: int | None = None) -> list[TraceSummary]:
        """Return summaries of the `last` traces, or of all, oldest first. Loads no window."""
        ids = self.ids if last is None else self.ids[max(0, len(self) - last) :]

        def read_rows(db: Database) -> list[SqlRow]:
            rederive_stale_traces(db, self._store, self._settings)
            columns = ", ".join(f'"{name}"' for name in TraceSummary._fields)
            return db.execute_for_values(f"select {columns} from traces where trace in ?", ids)

        rows = self._store.read_database(read_rows) if ids else []
        summaries = {row[0]: TraceSummary(*row) for row in rows}
        return [summaries[trace_id] for trace_id in ids if trace_id in summaries]

    def read_totals(self) -> tuple[int, TotalsTable]:
        """Return the number of traces and the sum of their totals."""
        from context_lab.analysis.trace_totals import TotalsTable
        from context_lab.storage.totals_table import read_totals

        def read_rows(db: Database) -> tuple[int, TotalsTable]:
            rederive_stale_traces(db, self._store, self._settings)
            return read_totals(db, self.ids)

        return self._store.read_database(read_rows) if self.ids else (0, TotalsTable())

    def __reversed__(self) -> Iterator[Trace]:
        return iter(TraceSequence(self._store, self.ids[::-1], self._settings))

    @overload
    def __getitem__(self, index: int | str) -> Trace: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Trace]: ...
    def __getitem__(self, index: int | str | slice) -> Trace | Sequence[Trace]:
        if isinstance(index, slice):
            return list(TraceSequence(self._store, self.ids[index], self._settings))
        if isinstance(index, str):
            return find_trace(self._store, index, self._settings)
        if not -len(self) <= index < len(self):
            raise NotFound(f"There is no trace {index}: the lab has {len(self):,}.")
        return find_trace(self._store, self.ids[index], self._settings)


class AddedTraces(list[Trace]):
    """The traces that an import created. `problems` describes the input that was skipped."""

    problems: Sequence[str] = ()


def find_trace(store: Store, name: str, settings: str, user: str | None = None) -> Trace:
    """Return the trace whose id is `name`, or else the latest trace with that name.

    Otherwise return the only trace whose id starts with `name`. `name` and `user` also match their
    pseudonyms. With `user`, only that user's traces match.
    """
    query = """
        select trace, trace = $1 or coalesce(name = $1 or ends_with(name, $2), false) as exact
        from _traces where (starts_with(trace, $1) or exact) {}
        order by trace = $1 desc, exact desc, created desc limit 2"""
    user_filter = "and trace in (select trace from _windows where (labels ->> 'user') in ($3, $4))"

    def select_matches(db: Database, suffix: str | None) -> list[SqlRow]:
        values = [name, suffix] if user is None else [name, suffix, user, get_pseudonym(user)]
        values = [value and replace_lone_surrogates(value) for value in values]
        return db.execute(query.format("" if user is None else user_filter), *values)

    def load_match(db: Database) -> StoredTrace:
        matches = select_matches(db, None) or select_matches(db, get_pseudonym_suffix(name))
        if not matches:
            raise NotFound(not_found_message)
        if len(matches) > 1 and not matches[0][1]:
            raise NotFound(f"Several traces have an id that begins {name!r}: give more of it.")
        return store.trace_cache.load_traces(db, [matches[0][0]])[matches[0][0]]

    user_phrase = "" if user is None else f" of user {user!r}"
    not_found_message = (
        f"There is no trace {name!r}{user_phrase} in {store.path}. `%context traces` lists them."
    )
    if store.is_empty():
        raise NotFound(not_found_message)
    return store.read_cached(("find", name, user), load_match).get_trace(settings)


def count_users_of_name(store: Store, name: str) -> int:
    """Return how many users, an anonymous one included, have a trace named `name`."""
    query = """select count(distinct coalesce(traces."user", '')) from traces
        where name = $1 or ends_with(name, $2)"""
    values = replace_lone_surrogates(name), get_pseudonym_suffix(name)
    if store.is_empty():
        return 0
    return int(store.read_database(lambda db: db.execute(query, *values))[0][0])


def list_traces(store: Store, condition: str, settings: str) -> TraceSequence:
    """Return the traces whose `_traces` row satisfies the SQL `condition`."""
    query = f"select string_agg(trace, ' ' order by created) from _traces where {condition}"
    ids = None if store.is_empty() else store.read_cached(query, lambda db: db.execute(query)[0][0])
    return TraceSequence(store, (ids or "").split(), settings)


def find_latest_trace(store: Store, condition: str, settings: str) -> Trace | None:
    """Return the trace that most recently got a step and satisfies the SQL `condition`."""
    query = (
        f"select trace from _traces where {condition} and steps > 0 order by stepped desc limit 1"
    )

    def load_match(db: Database) -> StoredTrace | None:
        loaded = store.trace_cache.load_traces(db, [trace_id for (trace_id,) in db.execute(query)])
        return next(iter(loaded.values()), None)

    stored = None if store.is_empty() else store.read_cached(query, load_match)
    return stored.get_trace(settings) if stored else None


class _TracePage:
    """Traces that are loaded together when the first of them is used."""

    def __init__(self, store: Store, ids: list[str]) -> None:
        self._store, self._ids = store, ids

    @cached_property
    def _loaded(self) -> dict[str, StoredTrace]:
        return self._store.read_database(
            lambda db: self._store.trace_cache.load_traces(db, self._ids)
        )

    def get_stored_trace(self, trace_id: str) -> StoredTrace:
        if trace_id not in self._loaded:
            raise NotFound(f"Trace {trace_id} has been forgotten.")
        return self._loaded[trace_id]


class _LazyWindows(Sequence[Window]):
    """A sequence that calls `load` on first use. A supplied `length` avoids that for `len`."""

    def __init__(self, load: Callable[[], Sequence[Window]], length: int | None = None) -> None:
        self._load, self._length = load, length

    @cached_property
    def _windows(self) -> tuple[Window, ...]:
        return tuple(self._load())[: self._length]

    def __len__(self) -> int:
        is_loaded = "_windows" in vars(self)
        return len(self._windows) if is_loaded or self._length is None else self._length

    def __iter__(self) -> Iterator[Window]:
        return iter(self._windows)

    def __getitem__(self, index: Any) -> Any:
        return self._windows[index]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and self._windows == tuple(other)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle as a tuple of the windows, because the loader cannot be pickled."""
        return tuple, (self._windows,)


def _create_lazy_trace(
    row: TraceRow, get_stored_trace: Callable[[str], StoredTrace], settings: str
) -> Trace:
    def load_trace() -> Trace:
        return get_stored_trace(row.trace).get_trace(settings)

    windows = _LazyWindows(lambda: load_trace().windows, row.steps)
    side_calls = _LazyWindows(lambda: load_trace().side_calls) if row.calls > row.steps else ()
    forked_from = (row.forked_from, row.forked_at or 0) if row.forked_from else None
    return Trace(row.trace, windows, row.name, side_calls, forked_from)
