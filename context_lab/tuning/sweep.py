"""Replay traces under a grid of settings, and recommend the best combination."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from context_lab.analysis.trace_source import list_traces
from context_lab.config import STRATEGIES, Config
from context_lab.config.model import ConfigLike
from context_lab.core import Trace
from context_lab.errors import BadInput
from context_lab.formatting import pluralize
from context_lab.tuning.replay import REPLAY_CAVEAT
from context_lab.tuning.replay_input import get_replay_input
from context_lab.tuning.replay_totals import ReplayTotals
from context_lab.tuning.sweep_execution import RecordedBaseline, compute_sweep_totals

if TYPE_CHECKING:
    import pandas

MAX_GRID_SIZE = 10_000


@dataclass(frozen=True, eq=False, repr=False)
class Sweep:
    """The result of `sweep`.

    `rows` has the totals of each config in grid order, and `recorded` those of the recording.
    """

    traces: tuple[Trace, ...]
    names: tuple[str, ...]  # the settings that the grid varies
    rows: tuple[ReplayTotals, ...]
    recorded: ReplayTotals
    caveat = REPLAY_CAVEAT

    def __repr__(self) -> str:
        size = f"{pluralize(len(self.rows), 'setting')} over {pluralize(len(self.traces), 'trace')}"
        return f"<Sweep of {size}: best {self.best!r}>"

    @property
    def recommended(self) -> ReplayTotals:
        """The row with the lowest `wont_fit`, then the fewest lost facts, then the lowest cost."""
        return min(self.rows, key=lambda row: (row.wont_fit, row.lost, row.price, row.tokens))

    @property
    def best(self) -> Config:
        """The recommended config, including the settings inherited from the recordings."""
        resolved_configs = {
            get_replay_input(trace).resolve_config(self.recommended.config) for trace in self.traces
        }
        return resolved_configs.pop() if len(resolved_configs) == 1 else self.recommended.config

    @property
    def frontier(self) -> tuple[ReplayTotals, ...]:
        """The Pareto frontier of cost and lost values, cheapest row first."""
        frontier: list[ReplayTotals] = []
        for row in sorted(self.rows, key=lambda row: (row.price, row.values.lost)):
            if not row.wont_fit and (not frontier or row.values.lost < frontier[-1].values.lost):
                frontier.append(row)
        return tuple(frontier)

    @cached_property
    def presets(self) -> dict[str, ReplayTotals]:
        """The totals of each preset, except those that would load the embedding model."""
        from context_lab.config.presets import PRESETS

        base_config = self.rows[0].config
        shared_settings = {
            name: getattr(base_config, name)
            for name in base_config.explicit_settings & {"prices", "expect", "segment_rules"}
        }
        configs = {name: Config.preset(name, **shared_settings) for name in PRESETS}
        configs = {
            name: config for name, config in configs.items() if config.smart_context is not True
        }
        totals = compute_sweep_totals(self.traces, list(configs.values()), show_progress=False)
        return dict(zip(configs, totals, strict=True))

    @cached_property
    def table(self) -> pandas.DataFrame:
        import pandas

        return pandas.DataFrame([self.build_table_row(totals) for totals in self.rows])

    def build_table_row(self, totals: ReplayTotals) -> dict[str, Any]:
        values = {name: getattr(totals.config, name) for name in self.names}
        return {
            **{name: getattr(value, "__name__", value) for name, value in values.items()},
            "tokens": totals.tokens,
            "cost": totals.cost,
            "facts_kept": totals.facts_kept,
            "constraints_kept": totals.constraints.kept_fraction,
            "expected_kept": totals.expected.kept_fraction,
            "lost": totals.lost,
            "compactions": totals.compactions,
            "wont_fit": totals.wont_fit,
            "peak": totals.peak,
        }


def sweep(
    traces: Any,
    grid: Mapping[str, Any] | None = None,
    executor: Any = None,
    config: ConfigLike = None,
    progress: bool = True,
    **settings: Any,
) -> Sweep:
    """Replay `traces` under every combination of the values in `grid`, on top of `settings`.

    Without `grid`, every strategy is tried at four budgets, except where `settings` fixes them.
    `executor` is a `concurrent.futures.Executor` or a Dask client.
    """
    selected_traces = tuple(list_traces(traces))
    if not selected_traces:
        raise BadInput("There are no traces to sweep: record some, or import a log.")
    base_config = Config.from_source(config, **settings)
    if grid is None:
        grid = {
            name: axis
            for name, axis in build_default_grid(selected_traces).items()
            if name not in base_config.explicit_settings
        }
    configs = list(_expand_grid(base_config, grid))
    *rows, recorded = compute_sweep_totals(
        selected_traces, [*configs, RecordedBaseline(base_config)], executor, show_progress=progress
    )
    return Sweep(selected_traces, tuple(grid), tuple(rows), recorded)


def build_default_grid(traces: Sequence[Trace]) -> dict[str, Any]:
    """Return every strategy, with four budgets between the fixed and the peak tokens."""
    windows = [
        window
        for trace in traces
        for window in get_replay_input(trace).get_full_windows(Config())[-1:]
    ]
    fixed_tokens = max((window.fixed_tokens for window in windows), default=0)
    variable_tokens = max((window.tokens for window in windows), default=0) - fixed_tokens
    budgets = {
        round_up_tokens(fixed_tokens + max(variable_tokens, 400) * fraction)
        for fraction in (0.25, 0.45, 0.7, 1.0)
    }
    return {"strategy": STRATEGIES, "budget": sorted(budgets)}


def round_up_tokens(tokens: float) -> int:
    """Round `tokens` up to two significant figures."""
    unit = 10 ** max(0, len(str(int(tokens))) - 2)
    return int(-(-tokens // unit) * unit)


def _expand_grid(base_config: Config, grid: Mapping[str, Any]) -> Iterator[Config]:
    """Yield `base_config` with each combination of the values in `grid`."""
    if not isinstance(grid, Mapping):
        raise BadInput('The grid maps settings to values, as in {"budget": [4000, 8000]}.')
    axes, grid_size = [], 1
    for name, axis in grid.items():
        is_collection = isinstance(axis, Iterable) and not isinstance(axis, str | Mapping)
        axes.append(list(itertools.islice(axis, MAX_GRID_SIZE + 1)) if is_collection else [axis])
        if not axes[-1]:
            raise BadInput(f"The grid gives no value for {name}.")
        grid_size *= len(axes[-1])
    if grid_size > MAX_GRID_SIZE:
        raise BadInput(f"The grid has more than {MAX_GRID_SIZE:,} settings: sweep fewer values.")
    for values in itertools.product(*axes):
        yield base_config.replace(**dict(zip(grid, values, strict=True)))
