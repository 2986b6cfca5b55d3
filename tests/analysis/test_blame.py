import re

import pytest

import context_lab as cl
from context_lab.providers import build_trace
from tests.chats import (
    SUPPORT_MESSAGES,
    make_assistant_message,
    make_chat_call,
    make_chat_trace,
    make_tool_result_message,
    make_user_message,
)
from tests.providers.test_full_history import clear_old_results


def test_blame_reports_source_removal_and_return():
    blame_result = cl.blame(make_chat_trace(SUPPORT_MESSAGES, clear_old_results), "A-12345")
    assert (blame_result.entered, blame_result.left, blame_result.action) == (1, 2, "clipped")
    assert blame_result.verdict == (
        "it entered at step 1 from the result of orders, and was clipped at step 2 by framework; "
        "it is back at step 4"
    )


def test_position_of_a_retained_text_decreases():
    blame_result = cl.blame(make_chat_trace(SUPPORT_MESSAGES), re.compile("phon."))
    positions = [occurrence.position for occurrence in blame_result.sightings]
    assert (blame_result.entered, blame_result.left, blame_result.source, len(positions)) == (
        0,
        None,
        "the user",
        5,
    )
    assert positions == sorted(positions, reverse=True)


def test_blame_reports_the_summariser_call():
    summary = "They want to send back a lamp."
    trace = build_trace(
        [
            make_chat_call(SUPPORT_MESSAGES[:4], SUPPORT_MESSAGES[4]),
            make_chat_call(
                [make_user_message("Summarise this")],
                make_assistant_message(summary),
                side="summary",
            ),
            make_chat_call(
                [
                    SUPPORT_MESSAGES[0],
                    make_user_message(f"Here it is: {summary}"),
                    *SUPPORT_MESSAGES[4:6],
                ],
                SUPPORT_MESSAGES[6],
            ),
        ]
    )
    blame_result = cl.blame(trace, "by phone")
    assert (blame_result.left, blame_result.action, blame_result.summariser.answer) == (
        1,
        "summarised",
        summary,
    )


def test_absent_text_has_no_steps_and_empty_text_is_rejected():
    blame_result = cl.blame(make_chat_trace(SUPPORT_MESSAGES), "zebra")
    assert (blame_result.entered, blame_result.left) == (None, None)
    with pytest.raises(cl.BadInput):
        cl.blame(make_chat_trace(SUPPORT_MESSAGES), "")


def test_text_clipped_before_sending_is_reported():
    log_text = "first line\n" + "".join(f"line {index} of the log\n" for index in range(300))
    chat = [*SUPPORT_MESSAGES[:3], make_tool_result_message("c1", log_text), *SUPPORT_MESSAGES[4:]]
    settings = {"tool_limits": {"orders": 60}, "smart_tool_summarize": False}
    blame_result = cl.blame(cl.replay(make_chat_trace(chat), **settings).trace, "line 150 ")
    assert blame_result.verdict == "it was never sent: clipped at step 1 by tool_limits"


def test_search_falls_back_to_ignoring_case_and_whitespace():
    trace = make_chat_trace(
        [
            make_user_message("Never\nphone me, Rose"),
            make_assistant_message("OK"),
            make_user_message("a rose"),
            make_assistant_message("!"),
        ]
    )
    assert cl.blame(trace, "never phone").entered == 0
    assert cl.blame(trace, "rose").entered == 1
    assert cl.blame(trace, re.compile("never")).entered is None


def test_integer_text_is_accepted_and_a_trace_list_is_rejected():
    trace = make_chat_trace(SUPPORT_MESSAGES)
    assert cl.blame(trace, 12345).entered == 1
    with pytest.raises(cl.BadInput, match="one trace"):
        cl.blame([trace], "12345")


def test_an_occurrence_is_recomputed_after_a_compaction():
    question, answer = make_user_message("Where is A-12345?"), make_assistant_message("In transit.")
    follow_up = make_user_message("Since when?")
    trace = build_trace(
        [
            make_chat_call([question], answer),
            make_chat_call([question, answer, follow_up], answer),
            make_chat_call([question, make_user_message("Thanks.")], answer),
        ]
    )
    block = cl.blame(trace, "A-12345").sightings[-1].block
    assert (block.segment, block.tokens) == ("history", trace[2].blocks[0].tokens)
