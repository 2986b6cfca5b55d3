"""The page of a regression `Check`: its failures, and the measures that a baseline stores."""

from context_lab.formatting import format_dollars, pluralize
from context_lab.tuning.check import Check
from context_lab.views.page import Page, PagePart, Paragraph, StatsRow


def build_page(check: Check) -> Page:
    measures = check.measures
    verdict = "passed" if check else f"{len(check.failures):,} failed"
    totals = {
        "Largest window": measures["peak_tokens"],
        "Tokens per trace": round(measures["tokens"]),
        "Cost per trace": format_dollars(measures["cost"]),
        "Facts lost per trace": measures["facts_lost"],
    }
    parts: list[PagePart] = [
        StatsRow(totals),
        *(Paragraph(failure, "bad") for failure in check.failures),
        Paragraph(
            f"Checked {pluralize(measures['traces'], 'trace')}: {verdict}.",
            "plain" if check.failures else "good",
        ),
    ]
    return Page("Check", parts)
