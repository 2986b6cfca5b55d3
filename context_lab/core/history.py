"""The parsed messages of a conversation, shared by all the windows that send them."""

from collections.abc import Iterable, Mapping
from typing import Self

from context_lab.core.block import Json, Message, hash_texts
from context_lab.core.linked_sequence import LinkedSequence

ESTIMATED_KINDS = frozenset({"image", "audio", "file", "reasoning", "other"})
_SEGMENT_CACHE_INTERVAL = 32  # bounds the nodes that a new branch must count again
_NO_RAW_MESSAGES = LinkedSequence[Json]()


class History(LinkedSequence[Message]):
    """A list of messages in which each node has the totals of the prefix that ends at it.

    A message's identity is its node, never its text: two equal messages are two nodes.

    Attributes:
        tokens: The tokens of all the messages.
        estimated_tokens: The part of `tokens` in blocks whose size can only be estimated.
        input_index: The index of the last message that a person wrote.
    """

    __slots__ = (
        "_prefix_hash",
        "_raw_messages",
        "_segment_tokens",
        "estimated_tokens",
        "input_index",
        "tokens",
    )

    def __init__(self) -> None:
        super().__init__()
        self.tokens = self.estimated_tokens = 0
        self._segment_tokens: Mapping[str, int] | None = {}
        self.input_index: int | None = None
        self._prefix_hash: str | None = ""
        self._raw_messages: LinkedSequence[Json] | None = _NO_RAW_MESSAGES

    def append(self, item: Message) -> Self:
        node = super().append(item)
        node.tokens, node.estimated_tokens = self.tokens + item.tokens, self.estimated_tokens
        for block in item.blocks:
            if block.kind in ESTIMATED_KINDS:
                node.estimated_tokens += block.tokens
        node.input_index = self._length if item.is_user_input else self.input_index
        node._prefix_hash = node._raw_messages = node._segment_tokens = None
        return node

    def rebuild(self, messages: Iterable[Message]) -> Self:
        """Return a history of `messages` that shares its common prefix with this one."""
        messages = tuple(messages)
        shared_count = self.common_prefix(messages)
        return self.get_prefix(shared_count).extend(messages[shared_count:])

    @property
    def segment_tokens(self) -> Mapping[str, int]:
        """`tokens` by segment. To save memory, few of the nodes before this one retain theirs."""
        node, uncounted = self, []
        while node._segment_tokens is None:
            uncounted.append(node)
            node = node.parent
        totals = dict(node._segment_tokens)
        for node in reversed(uncounted):
            for block in node._item.blocks:
                totals[block.segment] = totals.get(block.segment, 0) + block.tokens
            if node._length % _SEGMENT_CACHE_INTERVAL == 0:
                node._segment_tokens = dict(totals)
        self._segment_tokens = totals
        return totals

    @property
    def prefix_hash(self) -> str:
        """A hash of the messages that is the same in every process.

        It skips instructions and reasoning, which callers change or omit between requests.
        """
        node, unhashed = self, []
        while (value := node._prefix_hash) is None:
            unhashed.append(node)
            node = node.parent
        for node in reversed(unhashed):
            if node._item.is_dialogue:
                value = hash_texts(value, node._item.hash)
            node._prefix_hash = value
        return value

    @property
    def raw_messages(self) -> LinkedSequence[Json]:
        """The messages as JSON. Histories that share nodes share these too."""
        node, unlinked = self, []
        while (raw_messages := node._raw_messages) is None:
            unlinked.append(node)
            node = node.parent
        for node in reversed(unlinked):
            node._raw_messages = raw_messages = raw_messages.append(node._item.raw)
        return raw_messages

    def count_segments(
        self, header_tokens: Mapping[str, int], reply_prefix_tokens: int
    ) -> dict[str, int]:
        """Return the tokens by segment of a window that has these messages.

        The current input becomes the `input` segment, and includes `reply_prefix_tokens`.
        """
        totals = {segment: tokens for segment, tokens in self.segment_tokens.items() if tokens}
        for segment, tokens in header_tokens.items():
            totals[segment] = totals.get(segment, 0) + tokens
        if self.input_index is not None:
            input_tokens = 0
            for block in self.get_prefix(self.input_index + 1)._item.blocks:
                if block.segment == "history":
                    input_tokens += block.tokens
            totals["history"] = totals.get("history", 0) - input_tokens
            totals["input"] = input_tokens + reply_prefix_tokens
        elif self._length:
            last_segment = self._item.blocks[-1].segment
            totals[last_segment] = totals.get(last_segment, 0) + reply_prefix_tokens
        return totals


EMPTY_HISTORY = History()
