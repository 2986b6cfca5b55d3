"""Embedding models, their cache, and the fallback to keyword search."""

import json
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from context_lab.assembly import ContextPipeline
from context_lab.local import embedder
from context_lab.memory import embeddings
from context_lab.storage import KeyValueStore
from tests.assembly.conversations import RETURNS, SHIPPING, build_chat_request, build_small_talk
from tests.chats import make_assistant_message, make_user_message
from tests.server import Reply


@pytest.mark.embedder
def test_the_local_model_gives_unit_vectors_that_follow_meaning():
    texts = [
        "How do I get a refund?",
        "Can I have my money back?",
        "Volcanoes erupt.",
        "\ud800" + "x " * 9000,
    ]
    vectors = embedder.get_encoder()(texts)
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1)
    assert vectors[0] @ vectors[1] > 0.5 > vectors[0] @ vectors[2]
    assert np.array_equal(vectors[0], embedder.get_encoder()(texts[:1])[0])


@pytest.mark.embedder
def test_nothing_is_embedded_twice_even_after_a_restart(monkeypatch):
    embed_counts, encode, notes = (
        Counter(),
        embedder.get_encoder(),
        KeyValueStore.create_in_memory(),
    )
    monkeypatch.setattr(
        embedder,
        "get_encoder",
        lambda *_: lambda texts: embed_counts.update(texts) or encode(texts),
    )
    history = build_small_talk(5)
    for questions in (["Jazz? Or chess?", "Comets?"], ["Sailing?"]):
        monkeypatch.setattr(embeddings, "_vector_caches", {})
        pipeline = ContextPipeline({"smart_context": True}, name="a", notes=notes)
        for question in questions:
            history += [make_user_message(question)]
            pipeline(build_chat_request(*history), preview=True)
            pipeline(build_chat_request(*history))
            history += [make_assistant_message(f"On {question} I have little to say.")]
            pipeline.record_answer(history[-1:])
            pipeline.wait_for_memory()
    assert len(embed_counts) >= len(history)
    assert set(embed_counts.values()) == {1}


def test_missing_onnxruntime_is_reported_once_in_one_line(no_embedder, monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    monkeypatch.setattr(embeddings, "RETRY_SECONDS", 0)

    def select_messages(_):
        request = build_chat_request(
            *SHIPPING, *RETURNS, make_user_message("What was the return policy again?")
        )
        return ContextPipeline({"smart_context": True})(request).request["messages"]

    with ThreadPoolExecutor(4) as pool:
        for messages in pool.map(select_messages, range(8)):
            assert messages[:-1] == [*RETURNS]
    [message] = caplog.messages
    assert "\n" not in message
    assert all(term in message for term in ("onnxruntime", "embedding_url", "Python 3.14"))


def test_any_embeddings_endpoint_is_supported(server, monkeypatch):
    def embed(request):
        vectors = (
            [1.0, 0.0] if "hipping" in text or "Zorp" in text else [0.0, 2.0]
            for text in request["input"]
        )
        return Reply(
            body={
                "data": [
                    {"index": index, "embedding": vector} for index, vector in enumerate(vectors)
                ]
            }
        )

    server.respond = embed
    monkeypatch.setenv("OPENAI_API_KEY", "sk-for-openai-only")
    config = {"smart_context": True, "embedding_model": "e5", "embedding_url": server.url}
    sent = ContextPipeline(config)(
        build_chat_request(*SHIPPING, *RETURNS, make_user_message("Zorp?"))
    ).request["messages"]
    assert sent == [*SHIPPING, make_user_message("Zorp?")]
    assert set(server.paths) == {"/v1/embeddings"}
    assert embedder.get_encoder("e5", server.url)._client.api_key != "sk-for-openai-only"
    assert '"model": "e5"' in json.dumps(server.requests[0])


@pytest.fixture
def embedded_texts(monkeypatch):
    """Limit the cache to ten vectors of a stub model, and return the texts that it embeds."""
    texts = []

    def encode(batch):
        texts.extend(batch)
        return np.array([[int(text), 1] for text in batch], dtype=np.float32)

    monkeypatch.setattr(embedder, "get_encoder", lambda *_: encode)
    monkeypatch.setattr(embeddings, "_vector_caches", {})
    monkeypatch.setattr(embeddings, "MAX_CACHE_BYTES", 10 * 2 * 4)
    return texts


def test_the_cache_evicts_the_least_recently_used_vectors(embedded_texts):
    model = embeddings.Embeddings()
    for number in range(1, 100):
        model.embed_texts(["0", str(number)])
    embedded_texts.clear()
    assert model.embed_texts(["0", "1", "90", "91"])[:, 0].tolist() == [0, 1, 90, 91]
    assert embedded_texts == ["1", "90"]


def test_evicted_vectors_are_saved_and_read_from_the_store(embedded_texts):
    texts = [str(number) for number in range(50)]
    model = embeddings.Embeddings(notes=KeyValueStore.create_in_memory(), scope="shop")
    for _ in range(2):
        assert model.embed_texts(texts, persist=True)[:, 0].tolist() == list(range(50))
        model.save_vectors()
    assert embedded_texts == texts
