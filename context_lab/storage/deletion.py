"""Select and erase the traces and notes that `Lab.forget` matches."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time
from typing import Any

from context_lab.core import LinkedSequence
from context_lab.core.json_codec import dump_compact_json
from context_lab.errors import BadInput
from context_lab.formatting import pluralize
from context_lab.storage.background_writes import wait_for_background_writes
from context_lab.storage.database import Database, SqlRow
from context_lab.storage.erasure import erase_traces
from context_lab.storage.key_value import KeyValueEntry
from context_lab.storage.key_value_table import write_note_rows
from context_lab.storage.link_table import read_trace_users
from context_lab.storage.pseudonyms import get_pseudonym, is_pseudonym, is_same_identifier
from context_lab.storage.registry import REGISTRY
from context_lab.storage.repository import StoredTrace, load_trace_pages
from context_lab.storage.store import Store

_NESTED_UNICODE_ESCAPES = re.compile(r"(?:\\{2,4}u[0-9a-fA-F]{4})+")
SCOPE_USER_INDEX, SCOPE_THREAD_INDEX = 1, 2
EMBEDDING_KIND = "embedding"  # cached vectors of any trace's messages; they can be recomputed


@dataclass(frozen=True)
class DeletionResult:
    """The numbers of traces and notes that `Lab.forget` erased."""

    traces: int
    notes: int  # memories, saved conversations and other key-value entries

    def __str__(self) -> str:
        notes = f" and {pluralize(self.notes, 'note')}" if self.notes else ""
        return f"Erased {pluralize(self.traces, 'trace')}{notes}."


def erase_matching(
    store: Store,
    trace_ids: Sequence[str] | None,
    before: date | str | None,
    user: str | None,
    text: str | None,
    everything: bool,
) -> DeletionResult:
    """Erase the traces and notes that satisfy every supplied condition."""
    conditions = (trace_ids is not None, before, user, text)
    if any(conditions) == everything:
        raise BadInput(
            "Say what to forget: traces, before= a date, user= a label or text= what they hold; "
            "or else everything=True."
        )
    before_timestamp = _parse_timestamp(before) if before else None
    wait_for_background_writes()  # or a memory update could write after the erasure
    if store.is_empty():
        return DeletionResult(0, 0)
    notes, deleted_notes = REGISTRY.get_key_value_store(store.path).list(), []

    def select_traces(db: Database) -> list[str]:
        selected_ids = _find_traces(db, before_timestamp, user)
        selected_ids = (
            selected_ids if trace_ids is None else sorted(set(trace_ids).intersection(selected_ids))
        )
        if text:
            selected_ids = [
                stored.row.trace
                for page in load_trace_pages(db, selected_ids)
                for stored in page
                if _trace_contains_text(stored, text)
            ]
        thread_notes = set(_select_thread_notes(notes, _read_thread_users(db, selected_ids)))
        for note in notes:
            is_match = trace_ids is None and _note_matches(note, before_timestamp, user, text)
            if is_match or note in thread_notes or (selected_ids and note.kind == EMBEDDING_KIND):
                deleted_notes.append(note)
        write_note_rows(db, list(map(_create_tombstone, deleted_notes)))
        return selected_ids

    return DeletionResult(
        len(erase_traces(store, select_traces)),
        sum(note.kind != EMBEDDING_KIND for note in deleted_notes),
    )


def _create_tombstone(note: KeyValueEntry) -> SqlRow:
    """Return a row that deletes `note`, but not a later write of its key."""
    return note.kind, note.scope, note.key, None, None, note.time + 1e-6


def _read_thread_users(db: Database, traces: list[str]) -> dict[str, set[str | None]]:
    """Map each thread id in `traces` to its users. An Agent's label may be "id/date"."""
    users = read_trace_users(db, traces)
    threads: dict[str, set[str | None]] = {}
    query = "select distinct trace, labels ->> 'thread' from _windows where trace in ?"
    for trace, label in db.execute_for_values(query, traces):
        for thread in filter(None, (label, label and label.rpartition("/")[0])):
            threads.setdefault(thread, set()).add(users[trace])
    return threads


