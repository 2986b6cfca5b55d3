"""The Chat Completions API of OpenAI and of compatible servers."""

import re
from collections.abc import Sequence
from typing import Any

from context_lab.core import Json, Usage, Window
from context_lab.core.block import JsonPath
from context_lab.providers.api import Api
from context_lab.providers.apis.chat.conversion import convert_to_chat
from context_lab.providers.apis.chat.stream import ChatStreamAccumulator
from context_lab.providers.parts import (
    MessagePart,
    create_format_part,
    create_tool_part,
    has_roles,
    is_list,
    iter_objects,
    serialize_arguments,
)
from context_lab.providers.usage_fields import format_openai_usage

_REASONING_MODEL_PATTERN = re.compile(r"(?:^|/)(?:o\d|gpt-[5-9])")


class ChatCompletionsApi(Api):
    """The rules of the Chat Completions API."""

    name = "openai-chat"
    path_suffix = sdk_path = "/chat/completions"
    stream_accumulator = ChatStreamAccumulator
    messages_key = "messages"
    header_keys = ("tools", "functions", "response_format", "tool_choice", "function_call")
    output_limit_keys = ("max_completion_tokens", "max_tokens")
    output_schema_paths = (("response_format",),)
    header_follows_system_message = True

    def is_model_request(self, body: Json) -> bool:
        # Azure has the model in the URL path, and llama.cpp does not require one.
        messages = body.get("messages")
        return has_roles(messages) or ("model" in body and is_list(messages))

    def matches_request(self, request: Json) -> bool:
        if "system" in request or "messages" not in request:
            return False
        for tool in iter_objects(request.get("tools")):
            if "function" in tool or "input_schema" in tool:
                return "function" in tool
        for raw in iter_objects(request["messages"]):
            if raw.get("role") in ("tool", "function", "developer") or raw.get("tool_calls"):
                return True
        return False

    def has_tool_syntax(self, raw: Json) -> bool:
        return raw.get("role") == "tool" or bool(raw.get("tool_calls"))

    def matches_response(self, body: Json) -> bool:
        return isinstance(body.get("choices"), list)

    def parse_message_parts(self, raw: Json) -> list[MessagePart]:
        if self.get_role(raw) == "tool":
            tool, call_id = raw.get("name"), raw.get("tool_call_id")
            return self.parse_content(
                raw.get("content") or "", ("content",), "result", tool, call_id
            )
        if len(raw) == 2 and "content" in raw:  # the common case: only a role and content
            return self.parse_content(raw["content"] or None, ("content",))
        parts = []
        for key in ("reasoning_content", "reasoning"):
            if raw.get(key) and isinstance(raw[key], str):
                parts.append(MessagePart("reasoning", raw[key], (key,)))
                break
        for key in ("content", "refusal"):
            if raw.get(key):
                parts += self.parse_content(raw[key], (key,))
        for index, call in enumerate(raw.get("tool_calls") or ()):
            key = "custom" if call.get("custom") else "function"
            parts.append(_parse_tool_call(call[key], ("tool_calls", index, key), call.get("id")))
        if raw.get("function_call"):
            parts.append(_parse_tool_call(raw["function_call"], ("function_call",), None))
        return parts

    def parse_header_parts(self, request: Json) -> list[MessagePart]:
        tools = [*(request.get("tools") or ()), *(request.get("functions") or ())]
        parts = [
            create_tool_part(tool, tool.get("function") or tool.get("custom") or tool)
            for tool in tools
        ]
        response_format = request.get("response_format")
        if isinstance(response_format, dict) and (schema := response_format.get("json_schema")):
            parts.append(create_format_part(schema))
        return parts

    def convert_window(self, window: Window, output_limit: int | None) -> Json:
        return convert_to_chat(window, output_limit)

    def create_tool_result(self, call_id: str | None, tool: str | None, text: str) -> Json:
        if call_id is None:  # the legacy `function_call` has no id
            return {"role": "function", "name": tool, "content": text}
        return {"role": "tool", "tool_call_id": call_id, "content": text}

    def get_reply_messages(self, response: Json) -> list[Json]:
        choices = response.get("choices") or ()
        return [
            {"role": "assistant", **choice["message"]}
            for choice in choices[:1]
            if choice.get("message")
        ]

    def format_usage(self, usage: Usage) -> Json:
        return format_openai_usage(usage, "prompt_tokens", "completion_tokens")

    def _wrap_reply(self, reply: Sequence[Json]) -> Json:
        choices = [{"index": index, "message": message} for index, message in enumerate(reply)]
        return {"object": "chat.completion", "choices": choices}

    def send_chat_request(self, client: Any, request: Json) -> Any:
        if _REASONING_MODEL_PATTERN.search(str(request["model"])):
            # The limit would also cover the reasoning, and could leave no tokens for the answer.
            request = {key: value for key, value in request.items() if key != "max_tokens"}
        return client.chat.completions.create(**request)

    def get_sdk_response_text(self, response: Any) -> str:
        return str(response.choices[0].message.content or "")


def _parse_tool_call(function: Json, path: JsonPath, call_id: str | None) -> MessagePart:
    key = "input" if "input" in function else "arguments"
    text = serialize_arguments(function.get(key))
    return MessagePart("call", text, (*path, key), function.get("name"), call_id)


API = ChatCompletionsApi()
