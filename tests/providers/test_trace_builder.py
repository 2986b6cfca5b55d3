import pytest

from context_lab.core import Call, Labels
from context_lab.providers import Calibration, build_trace, measure, whole_request
from tests.chats import (
    make_assistant_message,
    make_chat_call,
    make_system_message,
    make_user_message,
)


def make_call_with_usage(messages, report_tokens, model="llama3.2", **fields):
    request = {"model": model, "messages": list(messages), **fields}
    usage = {"prompt_tokens": report_tokens(measure(request).tokens)} if report_tokens else None
    return Call(
        "openai-chat",
        request,
        {"choices": [{"message": make_assistant_message("Ok")}], "usage": usage},
    )


def iter_growing_histories(step_count):
    history = [make_user_message("Hi")]
    for step in range(step_count):
        yield list(history)
        history += [
            make_assistant_message("Ok"),
            make_user_message(f"Part {step}: " + "more words " * 100),
        ]


def test_content_omitted_from_a_log_is_unseen_and_does_not_skew_the_ratio():
    *earlier, last = iter_growing_histories(6)
    calls = [
        make_call_with_usage(messages, lambda tokens: 59_000 + round(1.2 * tokens))
        for messages in earlier
    ]
    trace = build_trace([*calls, make_call_with_usage(last, None)])
    assert all(window.ratio == pytest.approx(1.2, abs=0.01) for window in trace)
    assert all(window.segments["unseen"] == pytest.approx(59_000, abs=10) for window in trace)
    assert (trace[0].estimated, trace[-1].estimated) == (False, True)


def test_ratio_ignores_a_step_that_adds_hidden_tokens():
    calibration = Calibration()
    for step, window in enumerate(
        build_trace(
            make_call_with_usage(messages, lambda tokens, i=i: round(1.1 * tokens) + 150 * (i >= 3))
            for i, messages in enumerate(iter_growing_histories(7))
        )
    ):
        calibration.add_window(window)
        assert calibration.ratio == pytest.approx(1.1 if step else 1, abs=0.01)


def test_exact_tokenizer_has_no_ratio_and_a_small_error_is_not_unseen():
    trace = build_trace(
        make_call_with_usage(messages, lambda tokens: tokens + 3, "gpt-4o")
        for messages in iter_growing_histories(4)
    )
    assert [(window.ratio, window.segments.get("unseen")) for window in trace] == [(1, None)] * 4


def test_usage_far_below_the_count_indicates_truncation():
    trace = build_trace(
        make_call_with_usage(messages, lambda tokens: min(tokens, 512))
        for messages in iter_growing_histories(8)
    )
    assert [window.status for window in (trace[1], trace[-1])] == ["ok", "cut"]
    assert (trace[-1].tokens, trace[-1].changes[0].reason) == (512, "provider")
    assert trace[-1].counted_tokens > 1400


def test_results_cleared_by_the_provider_are_a_compaction():
    history, calls = [make_user_message("Read the files.")], []
    for step in range(5):
        tool_use = {"type": "tool_use", "id": f"t{step}", "name": "read", "input": {}}
        tool_result = {
            "type": "tool_result",
            "tool_use_id": f"t{step}",
            "content": f"{step} a" * 500,
        }
        history = [*history, make_assistant_message([tool_use]), make_user_message([tool_result])]
        request = {"model": "claude-haiku-4-5", "system": "Be careful. " * 50, "messages": history}
        sent = measure(request)
        cleared = 2 * sent.messages[2].tokens * (step >= 3)
        edits = [{"type": "clear_tool_uses_20250919", "cleared_input_tokens": cleared}]
        response = {
            "usage": {"input_tokens": sent.tokens - cleared},
            "context_management": {"applied_edits": edits if cleared else []},
        }
        calls.append(Call("anthropic", request, response))
    trace = build_trace(calls)
    assert [len(window.changes) for window in trace] == [0, 0, 0, 2, 0]
    assert {(c.action, c.reason, c.tool) for c in trace[3].changes} == {
        ("dropped", "provider", "read")
    }
    assert [b.tokens for b in trace[4].blocks] == [
        0 if i in (3, 5) else b.tokens for i, b in enumerate(sent.blocks)
    ]
    assert (trace[4].counted_tokens, trace[4].status, trace[4].ratio) == (sent.tokens, "ok", 1)