def _select_thread_notes(
    notes: list[KeyValueEntry], threads: dict[str, set[str | None]]
) -> Iterator[KeyValueEntry]:
    """Yield the notes that hold the saved state of one of `threads`, for the same user."""
    has_pseudonyms = any(map(is_pseudonym, threads))
    for note in notes:
        thread = _get_scope_field(note, SCOPE_THREAD_INDEX)
        user = _get_scope_field(note, SCOPE_USER_INDEX)
        if thread and thread not in threads and (has_pseudonyms or is_pseudonym(thread)):
            thread = next((name for name in threads if is_same_identifier(name, thread)), None)
        if thread not in threads:
            continue
        # An Agent with no user of its own may run under a user label. Its thread id is unique.
        is_unique = user is None and note.kind == "conversation"
        if is_unique or any(is_same_identifier(stored, user) for stored in threads[thread]):
            yield note


def _get_scope_field(note: KeyValueEntry, index: int) -> str | None:
    """Return item `index` of the note's scope, a JSON list of agent, user and optional thread."""
    try:
        name = json.loads(note.scope)[index]
    except ValueError, LookupError, TypeError:
        return None
    return None if name is None else str(name)


def _parse_timestamp(value: date | str) -> float:
    """Return `value` as a Unix timestamp. A date or time with no time zone is local."""
    try:
        parsed = datetime.fromisoformat(value) if isinstance(value, str) else value
        return (
            parsed if isinstance(parsed, datetime) else datetime.combine(parsed, time())
        ).timestamp()
    except TypeError, ValueError:
        raise BadInput(f"before must be a date such as 2026-03-14, not {value!r}.") from None


def _find_traces(db: Database, before_timestamp: float | None, user: str | None) -> list[str]:
    """Return the ids of the traces of `user` that end before `before_timestamp`.

    An anonymous fork belongs to the user of its source trace.
    """
    query = """
        with recursive summary as (
            select trace, max(time) as time, max(labels ->> 'user') as "user"
            from _windows group by trace
        ), owned as (
            select trace from summary where $2::varchar is null or "user" in ($2, $3)
            union
            select fork.trace from owned
            join _traces as fork on fork.forked_from = owned.trace
            join summary on summary.trace = fork.trace and summary."user" is null
        )
        select trace from owned join summary using (trace) where $1::double is null or time < $1"""
    rows = db.execute(query, before_timestamp, user, user and get_pseudonym(user))
    return [trace_id for (trace_id,) in rows]


def _trace_contains_text(stored: StoredTrace, text: str) -> bool:
    labels = [
        [call.labels.trace, call.labels.user, call.labels.thread, dict(call.labels.extra)]
        for call in stored.calls
    ]
    distinct_values = {id(value): value for value in _iter_body_values(stored)}
    return _value_contains_text([labels, *distinct_values.values()], text)


def _iter_body_values(stored: StoredTrace) -> Iterator[Any]:
    """Yield the fields, or list items, of each body. A shared list node is visited once."""
    visited_node_ids: set[int] = set()
    for call in stored.calls:
        for body in (call.body, call.labels.before_body, call.response):
            for value in (body or {}).values():
                if not isinstance(value, LinkedSequence):
                    yield from value if isinstance(value, list) else [value]
                    continue
                while value and id(value) not in visited_node_ids:
                    visited_node_ids.add(id(value))
                    yield value[-1]
                    value = value.parent


def _value_contains_text(value: Any, text: str) -> bool:
    """Return whether `value` contains `text`, ignoring case.

    JSON that is nested in a string, such as tool call arguments, is searched too.
    """
    escaped_text = dump_compact_json(text)[1:-1]
    serialized = _NESTED_UNICODE_ESCAPES.sub(_decode_escapes, dump_compact_json(value)).casefold()
    return (
        escaped_text.casefold() in serialized
        or dump_compact_json(escaped_text)[1:-1].casefold() in serialized
    )


def _decode_escapes(escapes: re.Match[str]) -> str:
    return str(json.loads('"' + re.sub(r"\\+", r"\\", escapes[0]) + '"'))


def _note_matches(
    note: KeyValueEntry, before_timestamp: float | None, user: str | None, text: str | None
) -> bool:
    return (
        (before_timestamp is None or note.time < before_timestamp)
        and (user is None or is_same_identifier(_get_scope_field(note, SCOPE_USER_INDEX), user))
        and (not text or _value_contains_text([note.key, note.value], text))
    )
