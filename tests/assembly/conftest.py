from functools import partial

import pytest

from context_lab.local import embedder
from tests.assembly.conversations import ROUTES, ChatDriver


@pytest.fixture(params=ROUTES)
def start_chat(request, server):
    """Start a conversation through an Agent, and through a managed client of each API."""
    return partial(ChatDriver, request.param, server)


@pytest.fixture
def no_embedder(monkeypatch):
    """Simulate a machine that cannot reach the model hub."""

    def raise_offline(*file):
        raise OSError("no route to the hub")

    monkeypatch.setattr("context_lab.local.download.download_file", raise_offline)
    monkeypatch.setattr("context_lab.memory.embeddings._vector_caches", {})
    monkeypatch.setattr(
        "context_lab.local.embedder._load_encoder", embedder._load_encoder.__wrapped__
    )
