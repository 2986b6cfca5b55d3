"""Memory scopes, and the functions that list, edit and delete stored entries."""

import json
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from context_lab.core import hash_texts
from context_lab.errors import BadInput, NotFound
from context_lab.storage.background_writes import wait_for_background_writes
from context_lab.storage.pseudonyms import is_same_identifier

if TYPE_CHECKING:
    from context_lab.storage import KeyValueEntry, KeyValueStore

KINDS = ("personalization", "long_term_memory", "saved_facts")


def build_scope_key(agent: str | None, user: str | None, thread: str | None = None) -> str:
    """Return the stored key of an agent's memory of a user, or of a thread that has no user."""
    return json.dumps([agent, user, thread], default=str)


@dataclass(frozen=True, slots=True, repr=False)
class Memory:
    """One stored entry. `kind` is the setting that created it."""

    id: str
    kind: str
    agent: str | None
    user: str | None
    topic: str
    text: str
    time: float  # seconds since the epoch

    def __repr__(self) -> str:
        return f"<Memory {self.id}: {self.kind}, {len(self.text):,} characters>"


class Memories(tuple[Memory, ...]):
    """A tuple of entries. The subclass lets the views select a renderer for it."""


def memories(
    notes: KeyValueStore,
    *,
    kind: str | None = None,
    agent: str | None = None,
    user: str | None = None,
) -> Memories:
    """Return the entries that match every filter, oldest first, after pending updates finish."""
    return Memories(memory for memory, _ in _find_entries(notes, None, kind, agent, user))


def list_memories_in_scope(notes: KeyValueStore, scope: str) -> tuple[Memory, ...]:
    wait_for_background_writes()
    entries = (_parse_entry(note) for kind in KINDS for note in notes.list(kind, scope))
    return tuple(sorted((entry for entry in entries if entry.text), key=lambda entry: entry.time))


def edit(notes: KeyValueStore, id: str, text: str) -> Memory:
    """Replace the text of the entry `id`. The next window contains the new text."""
    if not text.strip():
        raise BadInput("A memory cannot be empty: forget it instead.")
    [(memory, note)] = _find_entries(notes, id, None, None, None)
    value = {**note.value, "text": text}
    if note.kind == "personalization":
        from context_lab.memory.embeddings import Embeddings
        from context_lab.memory.user_profile import store_entries

        store_entries(notes, note.scope, Embeddings(*value["embedder"] or ()), {note.key: value})
    else:
        notes.put(note.kind, note.scope, note.key, value)
    return replace(memory, text=text)


def forget(
    notes: KeyValueStore,
    id: str | None = None,
    *,
    kind: str | None = None,
    agent: str | None = None,
    user: str | None = None,
    everything: bool = False,
) -> int:
    """Erase the entry `id`, or all entries that match the filters; return their count."""
    if not everything and (id, kind, agent, user) == (None,) * 4:
        raise BadInput("Name the memory to forget by its id, kind, agent or user.")
    matches = [note for _, note in _find_entries(notes, id, kind, agent, user)]
    notes.delete_entries(matches)
    for note in matches:
        if "spans" in note.value:  # prevents observing the same messages again
            notes.put(note.kind, note.scope, note.key, {**note.value, "text": ""})
    if matches:
        notes.delete("forgotten", erase=True)  # matches no row, but rewrites the file
    return len(matches)


def _find_entries(
    notes: KeyValueStore, id: str | None, kind: str | None, agent: str | None, user: str | None
) -> list[tuple[Memory, KeyValueEntry]]:
    if kind not in (None, *KINDS):
        raise BadInput(f"There is no kind of memory {kind!r}: the kinds are {', '.join(KINDS)}.")
    wait_for_background_writes()
    stored = [
        note
        for stored_kind in KINDS
        if kind in (None, stored_kind)
        for note in notes.list(stored_kind)
    ]
    matches = [
        (memory, note)
        for note in stored
        if (memory := _parse_entry(note)).text
        and (agent is None or is_same_identifier(memory.agent, agent))
        and (user is None or is_same_identifier(memory.user, str(user)))
        and memory.id.startswith(id or "")
    ]
    if id is not None and not (id and matches):
        raise NotFound(f"There is no memory {id!r}: `%context memory` lists them.")
    if id and len(matches) > 1:
        raise BadInput(f"{len(matches)} memories start with {id!r}: give more of the id.")
    return sorted(matches, key=lambda pair: pair[0].time)


def _parse_entry(note: KeyValueEntry) -> Memory:
    agent, user, _ = json.loads(note.scope)
    id, value = hash_texts(note.kind, note.scope, note.key)[:10], note.value
    user = None if user is None else str(user)
    return Memory(id, note.kind, agent, user, value["topic"], value["text"], value["time"])
