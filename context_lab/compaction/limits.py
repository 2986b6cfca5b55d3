"""The token limits of a window: its budget, compaction trigger and compaction target."""

import math
from dataclasses import dataclass

from context_lab.config import Config
from context_lab.core import FIXED_SEGMENTS, Window

ESTIMATE_MARGIN = 0.05  # fraction of the budget reserved when the token count is an estimate
CONVERSATION_SEGMENTS = ("history", "tool_calls", "tool_results", "reasoning")


@dataclass(frozen=True, slots=True)
class Limits:
    """The token limits of a window, including its instructions and tools."""

    budget: int  # the maximum size of a window that is sent
    fixed: int  # the part that compaction cannot reduce, such as instructions and tools
    limit: int  # `budget`, minus `ESTIMATE_MARGIN` if the token count is an estimate
    trigger: int  # the size at which compaction starts
    target: int  # the size to which compaction tries to reduce the window

    @classmethod
    def from_window(cls, window: Window, config: Config) -> Limits | None:
        """Return the limits of `window`, or None if it has no budget and no `compact_at`."""
        budget = window.budget or config.compact_at
        if budget is None:
            return None
        counted_fixed = sum(window.counted_segments.get(segment, 0) for segment in FIXED_SEGMENTS)
        fixed = round(counted_fixed * window.ratio) + max(0, window.tokens - window.counted_tokens)
        limit = budget if window.is_exact else int(budget * (1 - ESTIMATE_MARGIN))
        threshold_tokens = max(round(budget * config.compact_threshold, 6), (fixed + budget) / 2)
        trigger = min(limit, config.compact_at or math.ceil(threshold_tokens))
        target = min(trigger, fixed + int((trigger - fixed) * config.history_ratio))
        return cls(budget, fixed, limit, trigger, target)


def get_segment_allowances(window: Window, config: Config | None = None) -> dict[str, int]:
    """Return the tokens allowed per segment: its `segment_limits`, or up to the trigger.

    The conversation segments share one allowance, so each may use what the others do not.
    """
    config = Config.from_source(config)
    limits = Limits.from_window(window, config)
    if limits is None:
        return dict(config.segment_limits)
    segment_tokens = window.segments
    available_tokens = limits.trigger - window.tokens
    allowances = {
        name: max(0, segment_tokens[name] + available_tokens)
        for name in CONVERSATION_SEGMENTS
        if name in segment_tokens
    }
    return {**allowances, **config.segment_limits}
