"""Detects the schema of a logged request or message list, and converts it to an API's."""

from typing import Any

from context_lab.core import Json, Labels
from context_lab.importers.apis import CHAT_API, RESPONSES_API
from context_lab.importers.normalize.messages import (
    is_message,
    is_plain_text_message,
    is_standalone_item,
    normalize_role,
    to_chat_messages,
    unwrap_message,
)
from context_lab.importers.normalize.reply_metadata import ReplyMetadata, parse_reply_metadata
from context_lab.importers.normalize.request_fields import get_request_fields
from context_lab.importers.normalize.tools import to_chat_tools
from context_lab.importers.normalize.values import decode_embedded_json, get_first_value
from context_lab.importers.transcript import Transcript
from context_lab.providers import APIS, detect_api
from context_lab.providers.api import Api

MESSAGE_LIST_KEYS = (
    "messages",
    "history",
    "conversations",
    "conversation",
    "traj",
    "chat_history",
    "prompt",
)
_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
# Fields and part types that mark a message as a framework's, which needs conversion.
_FRAMEWORK_FIELDS = frozenset(("parts", "additional_kwargs", "response_metadata", "toolCalls"))
_FRAMEWORK_PART_TYPES = ("tool-call", "tool-result", "toolCall", "tool_call", "reasoning", None)
_RESPONSES_PART_TYPES = ("input_text", "output_text", "input_image")
_RESPONSES_ONLY_FIELDS = ("prompt", "conversation", "text", "include", "previous_response_id")
_METADATA_KEYS = frozenset(("usage", "usage_metadata", "extra", "model", "timestamp", "time"))
_MAX_INSPECTED_MESSAGES = 20  # a list is a conversation if one of its first items is a message


def find_messages(record: Json) -> list[Any] | None:
    """Return the messages of a request or a conversation record, or None if it has none."""
    for key in (*MESSAGE_LIST_KEYS, "input"):
        messages = decode_embedded_json(record.get(key))
        if isinstance(messages, list) and any(map(is_message, messages[:_MAX_INSPECTED_MESSAGES])):
            return messages
    request_input, model = record.get("input"), record.get("model")
    if not isinstance(model, str) or "embed" in model:
        return None
    if isinstance(request_input, str):
        return [{"role": "user", "content": request_input}]
    return request_input if isinstance(request_input, list) else None


def build_request(record: Json, messages: list[Any]) -> tuple[Api, Json]:
    """Return the API and the request: unchanged if valid, else in Chat Completions format."""
    fields = get_request_fields(record)
    if "tools" in fields:
        fields["tools"] = decode_embedded_json(fields["tools"])
    entries = [message for message in messages if isinstance(message, dict)]
    entries = [message for message in entries if not is_plain_text_message(message)]
    is_framework_format = any(map(_is_framework_message, entries))
    uses_input_key = "input" in record and not any(
        isinstance(record.get(key), list) for key in MESSAGE_LIST_KEYS
    )
    if not is_framework_format and (uses_input_key or any(map(_is_responses_item, entries))):
        fields = {
            key: value
            for key, value in fields.items()
            if key not in MESSAGE_LIST_KEYS or not isinstance(value, list)
        }
        return RESPONSES_API, RESPONSES_API.replace_messages(fields, messages)
    fields = {key: value for key, value in fields.items() if key not in _RESPONSES_ONLY_FIELDS}
    api = APIS[detect_api({**fields, "messages": messages})]
    if is_framework_format or "instructions" in fields or _mixes_apis(api, entries):
        return CHAT_API, _to_chat_request(fields, messages)
    return api, api.replace_messages(fields, messages)


def _mixes_apis(api: Api, messages: list[Json]) -> bool:
    """Return whether `messages` have tool calls or results in the syntax of another API."""
    other_apis = (other for other in APIS.values() if other is not api)
    return any(any(map(other.has_tool_syntax, messages)) for other in other_apis)


def _to_chat_request(fields: Json, messages: list[Any]) -> Json:
    system = to_chat_messages(get_first_value(fields, "system", "instructions"), "system")
    request = {
        key: value
        for key, value in fields.items()
        if key not in ("system", "instructions", "tools")
    }
    if tools := to_chat_tools(fields.get("tools")):
        request["tools"] = tools
    return {**request, "messages": system + to_chat_messages(messages)}


def _is_framework_message(message: Json) -> bool:
    if message.get("role") not in _ROLES:
        return is_message(message) and not is_standalone_item(message)
    calls = message.get("tool_calls")
    return (
        not _FRAMEWORK_FIELDS.isdisjoint(message)
        or any(part_type in _FRAMEWORK_PART_TYPES for part_type in _get_part_types(message))
        or (isinstance(calls, list) and any(_is_framework_call(call) for call in calls))
    )


def _is_framework_call(call: Any) -> bool:
    if not isinstance(call, dict):
        return False
    return not isinstance(get_first_value(call, "function", "custom"), dict)


def _get_part_types(message: Json) -> list[Any]:
    content = message.get("content")
    parts = content if isinstance(content, list) else ()
    return [part.get("type") for part in parts if isinstance(part, dict)]


def _is_responses_item(message: Json) -> bool:
    if "role" not in message:
        return is_standalone_item(message)
    return any(part_type in _RESPONSES_PART_TYPES for part_type in _get_part_types(message))


def build_transcript(record: Json, messages: list[Any], name: str | None = None) -> Transcript:
    """Return the transcript of `messages`, with the request fields in `record`."""
    api, request = build_request(record, messages)
    converted = request.pop(api.messages_key)
    metadata = _collect_reply_metadata(messages, converted)
    reward = record.get("reward")
    extra = {"reward": reward} if isinstance(reward, int | float) else {}
    return Transcript(api, request, converted, metadata, Labels(trace=name, extra=extra))


def _collect_reply_metadata(logged: list[Any], converted: list[Json]) -> dict[int, ReplyMetadata]:
    """Return the metadata of each logged reply, by the `id()` of its converted message."""
    if converted is logged and all(
        type(message) is dict and _METADATA_KEYS.isdisjoint(message) for message in logged
    ):
        return {}
    replies = zip(_get_assistant_messages(logged), _get_assistant_messages(converted), strict=False)
    return {id(reply): parse_reply_metadata(original) for original, reply in replies}


def _get_assistant_messages(messages: list[Any]) -> list[Json]:
    fields = (unwrap_message(message) for message in messages if isinstance(message, dict))
    return [message for message in fields if normalize_role(message) == "assistant"]
