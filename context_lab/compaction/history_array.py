"""Constant-time indexing of a growing history, for strategies that read many scattered messages."""

from context_lab.core import EMPTY_HISTORY, History, Message


class HistoryArray:
    """The last history that `update` was given, as flat lists.

    Attributes:
        messages: The messages.
        tokens_before: The tokens of the messages before each index, and finally of them all.
    """

    def __init__(self) -> None:
        self._history = EMPTY_HISTORY
        self.messages: list[Message] = []
        self.tokens_before = [0]

    def update(self, history: History) -> None:
        """Mirror `history`, reading only the messages that differ from the previous history."""
        shared_count = history.common_prefix(self._history)
        del self.messages[shared_count:], self.tokens_before[shared_count + 1 :]
        for message in history[shared_count:]:
            self.messages.append(message)
            self.tokens_before.append(self.tokens_before[-1] + message.tokens)
        self._history = history
