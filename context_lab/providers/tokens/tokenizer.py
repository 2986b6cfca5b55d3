"""Count the tokens of a text offline, with the vocabularies bundled in the package."""

import re
import threading
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from pathlib import Path

TextCounter = Callable[[str], int]  # returns the number of tokens in a text

# A vocabulary file contains tiktoken's tokens in rank order, joined by bytes that occur in no
# token. It loads several times faster than tiktoken's base64 lines; a test rebuilds those and
# checks their hash.
VOCABULARY_DIRECTORY = Path(__file__).with_name("vocabularies")
TOKEN_SEPARATOR = b"\xfe\xff"

# In characters. tiktoken takes quadratic time on a text without spaces, and panics on a long one.
CHUNK_LENGTH = 8192
COUNT_CACHE_SIZE = 50_000  # counts per vocabulary, about 5 MB
# tiktoken's patterns always split at these positions, so chunking there leaves the count exact.
_TOKEN_BOUNDARY = re.compile(r"[^\W_][\n,.\"\uff0c\u3002]|[A-Za-z][0-9]|[^\W_] ")
_ENCODING_BY_MODEL = (
    (r"(?:^|[/:])gpt-(?:3\.?5|4(?:-|:|$))", "cl100k_base"),
    (r"claude-(?:instant|v?[123]|4[-.](?![7-9])|[a-z]+-4(?![-.][7-9](?!\d)))", "claude3"),
    (r"claude-", "claude4_7"),
    (r"(?:^|/)smollm2-[\d.]+[mb]-instruct$", "smollm2"),
)
_load_lock = threading.Lock()


def count_text(text: str, model: str | None = None) -> int:
    """Return the number of tokens in `text`, without message framing.

    A model whose tokenizer is not bundled is counted with o200k_base.
    """
    return get_text_counter(get_encoding_name(model))(text)


@lru_cache(maxsize=256)
def get_encoding_name(model: str | None) -> str:
    name = (model or "").lower()
    for pattern, encoding_name in _ENCODING_BY_MODEL:
        if re.search(pattern, name):
            return encoding_name
    return "o200k_base"


@cache
def get_text_counter(encoding_name: str) -> TextCounter:
    """Return a counting function that caches counts by hash, and so retains no text."""
    cached_counts: dict[int, int] = {}
    tokenizer: TextCounter | None = None

    def count_tokens(text: str) -> int:
        nonlocal tokenizer
        if not text:
            return 0
        key = hash(text)
        tokens = cached_counts.get(key)
        if tokens is None:
            if len(text) > 2 * CHUNK_LENGTH:
                tokens = sum(map(count_tokens, _iter_chunks(text)))
            else:
                if tokenizer is None:
                    with _load_lock:
                        tokenizer = _load_tokenizer(encoding_name)
                tokens = tokenizer(text)
            if len(cached_counts) >= COUNT_CACHE_SIZE:
                cached_counts.clear()
            cached_counts[key] = tokens
        return tokens

    return count_tokens


def load_vocabulary(encoding_name: str) -> list[bytes]:
    """Return the tokens of `encoding_name` in rank order."""
    import gzip

    path = VOCABULARY_DIRECTORY / f"{encoding_name}.gz"
    return gzip.decompress(path.read_bytes()).split(TOKEN_SEPARATOR)


@cache
def _load_tokenizer(encoding_name: str) -> TextCounter:
    tokens = load_vocabulary(encoding_name)
    if encoding_name.startswith("claude"):
        from context_lab.providers.tokens.claude_tokenizer import ClaudeTokenizer

        return ClaudeTokenizer(tokens, normalizes=encoding_name == "claude3")
    from context_lab.providers.tokens.bpe_tokenizer import create_bpe_tokenizer

    return create_bpe_tokenizer(encoding_name, tokens)


def _iter_chunks(text: str) -> Iterator[str]:
    start = 0
    while start < len(text):
        boundary = _TOKEN_BOUNDARY.search(text, start + CHUNK_LENGTH, start + 2 * CHUNK_LENGTH)
        end = boundary.start() + 1 if boundary else start + 2 * CHUNK_LENGTH
        yield text[start:end]
        start = end
