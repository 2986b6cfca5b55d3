"""A key-value store of JSON values and optional vectors, for memory, threads and curves."""

import base64
import json
import threading
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from context_lab.core.json_codec import dump_compact_json
from context_lab.errors import BadInput
from context_lab.storage.database import Database, SqlRow
from context_lab.storage.erasure import erase_traces
from context_lab.storage.pseudonyms import (
    PSEUDONYM_PREFIX,
    list_scope_pseudonyms,
    pseudonymize_scope,
)
from context_lab.storage.sanitize import CallSanitizer, create_redactor
from context_lab.storage.store import Store
from context_lab.storage.text_store import escape_lone_surrogates

NoteList = list["KeyValueEntry"]  # `list` is shadowed by a method below
ScoredNotes = list[tuple["KeyValueEntry", float]]


@dataclass(frozen=True, slots=True, eq=False)
class KeyValueEntry:
    """One stored value. Its `kind`, `scope` and `key` together identify it."""

    kind: str
    scope: str
    key: str
    value: Any = field(repr=False)
    vector: Any = field(default=None, repr=False)  # a numpy array of float32
    time: float = 0.0


class KeyValueStore:
    """A key-value store that reads from memory and writes to the journal.

    Neither waits for the database file.
    """

    def __init__(self, store: Store | None = None) -> None:
        self._store, self._lock = store, threading.RLock()
        self._scopes: dict[tuple[str, str], dict[str, KeyValueEntry]] = {}
        self._matrices: dict[tuple[str, str], tuple[NoteList, Any]] = {}
        self._version: object = None
        # the database's erasure count, and the highest `changed` read
        self._loaded_counters = (0, 0)
        self._latest_time = 0.0
        self._redact_patterns: dict[str, None] = {}
        self._has_pseudonyms = False

    @classmethod
    def create_in_memory(cls) -> KeyValueStore:
        """Return a store that persists nothing."""
        return cls()

    def add_redact_patterns(self, patterns: Iterable[str]) -> KeyValueStore:
        """Redact matches of `patterns` in every value written from now on, and return `self`."""
        self._redact_patterns.update(dict.fromkeys(patterns))
        return self

    def put(self, kind: str, scope: str, key: str, value: Any, vector: Any = None) -> None:
        """Store the JSON value `value`, and optionally `vector`, under `key`."""
        self.put_many(kind, scope, [(key, value, vector)])

    def put_many(self, kind: str, scope: str, notes: Iterable[Sequence[Any]]) -> None:
        """Store each of `notes`, which is a key, a value and optionally a vector."""
        rows = []
        redact = create_redactor(tuple(self._redact_patterns)) if self._store else None
        sanitizer = CallSanitizer(redact)
        scope = self._resolve_scope(kind, scope)
        for key, value, *vector in notes:
            encoded = escape_lone_surrogates(dump_compact_json(sanitizer.sanitize_value(value)))
            rows.append((kind, scope, key, encoded, _encode_vector(*vector)))
        self._write_rows(rows)

    def get(self, kind: str, scope: str, key: str) -> Any:
        """Return the value stored under `key`, or None."""
        with self._lock:
            self._reload_if_stale()
            note = self._scopes.get((kind, self._resolve_scope(kind, scope)), {}).get(key)
            return note.value if note else None

    def list(self, kind: str | None = None, scope: str | None = None) -> NoteList:
        """Return the entries that have `kind` and `scope`, oldest first. None matches any."""
        with self._lock:
            self._reload_if_stale()
            if kind is not None and scope is not None:
                return [*self._scopes.get((kind, self._resolve_scope(kind, scope)), {}).values()]
            matching_scopes = [
                notes
                for (stored_kind, stored_scope), notes in self._scopes.items()
                if kind in (None, stored_kind)
                and (scope is None or stored_scope == self._resolve_scope(stored_kind, scope))
            ]
            return sorted(
                (note for notes in matching_scopes for note in notes.values()),
                key=lambda note: note.time,
            )

    def delete(
        self, kind: str, scope: str | None = None, key: str | None = None, *, erase: bool = False
    ) -> int:
        """Delete the matching entries, and return their count.

        With `erase`, the database file is rewritten, so that their text is removed from the disk.
        """
        matches = [note for note in self.list(kind, scope) if key in (None, note.key)]
        self.delete_entries(matches)
        if erase and self._store:
            erase_traces(self._store, lambda db: [])
        return len(matches)

    def delete_entries(self, notes: Iterable[KeyValueEntry]) -> None:
        """Delete `notes` by writing a tombstone for each."""
        self._write_rows([(note.kind, note.scope, note.key, None, None) for note in notes])

    def nearest(self, kind: str, scope: str, vector: Any, k: int) -> ScoredNotes:
        """Return up to `k` entries with their cosine similarity to `vector`, nearest first."""
        import numpy as np

        query = np.asarray(vector, np.float32)
        with self._lock:
            self._reload_if_stale()
            scope = self._resolve_scope(kind, scope)
            notes, matrix = self._matrices.get((kind, scope)) or ([], None)
            if matrix is None or matrix.shape[1] != len(query):
                # Vectors of another length come from another embedder, and cannot be compared.
                with_vectors = (item for item in self.list(kind, scope) if item.vector is not None)
                notes = [note for note in with_vectors if len(note.vector) == len(query)]
                matrix = np.array([note.vector for note in notes], np.float32).reshape(
                    -1, len(query)
                )
                matrix /= np.maximum(np.linalg.norm(matrix, axis=1, keepdims=True), 1e-12)
                self._matrices[kind, scope] = notes, matrix
        scores = matrix @ (query / max(float(np.linalg.norm(query)), 1e-12))
        nearest_indexes = np.argsort(-scores, kind="stable")[:k]
        return [(notes[index], float(scores[index])) for index in nearest_indexes]

    def _resolve_scope(self, kind: str, scope: str) -> str:
        """Return the stored form of `scope`, in which a redacted identifier is a pseudonym.

        A scope that has notes keeps its form, so changing the patterns hides no note.
        """
        with self._lock:
            self._reload_if_stale()
            if not (self._store and (self._redact_patterns or self._has_pseudonyms)):
                return scope
            if self._scopes.get((kind, scope)):
                return scope
            if self._has_pseudonyms:
                for candidate in list_scope_pseudonyms(scope):
                    if self._scopes.get((kind, candidate)):
                        return candidate
            redact = create_redactor(tuple(self._redact_patterns))
            return pseudonymize_scope(scope, redact) if redact else scope

    def _write_rows(self, rows: Sequence[SqlRow]) -> None:
        if not all(isinstance(name, str) for row in rows for name in row[:3]):
            raise BadInput("kind, scope and key must be strings.")
        with self._lock:
            timestamped_rows = [(*row, self._get_next_timestamp()) for row in rows]
            if self._store and timestamped_rows:
                self._store.journal.append_line(None, notes=timestamped_rows)
            self._apply_rows(timestamped_rows)

    def _get_next_timestamp(self) -> float:
        """Return a time after every entry seen, so that the last write wins despite clock skew."""
        self._latest_time = max(time.time(), self._latest_time + 1e-6)
        return self._latest_time

    def _apply_rows(self, rows: Iterable[SqlRow]) -> None:
        for kind, scope, key, value, vector, timestamp in rows:
            notes = self._scopes.setdefault((kind, scope), {})
            self._matrices.pop((kind, scope), None)
            self._has_pseudonyms |= PSEUDONYM_PREFIX in scope
            self._latest_time = max(self._latest_time, timestamp)
            notes.pop(key, None)
            if value is not None:
                notes[key] = KeyValueEntry(
                    kind, scope, key, json.loads(value), _decode_vector(vector), timestamp
                )

    def _reload_if_stale(self) -> None:
        store = self._store
        if store and store.get_external_version() != self._version:
            if not store.is_empty():
                store.read_database(self._load_changes)
            self._version = store.get_external_version()

    def _load_changes(self, db: Database) -> None:
        if self._store and self._store.is_incomplete:  # a partial snapshot has its own counters
            self._apply_rows(db.execute("select * exclude (changed) from _notes order by time"))
            return
        [(erasure_count, last_changed)] = db.execute(
            "select erased, (select max(changed) from _notes) from _lab"
        )
        if erasure_count != self._loaded_counters[0]:
            self._scopes, self._matrices, self._loaded_counters = {}, {}, (erasure_count, 0)
        query = "select * exclude (changed) from _notes where changed > $1 order by time"
        self._apply_rows(db.execute(query, self._loaded_counters[1]))
        self._loaded_counters = erasure_count, last_changed or 0


def _encode_vector(vector: Any = None) -> str | None:
    if vector is None:
        return None
    import numpy as np

    return base64.b64encode(np.asarray(vector, "<f4").tobytes()).decode()


def _decode_vector(vector: str | None) -> Any:
    if vector is None:
        return None
    import numpy as np

    return np.frombuffer(base64.b64decode(vector), "<f4")
