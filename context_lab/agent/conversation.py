"""An agent's full conversation, saved incrementally so that it survives a restart."""

import json
import time
import uuid
from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from itertools import groupby
from threading import RLock
from typing import TYPE_CHECKING

from context_lab.agent.tools import ToolCall
from context_lab.core import Json
from context_lab.errors import BadInput
from context_lab.providers import measure
from context_lab.providers.detection import DEFAULT_API_NAME
from context_lab.providers.message_editor import copy_json
from context_lab.storage.stored_fields import StoredFields

if TYPE_CHECKING:
    from context_lab.storage import KeyValueStore

MISSING_RESULT_TEXT = "No result: the call was not approved, or was interrupted."


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class ConversationEntry:
    """A message as it is sent. `reason` names the setting that derived it from `original`."""

    message: Json
    time: float | None = None  # seconds since the epoch
    reason: str | None = None
    original: str | None = None  # the full content, if `message` has a shortened one
    variable: str | None = None  # the name of the variable that stores `original`
    tool: str | None = None  # the tool that returned this result
    is_handoff: bool = False  # written by another agent


ENTRY_FIELDS = StoredFields(
    ConversationEntry,
    message="message",
    time="time",
    reason="reason",
    original="original",
    variable="variable",
    tool="tool",
    handed="is_handoff",
)


@dataclass(eq=False, repr=False)
class ConversationTurn:
    """One input and the entries that followed from it. A run writes only to its own turn."""

    entries: list[ConversationEntry] = field(default_factory=list)
    key: str = field(default_factory=lambda: _generate_turn_key())
    is_running: bool = False
    saved_keys: list[str] = field(default_factory=list)  # of the leading, saved entries
    # The result of `_repair_entries`, with the entry count that it was computed for.
    _repair_cache: tuple[int, list[ConversationEntry]] = field(default=(0, []), init=False)

    def get_pending_calls(self) -> list[ToolCall]:
        """Return the tool calls of the last reply that have no result yet."""
        answered_ids = set()
        for entry in reversed(self.entries):
            if entry.message["role"] != "tool":
                return [
                    call
                    for call in ToolCall.parse_all(entry.message)
                    if call.id not in answered_ids
                ]
            answered_ids.add(entry.message.get("tool_call_id"))
        return []

    def build_missing_results(self, text: str) -> list[ConversationEntry]:
        """Return a result entry containing `text` for each pending tool call."""
        timestamp = self.entries[-1].time if self.entries else None
        return [
            ConversationEntry(build_result_message(call.id, text), timestamp)
            for call in self.get_pending_calls()
        ]

    def get_repaired_entries(self) -> list[ConversationEntry]:
        """Return the entries as later turns see them, with every call and result paired."""
        if self._repair_cache[0] != len(self.entries):
            self._repair_cache = len(self.entries), self._repair_entries()
        return self._repair_cache[1]

    def _repair_entries(self) -> list[ConversationEntry]:
        """Add missing results, drop orphaned results and undo deduplication.

        Handoff text is restored because compaction could separate a reference from its passage.
        """
        repaired, pending_ids = ConversationTurn(key=self.key), set[str]()
        for entry in self.entries:
            if entry.message["role"] != "tool":
                if pending_ids:
                    repaired.entries += repaired.build_missing_results(MISSING_RESULT_TEXT)
                pending_ids = {call.id for call in ToolCall.parse_all(entry.message)}
            elif entry.message.get("tool_call_id") not in pending_ids:
                continue
            pending_ids.discard(entry.message.get("tool_call_id", ""))
            if entry.reason == "deduplicate":
                entry = ConversationEntry(
                    entry.message | {"content": entry.original}, entry.time, is_handoff=True
                )
            repaired.entries.append(entry)
        return repaired.entries + repaired.build_missing_results(MISSING_RESULT_TEXT)

    def serialize_unsaved_entries(self) -> list[tuple[str, Json]]:
        """Return the storage key and value of each entry that is not saved yet."""
        first_index = int(self.saved_keys[-1].partition("/")[2]) + 1 if self.saved_keys else 0
        unsaved = enumerate(self.entries[len(self.saved_keys) :], first_index)
        return [
            (f"{self.key}/{index:06}", ENTRY_FIELDS.serialize(entry)) for index, entry in unsaved
        ]

    def retain_entries(self, keys: Container[str]) -> None:
        """Drop the entries whose storage key is not in `keys`."""
        retained = [
            (key, entry)
            for key, entry in zip(self.saved_keys, self.entries, strict=False)
            if key in keys
        ]
        self.saved_keys = [key for key, _ in retained]
        self.entries = [entry for _, entry in retained]
        self._repair_cache = 0, []


_last_key_time_ns = 0


