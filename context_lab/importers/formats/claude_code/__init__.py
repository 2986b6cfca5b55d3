"""Claude Code's session logs: a tree of records, with one record per block of a reply."""

from collections.abc import Iterator
from pathlib import Path

from context_lab.core import Call, Json, Labels
from context_lab.importers.base import Importer
from context_lab.importers.context import ImportContext
from context_lab.importers.formats.claude_code.records import (
    get_user_content,
    is_synthetic,
    to_content_parts,
)
from context_lab.importers.formats.claude_code.threads import MessageNode, SessionThread
from context_lab.importers.normalize.values import as_dict, get_first_string, parse_timestamp

MAX_PARENT_DISTANCE = 32_000_000  # characters between a record and its parent

_SESSION_KEYS = ("sessionId", "session_id")
_SESSIONLESS_TYPES = ("summary", "file-history-snapshot")
_METADATA_TYPES = frozenset(
    """
    summary file-history-snapshot system attachment progress queue-operation last-prompt ai-title
    custom-title agent-name agent-color agent-setting tag mode permission-mode pr-link atis-latch
    worktree-state attribution-snapshot result stream_event rate_limit_event
    """.split()  # noqa: SIM905
)


class ClaudeCodeImporter(Importer):
    """Imports each reply as a call, rebuilding its request from the parent links."""

    name = "Claude Code logs"

    def __init__(self, context: ImportContext):
        super().__init__(context)
        self._reset_state()

    def _reset_state(self) -> None:
        self._threads: dict[str, SessionThread] = {}
        self._active_threads: dict[SessionThread, None] = {}  # an ordered set
        self._nodes: dict[str, MessageNode] = {}  # by record uuid
        self._older_nodes: dict[str, MessageNode] = {}
        self._last_eviction_offset = 0

    @staticmethod
    def find_related_files(path: Path) -> list[Path]:
        return sorted((path.with_suffix("") / "subagents").glob("**/agent-*.jsonl"))

    def can_import(self, record: Json) -> bool:
        record_type = record.get("type")
        if record_type in ("user", "assistant"):
            return "message" in record and not record.keys().isdisjoint((*_SESSION_KEYS, "uuid"))
        if record_type in _SESSIONLESS_TYPES:
            return "leafUuid" in record or "snapshot" in record
        has_session_id = "sessionId" in record or ("session_id" in record and "uuid" in record)
        return (
            has_session_id
            and isinstance(record_type, str)
            and (record_type in _METADATA_TYPES or "uuid" in record or bool(self._threads))
        )

    def import_record(self, record: Json) -> Iterator[Call]:
        record_type = record["type"].strip().lower()
        record = record if record_type == record["type"] else {**record, "type": record_type}
        if record_type not in ("user", "assistant") and record_type not in _METADATA_TYPES:
            self.context.report_problem(f"skipped a record of unknown type {record_type[:40]!r}")
        if "uuid" not in record and "message" not in record:
            return
        if self.context.character_offset - self._last_eviction_offset > MAX_PARENT_DISTANCE:
            yield from self._evict_inactive_threads()
        if record.get("uuid") in self._nodes and self._is_duplicate(record):
            return
        parent = self._find_node(record.get("parentUuid"))
        thread = self._get_or_create_thread(record, parent)
        if thread.last_node is None and thread.labels.agent is None:
            # A new session starts. Keep each session's calls contiguous.
            yield from self._flush_all_replies()
        self._active_threads[thread] = None
        node = parent or thread.last_node or MessageNode(thread, None)
        microcompaction = as_dict(record.get("microcompactMetadata"))
        if record.get("subtype") == "compact_boundary":
            node = self._apply_compaction(thread, record)
        elif cleared_call_ids := microcompaction.get("compactedToolIds"):
            thread.clear_results(set(cleared_call_ids))
        elif record_type == "assistant" and not is_synthetic(record):
            if not thread.is_pending_reply(record):
                yield from thread.flush_reply()
            node = thread.add_reply_parts(node, record)
        elif content := get_user_content(record):
            node = thread.add_user_message(node, content, parse_timestamp(record.get("timestamp")))
        if record_type in ("user", "assistant") or node is not parent:
            thread.last_node = node
        if uuid := get_first_string(record, "uuid"):
            self._nodes[uuid] = node

    def finish_file(self) -> Iterator[Call]:
        yield from self._flush_all_replies()
        self._reset_state()

    def _flush_all_replies(self) -> Iterator[Call]:
        threads, self._active_threads = self._active_threads, {}
        for thread in threads:
            yield from thread.flush_reply()

    def _evict_inactive_threads(self) -> Iterator[Call]:
        """Release threads and nodes that were not referenced recently, to bound memory."""
        active = {node.thread for node in self._nodes.values()}
        for thread in [thread for thread in self._threads.values() if thread not in active]:
            yield from self._threads.pop(thread.key).flush_reply()
        self._older_nodes, self._nodes = self._nodes, {}
        self._last_eviction_offset = self.context.character_offset

    def _find_node(self, uuid: str | None) -> MessageNode | None:
        return self._nodes.get(uuid or "") or self._older_nodes.get(uuid or "")

    def _is_duplicate(self, record: Json) -> bool:
        """Return whether `record` was read before. Resuming a session can rewrite its records."""
        node, logged = self._nodes[record["uuid"]], as_dict(record.get("message"))
        if not node.thread.key.startswith(get_first_string(record, *_SESSION_KEYS) or ""):
            return False
        existing_parts = node.get_content_parts()
        return all(part in existing_parts for part in to_content_parts(logged.get("content") or []))

    def _get_or_create_thread(self, record: Json, parent: MessageNode | None) -> SessionThread:
        uuid = get_first_string(record, "uuid")
        session = get_first_string(as_dict(record.get("forkedFrom")), "sessionId")
        session = session or get_first_string(record, *_SESSION_KEYS)
        session = session or next(iter(self._threads), None) or uuid or ""
        agent = get_first_string(record, "parent_tool_use_id")
        if record.get("isSidechain"):
            parent = parent or self._find_node(record.get("logicalParentUuid"))
            inherited = parent.thread.key.partition("/")[2] if parent else None
            agent = get_first_string(record, "agentId") or inherited or uuid
        key = f"{session}/{agent}" if agent else session
        if key not in self._threads:
            labels = self._build_labels(key, session, agent)
            self._threads[key] = SessionThread(self.context, key, labels)
        return self._threads[key]

    def _build_labels(self, key: str, session: str, agent: str | None) -> Labels:
        name = agent and f"agent-{agent[-8:]}"
        return Labels(
            trace="/".join(filter(None, ("claude-code", session[:8], name))),
            thread=f"claude-code/{key}",
            agent=name,
            source=self.context.source,
            partial=True,
            extra={"parent_thread": f"claude-code/{session}"} if agent else {},
        )

    def _apply_compaction(self, thread: SessionThread, record: Json) -> MessageNode:
        """Return the node that starts the history after the compaction `record`.

        The messages that a partial compaction preserves are appended to it, or after the summary.
        """
        segment = as_dict(as_dict(record.get("compactMetadata")).get("preservedSegment"))
        first_node = self._find_node(segment.get("headUuid"))
        node = self._find_node(segment.get("tailUuid"))
        preserved = []
        while first_node and node and node is not first_node.parent:
            preserved.append(node)
            node = node.parent
        thread.preserved_nodes, root = preserved[::-1], MessageNode(thread, None)
        is_anchor = segment.get("anchorUuid") == record["uuid"]
        return thread.append_preserved_nodes(root) if is_anchor else root
