"""OpenAI's Responses API."""

from collections.abc import Sequence
from typing import Any

from context_lab.core import Block, Json, Message, Usage
from context_lab.providers.api import Api
from context_lab.providers.apis.responses.stream import ResponsesStreamAccumulator
from context_lab.providers.conversion import split_instructions
from context_lab.providers.parts import (
    PROVIDER_COMPACTION,
    MessagePart,
    create_format_part,
    create_opaque_part,
    create_tool_part,
    dump_strict_json,
    serialize_arguments,
)
from context_lab.providers.usage_fields import format_openai_usage

_INPUT_KEYS = ("input", "instructions", "previous_response_id", "conversation")
_ARGUMENT_KEYS = ("input", "action", "actions", "operation")  # of calls that are not functions
_OUTPUT_TYPES_WITH_CONTENT = ("function_call_output", "custom_tool_call_output")


class ResponsesApi(Api):
    """The rules of the Responses API, in which a message is called an item."""

    name = "openai-responses"
    path_suffix = sdk_path = "/responses"
    stream_accumulator = ResponsesStreamAccumulator
    messages_key = "input"
    header_keys = ("instructions", "tools", "text", "tool_choice")
    output_limit_keys = ("max_output_tokens",)
    output_schema_paths = (("text", "format"),)
    instructions_key = "instructions"
    chain_keys = ("previous_response_id", "conversation")
    has_multi_item_replies = True
    response_echoes_request = True
    framing_name = "responses"

    def is_model_request(self, body: Json) -> bool:
        if isinstance(body.get("prompt"), dict) and "id" in body["prompt"]:
            return True  # a stored prompt includes the model
        return isinstance(body.get("model"), str) and not body.keys().isdisjoint(_INPUT_KEYS)

    def matches_request(self, request: Json) -> bool:
        if "messages" in request:
            return False
        return isinstance(request.get("prompt"), dict) or not request.keys().isdisjoint(_INPUT_KEYS)

    def matches_response(self, body: Json) -> bool:
        has_output = isinstance(body.get("output"), list)
        return has_output and (body.get("object") == "response" or "usage" in body)

    def get_messages(self, request: Json) -> Sequence[Json]:
        request_input = request.get("input")
        if request_input is None:
            return []
        if isinstance(request_input, str):
            return [self.create_message("user", request_input)]
        return super().get_messages(request)

    def get_role(self, raw: Json) -> str:
        item_type = _get_item_type(raw)
        if item_type == "message":
            return super().get_role(raw)
        return "tool" if item_type.endswith(("_output", "_response")) else "assistant"

    def get_chain_id(self, request: Json) -> str | None:
        previous_id = request.get("previous_response_id")
        return previous_id if isinstance(previous_id, str) else _get_conversation_id(request)

    def is_editable(self, message: Message, block: Block) -> bool:
        if block.path == ("output",):
            return not isinstance(message.raw.get("output"), dict)
        return super().is_editable(message, block)

    def parse_tool_choice(self, request: Json) -> tuple[bool, str | None]:
        is_forced, name = super().parse_tool_choice(request)
        tools = request.get("tools") or []
        return is_forced, name or (tools[0].get("name") if is_forced and len(tools) == 1 else None)

    def parse_message_parts(self, raw: Json) -> list[MessagePart]:
        item_type, call_id = _get_item_type(raw), raw.get("call_id")
        if item_type == "message":
            return self.parse_content(raw.get("content"), ("content",))
        if item_type == "reasoning":
            return [_parse_reasoning(raw)]
        if item_type == "image_generation_call":
            return [MessagePart("image", "[image]", data={"data": raw.get("result")})]
        if not call_id or raw.get("execution") == "server":
            tool = PROVIDER_COMPACTION if item_type.startswith(PROVIDER_COMPACTION) else None
            return [create_opaque_part(raw, tool=tool)]
        if item_type.endswith("_output"):
            return self._parse_tool_output(raw, item_type, call_id)
        key = next((key for key in _ARGUMENT_KEYS if key in raw), "arguments")
        name = raw.get("name") or item_type.removesuffix("_call")
        return [MessagePart("call", serialize_arguments(raw.get(key)), (key,), name, call_id)]

    def _parse_tool_output(self, raw: Json, item_type: str, call_id: str) -> list[MessagePart]:
        key = "tools" if "tools" in raw else "output"
        output = raw.get(key) or ""
        if isinstance(output, dict) and "image_url" in output:
            return self.parse_content_item(output, (), "result", None, call_id)
        if isinstance(output, list) and item_type not in _OUTPUT_TYPES_WITH_CONTENT:
            return [MessagePart("result", dump_strict_json(output), call_id=call_id)]
        return self.parse_content(output, (key,), "result", call_id=call_id)

    def parse_header_parts(self, request: Json) -> list[MessagePart]:
        parts = self.parse_content(request.get("instructions") or None, ("instructions",))
        parts += [create_tool_part(tool, tool) for tool in request.get("tools") or ()]
        output_format = (request.get("text") or {}).get("format") or {}
        if output_format.get("schema"):
            parts.append(create_format_part(output_format))
        return parts

    def create_text_part(self, text: str) -> Json:
        return {"type": "input_text", "text": text}

    def create_tool_result(self, call_id: str | None, tool: str | None, text: str) -> Json:
        return {"type": "function_call_output", "call_id": call_id, "output": text}

    def detach_from_reasoning(self, raw: Json) -> Json:
        # The provider requires the reasoning item that it stored with an item's id.
        return {key: value for key, value in raw.items() if key != "id"}

    def get_reply_messages(self, response: Json) -> list[Json]:
        return list(response.get("output") or ())

    def get_continuation_ids(self, request: Json, response: Json | None) -> list[str]:
        chain_ids = (response and response.get("id"), _get_conversation_id(request))
        return [chain_id for chain_id in chain_ids if chain_id and isinstance(chain_id, str)]

    def format_usage(self, usage: Usage) -> Json:
        return format_openai_usage(usage, "input_tokens", "output_tokens")

    def _wrap_reply(self, reply: Sequence[Json]) -> Json:
        return {"object": "response", "output": list(reply)}

    def send_chat_request(self, client: Any, request: Json) -> Any:
        instructions, messages = split_instructions(request)
        return client.responses.create(
            model=request["model"], instructions=instructions, input=messages, store=False
        )

    def get_sdk_response_text(self, response: Any) -> str:
        return str(response.output_text)


def _get_item_type(raw: Json) -> str:
    is_reference = "id" in raw and "role" not in raw
    return raw.get("type") or ("item_reference" if is_reference else "message")


def _get_conversation_id(request: Json) -> str | None:
    """Return the id in the request's `conversation` field, which is a string or an object."""
    conversation = request.get("conversation")
    conversation_id = conversation.get("id") if isinstance(conversation, dict) else conversation
    return conversation_id if isinstance(conversation_id, str) else None


def _parse_reasoning(raw: Json) -> MessagePart:
    text_parts = [*(raw.get("summary") or ()), *(raw.get("content") or ())]
    text = "\n".join(part.get("text", "") for part in text_parts)
    # Stored block hashes depend on these keys.
    data = {"sealed": raw.get("encrypted_content") or "", "id": raw.get("id")}
    return MessagePart("reasoning", text, data=data)


API = ResponsesApi()
