"""Extracts the request and the response from the input and output that a tracer logged."""

from dataclasses import dataclass, field
from typing import Any

from context_lab.core import Json, Usage
from context_lab.importers.apis import CHAT_API, find_response_api
from context_lab.importers.normalize.messages import (
    is_message,
    merge_reply_fragments,
    to_chat_messages,
    unwrap_message,
)
from context_lab.importers.normalize.reply_metadata import parse_reply_metadata
from context_lab.importers.normalize.request_fields import get_request_fields
from context_lab.importers.normalize.tools import to_chat_tools
from context_lab.importers.normalize.usage import parse_logged_usage
from context_lab.importers.normalize.values import (
    as_dict,
    as_dict_list,
    decode_embedded_json,
    get_first_string,
    get_first_value,
    parse_number,
)

_MAX_TOKENS_KEYS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "maxTokens")


@dataclass(frozen=True)
class Generation:
    """One traced model call. Each field is in the format of the traced framework."""

    input: Any = None
    output: Any = None
    system: Any = None  # the system instructions, if they are logged separately from `input`
    tools: Any = None
    model: str | None = None
    settings: Json = field(default_factory=dict)  # request parameters, such as `temperature`
    usage: Usage | None = None
    error: str | None = None


def to_chat_exchange(generation: Generation) -> tuple[Json, Json | None]:
    """Return the request and the response of `generation` in Chat Completions format."""
    logged_input = _decode_payload(generation.input)
    logged_output = _decode_payload(generation.output)
    response_api = find_response_api(logged_output)
    echoed_fields = logged_output if response_api and response_api.response_echoes_request else {}
    fields = {
        **echoed_fields,
        **generation.settings,
        **as_dict(as_dict(logged_input).get("config")),
        **as_dict(logged_input),
    }
    messages, inline_tools = _extract_messages(logged_input)
    # Among the settings, `system` is the name of the provider.
    system = generation.system or as_dict(logged_input).get("system")
    system = system or get_first_value(fields, "instructions", "system_instruction")
    _assign_call_ids(messages)
    if not any(message["role"] in ("system", "developer") for message in messages):
        messages[:0] = _build_system_messages(system)
    model = generation.model or get_first_string(
        {**fields, **as_dict(logged_output)}, "model", "model_name"
    )
    tools = generation.tools or get_first_value(fields, "tools", "functions") or inline_tools
    request_fields = {
        "model": model,
        "tools": to_chat_tools(tools),
        "max_tokens": int(parse_number(get_first_value(fields, *_MAX_TOKENS_KEYS)) or 0) or None,
        "temperature": parse_number(fields.get("temperature")),
        "response_format": as_dict(fields.get("response_format")) or None,
    }
    request = CHAT_API.replace_messages(get_request_fields(request_fields), messages)
    return request, _build_response(generation, logged_output, model)


def _decode_payload(logged: Any) -> Any:
    """Decode embedded JSON. Langfuse stores even plain text as a JSON string."""
    logged = decode_embedded_json(logged)
    is_quoted = isinstance(logged, str) and logged.startswith('"')
    decoded = decode_embedded_json(f"[{logged}]") if is_quoted else None
    return decoded[0] if isinstance(decoded, list) and len(decoded) == 1 else logged


def _extract_messages(logged_input: Any) -> tuple[list[Json], list[Json]]:
    """Return the messages, and the tool definitions that Langfuse's LangChain handler mixes in."""
    if isinstance(logged_input, dict) and not is_message(logged_input):
        logged_input = decode_embedded_json(
            get_first_value(logged_input, "messages", "input", "contents", "prompt", "prompts")
            or logged_input
        )
    if not isinstance(logged_input, list):
        return to_chat_messages(logged_input), []
    tools = [entry["content"] for entry in logged_input if _is_tool_definition(entry)]
    messages = [entry for entry in logged_input if not _is_tool_definition(entry)]
    return to_chat_messages(messages), tools


def _assign_call_ids(messages: list[Json]) -> None:
    """Pair calls and results by order where their ids are missing or differ.

    Some tracers log an item's id for a call, and the `call_id` for its result.
    """
    pending_calls: list[Json] = []
    for index, message in enumerate(messages):
        if message["role"] == "assistant":
            pending_calls = list(message.get("tool_calls", ()))
        elif message["role"] == "tool" and pending_calls:
            result_id = message["tool_call_id"]
            call = next(
                (call for call in pending_calls if call["id"] == result_id), pending_calls[0]
            )
            pending_calls.remove(call)
            call["id"] = message["tool_call_id"] = result_id or call["id"] or f"call_{index}"


def _is_tool_definition(entry: Any) -> bool:
    if not isinstance(entry, dict) or entry.get("role") != "tool" or entry.get("tool_call_id"):
        return False
    content = entry.get("content")
    return isinstance(content, dict) and ("function" in content or "input_schema" in content)


def _build_system_messages(logged: Any) -> list[Json]:
    fragments = to_chat_messages(logged, "system")
    return [merge_reply_fragments(fragments) | {"role": "system"}] if fragments else []


def _build_response(generation: Generation, logged_output: Any, model: str | None) -> Json | None:
    reply, usage = _extract_reply(logged_output)
    usage = usage or generation.usage
    if generation.error and not reply:
        return {"error": {"message": generation.error}}
    if not reply and not usage:
        return None
    return CHAT_API.build_response([merge_reply_fragments(reply)] if reply else [], model, usage)


def _extract_reply(logged_output: Any) -> tuple[list[Json], Usage | None]:
    """Return the fragments of the reply, and the provider's usage if the output includes it."""
    body, usage = as_dict(logged_output), None
    if api := find_response_api(logged_output):
        texts = [choice.get("text") for choice in as_dict_list(body.get("choices"))[:1]]
        logged_output = api.get_reply_messages(logged_output) or texts
        usage = parse_logged_usage(body.get("usage"))
    elif "generations" in body:
        choice = body["generations"][0]
        choice = choice[0] if isinstance(choice, list) else choice
        logged_output = choice.get("message") or choice.get("text")
        usage = parse_reply_metadata(unwrap_message(as_dict(logged_output))).usage
        usage = usage or parse_logged_usage(
            get_first_value(as_dict(body.get("llm_output")), "token_usage", "usage")
        )
    elif "candidates" in body:
        logged_output = body["candidates"][0]["content"]
    elif isinstance(body.get("messages"), list):
        logged_output = body["messages"]
    messages = to_chat_messages(logged_output, "assistant")
    start = len(messages)
    while start and messages[start - 1]["role"] == "assistant":
        start -= 1
    return messages[start:], usage
