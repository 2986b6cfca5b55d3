"""A scripted loopback server that stands in for a paid provider, in all three APIs.

server.script("Hello", Reply(calls=[("lookup", {"id": 1})]), Reply(status=429))
server.respond = lambda request: "..."     # once the script has run out
server.openai().chat.completions.create(...)
server.requests[-1]                        # the body that arrived
"""

import gzip
import itertools
import json
import sys
import threading
import time
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from context_lab.providers import measure
from context_lab.providers.routing import match_api_path

API_KEY = "sk-test-0123456789abcdefghijklmnopqrstuvwxyz"


@dataclass
class Reply:
    """A scripted response."""

    text: str | None = None
    calls: list = field(default_factory=list)  # (name, arguments as a dict or as raw text)
    input_tokens: int | None = None  # by default, what Context Lab counts
    cached_tokens: int = 0
    status: int = 200
    body: dict | str | None = None  # sent verbatim: a dict as JSON, a string as an event stream
    headers: dict = field(default_factory=dict)
    delay: float = 0.0
    cut_after: int | None = None  # drop the connection after this many events
    gzip: bool = False


def serialize_arguments(value):
    return value if isinstance(value, str) else json.dumps(value)


def split_in_half(text):
    return [fragment for fragment in (text[: len(text) // 2], text[len(text) // 2 :]) if fragment]


def build_chat_response(reply, request, request_index, input_tokens):
    calls = [
        {
            "id": f"call_{request_index}_{index}",
            "type": "function",
            "function": {"name": name, "arguments": serialize_arguments(call_arguments)},
        }
        for index, (name, call_arguments) in enumerate(reply.calls)
    ]
    message = {
        "role": "assistant",
        "content": reply.text,
        **({"tool_calls": calls} if calls else {}),
    }
    finish_reason = "tool_calls" if calls else "stop"
    usage = {
        "prompt_tokens": input_tokens,
        "completion_tokens": 5,
        "total_tokens": input_tokens + 5,
        "prompt_tokens_details": {"cached_tokens": reply.cached_tokens},
    }
    metadata = {"id": f"chatcmpl-{request_index}", "created": 1, "model": request.get("model")}
    body = {
        **metadata,
        "object": "chat.completion",
        "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
        "usage": usage,
    }
    deltas = [
        {"role": "assistant"},
        *({"content": fragment} for fragment in split_in_half(reply.text or "")),
    ]
    for index, call in enumerate(calls):
        deltas.append(
            {
                "tool_calls": [
                    {**call, "index": index, "function": {**call["function"], "arguments": ""}}
                ]
            }
        )
        deltas += [
            {"tool_calls": [{"index": index, "function": {"arguments": fragment}}]}
            for fragment in split_in_half(call["function"]["arguments"])
        ]
    metadata["object"] = "chat.completion.chunk"
    events = [
        {**metadata, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
        for delta in deltas
    ]
    events.append(
        {**metadata, "choices": [{"index": 0, "delta": {}, "finish_reason": finish_reason}]}
    )
    if (request.get("stream_options") or {}).get("include_usage"):
        events.append({**metadata, "choices": [], "usage": usage})
    return body, [*(f"data: {json.dumps(event)}\n\n" for event in events), "data: [DONE]\n\n"]


def format_named_events(events):
    return [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events]


def build_responses_response(reply, request, request_index, input_tokens):
    part = {"type": "output_text", "text": reply.text, "annotations": []}
    message_item = {
        "type": "message",
        "id": f"msg_{request_index}",
        "role": "assistant",
        "status": "completed",
        "content": [part],
    }
    output = [] if reply.text is None else [message_item]
    output += [
        {
            "type": "function_call",
            "id": f"fc_{request_index}_{index}",
            "call_id": f"call_{request_index}_{index}",
            "name": name,
            "arguments": serialize_arguments(call_arguments),
            "status": "completed",
        }
        for index, (name, call_arguments) in enumerate(reply.calls)
    ]
    usage = {
        "input_tokens": input_tokens,
        "output_tokens": 5,
        "total_tokens": input_tokens + 5,
        "input_tokens_details": {"cached_tokens": reply.cached_tokens, "cache_write_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 0},
    }
    body = {
        "id": f"resp_{request_index}",
        "object": "response",
        "created_at": 1,
        "model": request.get("model"),
        "status": "completed",
        "output": output,
        "usage": usage,
        "tools": [],
        "tool_choice": "auto",
        "parallel_tool_calls": True,
    }
    events = [
        {
            "type": "response.created",
            "response": {**body, "status": "in_progress", "output": [], "usage": None},
        }
    ]
    for index, item in enumerate(output):
        position = {"output_index": index, "item_id": item["id"]}
        empty = {"content": []} if item is message_item else {"arguments": ""}
        events.append(
            {"type": "response.output_item.added", "output_index": index, "item": {**item, **empty}}
        )
        if item is message_item:
            position["content_index"] = 0
            events.append(
                {"type": "response.content_part.added", **position, "part": {**part, "text": ""}}
            )
            events += [
                {
                    "type": "response.output_text.delta",
                    **position,
                    "delta": fragment,
                    "logprobs": [],
                }
                for fragment in split_in_half(reply.text)
            ]
        else:
            events += [
                {"type": "response.function_call_arguments.delta", **position, "delta": fragment}
                for fragment in split_in_half(item["arguments"])
            ]
        events.append({"type": "response.output_item.done", "output_index": index, "item": item})
    events.append({"type": "response.completed", "response": body})
    return body, format_named_events(
        {**event, "sequence_number": index} for index, event in enumerate(events)
    )


def build_anthropic_response(reply, request, request_index, input_tokens):
    content = [] if reply.text is None else [{"type": "text", "text": reply.text}]
    content += [
        {
            "type": "tool_use",
            "id": f"toolu_{request_index}_{index}",
            "name": name,
            "input": call_arguments,
        }
        for index, (name, call_arguments) in enumerate(reply.calls)
    ]
    usage = {
        "input_tokens": input_tokens - reply.cached_tokens,
        "cache_read_input_tokens": reply.cached_tokens,
        "cache_creation_input_tokens": 0,
        "output_tokens": 5,
    }
    stop = {"stop_reason": "tool_use" if reply.calls else "end_turn", "stop_sequence": None}
    body = {
        "id": f"msg_{request_index}",
        "type": "message",
        "role": "assistant",
        "model": request.get("model"),
        "content": content,
        "usage": usage,
        **stop,
    }
    events = [
        {
            "type": "message_start",
            "message": {
                **body,
                "content": [],
                "stop_reason": None,
                "usage": {**usage, "output_tokens": 1},
            },
        }
    ]
    for index, block in enumerate(content):
        if block["type"] == "text":
            empty, fragments = {"text": ""}, split_in_half(block["text"])
            deltas = [{"type": "text_delta", "text": text} for text in fragments]
        else:
            empty, fragments = {"input": {}}, split_in_half(json.dumps(block["input"]))
            deltas = [{"type": "input_json_delta", "partial_json": text} for text in fragments]
        events.append(
            {"type": "content_block_start", "index": index, "content_block": {**block, **empty}}
        )
        events += [
            {"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas
        ]
        events.append({"type": "content_block_stop", "index": index})
    events += [
        {"type": "message_delta", "delta": stop, "usage": {"output_tokens": 5}},
        {"type": "message_stop"},
    ]
    return body, format_named_events(events)


RESPONSE_BUILDERS = {
    "openai-chat": build_chat_response,
    "openai-responses": build_responses_response,
    "anthropic": build_anthropic_response,
}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *args):
        pass

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        reply, request_index = self.server.get_next_reply(self.path, request)
        time.sleep(reply.delay)
        body = reply.body
        if body is None and reply.status != 200:
            body = {"error": {"message": f"Scripted {reply.status}", "type": "scripted"}}
        if body is None:
            api = match_api_path(self.path.partition("?")[0])
            input_tokens = reply.input_tokens or measure(request, api).tokens
            body, events = RESPONSE_BUILDERS[api](reply, request, request_index, input_tokens)
            if request.get("stream"):
                return self.send_stream(events, reply)
        if isinstance(body, str):
            return self.send_stream(body.splitlines(keepends=True), reply)
        data = json.dumps(body).encode()
        data, coding = (
            (gzip.compress(data), {"content-encoding": "gzip"}) if reply.gzip else (data, {})
        )
        self.send_headers(
            reply, {"content-type": "application/json", "content-length": len(data), **coding}
        )
        return self.wfile.write(data)

    def send_headers(self, reply, headers):
        self.send_response(reply.status)
        for name, value in {**headers, **reply.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()

    def send_stream(self, events, reply):
        self.send_headers(
            reply, {"content-type": "text/event-stream", "transfer-encoding": "chunked"}
        )
        for event in events[: reply.cut_after]:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(event.encode()), event.encode()))
        self.close_connection = reply.cut_after is not None
        if not self.close_connection:
            self.wfile.write(b"0\r\n\r\n")


class Server(ThreadingHTTPServer):
    """A loopback HTTP server that records requests and returns scripted replies."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.url = f"{self.origin}/v1"
        self.requests, self.paths = [], []
        self.respond = lambda request: "OK"
        self._script, self._count = deque(), itertools.count()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, address):
        # A client may disconnect deliberately.
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, address)

    def script(self, *replies):
        """Queue `replies`: each a string, a Reply, or a function from the request to either."""
        self._script.extend(replies)

    def get_next_reply(self, path, request):
        """Record `request`, and return its reply and its index."""
        self.paths.append(path)
        self.requests.append(request)
        reply = self._script.popleft() if self._script else self.respond
        reply = reply(request) if callable(reply) else reply
        return Reply(reply) if isinstance(reply, str) else reply, next(self._count)

    @property
    def env(self):
        """The environment variables that point the SDKs' default clients at this server."""
        return {
            "OPENAI_BASE_URL": self.url,
            "OPENAI_API_KEY": API_KEY,
            "ANTHROPIC_BASE_URL": self.origin,
            "ANTHROPIC_API_KEY": API_KEY,
        }

    def openai(self, asynchronous=False, **options):
        import openai

        client_class = openai.AsyncOpenAI if asynchronous else openai.OpenAI
        return client_class(
            **{"base_url": self.url, "api_key": API_KEY, "max_retries": 0, **options}
        )

    def anthropic(self, asynchronous=False, **options):
        import anthropic

        client_class = anthropic.AsyncAnthropic if asynchronous else anthropic.Anthropic
        return client_class(
            **{"base_url": self.origin, "api_key": API_KEY, "max_retries": 0, **options}
        )
