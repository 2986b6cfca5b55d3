"""An index of the system and pinned messages of a history, which compaction never changes."""

import re
from collections.abc import Sequence

from context_lab.config.pinning import matches_pin
from context_lab.core import EMPTY_HISTORY, History, Message


def is_pinned(message: Message, pins: Sequence[str | re.Pattern[str]]) -> bool:
    return any(matches_pin(pins, block) for block in message.blocks)


class ProtectedMessageIndex:
    """The system and pinned messages of the last history that `update` was given.

    Attributes:
        pinned_indexes: The indexes of the pinned messages that are not system messages.
        pinned_tokens: The tokens of those messages.
        system_tokens: The tokens of the system messages.
    """

    def __init__(self, pins: Sequence[str | re.Pattern[str]]) -> None:
        self._pins = pins
        self._history = EMPTY_HISTORY
        self.pinned_indexes: set[int] = set()
        self.pinned_tokens = self.system_tokens = 0

    def update(self, history: History) -> None:
        """Index `history`, reading only the messages that differ from the previous history."""
        shared_count = history.common_prefix(self._history)
        for index, message in enumerate(self._history[shared_count:], shared_count):
            if message.role == "system":
                self.system_tokens -= message.tokens
            elif index in self.pinned_indexes:
                self.pinned_indexes.remove(index)
                self.pinned_tokens -= message.tokens
        for index, message in enumerate(history[shared_count:], shared_count):
            if message.role == "system":
                self.system_tokens += message.tokens
            elif self._pins and is_pinned(message, self._pins):
                self.pinned_indexes.add(index)
                self.pinned_tokens += message.tokens
        self._history = history
