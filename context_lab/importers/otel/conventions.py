"""Parses a model call from OpenTelemetry GenAI and OpenInference attributes and events."""

import re
from typing import Any, Literal

from context_lab.core import Json
from context_lab.importers.normalize.dotted_keys import get_unflattened, unflatten_keys
from context_lab.importers.normalize.payloads import Generation
from context_lab.importers.normalize.usage import parse_logged_usage
from context_lab.importers.normalize.values import (
    as_dict,
    as_dict_list,
    decode_embedded_json,
    get_first_string,
    get_first_value,
)

# "model" is one model call. "agent" is an agent run, whose usage may be the sum of the model spans
# under it.
type SpanKind = Literal["model", "agent", "other"]

ATTRIBUTE_PREFIXES = ("gen_ai.", "llm.", "ai.", "openinference.")
_OPERATION_KEYS = (
    "openinference.span.kind",
    "langfuse.observation.type",
    "langsmith.span.kind",
    "ai.operationId",
    "llm.request.type",
    "gen_ai.operation.name",
    "traceloop.span.kind",
)
_MODEL_OPERATIONS = (
    "llm",
    "chat",
    "generation",
    "completion",
    "text_completion",
    "generate_content",
    "response",
    "responses",
    "acompletion",
    "chat.completions",
    "dogenerate",
    "dostream",
)
_NON_MODEL_OPERATION = re.compile(
    "tool|chain|retriev|rerank|workflow|task|guardrail|eval|agent|prompt"
)
_INPUT_KEYS = ("gen_ai.input.messages", "llm.input_messages", "gen_ai.prompt", "ai.prompt.messages")
_FALLBACK_INPUT_KEYS = (
    "langfuse.observation.input",
    "gen_ai.request.messages",
    "llm.prompts",
    "gcp.vertex.agent.llm_request",
)
_OUTPUT_KEYS = (
    "gen_ai.output.messages",
    "llm.output_messages",
    "gen_ai.completion",
    "gcp.vertex.agent.llm_response",
)
_TOOL_KEYS = (
    "gen_ai.tool.definitions",
    "llm.tools",
    "llm.request.functions",
    "ai.prompt.tools",
    "gen_ai.request.tools",
    "gen_ai.request.available_tools",
)
_MODEL_KEYS = (
    "gen_ai.response.model",
    "llm.model_name",
    "gen_ai.request.model",
    "ai.model.id",
    "langfuse.observation.model.name",
)
_USAGE_PREFIXES = ("ai.usage.", "llm.usage.", "llm.token_count.", "gen_ai.usage.")
_CONVERSATION_ID_KEYS = (
    "gen_ai.conversation.id",
    "session.id",
    "langfuse.session.id",
    "traceloop.association.properties.thread_id",
    "traceloop.association.properties.session_id",
)


def classify_span(fields: Json) -> SpanKind:
    """Return whether the span is a model call, an agent run or another operation."""
    operations = [
        str(fields[key]).lower().rpartition(".")[2] for key in _OPERATION_KEYS if key in fields
    ]
    if any(operation in ("agent", "invoke_agent") for operation in operations):
        return "agent"
    if any("embed" in operation for operation in operations):
        return "other"
    if any(operation in _MODEL_OPERATIONS for operation in operations):
        return "model"
    if _NON_MODEL_OPERATION.search(" ".join(operations)):
        return "other"
    has_model_attributes = any(key.startswith(_INPUT_KEYS + _USAGE_PREFIXES) for key in fields)
    return "model" if has_model_attributes else "other"


def has_text(fields: Json, events: list[Json]) -> bool:
    """Return whether the span includes message content."""
    has_genai_event = any(event["event.name"].startswith("gen_ai.") for event in events)
    return has_genai_event or any(key.startswith((*_INPUT_KEYS, "input.value")) for key in fields)


