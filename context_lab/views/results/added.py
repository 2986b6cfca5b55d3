"""The page of an import or recorded script: the added traces and the skipped input."""

from typing import TYPE_CHECKING

from context_lab.formatting import pluralize
from context_lab.views.page import Heading, Page, PagePart, Paragraph, Table
from context_lab.views.results.text_formats import format_counts
from context_lab.views.results.traces import (
    abbreviate_id,
    abbreviate_name,
    build_single_trace_inspector,
)

if TYPE_CHECKING:
    from context_lab.storage.traces import AddedTraces

MAX_LISTED_TRACES = 5
MAX_LISTED_PROBLEMS = 20


def build_page(added: AddedTraces) -> Page:
    parts: list[PagePart] = [Paragraph("No new traces.", "plain")]
    if added:
        rows = [
            (abbreviate_id(trace.id), abbreviate_name(trace.name), len(trace))
            for trace in added[:MAX_LISTED_TRACES]
        ]
        message = f"Added {format_counts(trace=len(added), step=sum(map(len, added)))}."
        parts = [Paragraph(message, "good"), Table(("Id", "Name", "Steps"), rows)]
    if (omitted_count := len(added) - MAX_LISTED_TRACES) > 0:
        parts.append(Paragraph(f"and {omitted_count:,} more, which `traces` lists."))
    if added.problems:
        parts.append(Heading(pluralize(len(added.problems), "problem")))
        parts += (Paragraph(problem, "warn") for problem in added.problems[:MAX_LISTED_PROBLEMS])
    if (omitted_count := len(added.problems) - MAX_LISTED_PROBLEMS) > 0:
        parts.append(Paragraph(f"and {omitted_count:,} more, in `.problems` or with --json."))
    return Page(parts=[*parts, *build_single_trace_inspector(added)])
