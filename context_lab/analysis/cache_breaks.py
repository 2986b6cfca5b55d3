"""Detect that a step did not reuse the cached prefix, and determine the cause."""

import re
from typing import Literal, NamedTuple

from context_lab.analysis.cache_simulation import MIN_BREAK_TOKENS, SimulatedStep
from context_lab.core import Block, Window
from context_lab.providers.prompt_cache.simulator import get_common_prefix_length

# Why a cached prefix was not reused. "unmarked": no cache breakpoint covers it. "lookback": it ends
# too many blocks before the breakpoint. "provider": it was intact, but the provider reported a
# miss. "expiry": its time to live passed. The others name what changed in the request.
type BreakCause = Literal[
    "model",
    "tools",
    "timestamp",
    "instructions",
    "compaction",
    "reasoning",
    "edit",
    "expiry",
    "unmarked",
    "lookback",
    "provider",
]

TIMESTAMP_SEARCH_RADIUS = 20  # characters around the first difference
_TIMESTAMP_PATTERN = re.compile(r"\d:\d\d|\d{4}-\d\d-\d\d|\d/\d\d?/\d\d|\b1\d{9}")


class CacheBreak(NamedTuple):
    cause: BreakCause
    detail: str  # a description of `cause` for the user
    lost_tokens: int  # uncached tokens that an append-only window would have read from the cache


def find_cache_break(step: SimulatedStep, previous: SimulatedStep) -> CacheBreak | None:
    """Return the cache break at `step`, if any. `previous` is the agent's last billed step."""
    lost_tokens = _count_lost_tokens(step, previous)
    if lost_tokens < MIN_BREAK_TOKENS or not (explanation := _explain_break(step, previous)):
        return None
    cause, detail = explanation
    return CacheBreak(cause, detail, lost_tokens)


def _count_lost_tokens(step: SimulatedStep, previous: SimulatedStep) -> int:
    usage, plan = step.usage, step.conditions.plan
    if not plan.is_caching_enabled:
        is_cacheable = usage.shared_prefix_tokens >= plan.policy.min_tokens
        return usage.shared_prefix_tokens if is_cacheable else 0
    is_branch = step.conditions.recorded.parent not in (None, previous.conditions.recorded.step)
    expected_tokens = usage.shared_prefix_tokens if is_branch else previous.usage.cacheable_tokens
    return min(expected_tokens, usage.cacheable_tokens) - usage.read_tokens


def _explain_break(step: SimulatedStep, previous: SimulatedStep) -> tuple[BreakCause, str] | None:
    usage, plan, previous_plan = step.usage, step.conditions.plan, previous.conditions.plan
    if not plan.is_caching_enabled:
        return "unmarked", "the request sets no cache breakpoint"
    if plan.model != previous_plan.model:
        return "model", f"the model changed from {previous_plan.model} to {plan.model}"
    if (
        usage.old_block is None
        and step.conditions.max_read_tokens == usage.read_tokens
        and usage.shared_prefix_tokens - usage.read_tokens >= MIN_BREAK_TOKENS
    ):
        if step.conditions.recorded.usage.cached is None:  # the log omits cache usage
            return None
        return "provider", "the prefix was intact, but the provider missed it"
    if usage.is_expired:
        idle_minutes = ((plan.time or 0) - (previous_plan.time or 0)) / 60
        ttl_minutes = plan.ttl // 60
        return "expiry", f"{idle_minutes:,.0f} minutes passed, and the cache keeps {ttl_minutes:,}"
    if usage.old_block is not None:
        return _explain_edit(step.window, previous.window, usage.old_block, usage.new_block)
    if (lookback_blocks := plan.policy.lookback_blocks) and plan.has_end_breakpoint:
        return "lookback", f"more than {lookback_blocks} blocks were added in one step"
    return "unmarked", "no breakpoint follows the part that was sent again"


def _explain_edit(
    window: Window, previous: Window, old_block: Block, new_block: Block | None
) -> tuple[BreakCause, str]:
    """Explain why `new_block` is at the position of `old_block` in the cached prefix."""
    segment = old_block.segment
    if segment == "tools" or (new_block and new_block.segment == "tools"):
        old_hashes, new_hashes = _list_tool_hashes(previous), _list_tool_hashes(window)
        if old_hashes != new_hashes and sorted(old_hashes) == sorted(new_hashes):
            return "tools", "the tools were reordered"
        return "tools", "the tools or their choice changed"
    if new_block and (offset := _find_changed_timestamp(old_block, new_block)) is not None:
        return "timestamp", f"a date or time in the {segment} changed, at character {offset:,}"
    if segment == "reasoning":
        return "reasoning", "the last turn's reasoning was dropped"
    if segment == "instructions":
        return "instructions", "the instructions changed"
    location = f"{segment} ({old_block.tool})" if old_block.tool else segment
    has_shrunk = len(window.messages) <= len(previous.messages) or window.tokens < previous.tokens
    if has_shrunk or any(change.action != "added" for change in window.changes):
        return "compaction", f"earlier {location} was cut or rewritten"
    return "edit", f"earlier {location} changed"


def _list_tool_hashes(window: Window) -> list[str]:
    return [block.hash for block in window.header_blocks if block.kind == "tool"]


def _find_changed_timestamp(old_block: Block, new_block: Block) -> int | None:
    """Return the offset of the first difference of two system texts, if it is at a timestamp."""
    blocks = (old_block, new_block)
    if not all(block.role == "system" and block.kind == "text" for block in blocks):
        return None
    offset = get_common_prefix_length(old_block.text, new_block.text)
    span = slice(max(0, offset - TIMESTAMP_SEARCH_RADIUS), offset + TIMESTAMP_SEARCH_RADIUS)
    return offset if all(_TIMESTAMP_PATTERN.search(block.text[span]) for block in blocks) else None
