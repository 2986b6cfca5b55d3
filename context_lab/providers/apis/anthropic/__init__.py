"""Anthropic's Messages API."""

import os
from collections.abc import Collection, Sequence
from typing import Any

from context_lab.core import Action, BlockKind, Json, Message, Usage, Window
from context_lab.core.block import JsonPath
from context_lab.core.turns import is_tool_result
from context_lab.errors import ModelError
from context_lab.providers.api import Api, ProviderEdit, ToolResults
from context_lab.providers.apis.anthropic.conversion import convert_to_anthropic, create_result_part
from context_lab.providers.apis.anthropic.stream import AnthropicStreamAccumulator
from context_lab.providers.conversion import split_instructions
from context_lab.providers.parts import (
    PROVIDER_COMPACTION,
    MessagePart,
    create_format_part,
    create_tool_part,
    has_roles,
    is_list,
    iter_objects,
    serialize_arguments,
)
from context_lab.providers.usage_fields import (
    format_anthropic_usage,
    parse_anthropic_usage,
    parse_openai_usage,
)

# `max_tokens` of the calls that Context Lab makes itself, such as for summaries.
DEFAULT_SIDE_CALL_TOKENS = 2000
MAX_SIDE_CALL_TOKENS = 8000
# Content part types that identify a request as this API's.
DISTINCTIVE_PART_TYPES = (
    "tool_use",
    "tool_result",
    "thinking",
    "redacted_thinking",
    "image",
    "document",
)
# The block kinds that each context edit removes. Keys omit the type's date suffix.
CLEARED_KINDS_BY_EDIT_TYPE = {
    "clear_tool_uses": ("result", "image", "file"),
    "clear_thinking": ("reasoning",),
}
# Vertex AI and Bedrock have the model in the URL path, before one of these.
_HOSTED_PATH_SUFFIXES = (":rawPredict", ":streamRawPredict", "/invoke")


