"""Detect a request for a summary, and the phrases of a conversation that it quotes."""

import re

from context_lab.matching.links import hash_key

MAX_PHRASE_WORDS = 5
QUOTE_SEARCH_LENGTH = 12_000  # characters at each end of a prompt
_WORD = re.compile(r"\w+")
_ESCAPED_WHITESPACE = re.compile(r"\\[nrt]")
_SUMMARY_VERB = re.compile(
    r"summar|condens|compact|compress|recap|tl;?dr|r[eé]sum|zusammenfass|riassu|"
    r"要約|总结|總結|摘要|요약|резюм|кратк"
)


def is_summary_request(prompt: str, instructions: str) -> bool:
    """Return whether either end of `prompt`, or the start of `instructions`, mentions one."""
    searched_text = f"{prompt[:3000]} {prompt[3000:][-1000:]} {instructions[:2000]}"
    return bool(_SUMMARY_VERB.search(searched_text.lower()))


def get_phrase_key(text: str) -> int | None:
    """Return the key of a few words from the middle of the start of `text`, if it has several.

    The first words of a message are too common to identify it.
    """
    words = _split_words(text[:300])[:40]
    start = max(0, (len(words) - MAX_PHRASE_WORDS) // 2)
    return hash_key(*words[start : start + MAX_PHRASE_WORDS]) if len(words) > 1 else None


def get_all_phrase_keys(prompt: str) -> set[int]:
    """Return every key that `get_phrase_key` can return for a text near an end of `prompt`."""
    start, remainder = prompt[:QUOTE_SEARCH_LENGTH], prompt[QUOTE_SEARCH_LENGTH:]
    words = _split_words(f"{start} {remainder[-QUOTE_SEARCH_LENGTH:]}")
    return {
        hash_key(*words[index : index + word_count])
        for word_count in range(2, MAX_PHRASE_WORDS + 1)
        for index in range(len(words) - word_count + 1)
    }


def _split_words(text: str) -> list[str]:
    return _WORD.findall(_ESCAPED_WHITESPACE.sub(" ", text))
