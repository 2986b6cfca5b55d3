"""Sample logs in each format, and functions that save and import them."""

import json
from pathlib import Path

from context_lab.importers import read_calls
from context_lab.providers import build_trace
from tests.chats import (
    make_assistant_message,
    make_system_message,
    make_tool_call_message,
    make_tool_result_message,
    make_user_message,
)

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
TOOL = {"type": "function", "function": {"name": "weather", "parameters": SCHEMA}}
CHAT = [
    make_system_message("Be brief."),
    make_user_message("Weather in Tromsø?"),
    make_tool_call_message("c1", "weather", city="Oslo"),
    make_tool_result_message("c1", "rain"),
    make_assistant_message("It rains."),
]
REQUEST = {"model": "gpt-4o", "tools": [TOOL], "messages": CHAT}
# The blocks of the second window of that conversation, in every format.
EXPECTED_SECOND_WINDOW = [
    ("instructions", "Be brief."),
    ("input", "Weather in Tromsø?"),
    ("tool_calls", '{"city":"Oslo"}'),
    ("tool_results", "rain"),
]


def save_log(*records, name="log.jsonl"):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records), encoding="utf-8")
    return path


def read_traces(path, problems=None):
    threads = {}
    for imported_call in read_calls(path, problems):
        threads.setdefault(imported_call.labels.thread, []).append(imported_call)
    return [build_trace(calls, name=calls[0].labels.trace) for calls in threads.values()]


def import_records(*records):
    """Return the traces of a log of `records`, asserting that it has no problems."""
    problems = []
    traces = read_traces(save_log(*records), problems)
    assert problems == []
    return traces


def get_block_texts(window):
    blocks = [
        block for block in window.blocks if block.segment not in ("tools", "unseen") and block.text
    ]
    return [(block.segment, block.text.replace('": "', '":"')) for block in blocks]


def get_tool_names(window):
    return [block.tool for block in window.blocks if block.kind == "tool"]


def get_reported_tokens(trace):
    return [window.reported_tokens for window in trace]


def make_completion(message, tokens=50, **fields):
    usage = {"prompt_tokens": tokens, "completion_tokens": 4}
    return {"object": "chat.completion", "choices": [{"message": message}], "usage": usage} | fields


def make_text_part(content):
    return {"type": "text", "text": content}


def make_tool_use(call_id):
    return {"type": "tool_use", "id": call_id, "name": "weather", "input": {"city": "Oslo"}}


def make_tool_result(call_id, content="rain"):
    return {"type": "tool_result", "tool_use_id": call_id, "content": content}


def make_claude_user(uuid, parent, content, **fields):
    message = {"role": "user", "content": content}
    line = {"type": "user", "sessionId": "s1", "uuid": uuid, "parentUuid": parent}
    return {**line, "timestamp": "2026-01-01T00:00:00Z", "message": message, **fields}


def make_claude_reply(uuid, parent, reply_id, part, tokens=9000, output=5, **fields):
    usage = {"input_tokens": 3, "cache_read_input_tokens": tokens - 3, "output_tokens": output}
    message = {"id": reply_id, "role": "assistant", "model": "claude-sonnet-4-5", "usage": usage}
    return make_claude_user(uuid, parent, None, type="assistant", requestId=f"req_{reply_id}") | {
        "message": {**message, "content": [part]},
        "timestamp": "2026-01-01T00:00:02Z",
        **fields,
    }


CLAUDE_CODE = [
    make_claude_user("u1", None, "Weather in Tromsø?"),
    make_claude_reply("a1", "u1", "m1", make_tool_use("c1")),
    make_claude_user("u2", "a1", [make_tool_result("c1")]),
    make_claude_reply("a2", "u2", "m2", make_text_part("It rains."), 9040),
]


def make_codex_record(kind, second=0, **payload):
    return {"timestamp": f"2026-01-01T00:00:{second:02}Z", "type": kind, "payload": payload}


def make_codex_message(role, content):
    part = {"type": "output_text" if role == "assistant" else "input_text", "text": content}
    return make_codex_record("response_item", type="message", role=role, content=[part])


def make_codex_usage(tokens, total):
    last = {"input_tokens": tokens, "cached_input_tokens": 100, "output_tokens": 5}
    info = {"last_token_usage": last, "total_token_usage": {"total_tokens": total}}
    return make_codex_record("event_msg", type="token_count", info=info)


CODEX_START = [
    make_codex_record("session_meta", id="s1", base_instructions={"text": "Be brief."}),
    make_codex_record("turn_context", model="gpt-5"),
    make_codex_message("user", "Weather in Tromsø?"),
]
CODEX_CALL = make_codex_record(
    "response_item", type="function_call", name="weather", call_id="c1", arguments='{"city":"Oslo"}'
)
CODEX_RESULT = make_codex_record(
    "response_item", type="function_call_output", call_id="c1", output="rain"
)
CODEX = [
    *CODEX_START,
    *(CODEX_CALL, make_codex_usage(900, 905), CODEX_RESULT, make_codex_usage(900, 905)),
    *(make_codex_message("assistant", "It rains."), make_codex_usage(940, 1850)),
]


