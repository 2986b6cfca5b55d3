"""Converts a tracer's span trees to calls, grouped into conversations.

Spans arrive in any order and across files, so conversion starts after the last file.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from context_lab.core import Call, Json, Labels, hash_texts
from context_lab.importers.apis import CHAT_API
from context_lab.importers.base import MALFORMED_RECORD_ERRORS
from context_lab.importers.call_builder import CallBuilder, SharedMessages
from context_lab.importers.context import ImportContext
from context_lab.importers.normalize.payloads import Generation, to_chat_exchange
from context_lab.importers.normalize.values import compute_duration, hash_json
from context_lab.importers.otel.conventions import SpanKind
from context_lab.importers.spool import Spool, SpoolLocation

MAX_ANCESTORS = 200  # also terminates a cycle of parent ids


@dataclass(slots=True)
class SpanNode:
    """A span's position in its tree. Its records are in a `Spool`."""

    trace_id: str
    id: str
    parent_id: str | None = None
    kind: SpanKind = "other"
    has_text: bool = False  # whether message content was captured
    start: float | None = None  # Unix time, as is `end`
    end: float | None = None
    agent: str | None = None
    conversation_id: str | None = None
    name: str | None = None
    response_id: str | None = None  # assigned by the provider
    source: str = ""  # the name of the file that contains the span
    record_locations: list[SpoolLocation] = field(default_factory=list)


class SpanCollector:
    """Collects spans. `parse_generation` converts the records of one span to a `Generation`."""

    def __init__(
        self,
        context: ImportContext,
        format_name: str,
        parse_generation: Callable[[list[Any]], Generation],
    ):
        self.context = context
        self.format_name = format_name
        self.parse_generation = parse_generation
        self.conversation_ids: dict[str, str] = {}  # by trace id
        self._traces: dict[str, dict[str, SpanNode]] = {}
        self._spool, self._call_builder = Spool(), CallBuilder(context)
        self._threads: dict[tuple[str, str | None], str] = {}  # by conversation and agent
        self._threads_by_reply: dict[str, str] = {}  # by the hash of a request and its reply

    def get_or_create_span(self, trace_id: str, span_id: str) -> SpanNode:
        spans = self._traces.setdefault(trace_id, {})
        return spans.setdefault(span_id, SpanNode(trace_id, span_id, source=self.context.source))

    def add_record(self, span: SpanNode, record: Any) -> None:
        span.record_locations.append(self._spool.write_value(record))

    def build_calls(self) -> Iterator[Call]:
        """Yield one call per model span, trace by trace, in order of start time."""
        model_spans = [
            span for spans in self._traces.values() for span in _select_model_spans(spans)
        ]
        spans_by_trace: dict[str, list[SpanNode]] = {}
        for span in _deduplicate_spans(sorted(model_spans, key=lambda span: span.start or 0)):
            spans_by_trace.setdefault(span.trace_id, []).append(span)
        for span in chain.from_iterable(spans_by_trace.values()):
            self.context.start_file(span.source)
            try:
                yield from self._convert_span(span)
            except MALFORMED_RECORD_ERRORS as error:
                self.context.report_malformed_record(self.format_name, error)

    def _convert_span(self, span: SpanNode) -> Iterator[Call]:
        records = [self._spool.read_value(location) for location in span.record_locations]
        request, response = to_chat_exchange(self.parse_generation(records))
        if not request["messages"]:
            if response is None or "usage" not in response:
                self.context.report_problem("skipped a call with neither messages nor usage")
                return
            self.context.report_problem(
                "a call has no messages (content capture is off), so it is all unseen"
            )
        shared = self._call_builder.share_messages(CHAT_API, request["messages"])
        yield self._call_builder.build_call(
            CHAT_API,
            request,
            response,
            self._assign_labels(span, shared, response or {}),
            shared=shared,
            id=hash_texts(span.trace_id, span.id),
            time=span.start,
            latency=compute_duration(span.start, span.end),
        )

    def _assign_labels(self, span: SpanNode, request: SharedMessages, response: Json) -> Labels:
        """Return the labels of `span`, which inherits its ancestors' agent and conversation id."""
        lineage = [span, *_iter_ancestors(span, self._traces[span.trace_id])]
        agent = next((node.agent for node in lineage if node.agent), None)
        conversation_ids = (node.conversation_id for node in lineage if node.conversation_id)
        conversation_id = next(conversation_ids, self.conversation_ids.get(span.trace_id))
        key = conversation_id or span.trace_id, agent
        if key not in self._threads:
            continued_thread = None if conversation_id else self._find_continued_thread(request)
            self._threads[key] = continued_thread or hash_json(key)
        thread = self._threads[key]
        for reply in CHAT_API.get_reply_messages(response):
            self._threads_by_reply[_hash_reply(request.prefix_hashes[-1], reply)] = thread
        return Labels(trace=conversation_id, thread=thread, agent=agent, partial=True)

    def _find_continued_thread(self, request: SharedMessages) -> str | None:
        """Return the thread whose last reply is in `request`, if any.

        Without a session id, each turn of a chat is a separate tracer trace.
        """
        preceding_hashes = reversed(request.prefix_hashes[:-1])
        for prefix_hash, message in zip(preceding_hashes, reversed(request.messages), strict=True):
            if message["role"] == "assistant" and (
                thread := self._threads_by_reply.pop(_hash_reply(prefix_hash, message), None)
            ):
                return thread
        return None


def _hash_reply(request_hash: str, reply: Json) -> str:
    """Hash only the text and tool names, since `reply` is resent with other ids and spacing."""
    tools = [call["function"]["name"] for call in reply.get("tool_calls", ())]
    return hash_json(request_hash, reply["content"] or "", tools)


def _deduplicate_spans(spans: list[SpanNode]) -> list[SpanNode]:
    """Keep one span per response that two independent tracers logged concurrently."""
    unique_spans: list[SpanNode] = []
    index_by_response: dict[str, int] = {}
    for span in spans:
        index = index_by_response.get(span.response_id or "")
        if index is not None and _is_duplicate_span(span, unique_spans[index]):
            if span.has_text and not unique_spans[index].has_text:
                unique_spans[index] = span
            continue
        if span.response_id:
            index_by_response[span.response_id] = len(unique_spans)
        unique_spans.append(span)
    return unique_spans


def _is_duplicate_span(inner: SpanNode, outer: SpanNode) -> bool:
    """Return whether `inner`, which starts later, is another tracer's span within `outer`."""
    return inner.name != outer.name and 0 < (inner.end or 0) <= (outer.end or 0)


def _iter_ancestors(span: SpanNode, spans: dict[str, SpanNode]) -> Iterator[SpanNode]:
    for _ in range(MAX_ANCESTORS):
        if span.parent_id == span.id or span.parent_id not in spans:
            return
        span = spans[span.parent_id]
        yield span


def _select_model_spans(spans: dict[str, SpanNode]) -> list[SpanNode]:
    """Return one span per model call, normally the innermost.

    A framework and its SDK may both trace a call, and an agent span may repeat its usage. The
    parent span is used if only it has the message content.
    """
    calls = {
        span.id: span for span in spans.values() if span.record_locations and span.kind != "other"
    }
    for span in list(calls.values()):
        for depth, ancestor in enumerate(_iter_ancestors(span, spans)):
            parent_has_more_text = (
                depth == 0 and ancestor.kind == "model" and ancestor.has_text and not span.has_text
            )
            if parent_has_more_text and ancestor.id in calls:
                calls.pop(span.id, None)
                break
            calls.pop(ancestor.id, None)
    return list(calls.values())
