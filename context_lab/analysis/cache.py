"""Report each step's cached prefix, the cause of any cache break, and its cost."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from context_lab.analysis.cache_breaks import BreakCause, find_cache_break
from context_lab.analysis.cache_simulation import RecordedSteps, SimulatedStep, simulate_cache
from context_lab.core import Block, Window
from context_lab.core.pricing import sum_costs


@dataclass(frozen=True, slots=True)
class CacheStep:
    """One step's use of the prompt cache.

    `read` and `written` are predicted; the provider's figures are in the window's `usage`. `cause`
    is None, or the reason that `lost` tokens were not read.
    """

    step: int
    tokens: int
    prefix: int  # tokens that an earlier window also started with
    read: int  # tokens read from the cache
    written: int  # tokens billed as cache writes
    reported: int | None  # tokens that the provider read from its cache
    cost: float | None  # US dollars for the input
    output_cost: float | None
    cause: BreakCause | None = None
    detail: str = ""  # a description of `cause` for the user
    block: Block | None = None  # the first block that differs from the cached prefix
    lost: int = 0  # tokens that would have been read from the cache without the break
    wasted: float | None = 0.0  # US dollars that reading the lost tokens would have saved


@dataclass(frozen=True, repr=False)
class CacheReport:
    """The prompt cache usage of a trace, as a sequence of `CacheStep`."""

    steps: tuple[CacheStep, ...]

    def __repr__(self) -> str:
        return f"<CacheReport: {self.hit_rate:.0%} read from cache, {len(self.breaks)} breaks>"

    def __iter__(self) -> Iterator[CacheStep]:
        return iter(self.steps)

    def __len__(self) -> int:
        return len(self.steps)

    def __getitem__(self, step: int) -> CacheStep:
        return self.steps[step]

    @property
    def breaks(self) -> tuple[CacheStep, ...]:
        """The steps at which the cached prefix was not reused."""
        return tuple(step for step in self.steps if step.cause)

    @property
    def read(self) -> int:
        return sum(step.read for step in self.steps)

    @property
    def hit_rate(self) -> float:
        return self.read / max(1, sum(step.tokens for step in self.steps))

    @property
    def input_cost(self) -> float | None:
        return sum_costs(step.cost for step in self.steps)

    @property
    def cost(self) -> float | None:
        return sum_costs((self.input_cost, sum_costs(step.output_cost for step in self.steps)))

    @property
    def wasted(self) -> float | None:
        return sum_costs(step.wasted for step in self.steps)


def cache_report(windows: Iterable[Window], recorded: RecordedSteps = None) -> CacheReport:
    """Simulate the provider's prompt cache over `windows`.

    For a replay, `recorded` is the replayed trace or its step conditions. The timestamps, prices,
    cache markers and the provider's reported hits and misses are taken from it, step for step.
    """
    steps = []
    previous_by_agent: dict[str | None, SimulatedStep] = {}
    for index, step in enumerate(simulate_cache(windows, recorded)):
        agent = step.conditions.plan.agent
        steps.append(_build_cache_step(index, step, previous_by_agent.get(agent)))
        if step.conditions.is_billed:
            previous_by_agent[agent] = step
    return CacheReport(tuple(steps))


def _build_cache_step(index: int, step: SimulatedStep, previous: SimulatedStep | None) -> CacheStep:
    window, conditions, usage = step
    rates = conditions.pricing.get_rates(usage.tokens) if conditions.pricing else None
    cost = output_cost = None
    if rates:
        cost = usage.compute_cost(rates) if conditions.is_billed else 0.0
        output_cost = conditions.output_tokens * rates.output / 1e6
    cache_step = CacheStep(
        step=index,
        tokens=usage.tokens,
        prefix=usage.shared_prefix_tokens,
        read=usage.read_tokens,
        written=usage.written_tokens,
        reported=window.usage.cached,
        cost=cost,
        output_cost=output_cost,
    )
    cache_break = find_cache_break(step, previous) if previous and conditions.is_billed else None
    if cache_break is None:
        return cache_step
    unbroken_usage = usage._replace(read_tokens=usage.read_tokens + cache_break.lost_tokens)
    return replace(
        cache_step,
        cause=cache_break.cause,
        detail=cache_break.detail,
        block=usage.new_block,
        lost=cache_break.lost_tokens,
        wasted=usage.compute_cost(rates) - unbroken_usage.compute_cost(rates) if rates else None,
    )
