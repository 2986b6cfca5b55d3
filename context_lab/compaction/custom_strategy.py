"""Run a user-defined strategy, and restore any protected message that it changed."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from context_lab.compaction.context import CompactionContext
from context_lab.compaction.items import ChangeCause, HistoryItem
from context_lab.compaction.passages.rendering import wrap_in_memory_tags
from context_lab.compaction.rounds import Protection, Round, group_into_rounds, list_items
from context_lab.compaction.tool_pairs import repair_tool_pairs
from context_lab.core import Json, Message
from context_lab.core.turns import is_tool_result
from context_lab.errors import BadSetting
from context_lab.providers.message_editor import copy_json

ADDED_BY_STRATEGY = ChangeCause("added", "strategy")
REWRITTEN_BY_STRATEGY = ChangeCause("rewritten", "strategy")


class StrategyMessage(dict[str, Any]):
    """A copy of a message in its API's format, with API-independent attributes."""

    def __init__(self, message: Message) -> None:
        super().__init__(copy_json(message.raw))
        self.role, self.text = message.role, message.text
        self.tokens, self.blocks = message.tokens, message.blocks


def run_custom_strategy(
    strategy: Callable[..., Any], context: CompactionContext, rounds: list[Round]
) -> list[Round]:
    """Apply `strategy` to the messages of `rounds`, and regroup its result into rounds."""
    items = list_items(rounds)
    supplied = [StrategyMessage(item.message) for item in items]
    returned = _call_strategy(strategy, list(supplied), context.target)
    positioned = dict(_position_messages(context, items, supplied, returned))
    retained = repair_tool_pairs(context, list(_merge_with_protected(context, rounds, positioned)))
    # Protection follows the original history, because the task and the input may have moved.
    protections = {item.origin: round_.protection for round_ in rounds for item in round_.items}
    protections[None] = Protection.NONE
    return [
        round_._replace(protection=max(protections[item.origin] for item in round_.items))
        for round_ in group_into_rounds(retained, context.protected.pinned_indexes)
    ]


def _call_strategy(
    strategy: Callable[..., Any], messages: list[StrategyMessage], target: int
) -> list[Json]:
    """Call `strategy(messages)`, passing `target` too if it requires or names one."""
    signature = inspect.signature(strategy)
    try:
        signature.bind(messages)
    except TypeError:
        needs_target = True
    else:
        needs_target = False
    if "target" in signature.parameters:
        returned = strategy(messages, target=target)
    else:
        returned = strategy(messages, target) if needs_target else strategy(messages)
    if not isinstance(returned, Iterable) or isinstance(returned, str | dict):
        raise _build_type_error(returned)
    raw_messages = list(returned)
    for raw in raw_messages:
        if not isinstance(raw, dict):
            raise _build_type_error(raw)
    return raw_messages


def _build_type_error(value: object) -> BadSetting:
    return BadSetting(f"A strategy must return a list of messages, not {type(value).__name__}.")


def _position_messages(
    context: CompactionContext,
    items: list[HistoryItem],
    supplied: list[StrategyMessage],
    returned: list[Json],
) -> Iterator[tuple[tuple[int, int], HistoryItem]]:
    """Yield each returned message with its sort key.

    The key is the index of its original. A new message sorts just before the next original.
    """
    has_same_roles = [raw.get("role") for raw in returned] == [
        message.get("role") for message in supplied
    ]
    index_by_id = {
        id(raw): index for index, raw in enumerate(returned if has_same_roles else supplied)
    }
    next_index = len(items)
    for order, raw in reversed(list(enumerate(returned, -len(returned)))):
        index = index_by_id.get(id(raw))
        if index is None:
            index = _find_original(items, context.builder.parse_message(raw), next_index)
        if index is None:
            created = _demote_message(context, context.builder.parse_message(copy_json(raw)))
            yield (next_index, order), HistoryItem(created, created, cause=ADDED_BY_STRATEGY)
            continue
        next_index, item = index, items[index]
        if raw != item.message.raw:
            edited = context.builder.parse_message(copy_json(raw))
            item = HistoryItem(edited, edited, item.origin, cause=REWRITTEN_BY_STRATEGY)
        yield (index, 0), item


def _find_original(items: list[HistoryItem], message: Message, end: int) -> int | None:
    """Return the last index below `end` whose item has the content or call ids of `message`."""
    call_ids = [(block.kind, block.call_id) for block in message.blocks if block.call_id]
    for index in reversed(range(end)):
        other = items[index].message
        if other.raw == message.raw or (
            call_ids
            and call_ids == [(block.kind, block.call_id) for block in other.blocks if block.call_id]
        ):
            return index
    return None


def _demote_message(context: CompactionContext, message: Message) -> Message:
    """Wrap a new system or user message as memory, so it is neither instruction nor input."""
    if message.role != "system" and not message.is_user_input:
        return message
    return context.builder.create_message("user", wrap_in_memory_tags(message.text))


def _merge_with_protected(
    context: CompactionContext, rounds: list[Round], positioned: dict[tuple[int, int], HistoryItem]
) -> Iterator[HistoryItem]:
    """Yield the strategy's selection in history order, with protected and complete rounds."""
    created: dict[int, list[HistoryItem]] = {}
    for (index, order), item in sorted(positioned.items(), key=lambda pair: pair[0]):
        if order:
            created.setdefault(index, []).append(item)
    index = 0
    for round_ in rounds:
        span = range(index, index + len(round_.items))
        yield from (item for position in span for item in created.get(position, ()))
        selected = [positioned.get((position, 0)) for position in span]
        anchors = [
            new for new, old in zip(selected, round_.items, strict=True) if _retains_round(old)
        ]
        if round_.protection or any(anchors):
            for new, old in zip(selected, round_.items, strict=True):
                is_immutable = (
                    old.origin in context.protected.pinned_indexes
                    or old.origin in context.key_messages
                    or old.source.role == "system"
                )
                has_reasoning = any(block.kind == "reasoning" for block in old.source.blocks)
                became_system = new is not None and new.source.role == "system"
                yield old if new is None or is_immutable or has_reasoning or became_system else new
        index += len(round_.items)
    yield from created.get(index, ())


def _retains_round(item: HistoryItem) -> bool:
    """Return whether selecting `item` retains its round. A result or reasoning does not."""
    return not all(
        is_tool_result(block) or block.kind == "reasoning" for block in item.source.blocks
    )
