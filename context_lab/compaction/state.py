"""The state that a compactor keeps between steps, and its update when the history is edited."""

from dataclasses import dataclass, replace

from context_lab.compaction.context import EMPTY_SUMMARY_CACHE, SummaryCache
from context_lab.compaction.items import (
    NO_ITEMS,
    HistoryItem,
    ItemSequence,
    build_edited_item,
    replace_suffix,
)
from context_lab.core import EMPTY_HISTORY, History, Message
from context_lab.providers import WindowBuilder


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class CompactorState:
    """The result of the last step. Successive states share the nodes of their sequences.

    Attributes:
        history: The full history, before any compaction.
        all_items: One item for each message of `history`, with the tool output limits applied.
        sent_items: The items of the last window.
        sent_history: The messages of `sent_items`.
        pruned_prefix: The leading `sent_items` in which `prune_tools` has nothing left to clear.
        examined_count: The length of `history` at the last attempt to compact.
        summary_cache: What the summarizers computed from those messages.
        is_compacted: Whether a strategy has run on this history.
    """

    history: History = EMPTY_HISTORY
    all_items: ItemSequence = NO_ITEMS
    sent_items: ItemSequence = NO_ITEMS
    sent_history: History = EMPTY_HISTORY
    pruned_prefix: ItemSequence = NO_ITEMS
    examined_count: int = 0
    summary_cache: SummaryCache = EMPTY_SUMMARY_CACHE
    is_compacted: bool = False

    def resolve_history(self, messages: History) -> History:
        """Return the full history that `messages` represent.

        That is `messages`, unless the caller extended the last window instead of its history.
        """
        sent_count = len(self.sent_history)
        if self.sent_history is self.history or len(messages) < sent_count:
            return messages
        matching_count = self.history.common_prefix(messages, _is_equivalent)
        if (
            matching_count >= min(len(self.history), sent_count)
            or self.sent_history.common_prefix(messages, _is_equivalent) < sent_count
        ):
            return messages
        # The caller's copies replace the originals, since their cache markers may have moved.
        copies = {
            item.origin: message
            for item, message in zip(self.sent_items, messages, strict=False)
            if item.origin is not None
            and not (item.edits or item.cause)
            and message is not item.source
        }
        start = min(copies, default=len(self.history))
        suffix = [copies.get(index, old) for index, old in enumerate(self.history[start:], start)]
        return self.history[:start].extend([*suffix, *messages[sent_count:]])

    def rebase(self, history: History, builder: WindowBuilder) -> CompactorState:
        """Return the state of the prefix that `history` shares with the previous history.

        Edits are applied again to messages that are equivalent but not identical. The result is
        empty if the shared prefix does not end at a round of the last window.
        """
        identical_count = self.history.common_prefix(history)
        if identical_count == len(self.history):
            return self
        shared_count = self.history.common_prefix(history, _is_equivalent)
        sent_items = self.sent_items
        if shared_count < len(self.history):
            sent_items = _drop_items_from(sent_items, shared_count)
            splits_round = shared_count < len(history) and history[shared_count].role == "tool"
            if not sent_items or sent_items[-1].origin != shared_count - 1 or splits_round:
                return CompactorState()

        def update_item(item: HistoryItem) -> HistoryItem:
            # An item with a cause was rebuilt from content that has not changed.
            if item.origin is None or item.cause or item.source is history[item.origin]:
                return item
            return build_edited_item(builder, history[item.origin], item, item.edits)

        stable_count = len(_drop_items_from(sent_items, identical_count))
        sent_suffix = [update_item(item) for item in sent_items[stable_count:]]
        sent_items = replace_suffix(sent_items, stable_count, sent_suffix)
        changed_items = self.all_items[identical_count:shared_count]
        state = replace(
            self,
            history=history[:shared_count],
            sent_items=sent_items,
            sent_history=self.build_sent_history(sent_items, history),
            all_items=self.all_items[:identical_count].extend(map(update_item, changed_items)),
        )
        if self.examined_count > shared_count:
            return replace(state, examined_count=0, summary_cache=EMPTY_SUMMARY_CACHE)
        return state

    def build_sent_history(self, sent_items: ItemSequence, history: History) -> History:
        """Return the messages of `sent_items`, sharing nodes with `history` or the last window."""
        shared_count = self.sent_items.common_prefix(sent_items)
        prefix = self.sent_history[:shared_count]
        suffix = [item.message for item in sent_items[shared_count:]]
        if prefix.common_prefix(history) < shared_count:
            return prefix.extend(suffix)
        return replace_suffix(history, shared_count, suffix)


def _drop_items_from(items: ItemSequence, origin: int) -> ItemSequence:
    """Return the longest prefix of `items` that ends with a message from before `origin`."""
    while items and ((last_origin := items[-1].origin) is None or last_origin >= origin):
        items = items.parent
    return items


def _is_equivalent(old: Message, new: Message) -> bool:
    """Return whether the contents and call ids are equal, or both are system messages."""
    if old.role == new.role == "system":
        return True
    return old.hash == new.hash and _list_call_ids(old) == _list_call_ids(new)


def _list_call_ids(message: Message) -> list[str | None]:
    return [block.call_id for block in message.blocks]
