"""Converts the content, tool calls and tool results of a message to Chat Completions format."""

from dataclasses import dataclass, field
from typing import Any

from context_lab.core import Json
from context_lab.importers.normalize.values import (
    as_dict,
    as_dict_list,
    as_text,
    get_first_string,
    get_first_value,
)

_CALL_TYPES = (
    "tool_use",
    "tool_call",
    "tool-call",
    "toolCall",
    "function_call",
    "custom_tool_call",
)
_RESULT_TYPES = (
    "tool_result",
    "tool_call_response",
    "tool-result",
    "function_call_output",
    "custom_tool_call_output",
)
_REASONING_TYPES = ("thinking", "reasoning", "redacted_thinking")
_TEXT_TYPES = ("text", "input_text", "output_text", "summary_text", "refusal")
_IMAGE_TYPES = ("image", "image_url", "input_image", "blob", "uri")
_FILE_TYPES = ("file", "input_file", "document", "audio", "input_audio", "video", *_IMAGE_TYPES)
# The part types that may also occur outside a message, as in the Responses API.
ITEM_TYPES = (*_CALL_TYPES, *_RESULT_TYPES, *_REASONING_TYPES)
CALL_ID_KEYS = ("call_id", "tool_call_id", "tool_use_id", "toolCallId", "toolUseId", "id")
_TOOL_CALLS_KEYS = ("tool_calls", "toolCalls", "function_call")
# Gemini and Bedrock identify a part's type by its only key.
_TYPE_BY_KEY = {
    **dict.fromkeys(("functionCall", "function_call", "toolUse"), "tool_call"),
    **dict.fromkeys(("functionResponse", "function_response", "toolResult"), "tool_result"),
}


@dataclass
class ChatMessageBuilder:
    """Collects the parts of one message, grouped by their Chat Completions field."""

    parts: list[Json] = field(default_factory=list)
    reasoning_texts: list[str] = field(default_factory=list)
    calls: list[Json] = field(default_factory=list)
    results: list[Json] = field(default_factory=list)

    def add_message(self, source: Json) -> None:
        content = get_first_value(source, "parts", "contents", "content", "value", "text")
        self.add_part(_decode_content(content))
        extras = as_dict(source.get("additional_kwargs"))
        if reasoning := get_first_value({**extras, **source}, "reasoning_content"):
            self.reasoning_texts.append(as_text(reasoning))
        # LangChain logs a call up to three times: as a content part, raw, and parsed.
        logged_calls = get_first_value(extras, "tool_calls", "function_call")
        logged_calls = logged_calls or get_first_value(source, *_TOOL_CALLS_KEYS)
        self.calls = [call for call in self.calls if call["function"]["name"] or not logged_calls]
        call_ids = {call["id"] for call in self.calls}
        calls = map(_convert_tool_call, as_dict_list(logged_calls))
        self.calls += [call for call in calls if call["id"] not in call_ids or not call["id"]]

    def add_part(self, part: Any) -> None:
        if isinstance(part, list):
            for item in part:
                self.add_part(item)
        elif isinstance(part, dict):
            self._add_object(as_dict(part.get("message_content")) or part)
        elif part is not None and part != "":
            self.parts.append({"type": "text", "text": as_text(part)})

    def _add_object(self, part: Json) -> None:
        part_type = part.get("type")
        type_keys = (key for key in _TYPE_BY_KEY if as_dict(part.get(key)))
        if part_type is None and (key := next(type_keys, None)):
            part_type, part = _TYPE_BY_KEY[key], as_dict(part[key])
            part = {**part, "id": part.get("id") or part.get("name")}  # Gemini pairs by name
        if part_type in _CALL_TYPES or (part_type is None and "toolName" in part):
            self.calls.append(_convert_tool_call(part))
        elif part_type in _RESULT_TYPES:
            self.results.append(_convert_tool_result(part))
        elif part_type in _REASONING_TYPES:
            reasoning = get_first_value(part, "thinking", "reasoning", "text", "content", "summary")
            self.reasoning_texts.append(as_text(_convert_output(reasoning)))
        elif part_type in _TEXT_TYPES or (part_type is None and "text" in part):
            self.add_part(as_text(get_first_value(part, "text", "content", "refusal")))
        elif part_type in _IMAGE_TYPES and part.get("modality", "image") == "image":
            self.parts.append(_convert_image(part))
        elif part_type in _FILE_TYPES:
            self.parts.append(part if part_type in part else {"type": "file", "file": part})
        else:
            self.add_part(as_text(part))

    def build_content(self) -> str | list[Json]:
        is_single_text = len(self.parts) == 1 and self.parts[0]["type"] == "text"
        return self.parts[0]["text"] if is_single_text else self.parts or ""

    def build_message(self, role: str) -> Json:
        message: Json = {"role": role, "content": self.build_content()}
        if reasoning := "\n".join(filter(None, self.reasoning_texts)):
            message["reasoning_content"] = reasoning
        if self.calls:
            message |= {"content": self.build_content() or None, "tool_calls": self.calls}
        return message


def _decode_content(content: Any) -> Any:
    """Decode a JSON array of parts, as span attributes store it. Any other JSON stays text."""
    if isinstance(content, str) and content.startswith("[{"):
        parts = as_dict_list(content)
        part_types = (*_TEXT_TYPES, *_IMAGE_TYPES, *ITEM_TYPES)
        if parts and all(part.get("type") in part_types or _is_keyed_part(part) for part in parts):
            return parts
    return content


def _is_keyed_part(part: Json) -> bool:
    """Return whether `part` has no `type`, and its only key names its type."""
    return len(part) == 1 and next(iter(part)) in ("text", *_TYPE_BY_KEY)


def _convert_tool_call(raw: Json) -> Json:
    raw = as_dict(raw.get("tool_call")) or raw
    fields = raw["function"] if isinstance(raw.get("function"), dict) else raw
    name = get_first_string(fields, "name", "toolName", "function_name", "function") or ""
    arguments = as_text(get_first_value(fields, "arguments", "args", "input") or {})
    function = {"name": name, "arguments": arguments}
    return {
        "id": get_first_string(raw, *CALL_ID_KEYS) or "",
        "type": "function",
        "function": function,
    }


def _convert_tool_result(part: Json) -> Json:
    output = get_first_value(part, "content", "response", "result", "output")
    if isinstance(output, dict) and output.keys() == {"type", "value"}:
        output = output["value"]
    return {
        "role": "tool",
        "tool_call_id": get_first_string(part, *CALL_ID_KEYS) or "",
        "content": _convert_output(output),
    }


def _convert_output(value: Any) -> str | list[Json]:
    """Return content parts as parts, and any other value as JSON text."""
    parts = as_dict_list(value) if isinstance(value, list) else []
    if not parts or not all(
        part.get("type") in (*_TEXT_TYPES, *_IMAGE_TYPES) or _is_keyed_part(part) for part in parts
    ):
        return as_text(value)
    builder = ChatMessageBuilder()
    builder.add_part(parts)
    return builder.build_content()


def _convert_image(part: Json) -> Json:
    if isinstance(part.get("image_url"), dict):
        return {"type": "image_url", "image_url": part["image_url"]}
    source = part
    while isinstance(inner := get_first_value(source, "source", "image"), dict):
        source = inner
    url = get_first_string(source, "url", "image_url", "uri", "image", "path")
    if url is None:
        media_type = get_first_string(source, "media_type", "mime_type", "mediaType") or "image/png"
        data = get_first_string(source, "data", "base64", "content") or ""
        url = f"data:{media_type};base64,{data}"
    return {"type": "image_url", "image_url": {"url": url}}
