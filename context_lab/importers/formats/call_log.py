"""Call logs, in which each record contains a request and its response."""

from collections.abc import Iterator
from typing import Any

from context_lab.core import Call, Json, Labels
from context_lab.importers.apis import find_response_api
from context_lab.importers.base import Importer
from context_lab.importers.call_builder import CallBuilder
from context_lab.importers.context import ImportContext
from context_lab.importers.normalize.messages import is_reply, to_chat_messages
from context_lab.importers.normalize.usage import parse_logged_usage
from context_lab.importers.normalize.values import (
    as_dict,
    compute_duration,
    decode_embedded_json,
    get_first_string,
    get_first_value,
    parse_count,
    parse_number,
    parse_timestamp,
)
from context_lab.importers.schemas import build_request, find_messages
from context_lab.providers import APIS
from context_lab.providers.api import Api
from context_lab.providers.detection import DEFAULT_API_NAME
from context_lab.providers.routing import decode_response

_REQUEST_KEYS = ("request", "request_body", "requestBody", "proxy_server_request", "body", "kwargs")
_RESPONSE_KEYS = (
    "response",
    "response_body",
    "responseBody",
    "completion",
    "response_obj",
    "output",
)
_RESPONSE_FIELDS = ("id", "object", "model", "choices", "output", "usage")
_START_TIME_KEYS = ("start_time", "startTime", "timestamp", "time", "created_at")
_THREAD_KEYS = ("conversation_id", "thread_id", "session_id")


class CallLogImporter(Importer):
    """Imports each record as one call."""

    name = "logs of requests with their responses"
    container_keys = ("calls", "logs")
    rank = 8

    def __init__(self, context: ImportContext):
        super().__init__(context)
        self._call_builder = CallBuilder(context)

    def can_import(self, record: Json) -> bool:
        response = _find_response(record)
        request = _find_request(record) if response is not None or "request" in record else None
        if request is None or (response is not record and "messages" in as_dict(response)):
            return False
        # A message list that ends in a reply is a transcript, even if a field repeats that reply.
        return bool(find_response_api(response)) or not is_reply(request[1][-1])

    def import_record(self, record: Json) -> Iterator[Call]:
        api, request = build_request(*(_find_request(record) or ({}, [])))
        api, response, is_complete = _parse_response(api, request, record)
        start = parse_timestamp(get_first_value(record, *_START_TIME_KEYS))
        start = start or parse_timestamp(as_dict(record.get("request")).get("timestamp"))
        end = parse_timestamp(get_first_value(record, "end_time", "endTime"))
        latency = parse_number(get_first_value(record, "latency_sec", "response_time"))
        response_fields = as_dict(record.get("response")) | record
        status = get_first_value(response_fields, "status_code", "http_status")
        yield self._call_builder.build_call(
            api,
            request,
            response,
            Labels(thread=get_first_string(record, *_THREAD_KEYS)),
            time=start,
            latency=latency or compute_duration(start, end),
            http_status=parse_count(status),
            is_complete=is_complete,
        )


def _find_request(record: Json) -> tuple[Json, list[Any]] | None:
    """Return the fields and the messages of the request in `record`, or None."""
    settings = as_dict(get_first_value(record, "kwargs", "model_parameters", "optional_params"))
    for container in (record, *(as_dict(record.get(key)) for key in _REQUEST_KEYS)):
        for body in (container, as_dict(get_first_value(container, "body", "json"))):
            if (messages := find_messages(body)) is not None:
                return {"model": record.get("model"), **settings, **body}, messages
    return None


def _find_response(record: Json) -> Any:
    if find_response_api(record):
        return record
    logged = decode_embedded_json(get_first_value(record, *_RESPONSE_KEYS))
    body = get_first_value(as_dict(logged), "body", "body_raw", "json")
    return decode_embedded_json(body) or logged


def _parse_response(api: Api, request: Json, record: Json) -> tuple[Api, Json | None, bool]:
    """Return the call's API, its response body, and whether the response is complete.

    A request of plain messages is valid in several APIs, so the response may correct `api`.
    """
    candidates = _get_candidate_apis(api)
    logged = _find_response(record)
    if isinstance(logged, str) and logged.lstrip().startswith(("data:", "event:")):
        api = next((other for other in candidates if other.matches_stream(logged)), api)
        return api, *decode_response(api.name, logged)
    body = as_dict(logged)
    if body is record:
        body = {key: record[key] for key in _RESPONSE_FIELDS if key in record}
    response_api = find_response_api(body)
    if response_api and response_api in candidates:
        return response_api, body, True
    if error := body.get("error") or record.get("error"):
        return api, {"error": error if isinstance(error, dict) else {"message": str(error)}}, True
    logged_reply = response_api.get_reply_messages(body) if response_api else logged
    reply = to_chat_messages(logged_reply, "assistant")
    usage = parse_logged_usage(body.get("usage") or record.get("usage"))
    return api, api.build_response(reply, request.get("model"), usage) if reply else None, True


def _get_candidate_apis(detected: Api) -> list[Api]:
    """Return the APIs that a request may be for. Ambiguous ones are detected as the default."""
    if detected is not APIS[DEFAULT_API_NAME]:
        return [detected]
    return [api for api in APIS.values() if api.messages_key == detected.messages_key]
