import json

import pytest
from langchain_core.load import dumpd
from langchain_core.messages import convert_to_messages, messages_to_dict

from context_lab.importers import read_calls
from tests.chats import make_assistant_message, make_user_message
from tests.importers.logs import (
    CHAT,
    EXPECTED_SECOND_WINDOW,
    PARTS,
    REQUEST,
    SCHEMA,
    get_block_texts,
    get_tool_names,
    import_records,
    make_completion,
    make_text_part,
    make_tool_result,
    make_tool_use,
    save_log,
)

ANTHROPIC = {
    "model": "claude-sonnet-4-5",
    "system": "Be brief.",
    "tools": [{"name": "weather", "input_schema": SCHEMA}],
    "messages": [
        CHAT[1],
        make_assistant_message([make_tool_use("c1")]),
        make_user_message([make_tool_result("c1")]),
        make_assistant_message([make_text_part("It rains.")]),
    ],
}
RESPONSES = {
    "model": "gpt-5",
    "instructions": "Be brief.",
    "tools": [{"type": "function", "name": "weather", "parameters": SCHEMA}],
    "input": [
        CHAT[1],
        {"type": "reasoning", "summary": []},
        {
            "type": "function_call",
            "call_id": "c1",
            "name": "weather",
            "arguments": '{"city":"Oslo"}',
        },
        {"type": "function_call_output", "call_id": "c1", "output": "rain"},
        make_assistant_message("It rains."),
    ],
}
LANGCHAIN = convert_to_messages(CHAT)
VERCEL = [
    *CHAT[:2],
    make_assistant_message(
        [
            {
                "type": "tool-call",
                "toolCallId": "c1",
                "toolName": "weather",
                "input": {"city": "Oslo"},
            }
        ]
    ),
    {
        "role": "tool",
        "content": [
            {"type": "tool-result", "toolCallId": "c1", "output": {"type": "text", "value": "rain"}}
        ],
    },
    CHAT[4],
]
LISTS = {
    "chat": [CHAT],
    "a message a line": CHAT,
    "anthropic, with a system message": [[CHAT[0], *ANTHROPIC["messages"]]],
    "responses": [[CHAT[0], *RESPONSES["input"]]],
    "langchain dumpd": [dumpd(LANGCHAIN)],
    "langchain messages_to_dict": [messages_to_dict(LANGCHAIN)],
    "langchain model_dump": [[message.model_dump() for message in LANGCHAIN]],
    "langgraph state": [{"values": {"messages": dumpd(LANGCHAIN)}}],
    "vercel": [VERCEL],
    "parts": [[CHAT[0], *PARTS, CHAT[4]]],
    "messages in a string": [{"messages": json.dumps(CHAT)}],
    "preference tuning": [{"input": {"messages": CHAT[:4]}, "preferred_output": CHAT[4:]}],
}


@pytest.mark.parametrize(
    ("api", "body"),
    [("openai-chat", REQUEST), ("anthropic", ANTHROPIC), ("openai-responses", RESPONSES)],
)
def test_a_request_keeps_its_api(api, body):
    ((first, second),) = import_records(body)
    assert (second.api, second.model, get_tool_names(first)) == (api, body["model"], ["weather"])
    assert (get_block_texts(second), second.answer) == (EXPECTED_SECOND_WINDOW, "It rains.")


@pytest.mark.parametrize("records", LISTS.values(), ids=LISTS)
def test_a_message_list_in_any_dialect_gives_the_same_windows(records):
    ((_, second),) = import_records(*records)
    assert (get_block_texts(second), second.answer) == (EXPECTED_SECOND_WINDOW, "It rains.")
    assert [block.tool for block in second.blocks if block.kind == "result"] == ["weather"]


def test_an_array_of_lists_is_a_trace_each():
    assert [len(trace) for trace in import_records([CHAT, CHAT[:3], CHAT[:2]])] == [2, 1, 1]


def test_sharegpt_turns_are_messages():
    turns = [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Hello"}]
    ((window,),) = import_records({"conversations": turns})
    assert (get_block_texts(window), window.answer) == ([("input", "Hi")], "Hello")


def test_usage_and_model_on_a_langchain_message_are_kept():
    usage = {"input_tokens": 900, "output_tokens": 4, "input_token_details": {"cache_read": 800}}
    reply = {"type": "ai", "content": "Hello", "usage_metadata": usage}
    reply["response_metadata"] = {"model_name": "gpt-4o"}
    ((window,),) = import_records([{"type": "human", "content": "Hi"}, reply])
    assert (window.model, window.tokens, window.usage.cached) == ("gpt-4o", 900, 800)
    assert window.segments["unseen"] > 880


def test_a_whole_response_among_messages_is_a_reply_with_its_usage():
    usage = {"input_tokens": 8, "output_tokens": 2}
    response = make_assistant_message([make_text_part("Hello")]) | {
        "type": "message",
        "usage": usage,
    }
    ((window,),) = import_records([make_user_message("Hi"), response])
    assert (get_block_texts(window), window.reported_tokens) == ([("input", "Hi")], 8)


def test_credentials_in_a_record_are_not_imported():
    server = {"type": "mcp", "server_label": "x", "authorization": "SECRET"}
    logged = {**RESPONSES, "tools": [server], "api_key": "SECRET", "headers": {"a": "SECRET"}}
    assert "SECRET" not in str(
        [(call.request, call.labels) for call in read_calls(save_log(logged))]
    )


def test_a_response_alone_is_all_unseen():
    problems = []
    (call,) = read_calls(save_log(make_completion(CHAT[4])), problems)
    assert (call.request["messages"], call.response["usage"]["prompt_tokens"]) == ([], 50)
    assert "has no request" in problems[0]


def test_a_log_of_growing_requests_is_one_trace_a_conversation():
    other = [make_user_message("Hi"), make_assistant_message("Hello"), make_user_message("Bye")]
    lists = CHAT[:2], other[:1], CHAT[:4], other, [*CHAT, make_user_message("Thanks")]
    traces = import_records(*({"model": "gpt-4o", "messages": messages} for messages in lists))
    assert [len(trace) for trace in traces] == [2, 3]


def test_a_data_sets_own_fields_are_no_part_of_the_request():
    ((_, second),) = import_records({"conversation": CHAT, "text": "x", "response": "It rains."})
    assert second.request == {"messages": CHAT[:4]}


def test_roles_in_another_case_are_understood_and_unknown_ones_reported():
    ((_, second),) = import_records([{**m, "role": m["role"].title() + " "} for m in CHAT])
    assert get_block_texts(second) == EXPECTED_SECOND_WINDOW
    problems = []
    list(read_calls(save_log([CHAT[1], {"role": "critic", "content": "No"}]), problems))
    assert "unknown role 'critic'" in problems[0]
