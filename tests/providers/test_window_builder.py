import copy
import random
from dataclasses import replace

import pytest

from context_lab.core import Call
from context_lab.errors import BadInput
from context_lab.providers import WindowBuilder, detect_api, measure, message_parser
from tests.chats import (
    SUPPORT_MESSAGES,
    make_assistant_message,
    make_system_message,
    make_tool_call_message,
    make_tool_result_message,
    make_user_message,
)
from tests.providers.test_streaming import mutate_json

SCHEMA = {"type": "object", "properties": {"id": {"type": "string", "description": "Which one."}}}
CHAT_REQUEST = {
    "model": "gpt-4o",
    "messages": SUPPORT_MESSAGES[:-1],
    "tools": [{"type": "function", "function": {"name": "orders", "parameters": SCHEMA}}],
    "tool_choice": {"type": "function", "function": {"name": "orders"}},
    "response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": SCHEMA}},
}
RESPONSES_REQUEST = {
    "model": "gpt-5",
    "instructions": "Be brief.",
    "tools": [{"type": "function", "name": "orders", "parameters": SCHEMA}, {"type": "web_search"}],
    "input": [
        make_user_message(
            [{"type": "input_text", "text": "Find it."}, {"type": "input_image", "file_id": "f"}]
        ),
        {"type": "reasoning", "summary": [], "encrypted_content": "x" * 3000},
        {"type": "web_search_call", "id": "ws", "action": {"query": "it"}},
        {"type": "function_call", "call_id": "c", "name": "orders", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "c", "output": "None."},
    ],
}
THINKING_PART = {"type": "thinking", "thinking": "Let me look that up. " * 20, "signature": "s"}
ANTHROPIC_REQUEST = {
    "model": "claude-haiku-4-5",
    "system": [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}],
    "tools": [{"name": "orders", "input_schema": SCHEMA}],
    "thinking": {"type": "enabled", "budget_tokens": 1024},
    "messages": [
        make_user_message([{"type": "document", "source": {"type": "text", "data": "Terms."}}]),
        make_assistant_message(
            [THINKING_PART, {"type": "tool_use", "id": "c", "name": "orders", "input": {"a": 1}}]
        ),
        make_user_message([{"type": "tool_result", "tool_use_id": "c", "content": "None."}]),
    ],
}
REQUESTS = {
    "openai-chat": CHAT_REQUEST,
    "openai-responses": RESPONSES_REQUEST,
    "anthropic": ANTHROPIC_REQUEST,
}


def summarize_blocks(window):
    return [(block.segment, block.hash, block.tokens) for block in window.blocks]


@pytest.mark.parametrize("api", REQUESTS)
def test_block_tokens_sum_to_the_window_total(api):
    window = measure(REQUESTS[api])
    assert (window.api, window.request) == (api, REQUESTS[api])
    assert (
        sum(block.tokens for block in window.blocks)
        == sum(window.segments.values())
        == window.tokens
    )
    assert {"instructions", "tools", "input", "tool_calls", "tool_results"} <= set(window.segments)
    assert next(block for block in window.blocks if block.kind == "result").tool == "orders"
    assert window.estimated == (api != "openai-chat")


def test_api_of_a_claude_request_is_detected_from_its_structure():
    request = {"model": "claude-haiku-4-5", "max_tokens": 5, "messages": [make_user_message("Hi")]}
    assert detect_api(request) == "anthropic"
    assert (
        detect_api({**request, "messages": [make_system_message("A"), make_user_message("Hi")]})
        == "openai-chat"
    )


@pytest.mark.parametrize(
    ("request_", "overrides", "is_retained"),
    [
        (ANTHROPIC_REQUEST, {}, False),
        (ANTHROPIC_REQUEST, {"model": "claude-opus-4-6"}, True),
        (RESPONSES_REQUEST, {}, False),
        (RESPONSES_REQUEST, {"model": "gpt-5.6-sol"}, True),
        (RESPONSES_REQUEST, {"reasoning": {"context": "all_turns"}}, True),
    ],
)
def test_reasoning_counts_for_as_long_as_the_model_reads_it(request_, overrides, is_retained):
    builder, request = WindowBuilder(), {**request_, **overrides}
    key = "input" if "input" in request else "messages"
    during = builder.measure(request)
    after = builder.measure(
        {**request, key: [*request[key], make_assistant_message("No."), make_user_message("Why?")]}
    )
    assert during.segments["reasoning"] > 100
    assert after.segments.get("reasoning", 0) == (
        during.segments["reasoning"] if is_retained else 0
    )
    assert summarize_blocks(builder.measure(request)) == summarize_blocks(during)


