"""Run recorded or replayed windows through the prompt cache, under the recording's conditions."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, cast

from context_lab.core import Window
from context_lab.core.memoization import memoize_per_trace
from context_lab.core.pricing import Pricing
from context_lab.providers.prompt_cache import (
    BlockPrefix,
    CachePlan,
    CachePlanner,
    CacheUsage,
    PromptCache,
)

MIN_BREAK_TOKENS = 256  # cache rounding and counting errors are about this large
# Reported cache reads up to this far below the prediction still count as a hit.
HIT_TOLERANCE_TOKENS = 1024


@dataclass(frozen=True, slots=True)
class StepConditions:
    """The properties of a recorded step that a replay holds fixed."""

    recorded: Window = field(repr=False)
    plan: CachePlan
    pricing: Pricing | None
    output_tokens: int
    predicted_usage: CacheUsage | None  # by the documented rules; None if the call was not billed
    precached_tokens: int = 0  # tokens that were cached by calls outside the trace
    outlives_ttl: bool = False  # the cache outlived its documented lifetime
    max_read_tokens: int | None = None  # set if the provider missed an intact prefix

    @property
    def is_billed(self) -> bool:
        """False for a refused or unanswered call."""
        return self.predicted_usage is not None


class SimulatedStep(NamedTuple):
    window: Window
    conditions: StepConditions
    usage: CacheUsage


# The recording that a replay is simulated against: its windows or their step conditions. None if
# the simulated windows are themselves the recording.
type RecordedSteps = Iterable[Window] | Sequence[StepConditions] | None


@memoize_per_trace
def get_step_conditions(recorded: Iterable[Window]) -> tuple[StepConditions, ...]:
    """Return the conditions of each `recorded` step, for use by every replay of them."""
    planner, cache, results = CachePlanner(), PromptCache(), []
    for window in recorded:
        plan = planner.build_plan(window)
        is_billed = window.usage.input is not None or window.call.outcome in ("ok", "incomplete")
        conditions = StepConditions(
            recorded=window,
            plan=plan,
            pricing=window.pricing,
            output_tokens=window.usage.output or sum(message.tokens for message in window.reply),
            predicted_usage=cache.simulate_request(window, plan) if is_billed else None,
        )
        results.append(_apply_reported_usage(conditions))
    return tuple(results)


def simulate_cache(
    windows: Iterable[Window], recorded: RecordedSteps = None
) -> Iterator[SimulatedStep]:
    """Yield each of `windows` with its conditions and its simulated cache usage.

    `recorded` is the trace that `windows` replay, or its step conditions.
    """
    step_conditions = _resolve_conditions(windows if recorded is None else recorded)
    if recorded is None:
        windows = (conditions.recorded for conditions in step_conditions)
    steps = list(zip(windows, step_conditions, strict=True))
    is_predicted = all(
        window is conditions.recorded and not conditions.outlives_ttl
        for window, conditions in steps
    )
    cache = PromptCache()
    comparers: dict[str | None, _PrefixComparer] = defaultdict(_PrefixComparer)
    for window, conditions in steps:
        if (usage := conditions.predicted_usage) is None:
            yield SimulatedStep(window, conditions, CacheUsage(window.tokens))
            continue
        if not is_predicted:
            usage = cache.simulate_request(
                window, conditions.plan, ignore_expiry=conditions.outlives_ttl
            )
        read_tokens = usage.read_tokens
        if conditions.precached_tokens > read_tokens:
            comparer = comparers[conditions.plan.agent]
            read_tokens = max(read_tokens, _count_precached_tokens(window, conditions, comparer))
        if conditions.max_read_tokens is not None:
            read_tokens = min(read_tokens, conditions.max_read_tokens)
        if read_tokens != usage.read_tokens:
            usage = usage._replace(read_tokens=read_tokens)
        yield SimulatedStep(window, conditions, usage)


def _resolve_conditions(
    recorded: Iterable[Window] | Sequence[StepConditions],
) -> Sequence[StepConditions]:
    if isinstance(recorded, Sequence) and recorded and isinstance(recorded[0], StepConditions):
        return cast(Sequence[StepConditions], recorded)
    return get_step_conditions(cast(Iterable[Window], recorded))


def _apply_reported_usage(conditions: StepConditions) -> StepConditions:
    """Record in `conditions` how the provider's cache differed from the prediction."""
    reported, predicted = conditions.recorded.usage, conditions.predicted_usage
    if reported.input is None or predicted is None:
        return conditions
    cached_tokens = reported.cached or 0
    if cached_tokens > predicted.read_tokens + MIN_BREAK_TOKENS:
        return replace(
            conditions, precached_tokens=cached_tokens, outlives_ttl=predicted.is_expired
        )
    is_total_miss = predicted.read_tokens > 0 and cached_tokens == 0
    if is_total_miss or cached_tokens < predicted.read_tokens - HIT_TOLERANCE_TOKENS:
        return replace(conditions, max_read_tokens=cached_tokens)
    return conditions


def _count_precached_tokens(
    window: Window, conditions: StepConditions, comparer: _PrefixComparer
) -> int:
    """Return the precached tokens within the prefix shared with the recorded window."""
    recorded = conditions.recorded
    differing_tokens = round(comparer.count_differing_tokens(recorded, window) * recorded.ratio)
    tokens = min(conditions.precached_tokens, recorded.tokens - differing_tokens, window.tokens)
    min_tokens = min(conditions.precached_tokens, conditions.plan.policy.min_tokens)
    return tokens if tokens >= min_tokens else 0


class _PrefixComparer:
    """Finds the common prefix of successive recorded and replayed windows.

    Each comparison visits only the blocks that changed since the previous one.
    """

    def __init__(self) -> None:
        self._recorded, self._replayed = BlockPrefix(), BlockPrefix()
        self._shared_count = 0

    def count_differing_tokens(self, recorded: Window, replayed: Window) -> int:
        """Return the tokens of `recorded` that follow the blocks that `replayed` starts with."""
        recorded_unchanged_count, _ = self._recorded.update_window(recorded)
        replayed_unchanged_count, _ = self._replayed.update_window(replayed)
        count = min(self._shared_count, recorded_unchanged_count, replayed_unchanged_count)
        while count < min(len(self._recorded.blocks), len(self._replayed.blocks)):
            recorded_block, replayed_block = (
                self._recorded.blocks[count],
                self._replayed.blocks[count],
            )
            if (recorded_block.hash, recorded_block.tokens) != (
                replayed_block.hash,
                replayed_block.tokens,
            ):
                break
            count += 1
        self._shared_count = count
        return self._recorded.cumulative_tokens[-1] - self._recorded.cumulative_tokens[count]
