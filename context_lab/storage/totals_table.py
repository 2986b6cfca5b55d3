"""The `_totals` table: each trace's totals, from which `stats` is computed in SQL."""

from collections.abc import Container, Iterable, Sequence
from dataclasses import fields
from operator import attrgetter

from context_lab.analysis.trace_totals import Dimension, Totals, TotalsTable, compute_trace_totals
from context_lab.core import Trace
from context_lab.storage.database import Database, SqlRow
from context_lab.storage.repository import TraceRow, load_trace_pages

# Computing totals takes time proportional to the trace. So that each ingest costs only what it
# adds, a longer trace gets its totals when they are next read, unless most of it is new.
MAX_EAGER_CALLS = 32

_get_field_values = attrgetter(*(field.name for field in fields(Totals)))
_SELECT_OUTDATED = """
    select trace from _traces anti join _totals using (trace, revision, derived_under)
    where trace in ?"""
_SELECT_SUMS = """
    select dimension, name, sum(count), sum(tokens), max(max_tokens), sum(cached_tokens),
        sum(output_tokens), sum(duplicate_tokens), sum(wasted_tokens),
        case when count(cost) = count(*) then fsum(cost) end
    from (
        select created, generate_subscripts(dimension, 1) as position,
            unnest(columns(_totals.* exclude (trace, revision, derived_under)))
        from _totals join _traces using (trace, revision, derived_under) where trace in ?)
    group by dimension, name order by min((created, position))"""


def write_totals(
    db: Database, updates: Iterable[tuple[TraceRow, Trace, int]], existing_trace_ids: Container[str]
) -> None:
    """Store the totals of traces that were just written, each with its number of new calls."""
    rows = [
        _build_row(row, trace)
        for row, trace, new_call_count in updates
        if row.calls <= max(MAX_EAGER_CALLS, 2 * new_call_count)
    ]
    _replace_rows(db, [row[0] for row in rows if row[0] in existing_trace_ids], rows)


def read_totals(db: Database, trace_ids: Sequence[str]) -> tuple[int, TotalsTable]:
    """Return how many of `trace_ids` exist, and the sum of their totals."""
    outdated_ids = [trace_id for (trace_id,) in db.execute_for_values(_SELECT_OUTDATED, trace_ids)]
    for page in load_trace_pages(db, outdated_ids):
        rows = [
            _build_row(stored.row, stored.get_trace(stored.row.derived_under)) for stored in page
        ]
        with db.transaction():
            _replace_rows(db, [stored.row.trace for stored in page], rows)
    [(trace_count,)] = db.execute_for_values(
        "select count(*) from _traces where trace in ?", trace_ids
    )
    sums = db.execute_for_values(_SELECT_SUMS, trace_ids)
    return trace_count, TotalsTable(
        {(Dimension(dimension), name): Totals(*values) for dimension, name, *values in sums}
    )


def _build_row(row: TraceRow, trace: Trace) -> SqlRow:
    """Return one row for `trace`, in which each column of its totals is a list."""
    totals = compute_trace_totals(trace)
    items = [(*key, *_get_field_values(values)) for key, values in totals.items()]
    columns = zip(*items, strict=True) if items else [()] * (2 + len(fields(Totals)))
    return row.trace, row.revision, row.derived_under, *columns


def _replace_rows(db: Database, replaced_ids: Sequence[str], rows: Sequence[SqlRow]) -> None:
    db.execute_for_values("delete from _totals where trace in ?", replaced_ids)
    db.insert_rows("_totals", rows)
