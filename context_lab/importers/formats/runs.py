"""LangChain's runs, as LangSmith and Braintrust export them."""

from collections.abc import Iterator
from typing import Any

from context_lab.core import Call, Json
from context_lab.importers.base import Importer
from context_lab.importers.context import ImportContext
from context_lab.importers.normalize.payloads import Generation
from context_lab.importers.normalize.usage import parse_logged_usage
from context_lab.importers.normalize.values import (
    as_dict,
    as_dict_list,
    get_first_string,
    get_first_value,
    hash_json,
    parse_timestamp,
)
from context_lab.importers.span_collector import SpanCollector


class RunImporter(Importer):
    """Imports each LLM run of a run tree as a call."""

    name = "LangSmith and Braintrust runs"
    container_keys = ("runs", "events")
    rank = 1

    def __init__(self, context: ImportContext):
        super().__init__(context)
        self._spans = SpanCollector(context, self.name, _parse_generation)

    def can_import(self, record: Json) -> bool:
        has_generations = "generations" in as_dict(get_first_value(record, "output", "outputs"))
        return has_generations or _get_run_type(record) is not None

    def import_record(self, record: Json) -> tuple[()]:
        run_id = get_first_string(record, "span_id", "id") or hash_json(record)
        span = self._spans.get_or_create_span(
            get_first_string(record, "root_span_id", "trace_id") or run_id, run_id
        )
        times = {**as_dict(record.get("metrics")), **record}
        span.parent_id = (
            get_first_string(record, "parent_run_id") or (record.get("span_parents") or [None])[0]
        )
        span.start = parse_timestamp(get_first_value(times, "start_time", "start", "created"))
        span.end = parse_timestamp(get_first_value(times, "end_time", "end"))
        span.conversation_id = get_first_string(
            _get_metadata(record), "thread_id", "session_id", "conversation_id"
        )
        if _get_run_type(record) in ("llm", None):
            span.kind, span.has_text = "model", bool(get_first_value(record, "input", "inputs"))
            self._spans.add_record(span, {**record, "child_runs": None})
        for child in as_dict_list(record.get("child_runs")):
            self.import_record({"trace_id": span.trace_id, **child})
        return ()

    def finish_import(self) -> Iterator[Call]:
        return self._spans.build_calls()


def _get_run_type(record: Json) -> str | None:
    if "span_parents" in record or "root_span_id" in record:
        return get_first_string(as_dict(record.get("span_attributes")), "type") or "task"
    return get_first_string(record, "run_type")


def _get_metadata(record: Json) -> Json:
    outer = as_dict(get_first_value(record, "extra", "metadata"))
    return {**outer, **as_dict(outer.get("metadata")), **as_dict(outer.get("invocation_params"))}


def _parse_generation(copies: list[Any]) -> Generation:
    record = copies[-1]
    metadata, output = _get_metadata(record), get_first_value(record, "output", "outputs")
    counts = {key: value for key, value in record.items() if key.endswith("_tokens")}
    usages = (as_dict(output).get("usage_metadata"), record.get("metrics"), counts)
    return Generation(
        input=get_first_value(record, "input", "inputs"),
        output=output,
        model=get_first_string(metadata, "ls_model_name", "model", "model_name"),
        settings=metadata,
        usage=next(filter(None, map(parse_logged_usage, usages)), None),
        error=get_first_string(record, "error"),
    )
