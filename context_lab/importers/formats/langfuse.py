"""Langfuse's traces and observations, from its web UI, its API or a bulk export."""

from collections.abc import Iterator
from typing import Any

from context_lab.core import Call, Json
from context_lab.importers.base import MALFORMED_RECORD_ERRORS, Importer
from context_lab.importers.context import ImportContext
from context_lab.importers.normalize.payloads import Generation
from context_lab.importers.normalize.usage import parse_logged_usage
from context_lab.importers.normalize.values import (
    as_dict,
    as_dict_list,
    get_first_string,
    get_first_value,
    parse_timestamp,
)
from context_lab.importers.otel import conventions
from context_lab.importers.span_collector import SpanCollector

_OBSERVATION_TYPES = (
    "GENERATION",
    "SPAN",
    "EVENT",
    "AGENT",
    "TOOL",
    "CHAIN",
    "RETRIEVER",
    "EVALUATOR",
    "EMBEDDING",
    "GUARDRAIL",
)
_TRACE_ID_KEYS = ("traceId", "trace_id")
_SESSION_KEYS = ("sessionId", "session_id")
_TRACE_ONLY_KEYS = ("observations", "htmlPath", "html_path", "bookmarked")


class LangfuseImporter(Importer):
    """Imports each generation observation as a call."""

    name = "Langfuse exports"
    container_keys = ("trace", "observations")
    rank = -1  # its observations have a `sessionId` and a `type`, as Claude Code's records do

    def __init__(self, context: ImportContext):
        super().__init__(context)
        self._spans = SpanCollector(context, self.name, _parse_generation)

    def can_import(self, record: Json) -> bool:
        if record.get("type") in _OBSERVATION_TYPES:
            return "id" in record
        return (
            "id" in record
            and "messages" not in record
            and any(key in record for key in _TRACE_ONLY_KEYS)
        )

    def import_record(self, record: Json) -> tuple[()]:
        if record.get("type") in _OBSERVATION_TYPES:
            self._add_observation(record, str(record["id"]))
            return ()
        if session := get_first_string(record, *_SESSION_KEYS):
            self._spans.conversation_ids[str(record["id"])] = session
        for observation in as_dict_list(record.get("observations")):
            try:
                self._add_observation(observation, str(record["id"]))
            except MALFORMED_RECORD_ERRORS as error:
                self.context.report_malformed_record(self.name, error)
        return ()

    def finish_import(self) -> Iterator[Call]:
        return self._spans.build_calls()

    def _add_observation(self, record: Json, trace_id: str) -> None:
        span = self._spans.get_or_create_span(
            get_first_string(record, *_TRACE_ID_KEYS) or trace_id, str(record["id"])
        )
        metadata = as_dict(record.get("metadata"))
        span.parent_id = get_first_string(record, "parentObservationId", "parent_observation_id")
        span.start = parse_timestamp(get_first_value(record, "startTime", "start_time"))
        span.end = parse_timestamp(get_first_value(record, "endTime", "end_time"))
        span.conversation_id = get_first_string(record, *_SESSION_KEYS) or span.conversation_id
        span.agent = get_first_string(
            as_dict(metadata.get("attributes")), "gen_ai.agent.name", "agent_name"
        )
        if record["type"] == "AGENT":
            span.agent = span.agent or get_first_string(record, "name")
        if record["type"] == "GENERATION":
            span.kind, span.has_text = "model", span.has_text or bool(record.get("input"))
            self._spans.add_record(span, record)


def _parse_generation(copies: list[Any]) -> Generation:
    """Merge `copies`: a download lists each observation twice, once without input and output."""
    record = {key: value for copy in copies for key, value in copy.items() if value}
    metadata = as_dict(record.get("metadata"))
    from_attributes = conventions.parse_generation(as_dict(metadata.get("attributes")), [])
    usages = (record.get(key) for key in ("usageDetails", "usage_details", "usage"))
    counts = {key: value for key, value in record.items() if key.endswith(("Tokens", "Usage"))}
    model = get_first_string(record, "model", "providedModelName", "provided_model_name")
    error = get_first_string(record, "statusMessage", "status_message") or "failed"
    return Generation(
        input=record.get("input") or from_attributes.input,
        output=record.get("output") or from_attributes.output,
        system=from_attributes.system,
        tools=from_attributes.tools or metadata.get("tools"),
        model=model or from_attributes.model,
        settings=as_dict(get_first_value(record, "modelParameters", "model_parameters")),
        usage=next(filter(None, map(parse_logged_usage, (*usages, counts))), from_attributes.usage),
        error=error if record.get("level") == "ERROR" else None,
    )
