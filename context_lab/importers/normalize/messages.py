"""Recognises the messages that frameworks and tracers log, and converts them to one format."""

from typing import Any

from context_lab.core import Json
from context_lab.importers.normalize.content import CALL_ID_KEYS, ITEM_TYPES, ChatMessageBuilder
from context_lab.importers.normalize.values import (
    as_dict,
    as_text,
    decode_embedded_json,
    get_first_string,
)

ROLES = {
    **{role: role for role in ("system", "developer", "user", "assistant", "tool", "function")},
    **dict.fromkeys(("ai", "model", "agent", "gpt", "bot"), "assistant"),
    **dict.fromkeys(("human", "chat", "generic"), "user"),
    **dict.fromkeys(("toolresult", "observation"), "tool"),
}
_CONTENT_KEYS = ("content", "parts", "contents", "tool_calls", "toolCalls", "function_call")
_MESSAGE_BODY_KEYS = ("content", "parts", "value", "tool_calls", "function_call")


def is_message(record: Any) -> bool:
    """Return whether `record` is a message in any supported format."""
    if not isinstance(record, dict):
        return False
    if is_standalone_item(record):
        return "call_id" in record or "summary" in record
    fields = record if "role" in record else unwrap_message(record)
    return normalize_role(fields) is not None and any(key in fields for key in _MESSAGE_BODY_KEYS)


def is_reply(message: Any) -> bool:
    """Return whether the model produced `message`."""
    if not isinstance(message, dict):
        return False
    if is_standalone_item(message):
        return not message["type"].endswith("_output")
    return normalize_role(unwrap_message(message)) == "assistant"


def is_plain_text_message(message: Json) -> bool:
    """Return whether `message` is only a role and a text, which is valid in every API."""
    is_text_only = len(message) == 2 and type(message.get("content")) is str
    return is_text_only and message.get("role") in ("system", "user", "assistant")


def unwrap_message(raw: Json) -> Json:
    """Return the fields of `raw` without its LangChain, OpenInference or Gemini envelope."""
    if isinstance(raw.get("kwargs"), dict) and isinstance(raw.get("id"), list) and raw["id"]:
        return {"type": raw["id"][-1], **raw["kwargs"]}
    if isinstance(raw.get("data"), dict) and "content" in raw["data"]:
        return {"type": raw.get("type"), **raw["data"]}
    if isinstance(raw.get("message"), dict) and "content" not in raw:
        return unwrap_message(raw["message"])
    if isinstance(raw.get("content"), dict) and "parts" in raw["content"]:
        return as_dict(raw["content"])
    return raw


def normalize_role(message: Json) -> str | None:
    """Return the Chat Completions role of `message`, or None if its role is unknown."""
    name = (get_first_string(message, "role", "from", "type") or "").strip().lower()
    return ROLES.get(name.removesuffix("chunk").removesuffix("message"))


def is_standalone_item(message: Json) -> bool:
    """Return whether `message` is a call, result or reasoning item, as in the Responses API."""
    return "role" not in message and message.get("type") in ITEM_TYPES


def to_chat_messages(logged: Any, default_role: str = "user") -> list[Json]:
    """Convert a logged message or message list to Chat Completions format.

    Messages without a role get `default_role`.
    """
    logged = decode_embedded_json(logged)
    messages: list[Json] = []
    follows_assistant = False
    for raw in logged if isinstance(logged, list) else [logged]:
        is_fragment = isinstance(raw, dict) and (
            is_standalone_item(raw) or raw.get("type") == "message"
        )
        for message in _convert_message(raw, default_role):
            # Tracers write each of a reply's parallel calls as a message of its own.
            is_parallel_call = "tool_calls" in message and messages and "tool_calls" in messages[-1]
            is_assistant = message["role"] == "assistant"
            if is_assistant and follows_assistant and (is_fragment or is_parallel_call):
                message = merge_reply_fragments([messages.pop(), message])
            messages.append(message)
            follows_assistant = is_assistant
    return messages


def merge_reply_fragments(messages: list[Json]) -> Json:
    """Merge the fragments of one reply into a single assistant message."""
    builder = ChatMessageBuilder()
    for message in messages:
        builder.add_message(message)
    return builder.build_message("assistant")


def _convert_message(raw: Any, default_role: str) -> list[Json]:
    if isinstance(raw, list):
        is_role_content_pair = len(raw) == 2 and isinstance(raw[0], str) and raw[0] in ROLES
        return to_chat_messages(
            {"role": raw[0], "content": raw[1]} if is_role_content_pair else raw, default_role
        )
    if not isinstance(raw, dict):
        return [{"role": default_role, "content": as_text(raw)}] if raw else []
    source, builder = unwrap_message(raw), ChatMessageBuilder()
    role = normalize_role(source)
    is_item = is_standalone_item(source)
    if role is None and not is_item and any(key in source for key in _CONTENT_KEYS):
        role = default_role
    if role is None or is_item:
        builder.add_part(source)
        role = "assistant" if builder.calls or builder.reasoning_texts else default_role
    else:
        builder.add_message(source)
    if builder.results and not (builder.parts or builder.calls):
        return builder.results
    return [*builder.results, builder.build_message(role) | _get_identity_fields(source, role)]


def _get_identity_fields(source: Json, role: str) -> Json:
    if role == "tool":
        return {"tool_call_id": get_first_string(source, *CALL_ID_KEYS) or ""}
    name = get_first_string(source, "name") if role in ("user", "function") else None
    return {"name": name} if name else {}
