"""The page of a trace's retained and lost facts. Each loss links to its step."""

from context_lab.core import Trace
from context_lab.scoring.fact_recall import Facts
from context_lab.views.page import Inspector, Page, PagePart, Paragraph, Quote, StatsRow, Table


def build_page(report: Facts) -> Page:
    recall_by_kind = {
        "Values": report.values,
        "Constraints": report.constraints,
        "Expected": report.expected,
    }
    parts: list[PagePart] = [
        StatsRow(
            {f"{kind} kept": str(recall) for kind, recall in recall_by_kind.items() if recall.total}
        ),
    ]
    losses = [(step, fact) for step, lost_facts in report.losses.items() for fact in lost_facts]
    if not losses:
        message = "No needed fact was lost." if report.all else "No step needed an earlier fact."
        return Page("Needed facts", (*parts, Paragraph(message, "good")))
    rows = [(fact.kind, Quote(fact.text), step, fact.step) for step, fact in losses]
    steps = [step for step, _ in losses]
    trace = report.windows if isinstance(report.windows, Trace) else Trace("", report.windows)
    parts.append(Table(("Lost", "Text", "Cut at step", "Needed at step"), rows, steps))
    return Page("Needed facts", (*parts, Inspector(trace, steps[0])))
