"""Makes one model call, streamed or not, and builds the assistant message from it."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from context_lab.agent.effects import Effects
from context_lab.agent.model_client import ModelClient, create_method_effect
from context_lab.agent.tool_execution import replace_surrogates
from context_lab.core import Json, hash_texts
from context_lab.providers import APIS
from context_lab.providers.detection import DEFAULT_API_NAME

_STREAM_FIELDS = {"stream": True, "stream_options": {"include_usage": True}}
_RESPONSE_ONLY_FIELDS = ("annotations", "audio", "refusal", "parsed", "tool_calls")


@dataclass(frozen=True, slots=True, repr=False)
class ModelReply:
    """A response, and its `message` in the form that later requests send back."""

    message: Json
    response: Json
    finish_reason: str | None

    @property
    def text(self) -> str:
        content = self.message["content"] or ""
        parts = [{"text": content}] if isinstance(content, str) else content
        return "".join(part.get("text", "") for part in parts)


def request_reply(
    client: ModelClient,
    request: Json,
    record_call: Callable[[], Any],
    streamed_chunks: list[str] | None = None,
    prefix: str = "",
) -> Effects[ModelReply]:
    """Send `request` and return the reply.

    If `streamed_chunks` is a list, the text is yielded after `prefix` and appended to that list.
    """
    with client.convert_errors():
        if streamed_chunks is None:
            completion = yield client.create_completion(request, record_call)
            return _parse_reply(_dump_sdk_object(completion), request)
        stream = yield client.create_completion(request | _STREAM_FIELDS, record_call)
        try:
            return _parse_reply((yield from _read_stream(stream, streamed_chunks, prefix)), request)
        finally:
            with suppress(Exception):
                yield create_method_effect(stream.close)


def _read_stream(stream: Any, streamed_chunks: list[str], prefix: str) -> Effects[Json]:
    read_chunk = create_method_effect(
        _read_chunk_async if hasattr(stream, "__anext__") else _read_chunk, stream
    )
    events = []
    while (chunk := (yield read_chunk)) is not None:
        events.append(event := _dump_sdk_object(chunk))
        for choice in event.get("choices") or ():
            if isinstance(text := (choice.get("delta") or {}).get("content"), str) and text:
                streamed_chunks.append(text)
                yield text if len(streamed_chunks) > 1 else prefix + text
    response, is_complete = APIS[DEFAULT_API_NAME].accumulate_stream(events)
    if response is None or not is_complete:
        raise ConnectionError(f"the stream ended after {len(events)} chunks, before the reply did")
    return response


def _read_chunk(stream: Any) -> Any:
    return next(stream, None)


async def _read_chunk_async(stream: Any) -> Any:
    return await anext(stream, None)


def _dump_sdk_object(sdk_object: Any) -> Json:
    if not hasattr(sdk_object, "model_dump"):
        raise ValueError(f"it is not a chat completion but {str(sdk_object)[:80]!r}")
    data: Json = sdk_object.model_dump(exclude_unset=True, warnings=False)
    return data


def _parse_reply(response: Json, request: Json) -> ModelReply:
    if not response.get("choices"):
        raise ValueError(f"it contains no answer ({response.get('error') or 'no choices'})")
    choice = response["choices"][0]
    received = choice.get("message") or {}
    content = received.get("content") or received.get("refusal") or ""
    if isinstance(content, str):
        content = replace_surrogates(content)
    tool_calls = _normalize_tool_calls(received, request)
    message: Json = {"role": "assistant", "content": content or (None if tool_calls else "")}
    # Unknown fields, such as reasoning and signatures, must be sent back with the message.
    message |= {
        key: value
        for key, value in received.items()
        if value and key not in message and key not in _RESPONSE_ONLY_FIELDS
    }
    if tool_calls:
        message["tool_calls"] = tool_calls
    return ModelReply(message, response, choice.get("finish_reason"))


def _normalize_tool_calls(message: Json, request: Json) -> list[Json]:
    """Give each call a unique id and string arguments, which some servers do not."""
    calls: dict[str, Json] = {}
    for index, call in enumerate(message.get("tool_calls") or ()):
        function = call.get("function") or {}
        arguments = function.get("arguments") or "{}"
        text = replace_surrogates(
            arguments if isinstance(arguments, str) else json.dumps(arguments)
        )
        call_id = call.get("id")
        if not call_id or call_id in calls:
            call_id = f"call_{hash_texts(json.dumps(request['messages'][-3:]), str(index), text)}"
        extra_fields = {key: value for key, value in call.items() if value and key != "index"}
        normalized_function = {"name": function.get("name") or "unnamed", "arguments": text}
        calls[call_id] = extra_fields | {
            "id": call_id,
            "type": "function",
            "function": normalized_function,
        }
    return list(calls.values())
