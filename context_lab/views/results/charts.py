"""Plotly components shared by the result pages."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from html import escape

from context_lab.core import Json
from context_lab.views.page import Chart
from context_lab.views.text_policy import TextPolicy

BLUE, ORANGE, GRAY = "#0072b2", "#d55e00", "#8b8d98"
LEGEND = {"orientation": "h", "traceorder": "normal", "x": 0, "y": 1, "yanchor": "bottom"}
MAX_BARS = 10
MAX_LABEL_LENGTH = 32


class LazyChart(Chart):
    """A chart whose expensive figure is computed only when a renderer needs it."""

    _build_figure: Callable[[], Json]

    def __init__(self, label: str, build_figure: Callable[[], Json]) -> None:
        # `Chart` is a frozen dataclass, so normal assignment would raise.
        vars(self).update(label=label, _build_figure=build_figure)

    @cached_property
    def figure(self) -> Json:
        return self._build_figure()


def escape_label(name: str, max_length: int = MAX_LABEL_LENGTH) -> str:
    """Return `name` truncated and escaped, because Plotly parses HTML tags in labels."""
    return escape(TextPolicy(include_quotes=False).truncate_text(name, max_length), quote=False)


def build_bar_figure(
    names: Sequence[str], layers: Mapping[str, tuple[Sequence[float], object]]
) -> Json:
    """Return stacked bars for the first `MAX_BARS` names. Each layer is (values, color)."""
    rows = list(range(min(len(names), MAX_BARS)))
    data = [
        {"type": "bar", "orientation": "h", "name": name, "y": rows, "x": list(values[:MAX_BARS])}
        | {"marker": {"color": color, "line": {"width": 0}}, "hovertemplate": "%{x:,}"}
        for name, (values, color) in layers.items()
    ]
    ticks = {"tickvals": rows, "ticktext": [f"{escape_label(names[row])} " for row in rows]}
    layout = {
        "height": 80 + 22 * len(rows),
        "barmode": "stack",
        "bargap": 0.3,
        "showlegend": len(layers) > 1,
        "legend": LEGEND,
        "xaxis": {"tickformat": "~s", "title": {"text": "tokens"}},
        "yaxis": {"range": [max(len(rows), 1) - 0.5, -0.5], "showgrid": False, **ticks},
    }
    return {"data": data, "layout": layout}
