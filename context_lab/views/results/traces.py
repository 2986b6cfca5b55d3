"""The page of a lab's traces, built from their stored totals only."""

from bisect import bisect_left
from collections.abc import Sequence
from datetime import UTC
from typing import TYPE_CHECKING

from context_lab.core import Trace
from context_lab.core.strings import count_common_prefix
from context_lab.formatting import create_cost_formatter, pluralize
from context_lab.views.page import Inspector, Page, PagePart, Paragraph, Table
from context_lab.views.renderers.static_parts import NO_CALLS_MESSAGE
from context_lab.views.results.text_formats import format_local_time
from context_lab.views.text_policy import TextPolicy

if TYPE_CHECKING:
    from context_lab.storage.traces import TraceSequence

MAX_LISTED_TRACES = 1_000
MIN_ID_LENGTH = 8
MAX_NAME_LENGTH = 40


def build_page(traces: TraceSequence) -> Page:
    if not traces:
        return Page(parts=[NO_CALLS_MESSAGE])
    ids, summaries = sorted(traces.ids), traces.list_summaries(MAX_LISTED_TRACES)
    format_cost = create_cost_formatter(summary.cost for summary in summaries)
    rows = [
        (
            abbreviate_id(summary.trace, ids),
            abbreviate_name(summary.name),
            abbreviate_name(summary.user),
            summary.steps,
            summary.tokens,
            summary.peak_tokens,
            format_cost(summary.cost),
            format_local_time(summary.started.replace(tzinfo=UTC)) if summary.started else None,
            ", ".join(summary.models),
        )
        for summary in summaries
    ]
    columns = ("Id", "Name", "User", "Steps", "Tokens", "Largest", "Cost", "Started", "Models")
    non_empty_columns = [
        index for index in range(len(columns)) if any(row[index] not in (None, "") for row in rows)
    ]
    parts: list[PagePart] = [
        Table(
            [columns[index] for index in non_empty_columns],
            [[row[index] for index in non_empty_columns] for row in rows],
        )
    ]
    if len(traces) > MAX_LISTED_TRACES:
        parts.append(
            Paragraph(
                f"These are the latest {MAX_LISTED_TRACES:,}: `sql from traces` has them all."
            )
        )
    return Page(pluralize(len(traces), "trace"), [*parts, *build_single_trace_inspector(traces)])


def build_single_trace_inspector(traces: Sequence[Trace]) -> list[PagePart]:
    """Return an inspector if `traces` has exactly one trace, and otherwise no parts."""
    if len(traces) != 1 or not traces[0]:
        return []
    return [Inspector(traces[0], has_static_summary=False)]


def abbreviate_id(trace_id: str, sorted_ids: Sequence[str] = ()) -> str:
    """Return a prefix of `trace_id` that is unique among `sorted_ids`."""
    index = bisect_left(sorted_ids, trace_id)
    neighbors = (
        neighbor for neighbor in sorted_ids[max(index - 1, 0) : index + 2] if neighbor != trace_id
    )
    common_length = max((count_common_prefix(trace_id, other) for other in neighbors), default=0)
    return trace_id[: max(MIN_ID_LENGTH, common_length + 1)]


def abbreviate_name(name: str | None) -> str | None:
    return name and TextPolicy(include_quotes=False).truncate_text(name, MAX_NAME_LENGTH)
