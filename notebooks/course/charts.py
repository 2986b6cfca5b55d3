"""The charts that only the lessons use."""

import context_lab as cl
from context_lab.teaching import Chart

CACHED_COLOR, UNCACHED_COLOR = "#0072b2", "#d55e00"
LEGEND = {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom", "traceorder": "normal"}


def cache_chart(label, windows, top):
    """Return a chart of each step's cached and uncached tokens, with a y axis up to `top`."""
    steps = cl.cache_report(windows)
    layers = [
        ("cached", CACHED_COLOR, [step.prefix for step in steps]),
        ("read afresh", UNCACHED_COLOR, [step.tokens - step.prefix for step in steps]),
    ]
    layout = {
        "height": 240,
        "barmode": "stack",
        "legend": LEGEND,
        "xaxis": {"title": {"text": "step"}, "dtick": 1},
        "yaxis": {"title": {"text": "tokens"}, "range": [0, top]},
    }
    bars = [
        {"type": "bar", "name": name, "y": tokens, "marker": {"color": color}}
        for name, color, tokens in layers
    ]
    return Chart(label, {"data": bars, "layout": layout})


def depth_chart(label, curves, low, high):
    """Return a chart of `curves`: percentages by name, evenly spaced over a window's depth."""
    lines = [
        {
            "x": [index / (len(values) - 1) for index in range(len(values))],
            "y": values,
            "name": name,
        }
        for name, values in curves.items()
    ]
    layout = {
        "height": 260,
        "legend": LEGEND,
        "xaxis": {"title": {"text": "depth, from the window's start"}, "tickformat": ".0%"},
        "yaxis": {"range": [low, high], "ticksuffix": "%"},
    }
    return Chart(label, {"data": lines, "layout": layout})
