"""The page of a `Probe`: recall of inserted facts by position (depth) and window length."""

from context_lab.core import Json
from context_lab.experiments.attention_curve import ProbeCell
from context_lab.experiments.probe import Probe
from context_lab.views.page import Chart, Page, PagePart, Paragraph, Table, Tone
from context_lab.views.results.experiment import (
    describe_dry_run,
    describe_spending,
    describe_stop_reason,
)

SHAPE_DESCRIPTIONS = {
    "flat": "Flat: depth made no more difference than chance would. That is a valid result.",
    "U": "U-shaped: facts in the middle are missed more than those at either end.",
    "recency": "Recency: facts near the end are found more than those near the start.",
    "primacy": "Primacy: facts near the start are found more than those near the end.",
    "uneven": "Uneven: depth matters, but in no simple shape.",
    "unknown": "No shape can be told: too few facts were asked for, or found.",
}
SHAPE_TONES: dict[str, Tone] = {"flat": "good", "unknown": "plain"}
COLOR_SCALE = [[0, "#f0a070"], [0.5, "#f3eee2"], [1, "#74b6e0"]]  # light enough for dark text
INTERVAL_EXPLANATION = (
    "In brackets are 95% Wilson intervals: cells whose intervals overlap may not differ."
)


def build_page(probe: Probe) -> Page:
    title = f"Probe of {probe.model}"
    if probe.stopped == "dry_run":
        return Page(title, [describe_dry_run(probe.estimate)])
    cells = {(cell.length, cell.depth): cell for cell in probe.cells if cell.trials}
    grid = [[cells.get((length, depth)) for depth in probe.depths] for length in probe.lengths]
    rows: list[list[int | str]] = [
        [
            length,
            *(
                f"{cell.found}/{cell.trials} {_format_interval(cell)}" if cell else ""
                for cell in row
            ),
        ]
        for length, row in zip(probe.lengths, grid, strict=True)
    ]
    parts: list[PagePart] = [
        *describe_stop_reason(probe.stopped),
        Paragraph(SHAPE_DESCRIPTIONS[probe.shape], SHAPE_TONES.get(probe.shape, "warn")),
        Chart("Facts found, by depth and length", _build_figure(probe, grid)),
        Table(("Tokens", *(f"Depth {depth:.0%}" for depth in probe.depths)), rows),
        Paragraph(INTERVAL_EXPLANATION),
        describe_spending(probe.spent, probe.model),
    ]
    return Page(title, parts)


def _format_interval(cell: ProbeCell) -> str:
    return f"({cell.low * 100:.0f}–{cell.high:.0%})"


def _build_figure(probe: Probe, grid: list[list[ProbeCell | None]]) -> Json:
    heatmap = {
        "type": "heatmap",
        "x": [f"{depth:.0%}" for depth in probe.depths],
        "y": [f"{length:,} " for length in probe.lengths],
        "z": [[cell and cell.accuracy for cell in row] for row in grid],
        "text": [
            [
                f"<b>{cell.accuracy:.0%}</b><br>{_format_interval(cell)}" if cell else ""
                for cell in row
            ]
            for row in grid
        ],
        "texttemplate": "%{text}",
        "textfont": {"color": "#111", "size": 12},
        "hovertemplate": "%{text}<extra></extra>",
    }
    style = {
        "colorscale": COLOR_SCALE,
        "zmin": 0,
        "zmax": 1,
        "showscale": False,
        "xgap": 3,
        "ygap": 3,
    }
    axis = {"type": "category", "showgrid": False}
    layout = {
        "height": 90 + 52 * len(grid),
        "xaxis": axis | {"title": {"text": "depth, from the window's start"}},
        "yaxis": axis | {"title": {"text": "tokens"}},
    }
    return {"data": [heatmap | style], "layout": layout}
