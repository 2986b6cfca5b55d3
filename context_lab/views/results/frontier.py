"""The figure of a `Sweep`: each setting's cost against its fact recall.

It also marks the Pareto frontier, the presets, the recording and the recommended setting.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from context_lab.core import Json
from context_lab.formatting import format_dollars
from context_lab.tuning.replay_totals import ReplayTotals
from context_lab.tuning.sweep import Sweep
from context_lab.views.results.charts import GRAY, LEGEND, escape_label
from context_lab.views.results.config import format_assignments

COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
SYMBOLS = ("circle", "square", "triangle-up", "triangle-down", "cross", "hexagon")
LABEL_LINE_HEIGHT = 0.1  # as a fraction of the y range
LABEL_MERGE_DISTANCE = 0.04  # as a fraction of an axis; closer presets share a label


def has_prices(sweep: Sweep) -> bool:
    """Return whether the cost of every feasible outcome is known."""
    return all(outcome.cost for outcome in (sweep.recorded, *sweep.rows) if not outcome.wont_fit)


@dataclass(frozen=True)
class _FrontierAxes:
    """Maps outcomes to coordinates: cost (or tokens, without prices) and fact recall."""

    is_priced: bool

    def get_coordinates(self, outcome: ReplayTotals) -> tuple[float, float]:
        x = (outcome.cost or 0) if self.is_priced else outcome.tokens
        return x, 1 if outcome.facts_kept is None else outcome.facts_kept

    def build_scatter(
        self, name: str, outcomes: Iterable[tuple[str, ReplayTotals]], **marker: object
    ) -> Json:
        titled_outcomes = list(outcomes)
        coordinates = [self.get_coordinates(outcome) for _, outcome in titled_outcomes]
        return {
            "type": "scatter",
            "mode": "markers",
            "name": name,
            "x": [x for x, _ in coordinates],
            "y": [y for _, y in coordinates],
            "hovertext": [_format_hover_text(title, outcome) for title, outcome in titled_outcomes],
            "hoverinfo": "text",
            "cliponaxis": False,
            "marker": marker,
        }


def build_frontier_figure(sweep: Sweep) -> Json:
    """Return the figure of `sweep`, omitting settings under which a step cannot fit."""
    axes = _FrontierAxes(has_prices(sweep))
    presets = {name: outcome for name, outcome in sweep.presets.items() if not outcome.wont_fit}
    line = {
        "mode": "lines",
        "hoverinfo": "skip",
        "line": {"shape": "hv", "color": GRAY, "width": 1},
    }
    best = sweep.recommended
    recommended = [] if best.wont_fit else [(_format_settings(sweep, best), best)]
    ring = {"size": 20, "symbol": "circle-open", "color": "#2f9e5f", "line": {"width": 2.5}}
    diamonds = [_get_symbol("diamond", outcome) for outcome in presets.values()]
    data = [
        axes.build_scatter("frontier", (("", outcome) for outcome in sweep.frontier)) | line,
        *_build_setting_series(sweep, axes),
        axes.build_scatter("presets", presets.items(), size=12, symbol=diamonds, color=GRAY),
        axes.build_scatter(
            "recorded", [("recorded", sweep.recorded)], size=13, symbol="star", color="#8a63d2"
        ),
        axes.build_scatter("recommended", recommended, **ring),
    ]
    x_values = [x for series in data for x in series["x"]]
    decimals = 2 if max(x_values) - min(x_values) > 0.08 else 4
    y_span = max(0.05, 1 - min(y for series in data for y in series["y"]))
    labels = list(_build_preset_labels(presets, axes, (min(x_values), max(x_values)), y_span))
    has_facts = sweep.recorded.facts_kept is not None
    cost_axis = {"title": {"text": "US dollars, with the cache"}, "tickformat": f"$,.{decimals}f"}
    layout = {
        "height": 380,
        "legend": LEGEND,
        "hovermode": "closest",
        "xaxis": cost_axis
        if axes.is_priced
        else {"title": {"text": "input tokens"}, "tickformat": "~s"},
        "yaxis": {
            "title": {"text": "needed values kept"},
            "visible": has_facts,
            **_build_recall_axis(y_span, len(labels)),
        },
        "annotations": labels,
    }
    return {"data": [series for series in data if series["x"]], "layout": layout}


def _build_setting_series(sweep: Sweep, axes: _FrontierAxes) -> Iterator[Json]:
    """Yield a series per value of the grid's first setting, or one series if it has too many."""
    groups = defaultdict(list)
    for outcome in sweep.rows:
        if not outcome.wont_fit:
            name = format_assignments(outcome.config, sweep.names[:1]).removeprefix("strategy=")
            groups[escape_label(name, 40) or "settings"].append(
                (_format_settings(sweep, outcome), outcome)
            )
    if len(groups) > len(COLORS):
        groups = defaultdict(
            list, settings=[item for outcomes in groups.values() for item in outcomes]
        )
    for (name, outcomes), color, symbol in zip(groups.items(), COLORS, SYMBOLS, strict=False):
        symbols = [_get_symbol(symbol, outcome) for _, outcome in outcomes]
        yield axes.build_scatter(
            name, outcomes, size=9, color=color, symbol=symbols, line={"width": 1.6, "color": color}
        )


