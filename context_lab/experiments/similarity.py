"""Measures the similarity of two answers, for models that return no log-probabilities."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from context_lab.core import Window

# Scripts that are written without spaces are compared by character.
_WORD = re.compile(r"[\u0e00-\u0e7f\u3040-\u9fff]|[^\W\u0e00-\u0e7f\u3040-\u9fff]+")
_COMMON_WORD_WEIGHT = 0.05  # for a word that is in no block, or in very many
_NUMBER_WEIGHT = 5.0


def _extract_word_set(text: str) -> set[str]:
    return set(_WORD.findall(text.casefold()))


def format_reply(window: Window) -> str:
    """Return the reply of `window` as one string: its text, then its tool calls."""
    blocks = [block for message in window.reply for block in message.blocks]
    calls = [f"{block.tool}({block.text})" for block in blocks if block.kind == "call"]
    return "\n".join(filter(None, [window.answer, *calls]))


class AnswerSimilarity:
    """The weighted fraction of an answer's stable words that another answer contains.

    A word is stable if it occurs in every answer to the complete window, so random variation in
    wording is ignored. Numbers and words that occur in few blocks weigh most, and words of the
    question weigh least.
    """

    def __init__(self, answer: str, repeats: Sequence[str], blocks: Iterable[str], question: str):
        stable_words = _extract_word_set(answer).intersection(*map(_extract_word_set, repeats))
        block_counts = Counter(
            word for text in blocks for word in _extract_word_set(text) & stable_words
        )
        question_words = _extract_word_set(question)
        self._weights = {
            word: _COMMON_WORD_WEIGHT
            if word in question_words
            else _get_word_weight(word, block_counts[word])
            for word in stable_words
        }
        all_weights = {
            word: _get_word_weight(word, 0) for word in _extract_word_set(answer)
        } | self._weights
        self.stable_fraction = sum(self._weights.values()) / (sum(all_weights.values()) or 1)

    def __call__(self, other_answer: str) -> float:
        matched_weight = sum(
            self._weights[word] for word in _extract_word_set(other_answer) & self._weights.keys()
        )
        return matched_weight / sum(self._weights.values())


def _get_word_weight(word: str, block_count: int) -> float:
    if any(character.isdigit() for character in word):
        return _NUMBER_WEIGHT
    return max(_COMMON_WORD_WEIGHT, 1 / block_count) if block_count else _COMMON_WORD_WEIGHT
