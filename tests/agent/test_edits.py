import copy
import json
import random
from unittest.mock import Mock

import pytest

from context_lab.agent import edits
from context_lab.agent.edits import restoration
from context_lab.core import Call
from context_lab.errors import BadInput, NotFound
from context_lab.providers import build_trace, measure
from tests.chats import make_assistant_message, make_user_message

SCHEMA = {"type": "object", "properties": {"id": {"type": "string"}}}
TOOLS = ("lookup", "refund")


def build_chat_round(*ids):
    function = {
        call_id: {"name": "lookup", "arguments": json.dumps({"id": call_id})} for call_id in ids
    }
    calls = [{"id": call_id, "type": "function", "function": function[call_id]} for call_id in ids]
    call_message = {"role": "assistant", "content": None, "tool_calls": calls}
    return [
        call_message,
        *(
            {"role": "tool", "tool_call_id": call_id, "content": f"found {call_id}"}
            for call_id in ids
        ),
    ]


def build_responses_round(*ids):
    reasoning = {"type": "reasoning", "id": f"rs_{ids[0]}", "summary": [{"text": f"hm {ids[0]}"}]}
    call = {"type": "function_call", "name": "lookup"}
    return [
        reasoning,
        *(
            {
                **call,
                "id": f"fc_{call_id}",
                "call_id": call_id,
                "arguments": json.dumps({"id": call_id}),
            }
            for call_id in ids
        ),
        *(
            {"type": "function_call_output", "call_id": call_id, "output": f"found {call_id}"}
            for call_id in ids
        ),
    ]


def build_anthropic_round(*ids):
    reasoning = {"type": "thinking", "thinking": f"hm {ids[0]}", "signature": "s"}
    uses = [
        {"type": "tool_use", "id": call_id, "name": "lookup", "input": {"id": call_id}}
        for call_id in ids
    ]
    results = [
        {"type": "tool_result", "tool_use_id": call_id, "content": f"found {call_id}"}
        for call_id in ids
    ]
    return [make_assistant_message([reasoning, *uses]), make_user_message(results)]


def build_request(api):
    build_round = {"openai-chat": build_chat_round, "anthropic": build_anthropic_round}.get(
        api, build_responses_round
    )
    messages = [
        make_user_message("My code is 7731."),
        *build_round("a1", "b2"),
        make_assistant_message("Done."),
        make_user_message("And now?"),
    ]
    messages += build_round("c3")
    if api == "openai-chat":
        tools = [
            {"type": "function", "function": {"name": name, "parameters": SCHEMA}} for name in TOOLS
        ]
        system = {"role": "system", "content": "Be brief."}
        return {"model": "gpt-4o", "messages": [system, *messages], "tools": tools}
    if api == "anthropic":
        tools = [{"name": name, "input_schema": SCHEMA} for name in TOOLS]
        extra_fields = {"max_tokens": 2000, "thinking": {"type": "enabled", "budget_tokens": 1024}}
        return {
            "model": "claude-sonnet-4-5",
            "system": "Be brief.",
            "messages": messages,
            "tools": tools,
            **extra_fields,
        }
    tools = [{"type": "function", "name": name, "parameters": SCHEMA} for name in TOOLS]
    return {"model": "gpt-5", "instructions": "Be brief.", "input": messages, "tools": tools}


@pytest.fixture(params=["openai-chat", "openai-responses", "anthropic"])
def window(request):
    return measure(build_request(request.param), request.param)


def get_block_texts(window):
    return [block.text for block in window.blocks]


def assert_valid(window):
    """Assert that the reparsed request of `window` follows its provider's rules."""
    messages = measure(window.request, window.api).messages
    pending_ids, is_in_results = set(), False
    for index, message in enumerate(messages):
        assert message.raw.get("content") not in ("", []) or message.raw.get("tool_calls")
        assert message.raw.get("tool_calls") != []
        for block in message.blocks:
            if block.kind == "result":
                pending_ids.remove(block.call_id)
                is_in_results = bool(pending_ids)
            else:
                assert not is_in_results and (not pending_ids or message.role == "assistant")
                pending_ids |= {block.call_id} if block.kind == "call" else set()
        if message.raw.get("type") == "reasoning":
            assert messages[index + 1].role == "assistant"
        if message.raw.get("type") == "function_call" and "id" in message.raw:
            before = (
                message
                for message in reversed(messages[:index])
                if message.raw.get("type") != "function_call"
            )
            assert next(before).raw.get("type") == "reasoning"
    assert not pending_ids
    assert messages[-1].role != "assistant"
    assert window.api != "anthropic" or messages[0].role == "user"
    assert window.request.get("tools") != []


def test_dropping_a_call_removes_its_result_but_not_a_parallel_call(window):
    edited = edits.drop(window, next(block for block in window.blocks if block.kind == "call"))
    assert "found a1" not in get_block_texts(edited) and "found b2" in get_block_texts(edited)
    assert [(change.action, change.reason) for change in edited.changes] == [
        ("dropped", "edit")
    ] * 2
    assert edited.tokens < window.tokens and edited.labels.before == window.request
    assert_valid(edited)


