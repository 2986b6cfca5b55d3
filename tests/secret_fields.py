"""Calls of each API with a caller-supplied text in every kind of field."""

import json
import re
import zlib
from base64 import b64decode, b64encode
from collections import defaultdict
from contextlib import suppress

from context_lab.core import Call, Change, Labels


def encode_base64(text):
    return b64encode(text.encode()).decode()


def create_arguments(texts):
    return {
        "id": texts["argument"],
        texts["argument_key"]: [{"body": json.dumps({"note": "\n" + texts["nested_json"]})}],
    }


def create_schema(texts):
    parameter = {"type": "string", "description": texts["schema"], "default": texts["default"]}
    return {"type": "object", "properties": {texts["parameter_name"]: parameter}}


def create_openai_file(texts):
    data_url = "data:text/plain;base64," + encode_base64(texts["base64_document"])
    return {"filename": texts["filename"], "file_data": data_url}


def create_chat_bodies(texts):
    function = {"name": "deploy", "arguments": json.dumps(create_arguments(texts))}
    tool = {"name": "deploy", "description": texts["tool"], "parameters": create_schema(texts)}
    content = [
        {"type": "text", "text": texts["user"]},
        {"type": "file", "file": create_openai_file(texts)},
        {"type": "image_url", "image_url": {"url": "https://example.com/" + texts["url"]}},
    ]
    messages = [
        {"role": "system", "content": texts["system"]},
        {"role": "user", "content": content, "name": texts["speaker"]},
        {
            "role": "assistant",
            "reasoning_content": texts["reasoning"],
            "tool_calls": [{"id": "c1", "type": "function", "function": function}],
        },
        {"role": "tool", "tool_call_id": "c1", "content": texts["result"]},
    ]
    request = {
        "model": "gpt-4o",
        "messages": messages,
        "tools": [{"type": "function", "function": tool}],
        "stop": [texts["stop"]],
    }
    message = {"role": "assistant", "content": texts["reply"], "refusal": texts["refusal"]}
    return request, {"choices": [{"index": 0, "message": message}]}


def create_responses_bodies(texts):
    content = [
        {"type": "input_text", "text": texts["user"]},
        {"type": "input_file", **create_openai_file(texts)},
    ]
    arguments = json.dumps(create_arguments(texts))
    tool = {"name": "deploy", "description": texts["tool"], "parameters": create_schema(texts)}
    request = {
        "model": "gpt-4o",
        "instructions": texts["system"],
        "tools": [{"type": "function", **tool}],
        "prompt": {"id": "pmpt_1", "variables": {"status": texts["variable"]}},
        "input": [
            {"role": "user", "content": content},
            {"type": "reasoning", "summary": [{"type": "summary_text", "text": texts["summary"]}]},
            {"type": "function_call", "call_id": "c1", "name": "deploy", "arguments": arguments},
            {"type": "function_call_output", "call_id": "c1", "output": texts["result"]},
        ],
    }
    reply = [{"type": "output_text", "text": texts["reply"]}]
    return request, {"output": [{"type": "message", "role": "assistant", "content": reply}]}


def create_anthropic_bodies(texts):
    sources = [
        {"type": "text", "media_type": "text/plain", "data": texts["text_document"]},
        {"type": "base64", "media_type": "text/csv", "data": encode_base64(texts["base64_data"])},
    ]
    documents = [{"type": "document", "title": texts["title"], "source": s} for s in sources]
    assistant_content = [
        {"type": "thinking", "thinking": texts["reasoning"], "signature": "c2ln"},
        {"type": "tool_use", "id": "c1", "name": "deploy", "input": create_arguments(texts)},
    ]
    result = {"type": "tool_result", "tool_use_id": "c1", "content": texts["result"]}
    tool = {"name": "deploy", "description": texts["tool"], "input_schema": create_schema(texts)}
    request = {
        "model": "claude-sonnet-4-5",
        "max_tokens": 100,
        "system": [{"type": "text", "text": texts["system"]}],
        "tools": [tool],
        "messages": [
            {"role": "user", "content": [*documents, {"type": "text", "text": texts["user"]}]},
            {"role": "assistant", "content": assistant_content},
            {"role": "user", "content": [result]},
        ],
    }
    return request, {"role": "assistant", "content": [{"type": "text", "text": texts["reply"]}]}


APIS = {
    "openai-chat": create_chat_bodies,
    "openai-responses": create_responses_bodies,
    "anthropic": create_anthropic_bodies,
}


def create_calls(api, texts):
    """Return a successful step and a failed step of one trace."""
    request, response = APIS[api](texts)
    request["metadata"] = {"type": texts["metadata"]}
    labels = Labels(
        trace=texts["trace_label"],
        thread=texts["thread_label"],
        agent=texts["agent_label"],
        user=texts["user_label"],
        source=texts["source_label"],
        settings={"pinned": [texts["pinned"]], "expect": [texts["expect"]]},
        before={**request, "metadata": {"note": texts["before"]}},
        changes=(Change("added", "memory_file", "memory", "user", note=texts["change_note"]),),
        extra={texts["extra_key"]: texts["extra"]},
    )
    name = "input" if api == "openai-responses" else "messages"
    next_request = request | {name: [*request[name], {"role": "user", "content": "Continue."}]}
    error = {"error": {"message": texts["error"]}}
    endpoint = "https://example.com/v1/" + texts["endpoint"]
    return [
        Call(api, request, response, "call-1", 1.7e9, endpoint=endpoint, labels=labels),
        Call(api, next_request, error, "call-2", 1.7e9 + 1, outcome="error", labels=labels),
    ]


def list_fields(api):
    texts = defaultdict(str)
    create_calls(api, texts)
    return sorted(texts)


def decode_output(output):
    """Return `output`, followed by the content of each base64 or deflated payload in it."""
    parts = [output]
    for payload in re.findall(r"[A-Za-z0-9+/]{24,100000}+={0,2}", output):
        with suppress(ValueError):
            data = b64decode(payload)
            with suppress(zlib.error):
                data = zlib.decompress(data)
            parts.append(decode_output(data.decode()))
    return "\n".join(parts)