@pytest.mark.parametrize("model", ["gpt-4o", "claude-haiku-4-5"])
def test_incremental_counts_match_a_new_builder_after_random_edits(model):
    rng, builder, history = random.Random(3), WindowBuilder(), []
    for step in range(300):
        ids = [f"c{step}{index}" for index in range(rng.choice((1, 1, 2)))]
        calls = [
            make_tool_call_message(call_id, rng.choice(("a", "long_name")), n=step)["tool_calls"][0]
            for call_id in ids
        ]
        call_message = {"role": "assistant", "reasoning_content": "Hm. " * 9, "tool_calls": calls}
        match rng.randrange(6):
            case 0:
                history = history[: rng.randrange(len(history) + 1)]
            case 1 if history:
                history = [
                    message
                    for message in history
                    if "tool_calls" not in message or rng.random() < 0.8
                ]
            case 2:
                history = [
                    *history,
                    rng.choice((make_user_message, make_system_message))(f"Turn {step}."),
                ]
            case 3:
                history = [
                    {**message, "tool_calls": message["tool_calls"][:1]}
                    if "tool_calls" in message
                    else message
                    for message in history
                ]
            case _:
                history = [
                    *history,
                    call_message,
                    *(make_tool_result_message(call_id, "A\nB") for call_id in ids),
                ]
        request = {"model": model, "messages": history}
        assert summarize_blocks(builder.measure(request, "openai-chat")) == summarize_blocks(
            WindowBuilder().measure(request, "openai-chat")
        )


def test_windows_share_messages_and_are_isolated_from_caller_mutations():
    builder, history = WindowBuilder(), copy.deepcopy(SUPPORT_MESSAGES[:2])
    first = builder.measure({"messages": history})
    history[1]["content"] = "Changed."
    second = builder.measure({"messages": history})
    assert second.messages[0] is first.messages[0]
    assert (first.request["messages"], second.blocks[-1].text) == (SUPPORT_MESSAGES[:2], "Changed.")


def test_a_reply_and_its_echo_have_one_hash():
    reply = {
        **make_tool_call_message("c", "f", a=1, b=2),
        "reasoning_content": "Hm.",
        "refusal": None,
    }
    function = {"name": "f", "arguments": '{"b":2,"a":1}'}
    echo = {**make_assistant_message(""), "tool_calls": [{"id": "c", "function": function}]}
    assert WindowBuilder().parse_message(reply).hash == WindowBuilder().parse_message(echo).hash


def test_sdk_object_in_the_history_is_parsed():
    from openai.types.chat import ChatCompletionMessage

    history = [make_user_message("Hi"), ChatCompletionMessage(role="assistant", content="Hello")]
    assert measure({"messages": history}).blocks[-1].text == "Hello"


@pytest.mark.parametrize("api", REQUESTS)
def test_tool_results_are_created_and_rewritten_in_each_api(api):
    builder = WindowBuilder()
    old = builder.measure(REQUESTS[api]).messages[-1]
    (block,) = old.blocks
    new = builder.rewrite_message(old, [replace(block, text="Short")])
    assert new.raw == builder.create_tool_result(block.call_id, block.tool, "Short").raw
    assert (new.blocks[0].tool, new.text) == (block.tool, "Short")


