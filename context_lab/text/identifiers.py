"""Extract the terms of a text, weighted by how likely each is to be needed verbatim."""

import re
from itertools import chain

from context_lab.text.terms import STOP_WORDS, UNSPACED_SCRIPTS

# The weight of each kind of term. A value cannot be inferred, so it outweighs a word.
IDENTIFIER, PATH, NAME, NUMBER, PROPER, WORD = 1.0, 0.9, 0.8, 0.3, 0.2, 0.04
STANDALONE_WEIGHTS = (PATH, NAME)  # terms that are useful without their context
CACHE_SIZE = 300_000  # entries; a cache that exceeds it is cleared

_EXTRA_STOP_WORDS = """
    because each else false hello hi may might need none null own same see self shall sure
    through true under want well
"""
_STOP_WORDS = STOP_WORDS.union(_EXTRA_STOP_WORDS.split()) - {"don", "having", "many", "whom"}
_UNSPACED = UNSPACED_SCRIPTS + "\uac00-\ud7af"  # and Hangul
_TOKEN = re.compile(
    rf"[{_UNSPACED}]+|(?:[a-z]+://|~?/)?(?:[^\W{_UNSPACED}]|[./@-]|(?<=\d):(?=\d))+"
)
_UNSPACED_CHARACTER = re.compile(f"[{_UNSPACED}]")
_FILE_NAME = re.compile(r"[\w-]{2,}(?:\.[\w-]+)*\.[a-z][a-z0-9]{0,3}")
_CAMEL_CASE = re.compile(r"[a-z][A-Z]|[A-Z]{2}[a-z]{2}")
_SERIAL_NUMBER = re.compile(r"\d{3}|\d[A-Za-z]+\d|^[A-Z\d]{4,}$")
_NUMERIC = re.compile(r"\d[\d.:/TZ-]*(?:[mµn]?s|[kKMG]B?|px)?")
_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+Z?")
# Tokens with a slash that are not paths, such as /div, either/or and map/2.
_NOT_A_PATH = re.compile(r"/\w*|[^\W\d_]+/[^\W\d_]*|[\w.]+/\d")


class _TermWeightCache(dict[str, float]):
    def __missing__(self, term: str) -> float:
        if len(self) > CACHE_SIZE:
            self.clear()
        weight = self[term] = _compute_weight(term)
        return weight


class _ChunkTermCache(dict[str, tuple[str, ...]]):
    def __missing__(self, chunk: str) -> tuple[str, ...]:
        if len(self) > CACHE_SIZE:
            self.clear()
        terms: tuple[str, ...]
        if chunk.replace(".", "", 1).isdigit() and chunk[-1] != ".":
            terms = (chunk,) if len(chunk) > 1 else ()
        elif _TIMESTAMP.fullmatch(chunk):
            terms = chunk, chunk[:10]
        else:
            terms = tuple([term for token in _TOKEN.findall(chunk) for term in _split_token(token)])
        self[chunk] = terms
        return terms


TERM_WEIGHTS = _TermWeightCache()  # maps any term to its weight, computed on first lookup
_get_chunk_terms = _ChunkTermCache().__getitem__


def extract_weighted_terms(text: str) -> tuple[str, ...]:
    """Return the distinct terms of `text` in order. Whitespace-separated chunks are cached."""
    return tuple(dict.fromkeys(chain.from_iterable(map(_get_chunk_terms, text.split()))))


def _split_token(token: str) -> list[str]:
    """Return `token` and its independently usable parts, such as a file name or attribute."""
    if token.isalpha():
        return _normalize_word(token)
    token = token.removeprefix("./").strip(".-@")
    if len(token) < 2 or not token.strip("./-@_"):
        return []
    if _NUMERIC.fullmatch(token):
        return [token, token[:10]] if token[10:11] == "T" else [token]
    if "/" in token:
        if _NOT_A_PATH.fullmatch(token):
            return [term for fragment in token.split("/") for term in _split_token(fragment)]
        return [token.rstrip("/"), *_split_token(token.rstrip("/").rpartition("/")[2])]
    if "@" in token:
        return [token]
    if "." in token:
        fragments = token.split(".")
        if "" in fragments:  # an ellipsis or a range
            return [term for fragment in fragments for term in _split_token(fragment)]
        ends = [".".join(fragments[:2]), ".".join(fragments[-2:])] if len(fragments) > 2 else []
        return [token, *ends, *(term for fragment in fragments for term in _split_token(fragment))]
    return _normalize_word(token) if token.isalpha() else [token]


def _normalize_word(word: str) -> list[str]:
    if _UNSPACED_CHARACTER.match(word):  # no spaces separate the words, so use bigrams
        return [word[start : start + 2] for start in range(max(1, len(word) - 1))]
    lower = word.lower()
    if len(word) < 2 or lower in _STOP_WORDS:
        return []
    stem = lower.removesuffix("s") if len(lower) > 3 else lower
    return [stem] if word == lower else [word, stem]


def _compute_weight(term: str) -> float:
    if term.isalpha():
        if _CAMEL_CASE.search(term):
            return NAME
        if term.isupper() and len(term) > 4:
            return NAME
        return PROPER if term[0].isupper() else WORD
    if _NUMERIC.fullmatch(term):
        if term.isdigit() and len(term) > 4:
            return IDENTIFIER
        return NUMBER if len(term) > 2 else WORD
    if "/" in term or (_FILE_NAME.fullmatch(term) and "@" not in term):
        return PATH
    if "@" in term or _SERIAL_NUMBER.search(term):
        return IDENTIFIER
    if len(term) < 4:
        return PROPER
    return NAME if "_" in term or "." in term or _CAMEL_CASE.search(term) else PROPER
