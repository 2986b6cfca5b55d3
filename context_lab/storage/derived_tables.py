"""Derive the rows behind the SQL views from the same windows that the Python API returns."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from context_lab.core import SEGMENTS, Call, Change, Trace, Window
from context_lab.core.json_codec import dump_compact_json
from context_lab.core.window import add_reply_prefix
from context_lab.matching.trace_ids import get_user
from context_lab.storage.database import Database, SqlRow, replace_lone_surrogates
from context_lab.storage.index_ranges import IndexRanges
from context_lab.storage.piece_table import PieceTable
from context_lab.storage.serialization import CHANGE_FIELDS
from context_lab.storage.text_store import MIN_SHARED_TEXT_LENGTH, TextWriter


class WindowRow(NamedTuple):
    """A row of `_windows`. A failed attempt has no counts, cost or layout."""

    trace: str
    n: int
    call: str
    kind: str
    step: int | None
    parent: int | None
    agent: str | None
    provider: str | None
    model: str | None
    time: float | None
    latency: float | None
    status: str
    level: str | None = None
    cost: float | None = None
    tokens: int | None = None
    counted_tokens: int | None = None
    reported_tokens: int | None = None
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    output_tokens: int | None = None
    reasoning_tokens: int | None = None
    budget: int | None = None
    estimated: bool | None = None
    attempts: int | None = None
    api: str | None = None
    side: str | None = None
    segments: list[int | None] | None = None
    runs: IndexRanges | None = None
    reply: list[int] | None = None
    head: int | None = None
    head_at: int | None = None
    carrier: int | None = None
    carrier_at: int | None = None
    labels: str | None = None


class WindowLayout(NamedTuple):
    """The pieces that make up a window, as `Window.iter_indexed_blocks` combines them."""

    reply: list[int]
    runs: IndexRanges | None = None
    head: int | None = None
    head_at: int | None = None
    carrier: int | None = None  # the message that includes the reply prefix tokens
    carrier_at: int | None = None


class DerivedTraceRows:
    """The rows that were derived from the windows of one `TraceBuilder`.

    Attributes:
        is_stored: Whether the database has exactly these rows for the trace.
        window_rows: Each row of `_windows`, with the window or failed call that it describes.
    """

    def __init__(self, *, is_stored: bool) -> None:
        self.is_stored = is_stored
        self.window_rows: list[tuple[Window | Call, WindowRow]] = []
        self.pieces = PieceTable()
        self.piece_row_count = 0
        self._layouts: dict[Call, WindowLayout] = {}

    def get_layout(self, window: Window) -> WindowLayout:
        """Return the layout of `window`, which calibration does not change."""
        if window.call not in self._layouts:
            self._layouts[window.call] = _create_layout(window, self.pieces)
        return self._layouts[window.call]


class DerivedTableWriter:
    """Writes only the rows that differ, as DuckDB is slow to reclaim the space of deleted ones."""

    def __init__(self, texts: TextWriter) -> None:
        self._texts = texts
        self._new_rows: dict[str, list[SqlRow]] = {"_windows": [], "_pieces": []}
        self._stale_window_keys: list[tuple[str, int]] = []
        self._unverified_trace_ids: list[str] = []  # their stored rows must be compared
        self._text_keys: set[str] = set()

    def update_trace(self, derived: DerivedTraceRows, trace: Trace) -> None:
        """Update `derived` to describe `trace`, and queue the rows that changed."""
        self._update_window_rows(derived, trace)
        for number, piece in derived.pieces.pop_new_pieces():
            for *columns, text in piece:
                row = trace.id, derived.piece_row_count, number, *columns, *self._store_text(text)
                self._new_rows["_pieces"].append(row)
                derived.piece_row_count += 1
        if not derived.is_stored:
            self._unverified_trace_ids.append(trace.id)
        derived.is_stored = True

    def save_rows(self, db: Database) -> set[str]:
        """Write the queued rows, and return the keys of the long texts that they refer to."""
        for table, rows in self._new_rows.items():
            query = f"from {table} where trace in ?"
            stored_rows = db.execute_for_values(query, self._unverified_trace_ids)
            stale_rows = {row[:2]: row for row in stored_rows}
            changed_rows = []
            for row in rows:
                if stale_rows and stale_rows.get(row[:2]) == row:
                    del stale_rows[row[:2]]
                else:
                    changed_rows.append(row)
            stale_keys = [*stale_rows, *(self._stale_window_keys if table == "_windows" else ())]
            db.execute_for_values(
                f"delete from {table} where trace || ' ' || n in ?",
                [f"{trace_id} {index}" for trace_id, index in stale_keys],
            )
            db.insert_rows(table, changed_rows)
        return self._text_keys

    def _update_window_rows(self, derived: DerivedTraceRows, trace: Trace) -> None:
        old_rows, derived.window_rows = derived.window_rows, []
        for index, (window, attempt) in enumerate(_iter_calls(trace)):
            source = attempt or window
            old_source, old_row = old_rows[index] if index < len(old_rows) else (None, None)
            if old_row is not None and old_source is source:
                row = old_row
            elif attempt:
                row = _create_attempt_row(trace.id, index, window, attempt)
            else:
                row = _create_window_row(trace.id, index, window, derived.get_layout(window))
            if row is not old_row and row != old_row:
                self._new_rows["_windows"].append(row)
                if old_row is not None:
                    self._stale_window_keys.append((trace.id, index))
            derived.window_rows.append((source, row))

    def _store_text(self, text: str) -> tuple[str | None, str | None]:
        """Return the `key` and `text` columns of `_pieces` for `text`."""
        if len(text) < MIN_SHARED_TEXT_LENGTH:
            return None, text
        key = self._texts.get_key(text)
        self._text_keys.add(key)
        return key, None


def _iter_calls(trace: Trace) -> Iterator[tuple[Window, Call | None]]:
    """Yield each failed attempt of a window, and then the window with None.

    They are in the order of time, so that a new call changes the index of no other row.
    """
    side_calls_by_parent: dict[int | None, list[Window]] = defaultdict(list)
    for side_call in trace.side_calls:
        side_calls_by_parent[side_call.parent].append(side_call)
    windows = list(side_calls_by_parent[None])
    for step in trace:
        windows += step, *side_calls_by_parent.get(step.step, ())
    for window in windows:
        for attempt in window.attempts:
            yield window, attempt
        yield window, None


def _create_window_row(
    trace_id: str, index: int, window: Window, layout: WindowLayout
) -> WindowRow:
    call, usage = window.call, window.usage
    return WindowRow(
        trace=trace_id,
        n=index,
        call=call.id,
        kind="side" if window.step is None else "step",
        step=window.step,
        parent=window.parent,
        agent=window.agent,
        provider=window.provider,
        model=window.model,
        time=call.time,
        latency=call.latency,
        status=window.status,
        level=window.level,
        cost=window.cost,
        tokens=window.tokens,
        counted_tokens=window.counted_tokens,
        reported_tokens=usage.input,
        cached_tokens=usage.cached,
        cache_write_tokens=usage.cache_write,
        output_tokens=usage.output,
        reasoning_tokens=usage.reasoning,
        budget=window.budget,
        estimated=window.estimated,
        attempts=len(window.attempts),
        api=call.api,
        side=call.labels.side,
        segments=list(map(window.segments.get, SEGMENTS)),
        runs=layout.runs,
        reply=layout.reply,
        head=layout.head,
        head_at=layout.head_at,
        carrier=layout.carrier,
        carrier_at=layout.carrier_at,
        labels=_serialize_labels(call, window.changes),
    )


def _create_attempt_row(trace_id: str, index: int, window: Window, attempt: Call) -> WindowRow:
    return WindowRow(
        trace=trace_id,
        n=index,
        call=attempt.id,
        kind="attempt",
        step=window.step,
        parent=window.parent,
        agent=window.agent,
        provider=window.provider,
        model=window.model,
        time=attempt.time,
        latency=attempt.latency,
        status=attempt.outcome,
        api=attempt.api,
        side=attempt.labels.side,
        labels=_serialize_labels(attempt, ()),
    )


def _create_layout(window: Window, pieces: PieceTable) -> WindowLayout:
    if window.step is None:
        return WindowLayout([pieces.add_blocks(message.blocks) for message in window.reply])
    history, input_index = window.messages, window.input_index
    runs = pieces.add_history(history)
    carrier, carrier_index = None, len(history) - 1 if input_index is None else input_index
    if history:
        blocks = add_reply_prefix(
            history[carrier_index], window.reply_prefix_tokens, is_input=input_index is not None
        )
        carrier = pieces.add_blocks(blocks)
    return WindowLayout(
        reply=[pieces.add_reply(message.blocks) for message in window.reply],
        runs=runs,
        head=pieces.add_header(window.header_blocks),
        head_at=window.header_index,
        carrier=carrier,
        carrier_at=carrier_index,
    )


def _serialize_labels(call: Call, changes: tuple[Change, ...]) -> str:
    labels = {
        "user": get_user(call),
        "thread": call.labels.thread,
        "kernel": call.labels.kernel,
        "cell": call.labels.cell,
        "source": call.labels.source,
        "changes": [CHANGE_FIELDS.serialize_all(change) for change in changes],
    }
    text = dump_compact_json({name: value for name, value in labels.items() if value})
    return replace_lone_surrogates(text)
