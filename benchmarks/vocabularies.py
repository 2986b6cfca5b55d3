"""Pack the files of `context_lab/providers/tokens/vocabularies/` from their sources.

python -m benchmarks.vocabularies o200k_base path/to/o200k_base.tiktoken
python -m benchmarks.vocabularies claude3 path/to/ctok/data/pieces_v3.json
python -m benchmarks.vocabularies claude4_7 path/to/ctok/data/pieces_v4_7.json
python -m benchmarks.vocabularies smollm2 path/to/SmolLM2-1.7B-Instruct/vocab.json
"""

import base64
import gzip
import json
import re
import sys
from pathlib import Path

from context_lab.providers.tokens.claude_tokenizer import (
    CAPITALIZED,
    UPPERCASE,
    WORD_END,
    WORD_START,
)
from context_lab.providers.tokens.tokenizer import TOKEN_SEPARATOR, VOCABULARY_DIRECTORY

MARKS = {"⟨bow⟩": WORD_START, "⟨eow⟩": WORD_END, "⟨shift⟩": CAPITALIZED, "⟨caps⟩": UPPERCASE}


def parse_tiktoken(source: bytes) -> list[bytes]:
    return [base64.b64decode(line.split()[0]) for line in source.splitlines()]


def parse_ctok(source: bytes) -> list[bytes]:
    groups = json.loads(source)["tokens"]
    partial = [bytes.fromhex(piece) for piece in groups.pop("bytes_fallback")]
    closed = [f"{piece}⟨eow⟩" for piece in groups["contractions"]]
    pieces = {*closed, *(piece for group in groups.values() for piece in group)}
    return sorted({*partial, *map(_encode_piece, pieces)})


def parse_byte_level(source: bytes) -> list[bytes]:
    """Parse a GPT-2 style vocab.json, removing special tokens and adding missing bytes."""
    printable = [byte for byte in range(256) if chr(byte).isprintable() and byte != 32]
    others = [byte for byte in range(256) if byte not in printable]
    bytes_by_character = {chr(byte): byte for byte in printable} | {
        chr(256 + index): byte for index, byte in enumerate(others)
    }
    ranked = sorted(json.loads(source).items(), key=lambda item: item[1])
    tokens = [
        bytes(map(bytes_by_character.__getitem__, token))
        for token, _ in ranked
        if not re.fullmatch(r"<.{4,}>", token)
    ]
    return list(dict.fromkeys([*tokens, *(bytes([byte]) for byte in range(256))]))


def _encode_piece(piece: str) -> bytes:
    marked = re.sub("|".join(MARKS), lambda mark: MARKS[mark[0]], piece).encode()
    return re.sub("⟨0x(..)⟩".encode(), lambda byte: bytes([int(byte[1], 16)]), marked)


def main(name: str, source: str) -> None:
    parse = {"claude": parse_ctok, "smollm": parse_byte_level}.get(name[:6], parse_tiktoken)
    packed = TOKEN_SEPARATOR.join(parse(Path(source).read_bytes()))
    (VOCABULARY_DIRECTORY / f"{name}.gz").write_bytes(gzip.compress(packed, 9, mtime=0))


if __name__ == "__main__":
    main(*sys.argv[1:])
