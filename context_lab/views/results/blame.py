"""The page of a `Blame`: the steps at which a text entered and left a trace's windows."""

from context_lab.analysis.blame import Blame
from context_lab.core import Json
from context_lab.views.page import Chart, Code, Inspector, Page, PagePart, Paragraph, Quote


def build_page(blame: Blame) -> Page:
    verdict = f"{blame.verdict[0].upper()}{blame.verdict[1:]}."
    parts: list[PagePart] = [
        Code("Text", Quote(blame.text)),
        Paragraph(verdict, "plain" if blame.cut_at is None else "warn"),
    ]
    if blame.sightings:
        parts.append(Chart("Its depth in the window, and its risk, by step", _build_figure(blame)))
    if blame.trace:
        step = blame.entered if blame.cut_at is None else blame.cut_at
        parts.append(Inspector(blame.trace, step, search=Quote(blame.text)))
    return Page("Blame", parts)


def _build_figure(blame: Blame) -> Json:
    occurrences = {occurrence.step: occurrence for occurrence in blame.sightings}
    by_step = [occurrences.get(step) for step in range(len(blame.trace))]
    lines = {
        "depth": [round(item.position, 3) if item else None for item in by_step],
        "risk": [round(item.risk, 3) if item else None for item in by_step],
    }
    mode = "lines+markers" if len(occurrences) < 60 else "lines"
    layout = {
        "height": 170,
        "xaxis": {"range": [-0.5, len(by_step) - 0.5], "tickformat": ",d"},
        "yaxis": {"range": [0, 1.05], "tickformat": ".0%"},
    }
    return {
        "data": [{"y": values, "name": name, "mode": mode} for name, values in lines.items()],
        "layout": layout,
    }
