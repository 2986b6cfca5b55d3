"""Rebuilds the requests of one Claude Code conversation from its tree of messages."""

from collections.abc import Iterator
from dataclasses import dataclass

from context_lab.core import Call, Json, Labels, LinkedSequence, hash_texts
from context_lab.importers.apis import ANTHROPIC_API
from context_lab.importers.context import ImportContext
from context_lab.importers.formats.claude_code.records import (
    get_output_tokens,
    get_reply_id,
    to_content_parts,
)
from context_lab.importers.normalize.values import (
    compute_duration,
    get_first_string,
    parse_timestamp,
)
from context_lab.importers.validation import UNPAIRED_CALL, UNPAIRED_RESULT, validate_message

_CLEARED_RESULT = {"content": "[Old tool result content cleared]"}


@dataclass(eq=False)
class MessageNode:
    """A node of the conversation tree: a message, and the results of its tool calls.

    The log links each result to a different record of the reply; here they share one node.
    """

    thread: SessionThread
    parent: MessageNode | None
    message: Json | None = None
    results: Json | None = None  # a user message that contains the tool results
    time: float | None = None  # Unix time of the user message or of the last result

    def get_content_parts(self) -> list[Json]:
        messages = filter(None, (self.message, self.results))
        return [part for message in messages for part in to_content_parts(message["content"])]


@dataclass
class _PendingReply:
    """A reply that later records may extend."""

    id: str
    node: MessageNode
    record: Json  # the record that has the reply's usage
    request_messages: LinkedSequence[Json]
    start: float | None  # Unix time of the input that it answers


class SessionThread:
    """The conversation of a session or of one of its sub-agents."""

    def __init__(self, context: ImportContext, key: str, labels: Labels) -> None:
        self.key = key
        self.labels = labels
        self.last_node: MessageNode | None = None
        self.preserved_nodes: list[MessageNode] = []  # to follow a compaction's summary
        self._context = context
        self._pending_reply: _PendingReply | None = None
        self._pending_call_ids: set[str | None] = set()
        # The last request's messages and final node. The node is None if they must be rebuilt.
        self._request_messages: LinkedSequence[Json] = LinkedSequence()
        self._request_end: MessageNode | None = None

    def add_user_message(
        self, previous: MessageNode, content: str | list[Json], time: float | None
    ) -> MessageNode:
        """Add a user message or tool results after `previous`; return the new last node."""
        message = {"role": "user", "content": content}
        if not validate_message(self._context, ANTHROPIC_API, message):
            return previous
        results = (part for part in to_content_parts(content) if part.get("type") == "tool_result")
        result_ids = {part.get("tool_use_id") for part in results}
        if result_ids - self._pending_call_ids:
            self._context.report_problem(UNPAIRED_RESULT)
        self._pending_call_ids -= result_ids
        if not result_ids or not self._pending_reply:
            return self.append_preserved_nodes(MessageNode(self, previous, message, time=time))
        node = self._pending_reply.node
        earlier_results = node.results["content"] if node.results else []
        node.results = {"role": "user", "content": [*earlier_results, *content]}
        node.time = time
        return self.last_node or node

    def is_pending_reply(self, record: Json) -> bool:
        """Return whether `record` is another part of the reply that is being read."""
        return self._pending_reply is not None and self._pending_reply.id == get_reply_id(record)

    def add_reply_parts(self, previous: MessageNode, record: Json) -> MessageNode:
        """Extend the pending reply, or start one after `previous`; return the new last node."""
        parts = to_content_parts(record["message"]["content"])
        message = {"role": "assistant", "content": parts}
        if not validate_message(self._context, ANTHROPIC_API, message):
            parts = []
        last_node = self.last_node if self._pending_reply else None
        reply = self._pending_reply = self._pending_reply or self._start_reply(previous, record)
        existing_parts = reply.node.message["content"] if reply.node.message else []
        new_parts = [part for part in parts if part not in existing_parts]
        reply.node.message = {"role": "assistant", "content": existing_parts + new_parts}
        reply.record = max(record, reply.record, key=get_output_tokens)
        calls = (part for part in new_parts if part.get("type") == "tool_use")
        self._pending_call_ids |= {part.get("id") for part in calls}
        return last_node or reply.node

    def flush_reply(self) -> Iterator[Call]:
        """Yield the call of the pending reply, if there is one."""
        reply, self._pending_reply = self._pending_reply, None
        if reply is None:
            return
        logged, end = reply.record["message"], parse_timestamp(reply.record.get("timestamp"))
        request_fields = {"model": get_first_string(logged, "model")}
        # A resumed or forked session copies earlier replies, and they were billed once.
        call_id = hash_texts(reply.id, get_first_string(reply.record, "requestId") or self.key)
        yield Call(
            ANTHROPIC_API.name,
            ANTHROPIC_API.replace_messages(request_fields, reply.request_messages),
            {**logged, **(reply.node.message or {})},
            id=call_id,
            time=reply.start or end,
            latency=compute_duration(reply.start, end),
            labels=self.labels,
        )

    def clear_results(self, call_ids: set[str]) -> None:
        """Apply a microcompaction, which empties old results. Earlier requests are unaffected."""
        node, self._request_end = self.last_node, None
        while node:
            parts = node.results["content"] if node.results else ()
            if any(part.get("tool_use_id") in call_ids for part in parts):
                cleared_parts = [
                    part | _CLEARED_RESULT if part.get("tool_use_id") in call_ids else part
                    for part in parts
                ]
                node.results = {"role": "user", "content": cleared_parts}
            node = node.parent

    def append_preserved_nodes(self, node: MessageNode) -> MessageNode:
        """Move copies of `preserved_nodes` after `node`; return the new last node."""
        for preserved in self.preserved_nodes:
            node = MessageNode(self, node, preserved.message, preserved.results, node.time)
        self.preserved_nodes = []
        return node

    def _start_reply(self, previous: MessageNode, record: Json) -> _PendingReply:
        for _ in self._pending_call_ids:
            self._context.report_problem(UNPAIRED_CALL)
        self._pending_call_ids = set()
        return _PendingReply(
            id=get_reply_id(record),
            node=MessageNode(self, previous),
            record=record,
            request_messages=self._build_request_messages(previous),
            start=previous.time,
        )

    def _build_request_messages(self, end: MessageNode) -> LinkedSequence[Json]:
        """Return the messages from the root to `end`, sharing a prefix with the last request."""
        node: MessageNode | None = end
        added: list[Json] = []
        while node is not None and node is not self._request_end:
            added += filter(None, (node.results, node.message))
            node = node.parent
        added.reverse()
        prefix = self._request_messages
        if node is None:  # after a rewind or a compaction, `added` is the whole request
            prefix = prefix[: prefix.common_prefix(added)]
            del added[: len(prefix)]
        self._request_messages, self._request_end = prefix.extend(added), end
        return self._request_messages
