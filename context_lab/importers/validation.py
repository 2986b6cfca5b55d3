"""Reports the malformed parts of a logged call, and removes those that cannot be parsed."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from context_lab.core import Json
from context_lab.importers.base import MALFORMED_RECORD_ERRORS
from context_lab.importers.context import ImportContext, ValidatedFields
from context_lab.importers.normalize.messages import is_plain_text_message
from context_lab.importers.normalize.values import hash_json
from context_lab.providers.api import Api
from context_lab.providers.parts import MessagePart

UNPAIRED_CALL = "a tool call has no result; it is kept as logged"
UNPAIRED_RESULT = "a tool result has no call; it is kept as logged"


def validate_request_fields(context: ImportContext, api: Api, fields: Json) -> ValidatedFields:
    """Return the `fields` that can be parsed, and report the others.

    The last result is cached, because consecutive requests usually have equal fields.
    """
    last = context.last_request_fields
    if last is None or last.api_name != api.name or last.logged != fields:
        valid_fields = dict(fields)
        for key in api.header_keys:
            if key in fields and not _is_valid_field(api, key, fields[key]):
                context.report_problem(f"left out `{key}`, which is malformed")
                del valid_fields[key]
        last = ValidatedFields(api.name, fields, valid_fields, hash_json(fields))
        context.last_request_fields = last
    return last


def validate_message(context: ImportContext, api: Api, message: Any) -> bool:
    """Return whether `message` can be parsed, and report it if not."""
    try:
        if is_plain_text_message(message):
            return True
        api.get_role(message)
        if all(map(_is_valid_part, api.parse_message_parts(message))):
            return True
    except MALFORMED_RECORD_ERRORS:
        pass
    context.report_problem("left out a malformed message")
    return False


def filter_valid_messages(context: ImportContext, api: Api, messages: Iterable[Any]) -> list[Json]:
    """Return the `messages` that can be parsed, and report the others."""
    return [message for message in messages if validate_message(context, api, message)]


def validate_response(context: ImportContext, api: Api, response: Json) -> Json:
    """Return `response`, or only its model and usage if its reply cannot be parsed."""
    try:
        reply = api.get_reply_messages(response)
        if len(filter_valid_messages(context, api, reply)) == len(reply):
            return response
    except MALFORMED_RECORD_ERRORS:
        context.report_problem("left out a malformed reply")
    return api.build_response([], response.get("model")) | {"usage": response.get("usage")}


def report_unpaired_tools(context: ImportContext, api: Api, messages: Iterable[Json]) -> None:
    """Report unpaired calls and results, except trailing calls, whose results were pending."""
    pending_calls: Counter[str] = Counter()
    trailing_call_count = 0
    for message in messages:
        # Only a role and a text, so it has no tool call or result.
        if len(message) == 2 and type(message.get("content")) is str:
            trailing_call_count = 0
            continue
        parts = api.parse_message_parts(message)
        call_ids = {part.call_id for part in parts if part.call_id and part.kind == "call"}
        result_ids = {part.call_id for part in parts if part.call_id} - call_ids
        pending_calls.update(call_ids)
        trailing_call_count = trailing_call_count + len(call_ids) if call_ids or result_ids else 0
        for call_id in result_ids:
            if pending_calls[call_id]:
                pending_calls[call_id] -= 1
                trailing_call_count = max(0, trailing_call_count - 1)
            else:
                context.report_problem(UNPAIRED_RESULT)
    for _ in range(pending_calls.total() - trailing_call_count):
        context.report_problem(UNPAIRED_CALL)


def _is_valid_field(api: Api, key: str, value: Any) -> bool:
    try:
        return all(map(_is_valid_part, api.parse_header_parts({key: value})))
    except MALFORMED_RECORD_ERRORS:
        return False


def _is_valid_part(part: MessagePart) -> bool:
    has_valid_ids = isinstance(part.tool, str | None) and isinstance(part.call_id, str | int | None)
    return has_valid_ids and isinstance(part.text, str)