class AnthropicApi(Api):
    """The rules of the Messages API, in which tool results are parts of a user message."""

    name = "anthropic"
    path_suffix = "/messages"
    sdk_path = "/v1/messages"
    uses_openai_sdk = False
    stream_accumulator = AnthropicStreamAccumulator
    messages_key = "messages"
    header_keys = ("system", "tools", "tool_choice", "output_config", "output_format", "thinking")
    output_limit_keys = ("max_tokens",)
    output_schema_paths = (("output_config", "format"), ("output_format",))
    instructions_key = "system"
    requires_user_message_first = True
    accepts_chat_text_messages = False
    default_model_family = "claude3"

    def is_model_request(self, body: Json) -> bool:
        messages = body.get("messages")
        has_output_limit = "max_tokens" in body and is_list(messages)
        return isinstance(body.get("model"), str) and (has_output_limit or has_roles(messages))

    def matches_request(self, request: Json) -> bool:
        if "messages" not in request:
            return False
        if "system" in request:
            return True
        for tool in iter_objects(request.get("tools")):
            if "input_schema" in tool:
                return True
        messages = list(iter_objects(request["messages"]))
        for message in messages:
            if isinstance(content := message.get("content"), list) and any(
                part.get("type") in DISTINCTIVE_PART_TYPES for part in iter_objects(content)
            ):
                return True
        if "max_tokens" not in request or (messages and messages[0].get("role") == "system"):
            return False
        return self.serves_model(str(request.get("model")))

    def matches_response(self, body: Json) -> bool:
        is_message = body.get("type") == "message" and isinstance(body.get("content"), list)
        return is_message and ("stop_reason" in body or "usage" in body)

    def matches_stream(self, text: str) -> bool:
        return "message_start" in text[:99]  # the type of the first event

    def has_tool_syntax(self, raw: Json) -> bool:
        parts = iter_objects(raw.get("content"))
        return any(part.get("type") in ("tool_use", "tool_result") for part in parts)

    def parse_hosted_request(self, path: str, body: Json) -> Json | None:
        if not path.endswith(_HOSTED_PATH_SUFFIXES) or "anthropic_version" not in body:
            return None
        model = path.removesuffix("/invoke").rsplit("/", 1)[-1].rsplit(":", 1)[0]
        return {"model": model, **body}

    def matches_client(self, client: Any) -> bool:
        return not super().matches_client(client)

    def serves_model(self, model: str) -> bool:
        return not super().serves_model(model)

    def get_role(self, raw: Json) -> str:
        content = raw.get("content")
        if isinstance(content, list) and content and all(map(_is_result_part, content)):
            return "tool"
        return super().get_role(raw)

    def parse_message_parts(self, raw: Json) -> list[MessagePart]:
        return self.parse_content(raw.get("content"), ("content",))

    def parse_content_item(
        self, item: Any, path: JsonPath, kind: BlockKind, tool: str | None, call_id: str | None
    ) -> list[MessagePart]:
        match item.get("type") if isinstance(item, dict) else None:
            case "tool_use":
                text, name = serialize_arguments(item.get("input")), item.get("name")
                return [MessagePart("call", text, (*path, "input"), name, item.get("id"))]
            case "tool_result":
                content, call_id = item.get("content") or "", item.get("tool_use_id")
                return self.parse_content(content, (*path, "content"), "result", call_id=call_id)
            case "thinking" | "redacted_thinking":
                # Stored block hashes depend on this key.
                data = {"sealed": item.get("signature") or item.get("data") or ""}
                text = item.get("thinking") or ""
                return [MessagePart("reasoning", text, (*path, "thinking"), data=data)]
            case "document" if (item.get("source") or {}).get("type") == "text":
                content = item["source"]["data"]
                return self.parse_content(content, (*path, "source", "data"), kind, tool, call_id)
            case "compaction":
                return [MessagePart("other", item.get("content") or "", path, PROVIDER_COMPACTION)]
        return super().parse_content_item(item, path, kind, tool, call_id)

    def parse_header_parts(self, request: Json) -> list[MessagePart]:
        parts = [create_tool_part(tool, tool) for tool in request.get("tools") or ()]
        parts += self.parse_content(request.get("system") or None, ("system",))
        output_config = request.get("output_config") or {}
        output_format = output_config.get("format") or request.get("output_format")
        if isinstance(output_format, dict):
            parts.append(create_format_part(output_format))
        return parts

    def convert_window(self, window: Window, output_limit: int | None) -> Json:
        return convert_to_anthropic(window, output_limit)

    def create_tool_result(self, call_id: str | None, tool: str | None, text: str) -> Json:
        return {"role": "user", "content": [create_result_part(call_id, text)]}

    def create_tool_results(self, results: ToolResults) -> list[Json]:
        parts = [create_result_part(call.call_id, text) for call, text in results]
        return [{"role": "user", "content": parts}]

    def ends_tool_round(self, message: Message) -> bool:
        return True  # all results must be in the message that follows the calls

    def repair_tool_results(
        self, message: Message, missing: ToolResults, orphan_ids: Collection[str | None]
    ) -> tuple[list[Json], Json | None]:
        if not any(map(is_tool_result, message.blocks)):
            return self.create_tool_results(missing), message.raw
        parts = [create_result_part(call.call_id, text) for call, text in missing]
        parts += [
            part for part in message.raw["content"] if part.get("tool_use_id", "") not in orphan_ids
        ]
        return [], {**message.raw, "content": parts} if parts else None

    def allow_missing_reasoning(self, request: Json) -> Json:
        # With thinking enabled, the last tool calls must be preceded by their thinking.
        return {key: value for key, value in request.items() if key != "thinking"}

    def get_reply_messages(self, response: Json) -> list[Json]:
        content = response.get("content")
        return [{"role": "assistant", "content": content}] if content else []

    def parse_provider_edits(self, response: Json) -> list[ProviderEdit]:
        applied_edits = (response.get("context_management") or {}).get("applied_edits")
        edits = []
        for edit in iter_objects(applied_edits):
            kinds = CLEARED_KINDS_BY_EDIT_TYPE.get(str(edit.get("type")).rpartition("_")[0])
            tokens = edit.get("cleared_input_tokens")
            action: Action = "dropped" if kinds else "summarised"
            edits.append(ProviderEdit(action, kinds, tokens if isinstance(tokens, int) else None))
        part_types = (part.get("type") for part in iter_objects(response.get("content")))
        if PROVIDER_COMPACTION in part_types:
            edits.append(ProviderEdit("summarised", None))
        return edits

    def _parse_usage_fields(self, fields: Json) -> Usage:
        if "prompt_tokens" in fields:  # written by a gateway or a log
            return parse_openai_usage(fields)
        return parse_anthropic_usage(fields)

    def format_usage(self, usage: Usage) -> Json:
        return format_anthropic_usage(usage)

    def _wrap_reply(self, reply: Sequence[Json]) -> Json:
        content = reply[0].get("content") if reply else []
        parts = [self.create_text_part(content)] if isinstance(content, str) else content
        return {"type": "message", "role": "assistant", "content": parts}

    def create_client(self) -> Any:
        try:
            import anthropic
        except ImportError:
            raise ModelError("This call needs Anthropic's SDK: pip install anthropic.") from None
        return anthropic.Anthropic()

    def validate_credentials(self) -> None:
        if not os.environ.get("ANTHROPIC_API_KEY") and not os.environ.get("ANTHROPIC_AUTH_TOKEN"):
            raise ModelError("This call needs a key: set ANTHROPIC_API_KEY, or pass client=.")

    def send_chat_request(self, client: Any, request: Json) -> Any:
        system, messages = split_instructions(request)
        limit = min(request.get("max_tokens") or DEFAULT_SIDE_CALL_TOKENS, MAX_SIDE_CALL_TOKENS)
        return client.messages.create(
            model=request["model"], system=system, messages=messages, max_tokens=limit
        )

    def get_sdk_response_text(self, response: Any) -> str:
        return "".join(getattr(part, "text", "") for part in response.content)


def _is_result_part(item: Any) -> bool:
    return isinstance(item, dict) and item.get("type") == "tool_result"


API = AnthropicApi()
