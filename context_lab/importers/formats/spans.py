"""OpenTelemetry spans and their log records, with GenAI or OpenInference attributes."""

from collections.abc import Iterator
from typing import Any

from context_lab.core import Call, Json
from context_lab.importers.base import Importer
from context_lab.importers.context import ImportContext
from context_lab.importers.normalize.payloads import Generation
from context_lab.importers.normalize.values import get_first_string, hash_json
from context_lab.importers.otel import conventions, otlp
from context_lab.importers.span_collector import SpanCollector, SpanNode


class SpanImporter(Importer):
    """Imports each model span as a call, merged with its log records."""

    name = "OpenTelemetry GenAI and OpenInference spans (OTLP, Tempo, Jaeger or flat JSON)"
    container_keys = (
        "resourceSpans",
        "scopeSpans",
        "resource_spans",
        "scope_spans",
        "spans",
        "trace",
        "batches",
        "instrumentationLibrarySpans",
        "resourceLogs",
        "scopeLogs",
        "logRecords",
        "resource_logs",
        "scope_logs",
        "log_records",
    )
    rank = 2

    def __init__(self, context: ImportContext):
        super().__init__(context)
        self._spans = SpanCollector(context, "a span", _parse_generation)

    def can_import(self, record: Json) -> bool:
        is_container = not record.keys().isdisjoint(("spans", "messages", "request"))
        return not is_container and (otlp.is_span(record) or _has_model_attributes(record))

    def import_record(self, record: Json) -> tuple[()]:
        trace_id, span_id, parent_id = otlp.parse_ids(record)
        span_id = span_id or hash_json(record, self.context.count_occurrence(hash_json(record)))
        span = self._spans.get_or_create_span(trace_id or span_id, span_id)
        if "body" in record or "eventName" in record:
            self._add_log_record(span, record)
        elif span.start is None:
            span.parent_id = parent_id
            self._add_span(span, record)
        return ()

    def finish_import(self) -> Iterator[Call]:
        return self._spans.build_calls()

    def _add_log_record(self, span: SpanNode, record: Json) -> None:
        event = otlp.parse_event(record)
        if event["event.name"].startswith("gen_ai."):
            span.has_text = True
            span.kind = "model" if span.start is None else span.kind
            self._spans.add_record(span, ({}, [event], None))

    def _add_span(self, span: SpanNode, record: Json) -> None:
        fields, events = otlp.parse_attributes(record) or record, otlp.parse_events(record)
        span.has_text = span.has_text or conventions.has_text(fields, events)
        span.kind = conventions.classify_span(fields)
        span.start, span.end = otlp.parse_time_range(record)
        span.name = get_first_string(record, "name", "operationName")
        span.response_id = get_first_string(fields, "gen_ai.response.id")
        span.conversation_id = conventions.get_conversation_id(fields)
        span.agent = get_first_string(fields, "gen_ai.agent.name", "agent.name")
        if span.kind == "agent":
            span.agent = span.agent or span.name
        if span.kind == "model" or (span.kind == "agent" and "gen_ai.request.model" in fields):
            self._spans.add_record(
                span, (fields, events, otlp.get_error_message(record, fields, events))
            )


def _has_model_attributes(record: Json) -> bool:
    """Return whether `record` is a span without ids, or only a span's attributes."""
    return any(
        key.startswith(conventions.ATTRIBUTE_PREFIXES)
        for key in otlp.parse_attributes(record) or record
    )


def _parse_generation(records: list[Any]) -> Generation:
    """Merge the `records` of a span, each a tuple of its attributes, events and error message."""
    fields = {key: value for attributes, _, _ in records for key, value in attributes.items()}
    events = [event for _, record_events, _ in records for event in record_events]
    error = next((message for _, _, message in records if message), None)
    return conventions.parse_generation(fields, events, error)