def _generate_turn_key() -> str:
    """Return a key that sorts by creation time, even if the system clock is coarse."""
    global _last_key_time_ns
    _last_key_time_ns = time_ns = max(time.time_ns(), _last_key_time_ns + 1)
    return f"{time_ns:020}-{uuid.uuid4().hex[:6]}"


def build_result_message(call_id: str, text: str) -> Json:
    return {"role": "tool", "tool_call_id": call_id, "content": text}


class AgentConversation:
    """The turns of one agent and user.

    It is saved only if it has a name or a user, which are the keys for loading it.
    """

    def __init__(
        self, name: str | None, user: str | None, history: Iterable[Json] | None, instructions: str
    ) -> None:
        self.id = uuid.uuid4().hex[:16]
        self.turns = [] if history is None else [_build_history_turn(history, instructions)]
        self.has_owner = name is not None or user is not None
        self._owner = [name, user]
        self._can_resume = history is None
        self._notes: KeyValueStore | None = None
        self._is_current = False  # whether storage marks it as the conversation to resume
        self._lock = RLock()

    def attach_storage(self, notes: KeyValueStore) -> None:
        """Save to `notes` from now on, and load what others have saved or deleted there."""
        if not self.has_owner:
            return
        with self._lock:
            current_id = notes.get("thread", self._build_scope(), "current")
            if current_id and self._can_resume and not self.turns:
                self.id = current_id
            self._is_current = current_id == self.id
            if notes is not self._notes:
                for turn in self.turns:
                    turn.saved_keys = []
            self._notes = notes
            stored_entries = notes.list("conversation", self._build_scope(self.id))
            self._merge_stored_entries({entry.key: entry.value for entry in stored_entries})

    def _merge_stored_entries(self, stored: dict[str, Json]) -> None:
        for turn in self.turns:
            if not turn.is_running and not stored.keys() >= set(turn.saved_keys):
                turn.retain_entries(stored)
        loaded_turn_keys = {turn.key for turn in self.turns}
        new_keys = sorted(key for key in stored if key.partition("/")[0] not in loaded_turn_keys)
        for turn_key, keys in groupby(new_keys, lambda key: key.partition("/")[0]):
            entry_keys = list(keys)
            entries = [ENTRY_FIELDS.deserialize(stored[key]) for key in entry_keys]
            self.turns.append(ConversationTurn(entries, turn_key, saved_keys=entry_keys))
        self.turns.sort(key=lambda turn: turn.key)

    def _build_scope(self, *suffixes: str) -> str:
        return json.dumps([*self._owner, *suffixes], ensure_ascii=False)

    def save(self, current_turn: ConversationTurn | None = None) -> None:
        """Save the new entries of `current_turn` and of every finished turn."""
        with self._lock:
            if self._notes is None:
                return
            turns = [turn for turn in self.turns if turn is current_turn or not turn.is_running]
            rows = [(turn, row) for turn in turns for row in turn.serialize_unsaved_entries()]
            self._notes.put_many(
                "conversation", self._build_scope(self.id), [row for _, row in rows]
            )
            for turn, (key, _) in rows:
                turn.saved_keys.append(key)
            if not self._is_current:
                self._notes.put("thread", self._build_scope(), "current", self.id)
                self._is_current = True

    def begin_turn(self, turn: ConversationTurn) -> None:
        with self._lock:
            turn.is_running = True
            if turn not in self.turns:
                self.turns.append(turn)

    def end_turn(self, turn: ConversationTurn, *, keep: bool) -> None:
        """Mark `turn` as finished. Save it if `keep` is true, and otherwise remove it."""
        with self._lock:
            turn.is_running = False
            if keep:
                self.save()
            elif turn in self.turns:
                self.turns.remove(turn)

    def get_entries(self, excluded_turn: ConversationTurn | None = None) -> list[ConversationEntry]:
        """Return the entries of all finished turns other than `excluded_turn`."""
        with self._lock:
            finished_turns = [
                turn for turn in self.turns if not turn.is_running and turn is not excluded_turn
            ]
        return [entry for turn in finished_turns for entry in turn.get_repaired_entries()]

    def get_pending_turn(self) -> ConversationTurn | None:
        """Return the last finished turn if it has a pending tool call."""
        last_turn = next((turn for turn in reversed(self.turns) if not turn.is_running), None)
        return last_turn if last_turn and last_turn.get_pending_calls() else None


def _build_history_turn(history: Iterable[Json], instructions: str) -> ConversationTurn:
    if isinstance(history, str | dict) or not isinstance(history, Iterable):
        raise BadInput("history must be a list of Chat Completions messages.")
    messages = [copy_json(message) for message in history]
    if messages:
        measure({"messages": messages}, DEFAULT_API_NAME)  # raises for a malformed message
    system_message = {"role": "system", "content": instructions}
    entries = [ConversationEntry(message) for message in messages if message != system_message]
    return ConversationTurn(ConversationTurn(entries).get_repaired_entries())
