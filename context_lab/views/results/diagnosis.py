"""The page of `doctor`'s findings: the evidence, remedy and effect of each, by severity."""

from collections import Counter
from collections.abc import Iterator

from context_lab.config import Config
from context_lab.formatting import format_dollars, pluralize
from context_lab.tuning.doctor import Diagnosis, Finding
from context_lab.tuning.doctor.finding import Severity
from context_lab.views.page import (
    Code,
    Heading,
    Page,
    PagePart,
    Paragraph,
    Quote,
    StatsRow,
    Table,
    Tone,
)
from context_lab.views.results.config import PRIVATE_SETTINGS
from context_lab.views.results.text_formats import strip_backticks

SEVERITY_TONES: dict[Severity, Tone] = {"serious": "bad", "warning": "warn", "advice": "plain"}
MAX_QUOTES = 5
MAX_DETAILED_FINDINGS = 12  # further findings are listed in a table


def build_page(diagnosis: Diagnosis) -> Page:
    if not diagnosis:
        return Page("Doctor", [Paragraph("Nothing to report.", "good")])
    counts = Counter(finding.severity for finding in diagnosis)
    parts: list[PagePart] = []
    if diagnosis[0].cause != "start":
        parts.append(StatsRow({severity.title(): counts[severity] for severity in SEVERITY_TONES}))
    for number, finding in enumerate(diagnosis[:MAX_DETAILED_FINDINGS], 1):
        parts += _describe_finding(number, finding)
    remaining_rows = [
        (_format_title(finding), finding.severity, finding.tokens, finding.evidence)
        for finding in diagnosis[MAX_DETAILED_FINDINGS:]
    ]
    return Page(
        "Doctor", [*parts, Table(("Also", "Severity", "Tokens", "Evidence"), remaining_rows)]
    )


def _describe_finding(number: int, finding: Finding) -> Iterator[PagePart]:
    yield Heading(
        " · ".join(
            filter(None, (f"{number}. {_format_title(finding)}", *_describe_impact(finding)))
        )
    )
    yield Paragraph(
        strip_backticks(finding.evidence) + _format_location(finding),
        SEVERITY_TONES[finding.severity],
    )
    yield Code("From the conversation", Quote("\n".join(finding.quotes[:MAX_QUOTES])))
    advice = strip_backticks(finding.advice)
    remedy = f"Try {Config(**finding.settings).to_python()}." if finding.settings else ""
    if PRIVATE_SETTINGS & finding.settings.keys():
        yield from (Paragraph(advice), Paragraph(Quote(remedy)))
    else:
        yield Paragraph(f"{advice} {remedy}".strip())
    yield Paragraph(finding.effect)


def _format_title(finding: Finding) -> str:
    is_setting_name = finding.cause in ("history_limit", "max_steps")
    cause = finding.cause if is_setting_name else finding.cause.replace("_", " ").capitalize()
    return f"{cause}: {finding.subject}" if finding.subject else cause


def _describe_impact(finding: Finding) -> Iterator[str]:
    if finding.cause != "start":
        yield f"{finding.severity}, {finding.symptom}"
    if finding.tokens:
        price = f" ({format_dollars(finding.cost)})" if finding.cost else ""
        yield f"{pluralize(finding.tokens, 'token')}{price} at stake"


def _format_location(finding: Finding) -> str:
    if not finding.trace or finding.step is None or finding.cause == "unused_tools":
        return ""
    location = f" See trace {finding.trace}, step {finding.step}."
    if len(finding.traces) > 1:
        return f" Found in {len(finding.traces):,} traces.{location}"
    return location
