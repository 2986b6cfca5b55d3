"""Count tokens exactly with tiktoken, for the vocabularies that are public."""

from collections.abc import Callable

import tiktoken

_TOKEN_ID_BYTES = 4
_WORD_PREFIX = r"[^\r\n\p{L}\p{N}]?"
_UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
_LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
# These split as tiktoken's patterns do, but faster. Its regex engine backtracks over a pattern with
# lookahead, but runs a group without lookahead or possessive quantifiers as a single automaton.
SPLIT_PATTERNS = {
    "o200k_base": (
        rf"(?:{_WORD_PREFIX}{_UPPER}*{_LOWER}+{_CONTRACTION}"
        rf"|{_WORD_PREFIX}{_UPPER}+{_LOWER}*{_CONTRACTION}"
        r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+)|\s+(?!\S)|\s+"
    ),
    "cl100k_base": (
        rf"(?:'(?i:[sdmt]|ll|ve|re)|{_WORD_PREFIX}"
        r"\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s+$|\s*[\r\n])|\s+(?!\S)|\s"
    ),
    "smollm2": (
        r"(?:\p{N}|'(?:[sdmt]|ll|ve|re)| ?\p{L}+| ?[^\s\p{L}\p{N}]+)|\s+(?=\p{N})|\s+(?!\S)|\s+"
    ),
}


def create_bpe_tokenizer(encoding_name: str, vocabulary: list[bytes]) -> Callable[[str], int]:
    """Return a function that counts the tokens of a text. `vocabulary` is in rank order."""
    encoding = tiktoken.Encoding(
        encoding_name,
        pat_str=SPLIT_PATTERNS[encoding_name],
        mergeable_ranks=dict(zip(vocabulary, range(len(vocabulary)), strict=True)),
        # Never allowed. With no special token, tiktoken would find an empty one at every offset.
        special_tokens={"<|endoftext|>": len(vocabulary)},
    )
    # This is `encode_to_numpy` without the import of numpy. It creates no Python int per token.
    # It is private, so pyproject.toml has an upper bound on tiktoken.
    encode_to_buffer = encoding._core_bpe.encode_to_tiktoken_buffer
    allowed_special_tokens: set[str] = set()

    def count_tokens(text: str) -> int:
        try:
            buffer = encode_to_buffer(text, allowed_special_tokens)
        except UnicodeEncodeError:  # `text` has surrogates, which `encode_ordinary` replaces
            return len(encoding.encode_ordinary(text))
        return memoryview(buffer).nbytes // _TOKEN_ID_BYTES

    return count_tokens
