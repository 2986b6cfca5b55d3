"""Estimate Claude's token counts from the vocabularies that the ctok project has measured.

Claude's tokenizer is not public. According to ctok, it marks the start and end of each word, drops
a single space between two marked runs of characters, and encodes each run with the fewest possible
tokens. Tokens do not span runs, so the count of each distinct run is computed once.
"""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache

# Control characters never reach the model, so they can serve as markers.
WORD_START, WORD_END, CAPITALIZED, UPPERCASE = "\x02", "\x03", "\x0e", "\x0f"
MAX_RUN_LENGTH = 128  # characters; a longer run is counted in chunks
RUN_CACHE_SIZE = 200_000  # runs

_IGNORED_CHARACTERS = re.compile("[\x01-\x08\x0b-\x1f\x7f-\x9f\ue000-\uf8ff]")
_SPACE_CHARACTERS = re.compile("[\x00\xa0\u2000-\u200a\u2028\u2029\u202f\u205f]")
_STRAIGHT_QUOTES = {"\u2018": "'", "\u2019": "'", "\u201c": '"', "\u201d": '"'}
# Combining classes of the vowel signs, which belong to a word. Accents and viramas do not.
_VOWEL_SIGN_CLASSES = frozenset({0, *range(10, 37), 84, 91, 103, 118, 129, 130, 132})


class ClaudeTokenizer(dict[str, int]):
    """A callable that counts the tokens of a text. As a dict, it caches each run's count."""

    def __init__(self, vocabulary: Iterable[bytes], *, normalizes: bool) -> None:
        """`normalizes` rewrites uppercase words and curly quotes, as models up to 4.6 do."""
        self.normalizes = normalizes
        self.vocabulary = frozenset(vocabulary)
        # The length of the longest token for each 3-byte prefix, which bounds the search.
        self.max_length_by_prefix = {
            token[:3]: len(token) for token in sorted(self.vocabulary, key=len)
        }
        letter, symbol = _build_character_classes()
        self.letter_pattern = re.compile(f"[{letter}]")
        self.start_pattern = re.compile(f" (?=[{symbol}])(?!'[{letter}])")
        self.end_pattern = re.compile(f" (?<=[{symbol}] )(?! )")
        gap, repeat = f"(?: (?=[{letter}{WORD_START}]))?", f"{{1,{MAX_RUN_LENGTH}}}"
        self.run_pattern = re.compile(
            f"[{letter}]{repeat}{gap}"
            f"|'(?<![{symbol}]')(?:[stdm]|ll|re|ve)(?![{letter}]){gap}"
            f"|{WORD_START}?[{symbol}]{repeat}(?:{WORD_END}{gap})?"
            f"|[ \t\n]{repeat}|[0-9]{{1,3}}|[^{letter}{symbol}{WORD_START} \t\n0-9]{repeat}"
        )

    def __call__(self, text: str) -> int:
        if not text.isascii():
            text = unicodedata.normalize("NFC", text)
            for curly, straight in _STRAIGHT_QUOTES.items() if self.normalizes else ():
                text = text.replace(curly, straight)
        text = _SPACE_CHARACTERS.sub(" ", _IGNORED_CHARACTERS.sub("", text))
        marked = self.start_pattern.sub(
            f" {WORD_START}", self.end_pattern.sub(f"{WORD_END} ", text)
        )
        return sum(map(self.__getitem__, self.run_pattern.findall(marked)))

    def __missing__(self, run: str) -> int:
        if len(self) >= RUN_CACHE_SIZE:
            self.clear()
        token_count = self[run] = self._count_min_tokens(
            self._add_markers(run).encode("utf-8", "replace")
        )
        return token_count

    def _add_markers(self, run: str) -> str:
        """Return `run` with the word boundary and case markers that the vocabulary uses."""
        if run[0] in " \t\n":
            return run
        run = run.removesuffix(" ")
        if not self.letter_pattern.match(run[-1]):
            return run
        if run[0] == "'":
            return run + WORD_END
        if self.normalizes and len(run) > 3 and run.isupper():
            return f"{UPPERCASE}{WORD_START}{run.lower()}{WORD_END}"
        if run[0].isupper() and run[1:] == run[1:].lower():
            return f"{CAPITALIZED}{WORD_START}{run.lower()}{WORD_END}"
        return f"{WORD_START}{run}{WORD_END}"

    def _count_min_tokens(self, run: bytes) -> int:
        """Return the fewest vocabulary tokens that encode `run`, by dynamic programming."""
        vocabulary, size = self.vocabulary, len(run)
        if run in vocabulary:
            return 1
        # tokens from each offset to the end; any byte is a token
        suffix_counts = [0] * (size + 1)
        for start in range(size - 1, -1, -1):
            min_count = suffix_counts[start + 1]
            max_end = min(size, start + self.max_length_by_prefix.get(run[start : start + 3], 2))
            for end in range(start + 2, max_end + 1):
                if suffix_counts[end] < min_count and run[start:end] in vocabulary:
                    min_count = suffix_counts[end]
            suffix_counts[start] = min_count + 1
        return suffix_counts[0]


@cache
def _build_character_classes() -> tuple[str, str]:
    """Return the regex character classes of letters and of symbols.

    Han, Hangul, digits and emoji are in neither class, and get no markers.
    """
    letters, symbols = [], []
    for code_point in (*range(0x21, 0x3000), *range(0x3040, 0x3100), *range(0xFE00, 0xFFA0)):
        category = unicodedata.category(chr(code_point))
        is_vowel_sign = (
            category[0] == "M" and unicodedata.combining(chr(code_point)) in _VOWEL_SIGN_CLASSES
        )
        if category[0] == "L" or (is_vowel_sign and code_point < 0x2000):
            letters.append(code_point)
        elif category[0] in "PSM" or category == "Cf":
            symbols.append(code_point)
    return _format_ranges(letters), _format_ranges(symbols)


def _format_ranges(code_points: list[int]) -> str:
    members = set(code_points)
    starts = (code_point for code_point in code_points if code_point - 1 not in members)
    ends = (code_point for code_point in code_points if code_point + 1 not in members)
    pairs = zip(starts, ends, strict=True)
    return "".join(f"{re.escape(chr(start))}-{re.escape(chr(end))}" for start, end in pairs)
