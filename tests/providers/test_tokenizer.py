import base64
import hashlib
import random
import socket

import pytest

from context_lab.providers import count_text, measure
from context_lab.providers.tokens import tokenizer
from tests.chats import make_user_message

# From tiktoken_ext/openai_public.py.
VOCABULARY_HASHES = {
    "o200k_base": "446a9538cb6c348e3516120d7c08b09f57c36495e2acfffe59a5bf8b0cfb1a2d",
    "cl100k_base": "223921b76ee99bde995b7ff738513eef100fb51d18c93597a113bcffe865b2a7",
}
MODELS = ["gpt-4o", "gpt-4", "claude-sonnet-4-5", "claude-opus-5"]


# Each kind of character and whitespace that a split pattern distinguishes.
FRAGMENTS = [
    *("word", "Camel", "UPPER", "é", "e\u0301", "ǅ", "中文", "1", "2345", "٣", "🙂"),
    *("'", "'s", "'LL", "'ſ", ".", ',"', "//", "_", "\0", "\x1c"),
    *("<|endoftext|>", "\ud83d", "\ude42"),
    *(" ", " ", "  ", "\t", "\n", "\r\n", "\r", "\x0b", "\x85", "\xa0", "\u3000"),
]


@pytest.mark.parametrize("name", VOCABULARY_HASHES)
def test_vocabulary_and_counts_match_tiktoken(name, monkeypatch):
    import tiktoken
    from tiktoken_ext import openai_public

    ranks = {token: rank for rank, token in enumerate(tokenizer.load_vocabulary(name))}
    lines = (b"%s %d\n" % (base64.b64encode(token), rank) for token, rank in ranks.items())
    assert hashlib.sha256(b"".join(lines)).hexdigest() == VOCABULARY_HASHES[name]

    def load_ranks(url, expected_hash):
        assert expected_hash == VOCABULARY_HASHES[name]
        return ranks

    monkeypatch.setattr(openai_public, "load_tiktoken_bpe", load_ranks)
    reference = tiktoken.Encoding(**getattr(openai_public, name)())
    count_tokens, rng = tokenizer.get_text_counter(name), random.Random(0)
    for _ in range(5000):
        text = "".join(rng.choices(FRAGMENTS, k=rng.randrange(1, 10)))
        assert count_tokens(text) == len(reference.encode_ordinary(text)), repr(text)


@pytest.mark.parametrize(
    ("model", "encoding"),
    [
        (None, "o200k_base"),
        ("gpt-4.1", "o200k_base"),
        ("llama3.2", "o200k_base"),
        ("gpt-4", "cl100k_base"),
        ("gpt-4-turbo", "cl100k_base"),
        ("azure/gpt-35-turbo", "cl100k_base"),
        ("ft:gpt-3.5-turbo:acme", "cl100k_base"),
        ("claude-3-7-sonnet-latest", "claude3"),
        ("claude-sonnet-4-20250514", "claude3"),
        ("us.anthropic.claude-opus-4-6-v1:0", "claude3"),
        ("anthropic/claude-opus-4.7", "claude4_7"),
        ("claude-sonnet-5", "claude4_7"),
    ],
)
def test_encoding_is_selected_by_model(model, encoding):
    assert tokenizer.get_encoding_name(model) == encoding


def test_special_token_is_ordinary_text():
    assert count_text("<|endoftext|>") == 7


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("character", " a\n=中")
def test_million_repeated_characters_are_counted(model, character):
    tokens = count_text(character * 1_000_000, model)
    assert tokens == pytest.approx(count_text(character * 8000, model) * 125, rel=0.03)


def test_counts_are_exact_without_a_network(monkeypatch):
    monkeypatch.delattr(socket, "socket")
    assert tokenizer._load_tokenizer.__wrapped__("o200k_base")("Hello, wide world!") == 5


@pytest.mark.parametrize(
    ("text", "older", "newer"),
    [  # ctok's counts
        ("これは日本語のテキストです。東京タワーに行きました。", 21, 21),
        ("สวัสดีครับ วันนี้อากาศดีมาก ฉันจะไปตลาด", 35, 35),
        ("नमस्ते, आज मौसम बहुत अच्छा है। मैं स्कूल जा रहा हूँ।", 42, 42),
        ("hello, world", 3, 4),
    ],
)
def test_non_latin_scripts_are_counted_per_tokenizer(text, older, newer):
    assert (count_text(text, "claude-haiku-4-5"), count_text(text, "claude-opus-5")) == (
        older,
        newer,
    )
    assert count_text(text) < count_text(text, "gpt-4") or text.isascii()


@pytest.mark.parametrize("model", MODELS)
def test_lone_surrogate_and_nul_are_counted(model):
    window = measure({"model": model, "messages": [make_user_message("a\ud800b\0c \x02\x03")]})
    assert window.blocks[-1].text == "a\ud800b\0c \x02\x03"
    assert 8 < window.tokens < 20


@pytest.mark.parametrize("name", VOCABULARY_HASHES)
def test_counting_a_long_text_in_chunks_is_exact(name):
    fragments = ["word", " ", "  ", "\n", "don't", ',"', "12345", "中文。", "é", "Camel", "_", "//"]
    text = "".join(random.Random(1).choices(fragments, k=60_000))
    assert tokenizer.get_text_counter(name)(text) == tokenizer._load_tokenizer(name)(text)