def _get_symbol(shape: str, outcome: ReplayTotals) -> str:
    """Return the Plotly symbol for `shape`, hollow if `outcome` loses a fact."""
    return f"{shape}-open" if outcome.lost else shape


def _build_recall_axis(y_span: float, label_count: int) -> Json:
    """Return a y axis that resolves small losses, with space above 100% for the labels."""
    tick_step = next(
        tick_step for tick_step in (0.01, 0.02, 0.05, 0.1, 0.2) if y_span <= tick_step * 6
    )
    ticks = [round(1 - tick_step * index, 2) for index in range(7) if tick_step * index <= 1]
    axis_range = [1 - y_span * 1.08, 1 + y_span * LABEL_LINE_HEIGHT * (label_count + 1)]
    return {"range": axis_range, "tickvals": ticks, "tickformat": ".0%"}


def _build_preset_labels(
    presets: Mapping[str, ReplayTotals],
    axes: _FrontierAxes,
    x_range: tuple[float, float],
    y_span: float,
) -> Iterator[Json]:
    """Yield annotations on separate lines above the points. Adjacent presets share one."""
    names_by_point: dict[tuple[float, float], list[str]] = {}
    x_tolerance = (x_range[1] - x_range[0]) * LABEL_MERGE_DISTANCE
    y_tolerance = y_span * LABEL_MERGE_DISTANCE
    for name, outcome in presets.items():
        x, y = axes.get_coordinates(outcome)
        nearby_points = (
            point
            for point in names_by_point
            if abs(point[0] - x) <= x_tolerance and abs(point[1] - y) <= y_tolerance
        )
        names_by_point.setdefault(next(nearby_points, (x, y)), []).append(name)
    for line, ((x, y), names) in enumerate(sorted(names_by_point.items()), 1):
        position = {
            "x": x,
            "y": y,
            "ax": 0,
            "ayref": "y",
            "ay": 1 + y_span * LABEL_LINE_HEIGHT * (line + 0.2),
        }
        arrow = {"arrowcolor": "rgba(139,141,152,.6)", "arrowwidth": 1, "standoff": 7}
        anchor = "right" if x > sum(x_range) / 2 else "left"
        yield {"text": ", ".join(names), "xanchor": anchor, **position, **arrow}


def _format_settings(sweep: Sweep, outcome: ReplayTotals) -> str:
    return escape_label(format_assignments(outcome.config, sweep.names), 200)


def _format_hover_text(title: str, outcome: ReplayTotals) -> str:
    lines = (
        f"<b>{title}</b>",
        f"{format_dollars(outcome.cost)}, {outcome.tokens:,} tokens",
        f"values kept: {outcome.values}",
        f"facts lost that the recording kept: {outcome.lost:,}",
    )
    return "<br>".join(lines)
