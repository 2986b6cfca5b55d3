"""Build Plotly figures as dicts, which avoids importing plotly."""

from collections.abc import Iterator, Sequence
from html import escape
from itertools import groupby

from context_lab.core import LEVELS, Json, Window
from context_lab.views.page import Timeline
from context_lab.views.theme import LEVEL_COLORS, SEGMENT_STYLES, get_block_label

MAX_BUDGET_RUNS = 8  # with more budget changes, the utilization level bands are omitted
MAX_BARS = 80  # more bars are too thin to distinguish, and slow to draw


def build_timeline_figure(timeline: Timeline, compaction_steps: Sequence[int] = ()) -> Json:
    """Return the stacked segments of each step, with a marker on each of `compaction_steps`."""
    windows, y_max = timeline.windows, timeline.y_max or compute_y_max(timeline.windows)
    segments = [
        segment
        for segment in SEGMENT_STYLES
        if any(segment in window.segments for window in windows)
    ]
    markers = {
        "type": "scatter",
        "name": "cut",
        "mode": "markers",
        "x": list(compaction_steps),
        "y": [windows[step].tokens + y_max * 0.04 for step in compaction_steps],
        "marker": {"symbol": "triangle-down", "color": "#8a63d2", "size": 8},
        "hoverinfo": "skip",
    }
    layout = {
        "height": 260,
        "barmode": "stack",
        "hovermode": "x unified",
        "legend": {"orientation": "h", "traceorder": "normal", "y": 1, "yanchor": "bottom"},
        "xaxis": {"title": {"text": "step"}, "showgrid": False, "tickformat": ",d"}
        | ({"dtick": 1} if len(windows) < 12 else {}),
        "yaxis": {"title": {"text": "tokens"}, "range": [0, y_max], "hoverformat": ",d"},
        "shapes": [_build_band_shape(*band) for band in iterate_level_bands(windows, y_max)],
    }
    layers = [
        _build_segment_layer(segment, [window.segments.get(segment, 0) for window in windows])
        for segment in segments
    ]
    return {"data": [*layers, markers] if compaction_steps else layers, "layout": layout}


def build_window_map_figure(window: Window) -> Json:
    """Return the blocks of `window` in reading order, sized by token count."""
    bars: dict[str, Json] = {}
    start = 0
    for block in window.blocks:
        style = SEGMENT_STYLES[block.segment]
        empty_bar = {
            "type": "bar",
            "orientation": "h",
            "x": [],
            "y": [],
            "base": [],
            "hovertext": [],
        }
        marker = {"color": style.color, "line": {"width": 0.5 if len(window.blocks) < 200 else 0.0}}
        bar = bars.setdefault(block.segment, empty_bar | {"name": style.label, "marker": marker})
        label = escape(f"{get_block_label(block)}: {block.tokens:,} tokens")
        for key, value in (("x", block.tokens), ("y", 0), ("base", start), ("hovertext", label)):
            bar[key].append(value)
        start += block.tokens
    layout = {
        "height": 200,
        "barmode": "overlay",
        "legend": {"orientation": "h", "y": 1, "yanchor": "bottom"},
        "xaxis": {"title": {"text": "tokens, in reading order"}},
        "yaxis": {"visible": False},
    }
    return {"data": [bar | {"hoverinfo": "text"} for bar in bars.values()], "layout": layout}


def compute_y_max(windows: Sequence[Window]) -> int:
    """Return a timeline's y-axis maximum. It includes budgets under 2.5 times the peak."""
    peak_tokens = max([1, *(window.tokens for window in windows)])
    budgets = (
        window.budget for window in windows if window.budget and window.budget < peak_tokens * 2.5
    )
    return round(max([peak_tokens, *budgets]) * 1.12)  # 12% margin above the highest value


def iterate_level_bands(
    windows: Sequence[Window], y_max: int
) -> Iterator[tuple[int, int, float, float, str]]:
    """Yield (first step, end step, low tokens, high tokens, color) per level below `y_max`."""
    budget_runs = [
        (budget, len(list(run))) for budget, run in groupby(window.budget for window in windows)
    ]
    if len(budget_runs) > MAX_BUDGET_RUNS:
        return
    levels = list(LEVELS.items())[1:]
    end_percents = [*(start_percent for _, start_percent in levels[1:]), 100]
    first_step = 0
    for budget, length in budget_runs:
        for (level, start_percent), end_percent in zip(levels, end_percents, strict=True):
            if budget and (low := budget * start_percent / 100) < y_max:
                yield (
                    first_step,
                    first_step + length,
                    low,
                    budget * end_percent / 100,
                    LEVEL_COLORS[level],
                )
        first_step += length


def _build_band_shape(first_step: int, end_step: int, low: float, high: float, color: str) -> Json:
    box = {"x0": first_step - 0.5, "x1": end_step - 0.5, "y0": low, "y1": high}
    style = {"fillcolor": color, "opacity": 0.2, "line": {"width": 0}}
    return {"type": "rect", "layer": "below", **box, **style}


def _build_segment_layer(segment: str, tokens: list[int]) -> Json:
    style = SEGMENT_STYLES[segment]
    if len(tokens) <= MAX_BARS:
        marker = {"color": style.color, "line": {"width": 0}}
        return {"type": "bar", "name": style.label, "y": tokens, "marker": marker}
    area = {"stackgroup": "segments", "mode": "none", "fillcolor": style.color}
    return {"type": "scatter", "name": style.label, "y": tokens, "line": {"shape": "hvh"}, **area}
