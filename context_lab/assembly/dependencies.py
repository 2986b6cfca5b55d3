"""The memory and knowledge components of one agent and user. Each is imported on first use."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from context_lab.config import Config

if TYPE_CHECKING:
    from context_lab.assembly.knowledge import KnowledgeBase, Retriever
    from context_lab.memory.embeddings import Embeddings
    from context_lab.memory.saved_facts import SavedFacts
    from context_lab.memory.search import SearchIndex
    from context_lab.memory.user_profile import UserProfile
    from context_lab.storage import KeyValueStore


class MemoryOwner(NamedTuple):
    """The key of a memory. `thread` is set only if there is no `user`."""

    agent: str | None
    user: str | None
    thread: str | None

    @classmethod
    def create(cls, agent: str | None, user: str | None, thread: str | None) -> MemoryOwner:
        """Return the owner. With no agent, user or thread, it gets a unique random thread."""
        if agent is None and user is None and thread is None:
            thread = os.urandom(16).hex()
        return cls(agent, user, thread if user is None else None)


@dataclass(eq=False, repr=False)
class AssemblyDependencies:
    """Lazily creates the stores and search indexes that the assembly steps use."""

    config: Config
    owner: MemoryOwner
    store: KeyValueStore | None
    knowledge: KnowledgeBase | None
    retrievers: Sequence[Retriever]
    loaded_embeddings: Embeddings | None = field(default=None, init=False)

    @classmethod
    def create(
        cls,
        config: Config,
        owner: MemoryOwner,
        store: KeyValueStore | None,
        knowledge: Any,
        retrievers: Retriever | Iterable[Retriever],
    ) -> AssemblyDependencies:
        """Create the dependencies from the `knowledge` and `retrievers` that a user supplied."""
        knowledge_base = None
        if knowledge:
            from context_lab.assembly.knowledge import KnowledgeBase

            knowledge_base = KnowledgeBase(knowledge)
        retrievers = (retrievers,) if callable(retrievers) else tuple(retrievers)
        return cls(config, owner, store, knowledge_base, retrievers)

    @property
    def has_retrieval(self) -> bool:
        return bool(self.config.personalization or self.knowledge or self.retrievers)

    @cached_property
    def scope(self) -> str:
        """The key of the owner's entries in `notes`."""
        from context_lab.memory.entries import build_scope_key

        return build_scope_key(*self.owner)

    @property
    def notes(self) -> KeyValueStore:
        """The supplied store, or else an in-memory one."""
        if self.store is None:
            from context_lab.storage import KeyValueStore

            self.store = KeyValueStore.create_in_memory()
        return self.store

    @property
    def embeddings(self) -> Embeddings:
        if self.loaded_embeddings is None:
            from context_lab.memory.embeddings import Embeddings

            # Vectors are stored by agent and user, not for a thread or a private memory.
            vector_store = self.store if self.owner.thread is None else None
            self.loaded_embeddings = Embeddings(
                self.config.embedding_model, self.config.embedding_url, vector_store, self.scope
            )
        return self.loaded_embeddings

    def create_index(self) -> SearchIndex:
        from context_lab.memory.search import SearchIndex

        return SearchIndex(self.embeddings)

    @cached_property
    def passage_index(self) -> SearchIndex:
        return self.create_index()

    @cached_property
    def user_profile(self) -> UserProfile:
        from context_lab.memory.user_profile import UserProfile

        return UserProfile(self.notes, self.scope, self.embeddings)

    @cached_property
    def saved_facts(self) -> SavedFacts:
        from context_lab.memory.saved_facts import SavedFacts

        return SavedFacts(self.notes, self.scope, self.config.saved_facts)
