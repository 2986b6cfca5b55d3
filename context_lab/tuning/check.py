"""Check traces in CI against limits on level, tokens, cost, lost facts and growth."""

import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from context_lab.analysis.trace_source import list_traces
from context_lab.config import Config
from context_lab.config.model import ConfigLike
from context_lab.config.validators import suggest_name
from context_lab.core import LEVELS, Trace, get_overflow_level
from context_lab.core.pricing import sum_costs
from context_lab.errors import BadInput
from context_lab.formatting import format_dollars, pluralize
from context_lab.scoring.fact_recall import facts

LEVEL_RANKS = {level: rank for rank, level in enumerate(LEVELS)}
# Each metric is a mean or a maximum over the traces, so adding a test does not increase it.
BASELINE_METRICS = {
    "peak_tokens": "the largest window",
    "tokens": "tokens per trace",
    "cost": "cost per trace",
    "facts_lost": "facts lost per trace",
}


@dataclass(frozen=True, repr=False)
class Check:
    """The result of `check`: true if no limit was exceeded.

    `measures` contains the metrics that a baseline stores.
    """

    failures: tuple[str, ...]  # one message for each exceeded limit
    measures: Mapping[str, Any]

    def __bool__(self) -> bool:
        return not self.failures

    def __repr__(self) -> str:
        trace_count = self.measures["traces"]
        verdict = f"{len(self.failures)} failed" if self.failures else "passed"
        return "\n".join([*self.failures, f"Checked {pluralize(trace_count, 'trace')}: {verdict}."])

    @property
    def passed(self) -> bool:
        return not self.failures

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `measures` to `path` as a baseline for later checks."""
        Path(path).write_text(json.dumps({"measures": self.measures}, indent=2) + "\n", "utf-8")


def check(
    traces: Any,
    *,
    max_level: str | None = None,
    max_tokens: int | None = None,
    max_cost: float | None = None,
    max_facts_lost: int | None = None,
    baseline: str | os.PathLike[str] | None = None,
    max_growth: float = 0.1,
    config: ConfigLike = None,
    **settings: Any,
) -> Check:
    """Return whether `traces` are within the given limits.

    `max_level` and `max_tokens` apply to each window, and `max_cost` (US dollars) and
    `max_facts_lost` to each trace. `max_growth` is the fraction by which a metric may exceed its
    value in the `baseline` file.

    With no limit, only an overflow fails. A limit on a metric that cannot be measured fails.
    """
    selected_traces, config = list_traces(traces), Config.from_source(config, **settings)
    if not selected_traces:
        raise BadInput("There are no traces to check: record some, or import a log.")
    if max_level is not None and max_level not in LEVELS:
        raise BadInput(
            f"max_level must be one of {', '.join(LEVELS)}.{suggest_name(max_level, LEVELS)}"
        )
    if config.expect and max_facts_lost is None:
        max_facts_lost = 0
    has_no_limits = all(
        limit is None for limit in (max_level, max_tokens, max_cost, max_facts_lost, baseline)
    )
    failures, total_lost_count = [], 0
    for trace in selected_traces:
        lost_count = len(facts(trace, config.expect).lost)
        total_lost_count += lost_count
        trace_failures = [
            _check_level(
                trace,
                config,
                max_level="emergency" if has_no_limits else max_level,
                allow_unknown=has_no_limits,
            ),
            _check_tokens(trace, max_tokens),
            _check_cost(trace, max_cost),
            _check_lost_facts(lost_count, max_facts_lost),
        ]
        failures += [f"Trace {trace.label}: {failure}." for failure in trace_failures if failure]
    measures = _compute_metrics(selected_traces, total_lost_count)
    if baseline is not None:
        failures += _check_growth(measures, _read_baseline(baseline), max_growth)
    return Check(tuple(failures), measures)


def _check_level(
    trace: Trace, config: Config, *, max_level: str | None, allow_unknown: bool
) -> str | None:
    """Describe the first window of `trace` that exceeds `max_level`, if there is one."""
    if max_level is None:
        return None
    for window in trace:
        level = window.level
        if config.budget or config.context_window:
            level = get_overflow_level(window.tokens, config.compute_budget(window.context_window))
        if window.status in ("overflow", "cut") and max_level != "overflow":
            action = "cut" if window.status == "cut" else "refused"
            return f"the provider {action} step {window.step}"
        if level == "unknown" and not allow_unknown:
            return f"the level of step {window.step} is unknown: set `budget` or `context_window`"
        if LEVEL_RANKS.get(level, 0) > LEVEL_RANKS[max_level]:
            return f"step {window.step} is at {level}, over {max_level}"
    return None


def _check_tokens(trace: Trace, max_tokens: int | None) -> str | None:
    largest = max(trace, key=lambda window: window.tokens, default=None)
    if max_tokens is None or largest is None or largest.tokens <= max_tokens:
        return None
    return f"step {largest.step} has {largest.tokens:,} tokens, over {max_tokens:,}"


def _check_cost(trace: Trace, max_cost: float | None) -> str | None:
    if max_cost is None:
        return None
    if (cost := trace.cost) is None:
        return "its cost is unknown: give the model's price in `prices`"
    if cost <= max_cost:
        return None
    limit = format_dollars(max_cost, precise=True)
    return f"it cost {format_dollars(cost, precise=True)}, over {limit}"


def _check_lost_facts(lost_count: int, max_facts_lost: int | None) -> str | None:
    if max_facts_lost is None or lost_count <= max_facts_lost:
        return None
    return f"it lost {pluralize(lost_count, 'needed fact')}, over {max_facts_lost:,}"


def _compute_metrics(traces: list[Trace], lost_count: int) -> dict[str, Any]:
    cost = sum_costs(trace.cost for trace in traces)
    return {
        "traces": len(traces),
        "peak_tokens": max((window.tokens for trace in traces for window in trace), default=0),
        "tokens": sum(trace.tokens for trace in traces) / len(traces),
        "cost": None if cost is None else cost / len(traces),
        "facts_lost": lost_count / len(traces),
    }


def _read_baseline(path: str | os.PathLike[str]) -> dict[str, float | None]:
    try:
        metrics = json.loads(Path(path).read_bytes())["measures"]
        return {
            name: None if metrics[name] is None else float(metrics[name])
            for name in BASELINE_METRICS
        }
    except OSError as error:
        raise BadInput(f"Cannot read the baseline {path}: {error.strerror}.") from None
    except ValueError, KeyError, TypeError:
        raise BadInput(f"{path} is not a baseline: write one with `check --output`.") from None


def _check_growth(
    metrics: Mapping[str, Any], baseline: Mapping[str, float | None], max_growth: float
) -> Iterator[str]:
    for name, description in BASELINE_METRICS.items():
        old, new = baseline[name], metrics[name]
        if old is not None and new is not None and new > old * (1 + max_growth):
            yield (
                f"Against the baseline, {description} grew from {old:,.6g} to {new:,.6g}, "
                f"by more than {max_growth:.0%}."
            )
