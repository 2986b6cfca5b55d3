"""The memory that one agent has of one user."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from context_lab.assembly import ContextPipeline
from context_lab.errors import NotFound

if TYPE_CHECKING:
    from context_lab.memory import Memory


class AgentMemory:
    """The memory entries, oldest first. Reading them waits for pending updates."""

    def __init__(self, pipeline: ContextPipeline) -> None:
        self._pipeline = pipeline

    def __repr__(self) -> str:
        return f"<Memories: {len(self)}>"

    def __iter__(self) -> Iterator[Memory]:
        return iter(self._pipeline.list_memories())

    def __len__(self) -> int:
        return len(self._pipeline.list_memories())

    def __getitem__(self, index: int) -> Memory:
        return self._pipeline.list_memories()[index]

    def edit(self, entry: Memory | str, text: str) -> Memory:
        """Replace the text of `entry`, which is an entry or its id."""
        from context_lab import memory

        return memory.edit(self._pipeline.notes, self._require_entry_id(entry), text)

    def forget(self, entry: Memory | str) -> None:
        """Delete `entry`, which is an entry or its id."""
        from context_lab import memory

        memory.forget(self._pipeline.notes, self._require_entry_id(entry))

    def _require_entry_id(self, entry: Memory | str) -> str:
        entry_id = entry if isinstance(entry, str) else entry.id
        if entry_id not in {item.id for item in self}:
            raise NotFound(f"This agent has no memory {entry_id!r} of this user.")
        return entry_id