def test_dropping_a_result_leaves_a_placeholder(window):
    edited = edits.drop(window, "found a1")
    assert get_block_texts(edited) == [
        text.replace("found a1", "[removed]") for text in get_block_texts(window)
    ]
    assert_valid(edited)


def test_instructions_and_tools_can_be_dropped_and_restored(window):
    window = measure(
        window.request | {"tool_choice": {"type": "tool", "name": "refund"}}, window.api
    )
    refund = next(block for block in window.blocks if block.tool == "refund")
    edited = edits.drop(window, "Be brief.", refund)
    assert "Be brief." not in json.dumps(edited.request) and "refund" not in json.dumps(
        edited.request
    )
    restored = edits.restore(edits.restore(edited, "Be brief.", window), refund, window)
    assert get_block_texts(restored) == get_block_texts(window)


def test_rewriting_changes_one_text(window):
    for old, new in [("Be brief.", "Be kind."), ("found b2", "lost"), ("My code is 7731.", "Hi")]:
        edited = edits.rewrite(window, old, new)
        assert get_block_texts(edited) == [
            new if text == old else text for text in get_block_texts(window)
        ]
        assert [change.action for change in edited.changes] == ["rewritten"]


def test_a_call_must_stay_json(window):
    call = next(block for block in window.blocks if block.kind == "call")
    assert "z9" in json.dumps(edits.rewrite(window, call, '{"id": "z9"}').request)
    with pytest.raises(BadInput, match="JSON object"):
        edits.rewrite(window, call, "z9")


def test_a_result_moves_with_its_round(window):
    edited = edits.move(window, "found a1", -1)
    assert get_block_texts(edited)[-2:] == ["found a1", "found b2"]
    assert sorted(get_block_texts(edited)) == sorted(get_block_texts(window))
    assert_valid(edited)


def test_pinning_adds_to_the_setting_and_changes_no_byte(window):
    pinned = edits.pin(window, "7731")
    assert pinned.labels.settings["pinned"] == ["7731"] and pinned.request == window.request


@pytest.mark.parametrize("dropped_text", ["My code is 7731.", "found a1", "Done."])
def test_restoring_undoes_a_drop(window, dropped_text):
    restored = edits.restore(edits.drop(window, dropped_text), dropped_text, window)
    assert [text for text in get_block_texts(restored) if text != "[removed]"] == get_block_texts(
        window
    )
    assert_valid(restored)


def test_a_restored_result_brings_its_call_from_an_earlier_step(window):
    key = "input" if window.api == "openai-responses" else "messages"
    later = window.request | {
        key: [
            make_user_message("Summary: nothing."),
            make_assistant_message("OK"),
            make_user_message("Which code?"),
        ]
    }
    trace = build_trace([Call(window.api, window.request), Call(window.api, later)], id="t")
    restored = edits.restore(trace[1], "found b2", trace)
    assert "found b2" in get_block_texts(restored) and "found a1" not in get_block_texts(restored)
    assert get_block_texts(restored)[-1] == "Which code?"
    assert_valid(restored)


def test_invalid_targets_are_rejected(window):
    for target, error in [
        (99, NotFound),
        ("absent", NotFound),
        (1.5, BadInput),
        ("found", BadInput),
    ]:
        with pytest.raises(error):
            edits.rewrite(window, target, "x")
    with pytest.raises(BadInput, match="already has"):
        edits.restore(window, "7731", window)


def test_random_edits_keep_the_request_valid_and_the_original_unchanged(window):
    original, edit_count = copy.deepcopy(window.request), 0
    for seed in range(60):
        rng, edited = random.Random(seed), window
        for _ in range(8):
            first, second = (rng.randrange(len(edited.blocks)) for _ in range(2))
            edit, arguments = rng.choice(
                [
                    (edits.drop, (first,)),
                    (edits.drop, (first, second)),
                    (edits.move, (first, second)),
                    (edits.rewrite, (first, '{"name": "new"}')),
                    (edits.restore, (rng.choice(window.blocks), window)),
                ]
            )
            try:
                edited, edit_count = edit(edited, *arguments), edit_count + 1
            except BadInput:
                continue
            assert_valid(edited)
    assert edit_count > 300 and window.request == original


def test_consecutive_text_replies_move_separately():
    messages = [
        make_user_message("One"),
        make_assistant_message("A"),
        make_assistant_message("B"),
        *build_chat_round("c1"),
        make_user_message("Two"),
    ]
    edited = edits.move(measure({"model": "gpt-4o", "messages": messages}), "B", "One")
    assert get_block_texts(edited)[:3] == ["B", "One", "A"]


def test_restore_examines_each_block_of_a_growing_trace_once(monkeypatch):
    messages = [
        (make_user_message, make_assistant_message)[index % 2](f"Message {index}.")
        for index in range(200)
    ]
    requests = [{"model": "gpt-4o", "messages": messages[:end]} for end in range(1, 200, 2)]
    trace = build_trace([Call("openai-chat", request) for request in requests], id="t")
    window = measure({"model": "gpt-4o", "messages": [make_user_message("Other.")]})
    is_target = Mock(wraps=restoration._is_target)
    monkeypatch.setattr(restoration, "_is_target", is_target)
    assert "Message 198." in get_block_texts(edits.restore(window, "Message 198.", trace))
    assert is_target.call_count <= len(messages)
