"""Codex's rollout files: Responses API items, with usage in separate events."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from context_lab.core import Call, Json, Labels, LinkedSequence, Usage, hash_texts
from context_lab.importers.apis import RESPONSES_API
from context_lab.importers.base import Importer
from context_lab.importers.context import ImportContext
from context_lab.importers.normalize.usage import parse_logged_usage
from context_lab.importers.normalize.values import (
    as_dict,
    compute_duration,
    get_first_string,
    hash_json,
    parse_count,
    parse_timestamp,
)
from context_lab.importers.validation import (
    filter_valid_messages,
    report_unpaired_tools,
    validate_message,
)

MAX_FORK_COPY_SECONDS = 2.0  # the time that a fork takes to copy its parent's history
MIN_SUMMARY_LENGTH = 40  # a shorter reply may occur in a compaction's summary by chance
_RECORD_TYPES = (
    "session_meta",
    "response_item",
    "event_msg",
    "turn_context",
    "compacted",
    "world_state",
    "token_usage_record",
)
_UNSENT_ITEM_TYPES = ("ghost_snapshot", "other")


@dataclass
class _PendingCodexCall:
    """A call whose items or usage may follow in later records."""

    request: Json
    session_id: str
    id: str
    start: float | None
    usage: Usage | None
    end: float | None = None
    items: list[Json] = field(default_factory=list)  # the output items of the reply
    # Set once its usage or an input follows; a later reply item starts a new call.
    is_closed: bool = False


@dataclass
class _RolloutState:
    """The state of the session that is being read."""

    lineage: list[Json] = field(default_factory=list)  # its own metadata, then its ancestors'
    start_time: float | None = None
    owner_id: str = ""  # the session in which the current turn was executed
    model: str | None = None
    history: LinkedSequence[Json] = field(default_factory=LinkedSequence)
    history_hash: str = ""
    turn_starts: list[int] = field(default_factory=list)  # indexes in `history`
    last_input_time: float | None = None
    # By record type: the value that identifies its last usage record.
    last_markers: dict[str, object] = field(default_factory=dict)
    last_usage: tuple[str, object] | None = None  # the record type and its token counts
    # Usage that precedes its call's items, as older versions log it.
    early_usage: Usage | None = None
    pending_call: _PendingCodexCall | None = None
    has_task_events: bool = False  # whether `task_started` events mark the turns

    def get_metadata(self, session_id: str) -> Json:
        """Return the metadata of this session or of an ancestor, or `{}` if it is unknown."""
        return next((metadata for metadata in self.lineage if metadata["id"] == session_id), {})

    def find_last_user_index(self) -> int:
        prefix = self.history
        while prefix and not _is_user(prefix[-1]):
            prefix = prefix.parent
        return max(len(prefix) - 1, 0)

    def roll_back_turns(self, turn_count: int) -> None:
        if self.turn_starts:
            self.history = self.history[: self.turn_starts[-turn_count:][0]]
            del self.turn_starts[-turn_count:]


class CodexImporter(Importer):
    """Imports each sequence of consecutive assistant items as one call."""

    name = "Codex logs"

    def __init__(self, context: ImportContext):
        super().__init__(context)
        self._session = _RolloutState()

    def can_import(self, record: Json) -> bool:
        return record.get("type") in _RECORD_TYPES and "payload" in record

    def import_record(self, record: Json) -> Iterator[Call]:
        record_type, payload = record["type"], record["payload"]
        timestamp = parse_timestamp(record.get("timestamp"))
        if record_type == "session_meta":
            yield from self._handle_session_metadata(payload.get("meta") or payload, timestamp)
        elif record_type == "response_item" and payload["type"] not in _UNSENT_ITEM_TYPES:
            yield from self._handle_item(payload, timestamp)
        elif record_type == "compacted":
            yield from self._handle_compaction(payload, timestamp)
        elif record_type == "turn_context":
            self._session.model = get_first_string(payload, "model") or self._session.model
            self._update_turn_owner(get_first_string(payload, "turn_id"), timestamp)
        elif record_type == "event_msg":
            self._handle_event(payload)
        elif record_type == "token_usage_record":
            self._handle_usage(
                record_type, payload.get("response_id") or payload, payload.get("usage")
            )

    def finish_file(self) -> Iterator[Call]:
        session = self._session
        yield from self._flush_call()
        self._session = _RolloutState()
        report_unpaired_tools(self.context, RESPONSES_API, session.history)

    def _handle_session_metadata(self, metadata: Json, timestamp: float | None) -> Iterator[Call]:
        session_id, lineage = str(metadata["id"]), self._session.lineage
        is_ancestor = bool(lineage) and session_id == lineage[-1].get("forked_from_id")
        if is_ancestor and not self._session.history:
            lineage.append(metadata)
            self._session.owner_id = session_id
        elif not lineage or session_id != lineage[0]["id"]:
            yield from self.finish_file()
            self._session = _RolloutState([metadata], timestamp, session_id)

    def _update_turn_owner(self, turn_id: str | None, timestamp: float | None) -> None:
        """Set the session that executed a turn. A fork first copies its ancestors' turns."""
        session = self._session
        session_ids = [str(metadata["id"]) for metadata in session.lineage]
        if len(session_ids) < 2:
            return
        if turn_id and len(turn_id) == len(session_ids[0]) and turn_id[14:15] == "7":
            # Version 7 UUIDs sort by creation time.
            earlier_ids = (session_id for session_id in session_ids if session_id <= turn_id)
            session.owner_id = next(earlier_ids, session_ids[-1])
        elif (compute_duration(session.start_time, timestamp) or 0) > MAX_FORK_COPY_SECONDS:
            session.owner_id = session_ids[0]

    def _handle_event(self, event: Json) -> None:
        session, event_type = self._session, event.get("type")
        if event_type == "token_count":
            info = as_dict(event.get("info", event))
            self._handle_usage(
                event_type, info.get("total_token_usage", info), info.get("last_token_usage", info)
            )
        elif event_type == "task_started":
            session.turn_starts.append(len(session.history))
            session.has_task_events = True
        elif event_type == "user_message" and not session.has_task_events:
            session.turn_starts.append(session.find_last_user_index())
        elif event_type == "thread_rolled_back" and (count := parse_count(event.get("num_turns"))):
            session.roll_back_turns(count)

    def _handle_usage(self, record_type: str, marker: object, logged: object) -> None:
        """Assign the `logged` usage to its call, once.

        A record repeats until `marker` changes, and newer versions log a call in two record types.
        """
        session, usage = self._session, parse_logged_usage(logged, input_includes_cache=True)
        if usage is None or session.last_markers.get(record_type) == marker:
            return
        session.last_markers[record_type], counts = marker, (usage.input, usage.output)
        last_type, last_counts = session.last_usage or (record_type, None)
        if last_type != record_type and last_counts == counts:
            return
        session.last_usage = record_type, counts
        if session.pending_call and session.pending_call.usage is None:
            session.pending_call.usage, session.pending_call.is_closed = usage, True
        else:
            session.early_usage = usage

    def _handle_item(self, item: Json, timestamp: float | None) -> Iterator[Call]:
        session = self._session
        if not validate_message(self.context, RESPONSES_API, item):
            return
        if RESPONSES_API.get_role(item) == "assistant" and item["type"] != "compaction":
            if session.pending_call is None or session.pending_call.is_closed:
                yield from self._flush_call()
            session.pending_call = session.pending_call or self._start_call()
            session.pending_call.items.append(item)
            session.pending_call.end = timestamp
        else:
            session.last_input_time = timestamp
            if session.pending_call:
                session.pending_call.is_closed = True
        session.history = session.history.append(item)
        session.history_hash = hash_texts(session.history_hash, hash_json(item))

    def _start_call(self) -> _PendingCodexCall:
        session = self._session
        metadata = session.get_metadata(session.owner_id)
        instructions = metadata.get("base_instructions") or metadata.get("instructions")
        fields = {
            "model": session.model,
            "instructions": as_dict(instructions).get("text", instructions),
        }
        request: Json = {key: value for key, value in fields.items() if isinstance(value, str)}
        session.owner_id = session.owner_id or session.history_hash
        usage, session.early_usage = session.early_usage, None
        request = RESPONSES_API.replace_messages(request, session.history)
        call_id = hash_texts(session.owner_id, session.history_hash)
        return _PendingCodexCall(request, session.owner_id, call_id, session.last_input_time, usage)

    def _handle_compaction(self, payload: Json, timestamp: float | None) -> Iterator[Call]:
        session, summary = self._session, get_first_string(payload, "message") or ""
        if session.early_usage:
            yield from self._flush_call()
            session.pending_call = self._start_call()
            yield from self._flush_call(side="summary")
        reply_text = _get_item_text(session.pending_call.items[-1]) if session.pending_call else ""
        is_summary = len(reply_text) > MIN_SUMMARY_LENGTH and reply_text in summary
        yield from self._flush_call(side="summary" if is_summary else None)
        report_unpaired_tools(self.context, RESPONSES_API, session.history)
        history = payload.get("replacement_history")
        if history is None:
            summary_message = {"role": "user", "content": [{"type": "input_text", "text": summary}]}
            history = [*filter(_is_user, session.history), {"type": "message", **summary_message}]
        sent_items = (item for item in history if item.get("type") not in _UNSENT_ITEM_TYPES)
        valid_items = filter_valid_messages(self.context, RESPONSES_API, sent_items)
        session.history = LinkedSequence[Json]().extend(valid_items)
        session.history_hash = hash_json(session.history_hash, history)
        session.turn_starts, session.last_input_time = [], timestamp

    def _flush_call(self, side: str | None = None) -> Iterator[Call]:
        pending, self._session.pending_call = self._session.pending_call, None
        if pending is None:
            return
        model = pending.request.get("model")
        yield Call(
            RESPONSES_API.name,
            pending.request,
            RESPONSES_API.build_response(pending.items, model, pending.usage),
            id=pending.id,
            time=pending.start or pending.end,
            latency=compute_duration(pending.start, pending.end),
            labels=self._build_labels(pending.session_id).replace(side=side),
        )

    def _build_labels(self, session_id: str) -> Labels:
        metadata = self._session.get_metadata(session_id)
        subagent = as_dict(metadata.get("source")).get("subagent")
        spawn = as_dict(as_dict(subagent).get("thread_spawn"))
        agent = get_first_string(
            {**spawn, **metadata, "kind": subagent}, "agent_nickname", "agent_role", "kind"
        )
        parent = get_first_string({**spawn, **metadata}, "forked_from_id", "parent_thread_id")
        return Labels(
            trace=f"codex/{session_id[-8:]}",  # ids begin with the time, which sessions share
            thread=f"codex/{session_id}",
            agent=agent or ("subagent" if subagent else None),
            source=self.context.source,
            partial=True,
            extra={"parent_thread": f"codex/{parent}"} if parent else {},
        )


def _is_user(item: Json) -> bool:
    return item.get("role") == "user"


def _get_item_text(item: Json) -> str:
    return "".join(part.text for part in RESPONSES_API.parse_message_parts(item))
