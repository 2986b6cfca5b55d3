"""Run `prune_tools` on the end of a window whose earlier outputs are all cleared.

Once the calls alone exceed the target, the window stays near the trigger and most steps attempt a
compaction. Each attempt would clear the same outputs again, at the cost of the full window.
"""

from collections.abc import Sequence
from dataclasses import replace

from context_lab.compaction.budget_enforcement import run_strategy
from context_lab.compaction.context import CompactionContext
from context_lab.compaction.items import NO_ITEMS, HistoryItem, ItemSequence
from context_lab.compaction.rounds import list_items, sum_item_tokens
from context_lab.compaction.tool_outputs import apply_output_limits
from context_lab.core.turns import find_last_reply, split_rounds


def extend_pruned_prefix(
    context: CompactionContext,
    pruned_prefix: ItemSequence,
    result: ItemSequence,
    sent_items: ItemSequence,
) -> ItemSequence:
    """Return the rounds that `result` and `sent_items` share, if nothing in them is left to clear.

    `result` is the outcome of an attempt to compact, which `sent_items` may not have adopted.
    """
    config = context.config
    if config.strategy != "prune_tools" or config.segment_limits or result.tokens <= context.target:
        return NO_ITEMS
    start = len(pruned_prefix) if _is_prefix(pruned_prefix, result) else 0
    messages = [item.source for item in result[start:]]
    # The round of the last reply is excluded, because its unread outputs were not cleared.
    max_length = min(find_last_reply(messages), result.common_prefix(sent_items) - start)
    starts = [span.start for span in split_rounds(messages) if span.start <= max_length]
    return sent_items.get_prefix(start + starts[-1]) if starts else NO_ITEMS


def prune_suffix(
    context: CompactionContext,
    pruned_prefix: ItemSequence,
    sent_items: ItemSequence,
    all_items: ItemSequence,
) -> Sequence[HistoryItem] | None:
    """Return the items that follow `pruned_prefix` after pruning.

    Returns None if the full window must be compacted, because the result depends on the prefix.
    """
    prefix_length = len(pruned_prefix)
    if not (0 < prefix_length < len(sent_items) and _is_prefix(pruned_prefix, sent_items)):
        return None
    start = sent_items[prefix_length].origin
    if start is None or _has_gap(sent_items, min(start, context.scan_start), len(all_items)):
        return None
    suffix_context = replace(
        context,
        target=context.target - pruned_prefix.tokens,
        limit=context.limit - pruned_prefix.tokens,
    )
    suffix_context.reuse_edited_items(sent_items[prefix_length:])
    items = list_items(run_strategy(suffix_context, all_items[start:]))
    if not suffix_context.target < sum_item_tokens(items) <= suffix_context.limit:
        return None
    return apply_output_limits(suffix_context, items, on_arrival=False)


def _is_prefix(prefix: ItemSequence, items: ItemSequence) -> bool:
    return prefix.common_prefix(items) == len(prefix)


def _has_gap(items: ItemSequence, start: int, history_length: int) -> bool:
    """Return whether `items` omit any history message from index `start` on."""
    expected_count = history_length - start
    return expected_count > len(items) or (items[-expected_count].origin or 0) < start
