import json
import random
import subprocess
import sys

import pytest

from context_lab.core import Call
from context_lab.providers import APIS, WindowBuilder
from context_lab.providers.routing import decode_response, is_model_request, match_api_path
from tests import server
from tests.chats import make_user_message

REPLY = server.Reply("Voilà 🌞\u2028end", calls=[("find", {"id": 1}), ("get", {"q": "a b"})])
BUILDER_BY_API = {
    "openai-chat": server.build_chat_response,
    "openai-responses": server.build_responses_response,
    "anthropic": server.build_anthropic_response,
}
REQUEST = {"model": "m", "stream_options": {"include_usage": True}, "messages": [], "input": []}


def format_sse(*events):
    return "".join(f"data: {json.dumps(event, ensure_ascii=False)}\n\n" for event in events)


def build_response_and_events(api):
    """Return a response in `api` and the equivalent list of stream events."""
    body, frames = BUILDER_BY_API[api](REPLY, REQUEST, 1, 20)
    data = [line[6:] for line in "".join(frames).split("\n") if line.startswith("data: {")]
    return body, [json.loads(event_data) for event_data in data]


def parse_reply(api, response):
    window = WindowBuilder().build_window(Call(api, REQUEST, response))
    return [
        (block.kind, block.tool, block.text) for message in window.reply for block in message.blocks
    ], window.usage


def make_chunk(**delta):
    return {"choices": [{"index": 0, "delta": delta}]}


@pytest.mark.parametrize(
    ("path", "api"),
    [
        ("/openai/deployments/mine/chat/completions", "openai-chat"),
        ("/v1/responses/", "openai-responses"),
        ("/v1/messages", "anthropic"),
        ("/v1/messages/count_tokens", None),
        ("/v1/embeddings", None),
    ],
)
def test_api_is_matched_by_url_path(path, api):
    assert match_api_path(path) == api


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize(
    "body", [None, [], {"text": "Hi"}, {"role": "user"}, {"messages": [{"to": "a"}]}, {"input": 1}]
)
def test_unrelated_posts_are_not_model_requests(api, body):
    assert not is_model_request(api, body)


def test_azure_and_stored_prompt_requests_need_no_model():
    assert is_model_request("openai-chat", {"messages": [make_user_message("Hi")]})
    assert is_model_request("openai-responses", {"prompt": {"id": "pmpt_1"}})


@pytest.mark.parametrize("api", BUILDER_BY_API)
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_stream_accumulates_into_the_non_streamed_response(api, line_end):
    body, events = build_response_and_events(api)
    stream = f": ping\n\n{format_sse(*events)}".replace("\n", line_end).encode()
    response, complete = decode_response(api, stream)
    assert complete
    assert parse_reply(api, response) == parse_reply(api, body)


@pytest.mark.parametrize("api", BUILDER_BY_API)
def test_truncated_stream_retains_the_received_content(api):
    stream, texts = format_sse(*build_response_and_events(api)[1]).encode(), set()
    for end in range(0, len(stream) // 2, 7):
        response, complete = decode_response(api, stream[:end])
        assert not complete
        texts.add(WindowBuilder().build_window(Call(api, REQUEST, response)).answer)
    assert all(REPLY.text.startswith(text) for text in texts)
    assert len(texts) > 1


def test_tool_calls_with_the_same_index_are_distinguished_by_id():
    calls = [
        {"index": 0, "id": name, "function": {"name": name, "arguments": "{}"}} for name in "ab"
    ]
    opening = {"id": "", "model": "", "choices": [], "prompt_filter_results": []}
    events = [
        opening,
        *({**make_chunk(role="assistant", tool_calls=[call]), "id": "x"} for call in calls),
    ]
    response, _ = decode_response("openai-chat", format_sse(*events))
    assert response["id"] == "x"
    assert parse_reply("openai-chat", response)[0] == [("call", "a", "{}"), ("call", "b", "{}")]


def test_stream_error_is_retained_with_the_text():
    stream = (
        format_sse(make_chunk(content="Hel"), {"error": {"message": "Overloaded"}})
        + "data: [DONE]\n\n"
    )
    response, complete = decode_response("openai-chat", stream)
    assert (response["error"], complete) == ({"message": "Overloaded"}, False)
    assert response["choices"][0]["message"]["content"] == "Hel"


def test_non_json_bodies_do_not_raise():
    assert decode_response("anthropic", b"<h1>502</h1>")[0] == {
        "error": {"message": "<h1>502</h1>"}
    }
    assert decode_response("anthropic", b'{"id": "ms') == (None, False)
    assert decode_response("anthropic", b'{"a":' * 100_000) == (None, False)


INVALID_VALUES = [
    None,
    True,
    -1,
    10**12,
    1.5,
    "",
    "x",
    [],
    {},
    [None],
    [[1]],
    {"index": []},
    [{"type": 3}],
]


def mutate_json(value, rng, rate=0.06):
    if rng.random() < rate:
        return json.loads(json.dumps(rng.choice(INVALID_VALUES)))
    if isinstance(value, dict):
        return {
            key: mutate_json(item, rng, rate)
            for key, item in value.items()
            if rng.random() > rate / 2
        }
    return [mutate_json(item, rng, rate) for item in value] if isinstance(value, list) else value


@pytest.mark.parametrize("api", BUILDER_BY_API)
def test_fuzzed_streams_always_give_a_window(api):
    rng, events = random.Random(7), build_response_and_events(api)[1]
    for _ in range(500):
        fuzzed_events = [
            mutate_json(event, rng) for event in events for _ in range(rng.choice((0, 1, 1, 1, 2)))
        ]
        if rng.random() < 0.2:
            rng.shuffle(fuzzed_events)
        stream = bytearray(format_sse(*fuzzed_events).encode())
        for _ in range(rng.randrange(3) if stream else 0):
            stream[rng.randrange(len(stream))] = rng.randrange(256)
        response, _ = decode_response(api, bytes(stream))
        assert json.loads(json.dumps(response)) == response
        window = WindowBuilder().build_window(Call(api, REQUEST, response))
        assert sum(window.segments.values()) == window.tokens


def test_importing_the_stream_decoder_does_not_load_token_counting():
    code = "import sys, context_lab.providers.routing; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    slow_modules = {"tiktoken", "genai_prices", "context_lab.providers.window_builder"}
    assert not slow_modules & set(loaded.stdout.split())


def test_anthropic_message_delta_overrides_message_start_fields():
    dropped = {"input_transformations": [{"type": "thinking_dropped"}]}
    body = format_sse(
        {"type": "message_start", "message": {"input_transformations": []}},
        {"type": "message_delta", "delta": {}, "context_management": None, **dropped},
    )
    assert decode_response("anthropic", body)[0] == {"usage": {}, "content": [], **dropped}
