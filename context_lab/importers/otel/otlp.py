"""Parses a span or log record of any exporter into primitive attributes and events."""

import base64
import re
from typing import Any

from context_lab.core import Json
from context_lab.importers.normalize.dotted_keys import flatten_keys
from context_lab.importers.normalize.values import (
    as_dict,
    as_dict_list,
    get_first_string,
    get_first_value,
    parse_number,
    parse_timestamp,
)

SPAN_ID_KEYS = ("spanId", "span_id", "spanID", "context.span_id", "SpanId")
_TRACE_ID_KEYS = ("traceId", "trace_id", "traceID", "context.trace_id", "TraceId")
_PARENT_ID_KEYS = ("parentSpanId", "parent_span_id", "parent_id", "parentId", "ParentSpanId")
_ATTRIBUTE_KEYS = ("attributes", "tags", "fields", "span_attributes", "SpanAttributes")
_START_TIME_KEYS = (
    "startTimeUnixNano",
    "start_time_unix_nano",
    "start_time",
    "startTime",
    "timestamp",
)
_END_TIME_KEYS = ("endTimeUnixNano", "end_time_unix_nano", "end_time", "endTime")
# An 8-byte span id or a 16-byte trace id, as protobuf's JSON format encodes it.
_BASE64_ID = re.compile(r"[\w+/-]{11}=|[\w+/-]{22}==")


def parse_ids(record: Json) -> tuple[str | None, str | None, str | None]:
    """Return the trace id, the span id and the parent span id, in hexadecimal."""
    fields = {**as_dict(get_first_value(record, "context", "spanContext")), **record}
    references = as_dict_list(get_first_value(record, "references", "parentSpanContext", "parent"))
    parent_id = get_first_string(record, *_PARENT_ID_KEYS) or (
        get_first_string(references[0], *SPAN_ID_KEYS) if references else None
    )
    return (
        _to_hex(get_first_string(fields, *_TRACE_ID_KEYS)),
        _to_hex(get_first_string(fields, *SPAN_ID_KEYS, "id")),
        _to_hex(parent_id),
    )


def is_span(record: Json) -> bool:
    """Return whether `record` is a span. Other records have both ids too, but no attributes."""
    trace_id, span_id, _ = parse_ids(record)
    has_span_fields = (
        bool(parse_attributes(record))
        or get_first_string(record, "id") is None
        or "context" in record
    )
    return bool(trace_id and span_id and has_span_fields)


def _to_hex(logged_id: str | None) -> str | None:
    if logged_id and _BASE64_ID.fullmatch(logged_id):
        return base64.b64decode(logged_id.replace("-", "+").replace("_", "/")).hex()
    return logged_id and logged_id.lower().removeprefix("0x")


def parse_time_range(record: Json) -> tuple[float | None, float | None]:
    start = parse_timestamp(get_first_value(record, *_START_TIME_KEYS))
    end = parse_timestamp(get_first_value(record, *_END_TIME_KEYS))
    if start and end is None and (microseconds := parse_number(record.get("duration"))) is not None:
        end = start + microseconds / 1e6
    return start, end


def parse_attributes(record: Json) -> Json:
    """Return the attributes with dotted keys. A data frame row has one column per attribute."""
    logged = get_first_value(record, *_ATTRIBUTE_KEYS)
    if isinstance(logged, list):
        return {
            pair["key"]: decode_any_value(pair.get("value"))
            for pair in logged
            if isinstance(pair, dict)
        }
    columns = {
        key.removeprefix("attributes."): value
        for key, value in record.items()
        if key.startswith("attributes.") and value is not None
    }
    return flatten_keys(as_dict(logged) or columns)


def decode_any_value(value: Any) -> Any:
    """Return the content of an OTLP `AnyValue`, and any other `value` unchanged."""
    if not isinstance(value, dict) or len(value) != 1:
        return None if value == {} else value
    ((value_type, content),) = value.items()
    if value_type in ("arrayValue", "array_value"):
        return [decode_any_value(item) for item in content.get("values", ())]
    if value_type in ("kvlistValue", "kvlist_value"):
        return {
            pair["key"]: decode_any_value(pair.get("value")) for pair in content.get("values", ())
        }
    return content if value_type.endswith(("Value", "_value")) else value


def parse_events(record: Json) -> list[Json]:
    return [
        parse_event(logged_event)
        for logged_event in as_dict_list(get_first_value(record, "events", "span_events", "logs"))
    ]


def parse_event(record: Json) -> Json:
    """Return an event's attributes merged with its body, and its name under `event.name`."""
    fields = parse_attributes(record)
    name = get_first_string(record, "eventName", "event_name")
    name = name or get_first_string(fields, "event.name", "event")
    body = decode_any_value(record.get("body"))
    body = body or get_first_value(fields, "gen_ai.event.content", "event.body")
    return {**fields, **as_dict(body), "event.name": name or get_first_string(record, "name") or ""}


def get_error_message(record: Json, fields: Json, span_events: list[Json]) -> str | None:
    """Return the error message if the span's status is an error, else None."""
    status = as_dict(record.get("status"))
    details = {**fields, **record, **status}
    code = get_first_string(details, "code", "status_code", "otel.status_code") or ""
    # 2 is OTLP's STATUS_CODE_ERROR.
    if code != "2" and not code.upper().endswith("ERROR") and fields.get("error") is not True:
        return None
    for event in span_events:
        details |= event
    message_keys = ("exception.message", "description", "status_message", "otel.status_description")
    return (
        get_first_string(status, "message")
        or get_first_string(details, *message_keys, "error.type")
        or "failed"
    )
