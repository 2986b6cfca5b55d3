from tests.assembly.conftest import no_embedder, start_chat

__all__ = ["no_embedder", "start_chat"]
