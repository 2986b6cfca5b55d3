"""Find and repair tool calls that have no result, and results that have no call."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from context_lab.compaction.context import CompactionContext
from context_lab.compaction.items import ChangeCause, HistoryItem, ItemSequence, replace_suffix
from context_lab.core import Block, Message, Window
from context_lab.core.turns import continues_round, is_tool_result
from context_lab.providers import APIS, WindowBuilder

MISSING_RESULT_TEXT = "[This call has no result.]"
_RESULT_ADDED = ChangeCause("added", "pairing", "a call had no result")
_RESULTS_REWRITTEN = ChangeCause("rewritten", "pairing")


class PairingError(NamedTuple):
    """Calls still unanswered at `message_index`, or results there that answer no call."""

    message_index: int
    unanswered_calls: tuple[Block, ...]
    orphan_ids: frozenset[str | None]  # the call ids of the results that have no call


def find_pairing_errors(
    messages: Iterable[Message], api_name: str, has_server_history: bool = False
) -> Iterator[PairingError]:
    """Yield what the provider would reject. Calls in the last round may still be running.

    With `has_server_history`, a result may answer a call that only the provider stores.
    """
    api = APIS[api_name]
    pending_calls: list[Block] = []
    for index, message in enumerate(messages):
        orphan_ids = {block.call_id for block in message.blocks if is_tool_result(block)}
        if orphan_ids:
            for call in list(pending_calls):
                if call.call_id in orphan_ids:
                    orphan_ids.discard(call.call_id)
                    pending_calls.remove(call)
        unanswered_calls: tuple[Block, ...] = ()
        if pending_calls and api.ends_tool_round(message):
            unanswered_calls, pending_calls = tuple(pending_calls), []
        if has_server_history:
            orphan_ids.clear()
        if unanswered_calls or orphan_ids:
            yield PairingError(index, unanswered_calls, frozenset(orphan_ids))
        pending_calls += [block for block in message.blocks if block.kind == "call"]


def has_server_history(window: Window) -> bool:
    """Return whether the provider stores the earlier part of the conversation."""
    return bool(APIS[window.api].get_chain_id(window.call.body))


def repair_tool_pairs(
    context: CompactionContext, items: Sequence[HistoryItem]
) -> list[HistoryItem]:
    """Return `items` without orphaned results, and with a placeholder for each missing result."""
    messages, window = [item.message for item in items], context.window
    errors = list(find_pairing_errors(messages, window.api, has_server_history(window)))
    repaired = list(items)
    for error in reversed(errors):
        index = error.message_index
        repaired[index : index + 1] = _repair_item(context.builder, items[index], error)
    return repaired


def repair_recent_tool_pairs(
    context: CompactionContext, items: ItemSequence, new_count: int
) -> ItemSequence:
    """Repair the last `new_count` items, together with the round that precedes them."""
    prefix = items[: max(1, len(items) - new_count)]
    while len(prefix) > 1 and continues_round(prefix.parent[-1].message, prefix[-1].message):
        prefix = prefix.parent
    start = max(0, len(prefix) - 1)
    return replace_suffix(items, start, repair_tool_pairs(context, items[start:]))


def _repair_item(
    builder: WindowBuilder, item: HistoryItem, error: PairingError
) -> Iterator[HistoryItem]:
    missing_results = [(call, MISSING_RESULT_TEXT) for call in error.unanswered_calls]
    inserted, raw = builder.api.repair_tool_results(item.message, missing_results, error.orphan_ids)
    tool_names = {call.call_id: call.tool for call in error.unanswered_calls}
    for inserted_raw in inserted:
        message = builder.parse_message(inserted_raw, tool_names)
        yield HistoryItem(message, message, cause=_RESULT_ADDED)
    if raw is item.message.raw:
        yield item
    elif raw is not None:
        message = builder.parse_message(raw)
        yield HistoryItem(message, message, item.origin, cause=_RESULTS_REWRITTEN)