def make_nested_list(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ([make_user_message("Hi")], "not a list: pass"),
        ({"model": "gpt-4o"}, "neither `messages` nor `input`"),
        ({"messages": "Hi"}, "no list of messages"),
        ({"messages": [make_user_message("a"), "Hi"]}, "Message 1 is malformed: it is a str"),
        ({"messages": [{"content": "Hi"}]}, "it has no role"),
        ({"messages": [{"role": "assistant", "tool_calls": [{}]}]}, "lacks the field 'function'"),
        ({"messages": [{"role": "assistant", "tool_calls": ["f"]}]}, "has a str where the API has"),
        ({"messages": [make_user_message(make_nested_list(5000))]}, "more than 100 levels"),
        ({"messages": [make_user_message(b"bytes")]}, "bytes is not JSON"),
        ({"messages": [], "tools": [print]}, "A tool, schema or instruction is malformed"),
        ({"messages": [make_user_message("x" * 1001)]}, "1,001 characters; the limit is 1,000"),
    ],
)
def test_malformed_request_is_rejected_with_the_cause(request_, message, monkeypatch):
    monkeypatch.setattr(message_parser, "MAX_TEXT_LENGTH", 1000)
    with pytest.raises(BadInput, match=message):
        measure(request_)


@pytest.mark.parametrize("api", REQUESTS)
def test_fuzzed_requests_are_rejected_or_counted_and_recorded_ones_never_raise(api):
    from context_lab.analysis.cache import cache_report
    from context_lab.providers import build_trace

    rng, builder, rejected_count = random.Random(5), WindowBuilder(), 0
    requests = [mutate_json(REQUESTS[api], rng) for _ in range(600)]
    for request in requests:
        try:
            window = builder.measure(request)
            assert sum(block.tokens for block in window.blocks) == window.tokens
        except BadInput:
            rejected_count += 1
    assert 0 < rejected_count < len(requests)
    trace = build_trace(Call(api, request) for request in requests if isinstance(request, dict))
    assert all(sum(block.tokens for block in window.blocks) == window.tokens for window in trace)
    assert len(cache_report(trace)) == len(trace)


def test_azure_deployment_uses_the_model_of_the_response():
    response = {"model": "gpt-4o-2024-08-06", "usage": {"prompt_tokens": 8}}
    endpoint = "https://acme.openai.azure.com/openai/deployments/prod/chat/completions"
    request = {"model": "prod", "messages": [make_user_message("Hi")]}
    window = WindowBuilder().build_window(Call("openai-chat", request, response, endpoint=endpoint))
    assert (window.provider, window.context_window, window.counted_tokens) == ("azure", 128_000, 8)
    assert window.cost == pytest.approx(8 * 2.5e-6)


def test_adopted_window_is_not_reparsed_and_keeps_its_reasoning():
    next_request = {
        **ANTHROPIC_REQUEST,
        "messages": [
            *ANTHROPIC_REQUEST["messages"],
            make_assistant_message("No."),
            make_user_message("Why?"),
        ],
    }
    window, builder = measure(next_request), WindowBuilder()
    builder.continue_from(window)
    assert builder.measure(next_request).messages[0] is window.messages[0]
    assert summarize_blocks(builder.measure(ANTHROPIC_REQUEST)) == summarize_blocks(
        WindowBuilder().measure(ANTHROPIC_REQUEST)
    )


def test_hosted_tool_credentials_are_omitted_from_blocks():
    tool = {"type": "mcp", "server_label": "shop", "headers": {"X-Shop": "opensesame"}}
    window = measure({"model": "gpt-4o", "input": "Hi", "tools": [tool]})
    assert not any("opensesame" in block.text for block in window.blocks)
    assert window.request["tools"] == [tool]


def test_dropped_reasoning_counts_as_zero_in_a_rewritten_message():
    thinking_part = {"type": "thinking", "thinking": "Let me see. " * 50, "signature": "abc"}
    reply = {
        "role": "assistant",
        "content": [thinking_part, {"type": "text", "text": "Long. " * 50}],
    }
    builder = WindowBuilder()
    request = {
        "model": "claude-sonnet-4-5",
        "messages": [make_user_message("Hi"), reply, make_user_message("And?")],
    }
    message = builder.measure(request, "anthropic").messages[1]
    new = builder.rewrite_message(
        message, [message.blocks[0], replace(message.blocks[1], text="Short.")]
    )
    request["messages"][1] = new.raw
    assert new.tokens == measure(request, "anthropic").messages[1].tokens < 20