def make_responses_call(index, text, **fields):
    output_item = {
        "type": "message",
        "id": f"m{index}",
        **make_assistant_message([{"type": "output_text", "text": f"A{index}"}]),
    }
    request = {"model": "gpt-4o", "input": text, **fields}
    return Call("openai-responses", request, {"id": f"r{index}", "output": [output_item]})


def get_block_texts(window):
    return [block.text for block in window.blocks]


def test_previous_response_id_reconstructs_the_full_window_and_branches():
    calls = [
        make_responses_call(0, "Q0", instructions="Only now."),
        make_responses_call(1, "Q1", previous_response_id="r0"),
        make_responses_call(2, "Q2", previous_response_id="r1"),
        make_responses_call(3, "Q3", previous_response_id="r0"),
    ]
    trace = build_trace(calls)
    assert get_block_texts(trace[2]) == ["Q0", "A0", "Q1", "A1", "Q2"]
    assert (get_block_texts(trace[3]), trace[3].parent) == (["Q0", "A0", "Q3"], 0)
    assert trace[2].call.request is calls[2].request
    assert measure(whole_request(trace[2])).tokens == trace[2].tokens
    assert (trace[2].estimated, build_trace(calls[2:])[0].estimated) == (False, True)


def test_conversations_and_item_references_are_resolved():
    trace = build_trace(
        [
            make_responses_call(0, "Q0", conversation="conv"),
            make_responses_call(1, "Q1", conversation={"id": "conv"}),
            make_responses_call(
                2, [{"type": "item_reference", "id": "m1"}, make_user_message("Q2")]
            ),
        ]
    )
    assert (get_block_texts(trace[1]), get_block_texts(trace[2])) == (
        ["Q0", "A0", "Q1"],
        ["A1", "Q2"],
    )


def test_retries_are_attempts_and_side_calls_have_no_step():
    successful = make_chat_call([make_user_message("Hi")], make_assistant_message("Hello"))
    failed = Call("openai-chat", successful.request, {"error": {}}, outcome="error")
    side_call = Call("openai-chat", successful.request, labels=Labels(side="summary"))
    trace = build_trace([failed, failed, successful, side_call])
    assert (len(trace), trace[0].attempts) == (1, (failed, failed))
    assert (trace.side_calls[0].step, trace.side_calls[0].parent) == (None, 0)


def test_a_rerun_branches_and_a_trim_does_not():
    start = [
        make_system_message("S"),
        make_user_message("a"),
        make_assistant_message("A"),
        make_user_message("b"),
    ]
    trace = build_trace(
        [
            make_chat_call(start[:2], make_assistant_message("A")),
            make_chat_call(start, make_assistant_message("B")),
            make_chat_call(start, make_assistant_message("B2")),
            make_chat_call(
                [make_system_message("S"), make_assistant_message("B2"), make_user_message("c")],
                make_assistant_message("C"),
            ),
            make_chat_call(start[:2], make_assistant_message("A2")),
        ]
    )
    assert [window.parent for window in trace] == [None, 0, 0, 2, None]


def test_reply_without_usage_is_priced_from_the_local_count():
    trace = build_trace(
        [make_chat_call([make_user_message("Hi")], make_assistant_message("Hello"))]
    )
    assert trace[0].reported_tokens is None
    assert trace.cost == pytest.approx(8 * 2.5e-6 + 5 * 10e-6)
    assert build_trace([make_call_with_usage([make_user_message("Hi")], None)]).cost is None