def get_conversation_id(fields: Json) -> str | None:
    conversation_id = get_first_string(fields, *_CONVERSATION_ID_KEYS)
    return conversation_id or get_first_string(as_dict(fields.get("metadata")), "thread_id")


def parse_generation(fields: Json, events: list[Json], error: str | None = None) -> Generation:
    """Return the model call that the span attributes `fields` and `events` describe."""
    events = events + as_dict_list(fields.get("events"))
    for event in events:
        fields = {
            **{key: value for key, value in event.items() if key.startswith(ATTRIBUTE_PREFIXES)},
            **fields,
        }
    event_messages, event_reply = _parse_message_events(events)
    logged_input = (
        _get_raw_request(fields)
        or _find_attribute(fields, *_INPUT_KEYS)
        or event_messages
        or _find_attribute(fields, *_FALLBACK_INPUT_KEYS, "input.value")
    )
    output = _find_attribute(fields, *_OUTPUT_KEYS) or event_reply
    counts = {
        key.removeprefix(prefix): value
        for prefix in _USAGE_PREFIXES
        for key, value in fields.items()
        if key.startswith(prefix)
    }
    counts = counts or as_dict(fields.get("langfuse.observation.usage_details"))
    settings = as_dict(get_unflattened(fields, "gen_ai.request"))
    return Generation(
        input=logged_input,
        output=output or _get_fallback_output(fields),
        system=get_first_value(fields, "gen_ai.system_instructions", "gen_ai.system.instructions"),
        tools=_find_attribute(fields, *_TOOL_KEYS) or _get_pydantic_ai_tools(fields),
        model=get_first_string(fields, *_MODEL_KEYS),
        settings=settings | as_dict(fields.get("llm.invocation_parameters")),
        usage=parse_logged_usage(counts, input_includes_cache=True),
        error=error,
    )


def _get_raw_request(fields: Json) -> Json | None:
    """Return the whole request if the attribute `input.value` contains it, or else None.

    It is preferred to the per-message attributes, which exporters truncate at 128 per span.
    """
    request = as_dict(fields.get("input.value"))
    return request if "model" in request and isinstance(request.get("messages"), list) else None


def _find_attribute(fields: Json, *names: str) -> Any:
    for name in names:
        value = get_unflattened(fields, name)
        # Keys such as `gen_ai.prompt.name` describe a prompt, and are no part of it.
        value = value if isinstance(value, list) else decode_embedded_json(fields.get(name))
        if value:
            return unflatten_keys(value) if name.startswith("llm.") else value
    return None


def _parse_message_events(events: list[Json]) -> tuple[list[Json], list[Json]]:
    """Return the messages and the reply, one per event; nothing if content capture was off."""
    messages, replies = [], []
    for event in events:
        name = str(event.get("event.name")).split(".")
        if name[0] == "gen_ai" and name[-1] == "message" and len(name) == 3:
            messages.append({**event, "role": name[1]})
        elif name == ["gen_ai", "choice"]:
            message = get_unflattened(event, "message")
            message = message if isinstance(message, dict) else {"content": event.get("message")}
            replies.append({"tool_calls": event.get("tool_calls"), **message, "role": "assistant"})
    has_content = any(get_first_value(message, "content", "tool_calls") for message in messages)
    return (messages, replies[:1]) if has_content else ([], [])


def _get_fallback_output(fields: Json) -> Any:
    text = get_first_value(fields, "ai.response.text")
    calls = get_first_value(fields, "ai.response.toolCalls")
    if text or calls:
        return {"role": "assistant", "content": text, "tool_calls": calls}
    return get_first_value(
        fields, "langfuse.observation.output", "output.value", "gen_ai.response.text"
    )


def _get_pydantic_ai_tools(fields: Json) -> list[Json]:
    parameters = as_dict(fields.get("model_request_parameters"))
    function_tools = as_dict_list(parameters.get("function_tools"))
    return function_tools + as_dict_list(parameters.get("output_tools"))
