"""The totals of a replay or of a recording, computed once for each trace and config."""

from dataclasses import dataclass, replace

from context_lab.config import Config
from context_lab.core import Trace
from context_lab.core.pricing import sum_costs
from context_lab.scoring.fact_recall import RecallCount
from context_lab.tuning.replay import replay
from context_lab.tuning.replay_input import get_replay_input


@dataclass(frozen=True, slots=True)
class ReplayTotals:
    """The tokens, cost and fact recall of one config, aggregated over one or more traces."""

    config: Config
    tokens: int  # input tokens, summed over all steps
    cost: float | None  # US dollars; None if a price is unknown
    peak: int  # tokens of the largest window
    values: RecallCount  # recall of the ids, amounts and other values that replies used
    constraints: RecallCount  # recall of the rules and preferences that the user stated
    expected: RecallCount  # recall of the texts in the `expect` setting
    lost: int = 0  # needed facts that the recording kept and the replay does not
    compactions: int = 0  # number of steps that compacted
    wont_fit: int = 0  # number of steps that cannot be compacted to the budget

    def __add__(self, other: ReplayTotals) -> ReplayTotals:
        return ReplayTotals(
            config=self.config,
            tokens=self.tokens + other.tokens,
            cost=sum_costs((self.cost, other.cost)),
            peak=max(self.peak, other.peak),
            values=self.values + other.values,
            constraints=self.constraints + other.constraints,
            expected=self.expected + other.expected,
            lost=self.lost + other.lost,
            compactions=self.compactions + other.compactions,
            wont_fit=self.wont_fit + other.wont_fit,
        )

    @property
    def facts_kept(self) -> float | None:
        """The fraction of needed values that were kept, or None if none was needed."""
        return self.values.kept_fraction

    @property
    def missing_fact_count(self) -> int:
        """The needed facts that are not kept, whether or not the recording kept them."""
        return self.values.lost + self.constraints.lost + self.expected.lost

    @property
    def price(self) -> float:
        """The key that ranks configs: `cost`, or `tokens` if the cost is unknown or zero."""
        return self.cost or self.tokens


def get_replay_totals(trace: Trace, config: Config) -> ReplayTotals:
    """Return the totals of replaying `trace` under `config`, which are cached with the trace."""
    return replace(_get_replay_summary(trace, config)[0], config=config)


def get_wont_fit_steps(trace: Trace, config: Config) -> tuple[int, ...]:
    """Return the steps of `trace` that cannot fit under `config`, from the same cache."""
    return _get_replay_summary(trace, config)[1]


def compute_recorded_totals(trace: Trace, config: Config) -> ReplayTotals:
    """Return the totals of the recording itself, priced and scored under `config`."""
    replay_input = get_replay_input(trace)
    resolved_config = replay_input.resolve_config(config)
    facts = replay_input.get_recorded_facts(resolved_config)
    token_counts = [window.tokens for window in replay_input.recorded]
    return ReplayTotals(
        config=config,
        tokens=sum(token_counts),
        cost=replay_input.get_recorded_cost(resolved_config),
        peak=max(token_counts, default=0),
        values=facts.values,
        constraints=facts.constraints,
        expected=facts.expected,
    )


def _get_replay_summary(trace: Trace, config: Config) -> tuple[ReplayTotals, tuple[int, ...]]:
    """Return the totals and the steps that cannot fit, from the cache if possible."""
    # A custom strategy or a memory file can give another result under an equal config.
    if callable(config.strategy) or config.memory_file:
        return _summarize_replay(trace, config)
    replay_input = get_replay_input(trace)
    resolved = replay_input.resolve_config(config)
    # Budgets above the model's limit are all capped to it, and so give the same replay. Equal
    # configs may differ in which settings are explicit, and only those apply to assembly.
    key = (
        "replay",
        replay_input.compute_effective_budgets(resolved),
        resolved.replace(budget=None),
        resolved.explicit_settings,
    )
    return replay_input.memoize(key, lambda: _summarize_replay(trace, config))


def _summarize_replay(trace: Trace, config: Config) -> tuple[ReplayTotals, tuple[int, ...]]:
    result = replay(trace, config)
    totals = ReplayTotals(
        config=config,
        tokens=result.tokens,
        cost=result.cost,
        peak=result.peak,
        values=result.facts.values,
        constraints=result.facts.constraints,
        expected=result.facts.expected,
        lost=len(result.lost),
        compactions=len(result.compactions),
        wont_fit=len(result.wont_fit),
    )
    return totals, result.wont_fit
