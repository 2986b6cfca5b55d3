"""Incrementally updated indexes of blocks, by hash and by value."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from context_lab.core import Block, LinkedSequence, Message
from context_lab.providers.full_history import has_same_content, iter_blocks
from context_lab.scoring.values import WORD_PATTERN, normalize_text

# The last word of a date is joined to the time that follows it, as in 2024-05-20T10:00.
_WORD_BEFORE_TIME = re.compile(r"-([A-Za-z0-9_]*?\d)T")


class BlockChanges(NamedTuple):
    removed: list[Block]
    added: list[Block]


class BlockPositions:
    """The message indexes of each block of one agent's current messages, by block hash."""

    def __init__(self) -> None:
        self.indexes_by_hash: dict[str, list[int]] = {}
        self._messages = LinkedSequence[Message]()
        self._indexed_messages: list[Message] = []

    def __contains__(self, block_hash: str) -> bool:
        return block_hash in self.indexes_by_hash

    def set_messages(self, messages: LinkedSequence[Message]) -> BlockChanges:
        """Index `messages`, and return the old and the new blocks after the common prefix."""
        shared_count = messages.common_prefix(self._messages, has_same_content)
        removed = list(iter_blocks(self._indexed_messages[shared_count:]))
        for block in removed:
            self.indexes_by_hash[block.hash].pop()
            if not self.indexes_by_hash[block.hash]:
                del self.indexes_by_hash[block.hash]
        new_messages = messages[shared_count:]
        for index, message in enumerate(new_messages, shared_count):
            for block in message.blocks:
                self.indexes_by_hash.setdefault(block.hash, []).append(index)
        self._indexed_messages[shared_count:] = new_messages
        self._messages = messages
        return BlockChanges(removed, list(iter_blocks(new_messages)))


class ValueIndex:
    """An inverted index from the words of `values` to the blocks that contain them."""

    def __init__(self, values: Iterable[str]) -> None:
        self._words = {word for value in values for word in WORD_PATTERN.findall(value)}
        self._texts_by_hash: dict[str, str] = {}
        self._blocks: list[Block] = []
        self._blocks_by_word: dict[str, list[Block]] = defaultdict(list)

    @property
    def block_hashes(self) -> Collection[str]:
        return self._texts_by_hash.keys()

    def add_blocks(self, blocks: Iterable[Block]) -> None:
        """Index those of `blocks` that are not indexed yet."""
        for block in blocks:
            if block.hash in self._texts_by_hash:
                continue
            text = self._texts_by_hash[block.hash] = normalize_text(block.text)
            self._blocks.append(block)
            words = WORD_PATTERN.findall(text) + _WORD_BEFORE_TIME.findall(text)
            for word in self._words.intersection(words):
                self._blocks_by_word[word].append(block)

    def iter_candidates(self, value: str) -> Iterator[tuple[Block, str]]:
        """Yield the blocks that may contain `value`, newest first, with their normalized text."""
        postings = (self._blocks_by_word[word] for word in WORD_PATTERN.findall(value))
        for block in reversed(min(postings, key=len, default=self._blocks)):
            yield block, self._texts_by_hash[block.hash]
