"""Tokenize a text into content words and their stems, for keyword search."""

import re
from functools import lru_cache

MAX_WORD_CHARACTERS = 64
# Thai, kana and Han, which have no spaces between words and are indexed by bigrams.
UNSPACED_SCRIPTS = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[^\W_{UNSPACED_SCRIPTS}]+")
_BIGRAM = re.compile(rf"(?=([{UNSPACED_SCRIPTS}]{{2}}))")
_STOP_WORDS = """
    a about after again all also am an and any are as at be been before being both but by can could
    d did do does doing don done for from get got had has have having he her here him his how i if
    in into is it its just let like ll m many me more most much my no not now of off ok okay on
    once one only or other our out over please re s she should so some such t than thank thanks
    that the their them then there these they this those to too up us ve very was we were what when
    where which while who whom why will with would yes you your
"""
STOP_WORDS = frozenset(_STOP_WORDS.split())


def extract_words(text: str) -> list[str]:
    """Return the case-folded words of `text` without stop words, plus CJK and Thai bigrams."""
    matches = _WORD.findall(text.casefold())
    return [
        word[:MAX_WORD_CHARACTERS] for word in matches if word not in STOP_WORDS
    ] + _BIGRAM.findall(text)


def extract_stems(text: str) -> list[str]:
    """Return the English stems of the words of `text`, so "refunds" matches "refunded"."""
    return list(map(_stem_word, extract_words(text)))


@lru_cache(maxsize=100_000)
def _stem_word(word: str) -> str:
    import snowballstemmer

    # A stemmer has state, so threads may not share one.
    return str(snowballstemmer.stemmer("english").stemWord(word))
