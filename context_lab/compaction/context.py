"""The inputs of a strategy: the history, the token targets and the editing methods."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from context_lab.compaction.history_array import HistoryArray
from context_lab.compaction.items import BlockEdit, ChangeCause, HistoryItem, build_edited_item
from context_lab.compaction.limits import Limits
from context_lab.compaction.passages.term_index import TermIndex
from context_lab.compaction.protected_messages import ProtectedMessageIndex
from context_lab.compaction.rounds import Protection, Round, list_items, sum_tokens
from context_lab.config import Config
from context_lab.core import Action, Block, History, Json, Window, get_overflow_level
from context_lab.core.turns import KeyMessages, find_key_messages, is_tool_output
from context_lab.providers import WindowBuilder
from context_lab.providers.tokens.tokenizer import TextCounter, get_encoding_name, get_text_counter

# Takes a Chat Completions request, returns the reply's text.
type Summarizer = Callable[[Json], str]
type ItemEdit = tuple[HistoryItem, BlockEdit]

_ENCLOSING_TAGS = re.compile(r"\s*(<([\w:.-]+)(?: [^<>]*)?>).*(</\2>)\s*", re.DOTALL)
_PARAMETER_NAME = re.compile(r'"([\w-]+)":\{"(?:type|description|\$ref|anyOf|enum|title|items)"')


class SummaryCache(NamedTuple):
    """What the summarizers reuse at the next compaction of the same history."""

    term_index: TermIndex | None = None
    model_summary: str = ""  # the last summary that a model wrote
    summarized_origins: frozenset[int | None] = frozenset()  # message indexes that it covers


EMPTY_SUMMARY_CACHE = SummaryCache()


class BlockRef(NamedTuple):
    """An editable block: the original `block`, and its current `text` and `tokens`."""

    item: HistoryItem
    position: int  # the index in `item.source.blocks`
    block: Block
    text: str
    tokens: int

    @property
    def key(self) -> tuple[int, int]:
        """The index of the message in the history, and of the block in the message."""
        return self.item.origin or 0, self.position

    @property
    def is_original(self) -> bool:
        """Whether `key` locates it in the history: true unless its message was rebuilt."""
        return self.item.cause is None

    def create_edit(self, text: str, action: Action, reason: str, note: str = "") -> ItemEdit:
        """Return the item and an edit that sets the block to `text`.

        Enclosing tags are kept, because they determine the block's segment.
        """
        is_tagged = self.block.kind == "text" and self.block.segment != "history"
        if is_tagged and (tags := _ENCLOSING_TAGS.fullmatch(self.block.text)):
            inner = text.replace(tags[1], "", 1).replace(tags[3], "").strip("\n")
            text = f"{tags[1]}\n{inner}\n{tags[3]}"
        return self.item, BlockEdit(self.position, text, action, reason, note)


@dataclass(eq=False, repr=False, kw_only=True)
class CompactionContext:
    """The inputs of one step. It is discarded after a preview or a failure.

    `prepare_compaction` sets the fields from `level` on. `target`, `trigger` and `limit` are
    locally counted tokens of messages.
    """

    config: Config
    builder: WindowBuilder
    window: Window
    history: History
    history_array: HistoryArray  # shared between steps; call its `update` before reading it
    protected: ProtectedMessageIndex
    summarizer: Summarizer | None
    summary_cache: SummaryCache
    reserved_tokens: int  # left free for messages that the caller will add
    # History index before which the messages that earlier compactions removed stay removed.
    scan_start: int = 0
    level: str = "unknown"  # the overflow level of the window before compaction
    target: int = 0  # the size that a strategy aims for
    trigger: int = 0  # the size at which compaction starts
    limit: int = 0  # the size that the result must fit
    is_mostly_fixed: bool = False  # the fixed part is more than half of the budget
    _edited_items: dict[int | None, HistoryItem] = field(default_factory=dict)  # by origin

    def __post_init__(self) -> None:
        window = self.window
        header_tokens = sum([block.tokens for block in window.header_blocks])
        self._framing_tokens = header_tokens + window.reply_prefix_tokens
        self._unseen_tokens = window.hidden_tokens + self.reserved_tokens

    def to_window_tokens(self, message_tokens: int) -> int:
        """Return the billed size of a window whose messages count as `message_tokens`."""
        counted_tokens = self._framing_tokens + message_tokens
        return round(counted_tokens * self.window.ratio) + self._unseen_tokens

    def _to_message_tokens(self, window_tokens: int) -> int:
        return int((window_tokens - self._unseen_tokens) / self.window.ratio) - self._framing_tokens

    def prepare_compaction(self, limits: Limits, window_tokens: int) -> None:
        """Set the targets for compacting a window of `window_tokens`."""
        self.level = get_overflow_level(window_tokens, limits.budget)
        self.target = self._to_message_tokens(limits.target)
        self.trigger = self._to_message_tokens(limits.trigger)
        self.limit = self._to_message_tokens(limits.limit)
        self.is_mostly_fixed = 2 * limits.fixed > limits.budget

    def reuse_edited_items(self, items: Iterable[HistoryItem]) -> None:
        """Let an edit that one of `items` already has return that item, so windows share it."""
        self._edited_items = {item.origin: item for item in items if item.edits}

    @cached_property
    def count_tokens(self) -> TextCounter:
        return get_text_counter(get_encoding_name(self.window.model))

    @cached_property
    def key_messages(self) -> KeyMessages:
        """The indexes of the task, the current input, and the message that it replies to."""
        return find_key_messages(self.history)

    @cached_property
    def tool_parameter_names(self) -> frozenset[str]:
        """The names of the tools' parameters. A field with such a name is a likely argument."""
        schemas = (block.text for block in self.window.header_blocks if block.kind == "tool")
        names = {name for schema in schemas for name in _PARAMETER_NAME.findall(schema)}
        if any(name.lower().endswith("id") for name in names):
            names.add("id")
        return frozenset(names)

    def is_recent(self, round_: Round) -> bool:
        """Return whether `keep_recent_messages`, or else `keep_recent_turns`, covers `round_`."""
        if round_.protection is Protection.UNREAD:
            return True
        if self.config.keep_recent_messages is None:
            return round_.age < self.config.keep_recent_turns
        last_origin = max(item.origin or 0 for item in round_.items)
        return last_origin >= len(self.history) - self.config.keep_recent_messages

    def accept_if_beneficial(self, before: list[Round], after: list[Round]) -> list[Round]:
        """Return `after` if it saves `min_benefit` or makes the window fit, and else `before`."""
        old_tokens, new_tokens = sum_tokens(before), sum_tokens(after)
        min_saving = max(1, self.config.min_benefit * min(old_tokens, self.limit))
        is_beneficial = old_tokens - new_tokens >= min_saving
        return after if is_beneficial or new_tokens <= self.limit < old_tokens else before

    def find_editable_blocks(
        self, items: Iterable[HistoryItem], predicate: Callable[[Block], bool]
    ) -> Iterator[BlockRef]:
        """Yield the editable blocks matching `predicate`, outside pinned and system messages."""
        pinned_indexes = self.protected.pinned_indexes
        for item in items:
            if item.origin is None or item.origin in pinned_indexes or item.source.role == "system":
                continue
            for position, block in enumerate(item.source.blocks):
                if predicate(block) and self.builder.api.is_editable(item.source, block):
                    text = item.get_block_text(position) if item.edits else block.text
                    tokens = block.tokens if text is block.text else self.count_tokens(text)
                    yield BlockRef(item, position, block, text, tokens)

    def find_outputs(self, rounds: Iterable[Round]) -> list[BlockRef]:
        """Return the editable tool outputs of `rounds`, oldest first."""
        return list(self.find_editable_blocks(list_items(rounds), is_tool_output))

    def apply_edits(self, rounds: Iterable[Round], edits: Iterable[ItemEdit]) -> list[Round]:
        replacements = self.build_edited_items(edits)
        return [
            round_
            if replacements.keys().isdisjoint(round_.items)
            else round_.with_items([replacements.get(item, item) for item in round_.items])
            for round_ in rounds
        ]

    def build_edited_items(self, edits: Iterable[ItemEdit]) -> Mapping[HistoryItem, HistoryItem]:
        """Map each item of `edits` to a copy with those edits applied."""
        edits_by_item: dict[HistoryItem, dict[int, BlockEdit]] = {}
        for item, edit in edits:
            if item not in edits_by_item:
                edits_by_item[item] = {old.position: old for old in item.edits}
            edits_by_item[item][edit.position] = edit
        return {
            item: self._get_edited_item(item, tuple(item_edits.values()))
            for item, item_edits in edits_by_item.items()
        }

    def _get_edited_item(self, item: HistoryItem, edits: tuple[BlockEdit, ...]) -> HistoryItem:
        previous = self._edited_items.get(item.origin)
        if previous and previous.source is item.source and previous.edits == edits:
            return previous
        return build_edited_item(self.builder, item.source, item, edits)

    def create_placeholder(
        self, text: str, replaced_range: range, action: Action, note: str = ""
    ) -> Round:
        """Return a round that replaces other messages. Its role, user, has the least authority."""
        message = self.builder.create_message("user", text)
        cause = ChangeCause(action, "strategy", note)
        item = HistoryItem(message, message, cause=cause, replaced_range=replaced_range)
        return Round((item,), message.tokens, Protection.SUMMARY)
