"""Load stored traces: each one's row of `_traces`, and its calls."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from context_lab.config import Config
from context_lab.core import Call, Trace
from context_lab.storage.database import Database
from context_lab.storage.serialization import deserialize_call
from context_lab.storage.text_store import TextReader
from context_lab.storage.value_pool import PoolDecoder

COUNTING_SETTING_NAMES = ("budget", "context_window", "output_reserve", "prices", "segment_rules")
TRACE_CACHE_SIZE = 16
MAX_CALLS_PER_PAGE = 2000


class TraceRow(NamedTuple):
    """A row of the `_traces` table."""

    trace: str
    name: str | None = None
    calls: int = 0
    steps: int = 0
    forked_from: str | None = None
    forked_at: int | None = None
    kernels: tuple[str, ...] = ()
    # ids of the calls that matching identified as summarizer calls
    summaries: tuple[str, ...] = ()
    settings: str = "{}"  # of the lab that recorded the trace
    derived_under: str = "{}"
    revision: str = ""
    created: int = 0  # this and the next two are values of the lab's write counter
    changed: int = 0
    stepped: int = 0

    @property
    def version(self) -> tuple[str, str]:
        """A value that changes whenever the trace's calls or derived rows change."""
        return self.revision, self.derived_under

    def get_effective_settings(self, settings: str) -> str:
        """Return the trace's counting settings, overridden by the reading lab's `settings`."""
        return merge_settings(self.settings, settings)


def serialize_counting_settings(config: Config) -> str:
    """Return the explicit settings of `config` that affect derived rows, as JSON."""
    explicit_settings = config.to_dict()
    names = (name for name in COUNTING_SETTING_NAMES if name in explicit_settings)
    return json.dumps({name: explicit_settings[name] for name in names})


def merge_settings(recorded_settings: str, overrides: str) -> str:
    """Return the JSON object `recorded_settings`, updated with the JSON object `overrides`."""
    if overrides in ("{}", recorded_settings):
        return recorded_settings
    merged = json.loads(recorded_settings) | json.loads(overrides)
    return json.dumps(dict(sorted(merged.items())))


@dataclass
class StoredTrace:
    """One revision of a trace, as loaded from the database."""

    row: TraceRow
    calls: list[Call] = field(default_factory=list)
    encoded_values: list[str] = field(default_factory=list)  # the pooled values, as stored
    values: list[Any] = field(default_factory=list)
    cached_trace: tuple[str, Trace] | None = None

    def get_labeled_calls(self, start: int = 0) -> list[Call]:
        """Return the calls from index `start`, with detected summarizer calls labeled as such."""
        summary_call_ids = set(self.row.summaries)
        return [
            _label_as_summary(call) if call.id in summary_call_ids else call
            for call in self.calls[start:]
        ]

    def get_trace(self, settings: str) -> Trace:
        """Return the `Trace` of these calls, counted under the reading lab's `settings`."""
        from context_lab.providers import build_trace

        row, effective_settings = self.row, self.row.get_effective_settings(settings)
        if self.cached_trace is None or self.cached_trace[0] != effective_settings:
            config = Config(**json.loads(effective_settings))
            self.cached_trace = (
                effective_settings,
                build_trace(self.get_labeled_calls(), config, id=row.trace, name=row.name),
            )
        return self.cached_trace[1]


def _label_as_summary(call: Call) -> Call:
    return call.replace(labels=call.labels.replace(side=call.labels.side or "summary"))


def read_write_counter(db: Database) -> int:
    """Return the value of the lab's write counter after its latest write."""
    return int(db.execute("select coalesce(max(changed), 0) from _traces")[0][0])


def read_new_trace_ids(db: Database, write_counter: int) -> list[str]:
    """Return the ids of the traces that were created after `write_counter`, oldest first."""
    query = "select trace from _traces where created > $1 order by created"
    return [trace_id for (trace_id,) in db.execute(query, write_counter)]


def read_trace_rows(db: Database, trace_ids: Iterable[str]) -> dict[str, TraceRow]:
    """Return the row of each stored trace in `trace_ids`, by id."""
    return {
        row[0]: TraceRow(*row)
        for row in db.execute_for_values("from _traces where trace in ?", trace_ids)
    }


class TraceCache:
    """Loads traces, and caches the `TRACE_CACHE_SIZE` most recently used."""

    def __init__(self) -> None:
        self.traces: dict[str, StoredTrace] = {}

    def add_trace(self, stored: StoredTrace) -> None:
        """Cache `stored`, evicting the least recently used trace if the cache is full."""
        self.traces.pop(stored.row.trace, None)
        self.traces[stored.row.trace] = stored
        if len(self.traces) > TRACE_CACHE_SIZE:
            del self.traces[next(iter(self.traces))]

    def load_traces(self, db: Database, trace_ids: Iterable[str]) -> dict[str, StoredTrace]:
        """Return each trace of `trace_ids` that exists, by id."""
        loaded, missing = {}, {}
        for trace_id, row in read_trace_rows(db, trace_ids).items():
            cached = self.traces.get(trace_id)
            if cached and cached.row.revision == row.revision:
                loaded[trace_id] = replace(cached, row=row) if cached.row != row else cached
            else:
                loaded[trace_id] = missing[trace_id] = StoredTrace(row)
        _load_calls(db, missing)
        for stored in list(loaded.values())[-TRACE_CACHE_SIZE:]:
            self.add_trace(stored)
        return loaded


def paginate_trace_rows(rows: Iterable[TraceRow]) -> Iterator[list[TraceRow]]:
    """Split `rows` into pages of at most `MAX_CALLS_PER_PAGE` calls, or of a single trace."""
    page: list[TraceRow] = []
    call_count = 0
    for row in rows:
        if page and call_count + row.calls > MAX_CALLS_PER_PAGE:
            yield page
            page, call_count = [], 0
        page.append(row)
        call_count += row.calls
    if page:
        yield page


def load_trace_pages(
    db: Database, trace_ids: Iterable[str] | None = None
) -> Iterator[list[StoredTrace]]:
    """Yield the traces of `trace_ids`, or all traces, in pages and oldest first."""
    rows = (
        map(TraceRow._make, db.execute("from _traces"))
        if trace_ids is None
        else read_trace_rows(db, trace_ids).values()
    )
    for page in paginate_trace_rows(sorted(rows, key=lambda row: row.created)):
        loaded = {row.trace: StoredTrace(row) for row in page}
        _load_calls(db, loaded)
        yield list(loaded.values())


def _load_calls(db: Database, traces: dict[str, StoredTrace]) -> None:
    value_rows = sorted(
        db.execute_for_values("select trace, n, json from _values where trace in ?", traces)
    )
    call_rows = sorted(
        db.execute_for_values("select trace, n, record from _calls where trace in ?", traces)
    )
    texts = TextReader(db, [row[2] for row in (*value_rows, *call_rows)])
    for trace_id, _, encoded in value_rows:
        traces[trace_id].encoded_values.append(encoded)
        traces[trace_id].values.append(texts.decode_value(encoded))
    decoders = {trace_id: PoolDecoder(stored.values) for trace_id, stored in traces.items()}
    for trace_id, _, record in call_rows:
        call = deserialize_call(texts.decode_value(record), decoders[trace_id])
        traces[trace_id].calls.append(call)
