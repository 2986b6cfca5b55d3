"""Compute the word-level difference between two texts."""

import re
from difflib import SequenceMatcher
from itertools import takewhile
from operator import eq

MAX_DIFF_WORDS = 3_000  # matching is quadratic, so a longer span is shown as one replacement
_WORD_PATTERN = re.compile(r"\s*(?:[A-Za-z0-9_]+|\S)|\s+")


def diff_words(before: str, after: str) -> list[tuple[str, str]]:
    """Return the diff as (kind, text) runs, where kind is `same`, `removed` or `added`."""
    old_words, new_words = _WORD_PATTERN.findall(before), _WORD_PATTERN.findall(after)
    start = _count_leading_matches(old_words, new_words)
    suffix_length = _count_leading_matches(old_words[start:][::-1], new_words[start:][::-1])
    old_end, new_end = len(old_words) - suffix_length, len(new_words) - suffix_length
    runs = [
        ("same", old_words[:start]),
        *_diff_changed_span(old_words[start:old_end], new_words[start:new_end]),
        ("same", old_words[old_end:]),
    ]
    return [(kind, "".join(words)) for kind, words in runs if words]


def _diff_changed_span(old_words: list[str], new_words: list[str]) -> list[tuple[str, list[str]]]:
    if len(old_words) * len(new_words) > MAX_DIFF_WORDS**2:
        return [("removed", old_words), ("added", new_words)]
    runs = []
    opcodes = SequenceMatcher(None, old_words, new_words).get_opcodes()
    for tag, old_start, old_end, new_start, new_end in opcodes:
        if tag == "equal":
            runs.append(("same", old_words[old_start:old_end]))
        else:
            runs.append(("removed", old_words[old_start:old_end]))
            runs.append(("added", new_words[new_start:new_end]))
    return runs


def _count_leading_matches(first: list[str], second: list[str]) -> int:
    return sum(takewhile(bool, map(eq, first, second, strict=False)))
