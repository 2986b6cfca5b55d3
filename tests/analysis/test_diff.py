import pytest
from hypothesis import given
from hypothesis import strategies as st

import context_lab as cl
from benchmarks import planted
from context_lab.analysis.diff import find_compactions
from context_lab.analysis.word_diff import diff_words
from tests.chats import SUPPORT_MESSAGES, make_chat_trace, make_system_message
from tests.providers.test_full_history import clear_old_results, summarise_history


def test_appending_messages_is_not_a_compaction():
    trace = make_chat_trace(SUPPORT_MESSAGES)
    step_diff = cl.diff(trace[1], trace[2])
    assert (step_diff.counts, step_diff.tokens_saved, find_compactions(trace)) == (
        {"kept": 4, "added": 2},
        0,
        {},
    )


def test_changed_timestamp_is_a_rewrite_and_not_a_compaction():
    trace = make_chat_trace(
        SUPPORT_MESSAGES,
        lambda history: [make_system_message(f"It is {len(history)} now"), *history[1:]],
    )
    row = cl.diff(trace[0], trace[1]).rows[0]
    assert row.action == "rewritten"
    assert row.diff_words() == [
        ("same", "It is"),
        ("removed", " 2"),
        ("added", " 4"),
        ("same", " now"),
    ]
    assert find_compactions(trace) == {}


def test_result_cleared_by_a_framework_is_reported_as_clipped():
    trace, full_trace = (
        make_chat_trace(SUPPORT_MESSAGES, clear_old_results),
        make_chat_trace(SUPPORT_MESSAGES),
    )
    [(step, step_diff)] = find_compactions(trace).items()
    [row] = [row for row in step_diff.rows if row.action != "kept"]
    assert (step, row.action, row.reason, row.block.tool) == (2, "clipped", "framework", "orders")
    assert step_diff.tokens_saved == full_trace[2].tokens - trace[2].tokens > 0


def test_framework_summary_is_distinguished_from_a_trim():
    assert find_compactions(make_chat_trace(SUPPORT_MESSAGES, summarise_history))[2].counts == {
        "kept": 3,
        "summarised": 3,
        "added": 1,
    }
    trimmed = make_chat_trace(
        SUPPORT_MESSAGES,
        lambda history: history if len(history) < 6 else [history[0], *history[4:]],
    )
    assert find_compactions(trimmed)[2].counts == {"kept": 3, "dropped": 3}


def test_non_window_arguments_are_rejected():
    with pytest.raises(cl.BadInput, match="compares windows"):
        cl.diff("a", "b")


@given(st.text("ab \n.é"), st.text("ab \n.é"))
def test_word_diff_reconstructs_both_texts(before, after):
    runs = diff_words(before, after)
    assert "".join(text for kind, text in runs if kind != "added") == before
    assert "".join(text for kind, text in runs if kind != "removed") == after


def test_earlier_compaction_is_not_attributed_to_a_framework():
    replay_result = cl.replay(
        planted.build_billed_trace(*planted.build_conversation(3), None), budget=6000
    )
    later = replay_result.windows[replay_result.compactions[0] + 1]
    assert {row.reason for row in cl.diff(replay_result.windows[2], later).rows} == {
        "",
        "earlier step",
    }


def test_two_requests_are_compared_as_their_windows():
    all_messages = [
        {"role": role, "content": f"{role} {index}"}
        for index, role in enumerate(("user", "assistant") * 2)
    ]
    full_request, truncated_request = (
        {"model": "gpt-4o", "messages": messages} for messages in (all_messages, all_messages[2:])
    )
    assert cl.diff(full_request, truncated_request).counts == {"dropped": 2, "kept": 2}