def make_any_value(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": make_key_values(value)}}
    if isinstance(value, list):
        return {"arrayValue": {"values": [make_any_value(item) for item in value]}}
    return {"intValue": str(value)} if isinstance(value, int) else {"stringValue": value}


def make_key_values(attributes):
    return [{"key": key, "value": make_any_value(value)} for key, value in attributes.items()]


def make_span(number, attributes, parent=None, trace=1, **fields):
    start = (1_750_000_000 + number) * 10**9
    return {
        "traceId": f"{trace:032x}",
        "spanId": f"{number:016x}",
        "parentSpanId": f"{parent:016x}" if parent else "",
        "name": "chat",
        "startTimeUnixNano": str(start),
        "endTimeUnixNano": str(start + 5 * 10**8),
        "attributes": make_key_values(attributes),
        **fields,
    }


def make_otlp_export(*spans):
    return {
        "resourceSpans": [{"resource": {}, "scopeSpans": [{"scope": {}, "spans": list(spans)}]}]
    }


def make_genai_message(role, *contents):
    message_parts = [
        {"type": "text", "content": part} if isinstance(part, str) else part for part in contents
    ]
    return {"role": role, "parts": message_parts}


USAGE = {
    "gen_ai.operation.name": "chat",
    "gen_ai.request.model": "gpt-4o",
    "gen_ai.usage.input_tokens": 90,
    "gen_ai.usage.cache_read.input_tokens": 64,
    "gen_ai.usage.output_tokens": 4,
}
TOOL_CALL_PART = {"type": "tool_call", "id": "c1", "name": "weather", "arguments": {"city": "Oslo"}}
PARTS = [
    make_genai_message("user", "Weather in Tromsø?"),
    make_genai_message("assistant", TOOL_CALL_PART),
    make_genai_message("tool", {"type": "tool_call_response", "id": "c1", "response": "rain"}),
]
GENAI = {
    **USAGE,
    "gen_ai.system_instructions": json.dumps([{"type": "text", "content": "Be brief."}]),
    "gen_ai.input.messages": json.dumps(PARTS),
    "gen_ai.output.messages": json.dumps([make_genai_message("assistant", "It rains.")]),
    "gen_ai.tool.definitions": json.dumps([{"type": "function", **TOOL["function"]}]),
}


def make_har_entry(
    request, body, url="https://api.openai.com/v1/chat/completions", status=200, **content_fields
):
    return {
        "startedDateTime": "2026-01-01T00:00:00.000Z",
        "time": 1500,
        "request": {"method": "POST", "url": url, "postData": {"text": json.dumps(request)}},
        "response": {"status": status, "content": {"text": body, **content_fields}},
    }


def make_har(*entries):
    return {"log": {"version": "1.2", "pages": [], "entries": list(entries)}}


def make_trajectory(*steps, **fields):
    agent = {"name": "helper", "model_name": "gpt-4o", "tool_definitions": [TOOL]}
    numbered = [{"step_id": index + 1, **step} for index, step in enumerate(steps)]
    header = {"schema_version": "ATIF-v1.7", "session_id": "s1", "agent": agent}
    return {**header, "steps": numbered, **fields}


ATIF_STEPS = [
    {"source": "system", "message": "Be brief."},
    {"source": "user", "message": "Weather in Tromsø?"},
    {
        "source": "agent",
        "message": "",
        "tool_calls": [
            {"tool_call_id": "c1", "function_name": "weather", "arguments": {"city": "Oslo"}}
        ],
        "observation": {"results": [{"content": "rain"}]},
        "metrics": {"prompt_tokens": 60, "completion_tokens": 9},
    },
    {
        "source": "agent",
        "message": [make_text_part("It rains.")],
        "metrics": {"prompt_tokens": 90, "cached_tokens": 64, "completion_tokens": 4},
    },
]
OBSERVATION = {
    "id": "o1",
    "traceId": "t1",
    "type": "GENERATION",
    "startTime": "2026-01-01T00:00:00Z",
    "model": "gpt-4o",
    "input": {"messages": CHAT[:4], "tools": [TOOL]},
    "output": CHAT[4],
    "usageDetails": {"input": 26, "input_cached_tokens": 64, "output": 4, "total": 94},
}
MODEL_EVENT = {
    "event": "model",
    "model": "openai/gpt-4o",
    "timestamp": "2026-01-01T00:00:00+01:00",
    "input": [
        make_system_message("attachment://k"),
        CHAT[1],
        {
            **make_assistant_message(""),
            "tool_calls": [{"id": "c1", "function": "weather", "arguments": {"city": "Oslo"}}],
        },
        CHAT[3],
    ],
    "tools": [TOOL["function"]],
    "output": {
        "choices": [{"message": CHAT[4]}],
        "usage": {
            "input_tokens": 26,
            "input_tokens_cache_read": 64,
            "output_tokens": 4,
            "total_tokens": 94,
        },
    },
}
SAMPLE = {"id": 1, "epoch": 1, "target": "", "messages": [], "events": [MODEL_EVENT]}
SAMPLE["attachments"] = {"k": "Be brief."}

SECOND_REQUEST = {**REQUEST, "messages": CHAT[:4]}
LOGS = {
    "requests": [REQUEST, {**REQUEST, "messages": CHAT[:2]}],
    "message list": [CHAT],
    "call log": [{"request": SECOND_REQUEST, "response": make_completion(CHAT[4])}],
    "batch": [
        {"custom_id": "a", "url": "/v1/chat/completions", "body": SECOND_REQUEST},
        {"custom_id": "a", "response": {"status_code": 200, "body": make_completion(CHAT[4])}},
    ],
    "claude code": CLAUDE_CODE,
    "codex": CODEX,
    "spans": [make_otlp_export(make_span(1, GENAI))],
    "har": [make_har(make_har_entry(SECOND_REQUEST, json.dumps(make_completion(CHAT[4]))))],
    "atif": [make_trajectory(*ATIF_STEPS)],
    "langfuse": [{"data": [OBSERVATION]}],
    "runs": [
        {
            "id": "r",
            "run_type": "llm",
            "inputs": SECOND_REQUEST,
            "outputs": make_completion(CHAT[4]),
        }
    ],
    "inspect": [{"eval": {}, "plan": {}, "samples": [SAMPLE]}],
}
