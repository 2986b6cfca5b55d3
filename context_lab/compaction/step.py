"""One step of a compactor: append the new messages, and compact if they reach the trigger."""

from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

from context_lab.compaction.budget_enforcement import compact_items
from context_lab.compaction.changes import list_changes
from context_lab.compaction.context import CompactionContext
from context_lab.compaction.incremental_pruning import extend_pruned_prefix, prune_suffix
from context_lab.compaction.items import HistoryItem, ItemSequence, replace_suffix
from context_lab.compaction.limits import Limits
from context_lab.compaction.state import CompactorState
from context_lab.compaction.tool_outputs import apply_output_limits, clear_old_outputs
from context_lab.compaction.tool_pairs import repair_recent_tool_pairs
from context_lab.compaction.wont_fit import build_wont_fit_error, check_protected_tokens_fit
from context_lab.core import Change
from context_lab.core.turns import find_round_start

# Each compaction rescans the latest messages, up to this multiple of the limit.
SCAN_LIMIT_MULTIPLE = 4
MIN_SCAN_TOKENS = 16_000


class StepResult(NamedTuple):
    state: CompactorState
    changes: tuple[Change, ...]
    compacted: bool  # whether the strategy's result replaced the window


def run_step(context: CompactionContext, state: CompactorState, *, force: bool) -> StepResult:
    """Advance `state` to `context.history`, which extends `state.history`."""
    config, history = context.config, context.history
    limits = Limits.from_window(context.window, config) if force or config.auto_compact else None
    if limits:
        check_protected_tokens_fit(context, limits)

    known_count = len(state.history)
    new_items = [
        HistoryItem(message, message, index)
        for index, message in enumerate(history[known_count:], known_count)
    ]
    appended_items = state.sent_items.extend(new_items)
    all_items, sent_items = _apply_arrival_settings(context, state, new_items, appended_items)

    examined_count, pruned_prefix, compacted = state.examined_count, state.pruned_prefix, False
    old_tokens = context.to_window_tokens(sent_items.tokens)
    if limits and (force or old_tokens >= limits.trigger):
        context.prepare_compaction(limits, old_tokens)
        unexamined = apply_output_limits(context, all_items[examined_count:], on_arrival=False)
        all_items = replace_suffix(all_items, examined_count, unexamined)
        result = _compact_window(context, state, sent_items, all_items)
        new_tokens = context.to_window_tokens(result.tokens)
        if new_tokens > limits.budget:
            raise build_wont_fit_error(context, limits, new_tokens)
        saved_tokens, examined_count = old_tokens - new_tokens, len(history)
        compacted = saved_tokens > 0 and (
            old_tokens > limits.limit or saved_tokens >= config.min_benefit * old_tokens
        )
        if compacted:
            sent_items = result
        pruned_prefix = extend_pruned_prefix(context, pruned_prefix, result, sent_items)

    new_state = CompactorState(
        history=history,
        all_items=all_items,
        sent_items=sent_items,
        sent_history=state.build_sent_history(sent_items, history),
        pruned_prefix=pruned_prefix,
        examined_count=examined_count,
        summary_cache=context.summary_cache,
        is_compacted=state.is_compacted or compacted,
    )
    strategy_name = config.strategy if isinstance(config.strategy, str) else "custom"
    return StepResult(new_state, list_changes(appended_items, sent_items, strategy_name), compacted)


def _apply_arrival_settings(
    context: CompactionContext,
    state: CompactorState,
    new_items: Sequence[HistoryItem],
    appended_items: ItemSequence,
) -> tuple[ItemSequence, ItemSequence]:
    """Return the next `all_items` and `sent_items`, with the settings that act at every step."""
    config, sent_items = context.config, appended_items
    if config.tool_limits:
        new_items = apply_output_limits(context, new_items, on_arrival=True)
        sent_items = replace_suffix(sent_items, len(state.sent_items), new_items)
    all_items = state.all_items.extend(new_items)
    threshold = config.clear_tools_at
    if threshold is not None and context.to_window_tokens(all_items.tokens) >= threshold:
        all_items = clear_old_outputs(context, all_items)
        sent_items = clear_old_outputs(context, sent_items)
    if state.is_compacted:  # before the first compaction, unpaired calls are not repaired
        sent_items = repair_recent_tool_pairs(context, sent_items, len(new_items))
    return all_items, sent_items


def _compact_window(
    context: CompactionContext,
    state: CompactorState,
    sent_items: ItemSequence,
    all_items: ItemSequence,
) -> ItemSequence:
    """Return the compacted window. It is built from the originals, never from a summary."""
    if state.is_compacted and not callable(context.config.strategy):
        context.scan_start = _find_scan_start(context, all_items, state.examined_count)
    suffix = prune_suffix(context, state.pruned_prefix, sent_items, all_items)
    if suffix is not None:
        return replace_suffix(sent_items, len(state.pruned_prefix), suffix)
    start = context.scan_start
    origins = [item.origin for item in sent_items if item.origin is not None]
    older_items = all_items.select([origin for origin in origins if origin < start])
    context.reuse_edited_items(sent_items)
    return replace_suffix(sent_items, 0, compact_items(context, [*older_items, *all_items[start:]]))


def _find_scan_start(
    context: CompactionContext, all_items: ItemSequence, examined_count: int
) -> int:
    """Return the index before which the messages that a compaction has removed stay removed.

    No built-in strategy would restore them, and scanning them at each compaction would make a long
    run quadratic. They are still input to a summary.
    """
    scan_tokens = max(SCAN_LIMIT_MULTIPLE * context.limit, MIN_SCAN_TOKENS)
    start = bisect_right(
        range(1, examined_count + 1),
        all_items.tokens - scan_tokens,
        key=lambda length: all_items[:length].tokens,
    )
    return find_round_start(context.history, start)
