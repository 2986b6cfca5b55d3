"""Count the text that is repeated within a window, or read again by another agent."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from context_lab.core import EMPTY_HISTORY, FIXED_SEGMENTS, History, Message, Window
from context_lab.providers.full_history import has_same_content

MIN_PASSAGE_LENGTH = 200  # characters; a reference to anything shorter would save nothing
_PARAGRAPH_BREAK = re.compile(r"\n\s*\n")


@dataclass(frozen=True, slots=True)
class DuplicateTokens:
    """The duplicated tokens of one window."""

    in_window: int  # in copies of a passage that occurs earlier in the window
    added: int  # the increase of `in_window` at this step
    cross_agent: int  # in passages that are new to this agent, but not to another


class _Passage(NamedTuple):
    text: str
    tokens: int


def count_duplicates(windows: Iterable[Window]) -> Iterator[DuplicateTokens]:
    """Yield the duplicated tokens of each window."""
    counters: dict[str | None, _DuplicateCounter] = defaultdict(_DuplicateCounter)
    agents_by_passage: dict[str, set[str | None]] = defaultdict(set)
    for window in windows:
        counter = counters[window.agent]
        previous_tokens, cross_agent_tokens = counter.duplicate_tokens, 0
        for passage in counter.set_history(window.messages):
            agents = agents_by_passage[passage.text]
            if agents and window.agent not in agents:
                cross_agent_tokens += passage.tokens
            agents.add(window.agent)
        for message in window.reply:
            for passage in counter.get_passages(message):
                agents_by_passage[passage.text].add(window.agent)
        yield DuplicateTokens(
            in_window=round(counter.duplicate_tokens * window.ratio),
            added=round(max(0, counter.duplicate_tokens - previous_tokens) * window.ratio),
            cross_agent=round(cross_agent_tokens * window.ratio),
        )


class _DuplicateCounter:
    """Counts the repeated passages of one agent's history, visiting only changed messages."""

    def __init__(self) -> None:
        self.duplicate_tokens = 0
        self._history = EMPTY_HISTORY
        self._passages_by_message: list[list[_Passage]] = []
        self._passages_by_hash: dict[str, list[_Passage]] = {}
        self._occurrence_counts: Counter[str] = Counter()

    def set_history(self, history: History) -> list[_Passage]:
        """Count the passages of `history`, and return those after the unchanged prefix."""
        shared_count = history.common_prefix(self._history, has_same_content)
        while len(self._passages_by_message) > shared_count:
            for passage in reversed(self._passages_by_message.pop()):
                self._occurrence_counts[passage.text] -= 1
                if self._occurrence_counts[passage.text]:
                    self.duplicate_tokens -= passage.tokens
        self._history = history
        self._passages_by_message += map(self.get_passages, history[shared_count:])
        added = [
            passage for passages in self._passages_by_message[shared_count:] for passage in passages
        ]
        for passage in added:
            if self._occurrence_counts[passage.text]:
                self.duplicate_tokens += passage.tokens
            self._occurrence_counts[passage.text] += 1
        return added

    def get_passages(self, message: Message) -> list[_Passage]:
        """Return the paragraphs of `message` that have at least `MIN_PASSAGE_LENGTH` characters."""
        if message.hash not in self._passages_by_hash:
            self._passages_by_hash[message.hash] = [
                _Passage(text, block.tokens * len(text) // len(block.text))
                for block in message.blocks
                if block.segment not in FIXED_SEGMENTS and len(block.text) >= MIN_PASSAGE_LENGTH
                for text in map(str.strip, _PARAGRAPH_BREAK.split(block.text))
                if len(text) >= MIN_PASSAGE_LENGTH
            ]
        return self._passages_by_hash[message.hash]
