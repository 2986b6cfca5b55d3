"""The messages of a history as compaction sends them, each with its origin and its edits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from context_lab.core import Action, LinkedSequence, Message
from context_lab.providers import WindowBuilder


class BlockEdit(NamedTuple):
    """A new text for the block at `position` of a message, and the setting that caused it."""

    position: int
    text: str
    action: Action  # as in `Change`, such as "clipped"
    reason: str  # the name of the setting
    note: str = ""


class ChangeCause(NamedTuple):
    """The `action`, `reason` and `note` to report for a change to a complete message."""

    action: Action
    reason: str
    note: str = ""


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class HistoryItem:
    """A message as it is sent, and its `source` at index `origin` of the history.

    `cause` is set if compaction created or rebuilt the message. A created message has no
    `origin`, and `replaced_range` gives the indexes of the messages that it replaces.
    """

    message: Message  # `source` with `edits` applied
    source: Message
    origin: int | None = None
    edits: tuple[BlockEdit, ...] = ()
    cause: ChangeCause | None = None
    replaced_range: range = range(0)

    def get_block_text(self, position: int) -> str:
        """Return the text of the block at `position`, with any edit applied."""
        for edit in self.edits:
            if edit.position == position:
                return edit.text
        return self.source.blocks[position].text


class ItemSequence(LinkedSequence[HistoryItem]):
    """Items that share their prefix with those of the previous step. `tokens` is their total."""

    __slots__ = ("tokens",)

    def __init__(self) -> None:
        super().__init__()
        self.tokens = 0

    def append(self, item: HistoryItem) -> Self:
        node = super().append(item)
        node.tokens = self.tokens + item.message.tokens
        return node

    def select(self, indexes: Sequence[int]) -> list[HistoryItem]:
        """Return the items at the ascending `indexes`, in one backward pass."""
        node, selected = self, []
        for index in reversed(indexes):
            node = node.get_prefix(index + 1)
            selected.append(node[-1])
        return selected[::-1]


NO_ITEMS = ItemSequence()


def replace_suffix[S: LinkedSequence[Any]](sequence: S, start: int, suffix: Sequence[object]) -> S:
    """Return the first `start` items of `sequence` and then `suffix`, sharing unchanged nodes."""
    shared_count = 0
    for old, new in zip(sequence[start : start + len(suffix)], suffix, strict=False):
        if old is not new:
            break
        shared_count += 1
    return sequence.get_prefix(start + shared_count).extend(suffix[shared_count:])


def build_edited_item(
    builder: WindowBuilder, source: Message, item: HistoryItem, edits: tuple[BlockEdit, ...]
) -> HistoryItem:
    """Return an item with the origin of `item` whose message is `source` with `edits` applied."""
    blocks = list(source.blocks)
    for edit in edits:
        blocks[edit.position] = replace(blocks[edit.position], text=edit.text)
    message = builder.rewrite_message(source, blocks) if edits else source
    return HistoryItem(message, source, item.origin, edits, item.cause)
