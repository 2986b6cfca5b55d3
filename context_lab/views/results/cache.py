"""The page of a cache report: cache reads per step, and the cause and cost of each miss."""

from context_lab.analysis.cache import CacheReport
from context_lab.core import Json
from context_lab.formatting import format_dollars, format_percent
from context_lab.views.page import Chart, Page, PagePart, Paragraph, StatsRow, Table
from context_lab.views.renderers.plotly import MAX_BARS
from context_lab.views.results.charts import BLUE, GRAY, LEGEND, ORANGE


def build_page(report: CacheReport) -> Page:
    tokens = sum(step.tokens for step in report)
    reported = [step.reported for step in report if step.reported is not None]
    totals = {
        "Read from cache, predicted": format_percent(report.hit_rate),
        "Reported": format_percent(sum(reported), tokens) if reported else None,
        "Input cost": format_dollars(report.input_cost),
        "Breaks": len(report.breaks),
        "Lost to breaks": format_dollars(report.wasted),
    }
    rows = [
        (step.step, step.cause, step.lost, format_dollars(step.wasted), step.detail)
        for step in report.breaks
    ]
    breaks: PagePart = Table(("Step", "Cause", "Tokens lost", "Cost", "What happened"), rows)
    if not rows:
        breaks = Paragraph("Nothing broke the cache.", "good" if report.read else "plain")
    return Page(
        "Prompt cache", [StatsRow(totals), Chart("Tokens by step", _build_figure(report)), breaks]
    )


def _build_figure(report: CacheReport) -> Json:
    lost = [min(step.lost, step.tokens - step.read) for step in report]
    layers = {
        "read from cache": ([step.read for step in report], BLUE),
        "lost to a break": (lost, ORANGE),
        "new": (
            [
                step.tokens - step.read - lost_tokens
                for step, lost_tokens in zip(report, lost, strict=True)
            ],
            GRAY,
        ),
    }
    data = [
        {"type": "bar", "name": name, "y": values, "marker": {"color": color, "line": {"width": 0}}}
        for name, (values, color) in layers.items()
    ]
    layout = {
        "height": 240,
        "barmode": "stack",
        "bargap": 0.2 if len(report) <= MAX_BARS else 0.0,
        "hovermode": "x unified",
        "legend": LEGEND,
        "xaxis": {"title": {"text": "step"}, "tickformat": ",d", "showgrid": False},
        "yaxis": {"title": {"text": "tokens"}, "hoverformat": ",d"},
    }
    return {"data": data, "layout": layout}
