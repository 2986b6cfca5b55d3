from dataclasses import replace

import pytest

from benchmarks.airline import count_correct_groups, interleave_runs
from context_lab.core import Call
from context_lab.storage import get_trace_id
from tests.chats import make_assistant_message, make_system_message, make_user_message
from tests.storage.calls import create_call, create_conversation

SUMMARY = "They went through several facts on clocks."


@pytest.fixture(params=["together", "one by one"])
def add_calls(request, lab):
    """Return a function that stores calls and counts the steps and side calls of each trace."""

    def add_and_count(calls):
        for batch in [calls] if request.param == "together" else [[call] for call in calls]:
            lab.add(batch)
        return [(len(trace), len(trace.side_calls)) for trace in lab.traces]

    return add_and_count


def interleave_calls(*conversations):
    return [call for turn in zip(*conversations, strict=True) for call in turn]


def get_history(last_call):
    return [*last_call.request["messages"], last_call.response["choices"][0]["message"]]


@pytest.mark.parametrize("keep", [None, 3, 2])
def test_interleaved_conversations_under_one_prompt_stay_apart(add_calls, lab, keep):
    assert (
        add_calls(
            interleave_calls(
                create_conversation("clocks", 4, keep), create_conversation("bees", 4, keep)
            )
        )
        == [(4, 0)] * 2
    )
    assert all("bees" not in str(window.request) for window in lab.traces[0])


def test_shared_instructions_and_examples_do_not_join_traces(add_calls):
    examples = [
        make_system_message("Classify."),
        make_user_message("Lovely"),
        make_assistant_message("good"),
    ]
    assert (
        add_calls([create_call([*examples, make_user_message(text)], "good") for text in "abc"])
        == [(1, 0)] * 3
    )


def test_conversations_with_identical_openings_are_two_traces(add_calls):
    assert (
        add_calls(
            interleave_calls(create_conversation("clocks", 2), create_conversation("clocks", 2))
        )
        == [(2, 0)] * 2
    )


def test_a_call_continues_its_trace_when_the_reply_is_edited(add_calls):
    first = [make_user_message("Hi")]
    second = [*first, make_assistant_message("Edited"), make_user_message("More")]
    assert add_calls(
        [
            create_call(first),
            create_call(second),
            create_call([*second, make_user_message("Well?")]),
        ]
    ) == [(3, 0)]


def test_a_call_continues_its_trace_when_retrieved_text_is_removed(add_calls):
    answer = "Returns are accepted for thirty days after the delivery of an order."
    calls = [create_call([make_user_message("CONTEXT ... Returns?")], answer)]
    calls.append(
        create_call(
            [
                make_user_message("Returns?"),
                make_assistant_message(answer),
                make_user_message("CONTEXT ... Refunds?"),
            ]
        )
    )
    assert add_calls(calls) == [(2, 0)]


def test_a_label_outranks_a_thread_which_outranks_the_messages(add_calls, lab):
    first, second = create_conversation("clocks", 2)
    calls = [
        create_call([make_user_message("a")], trace="x", thread="1"),
        create_call([make_user_message("b")], trace="x", thread="2"),
    ]
    calls += [first, replace(second, labels=replace(second.labels, thread="3"))]
    assert add_calls(calls) == [(2, 0), (1, 0), (1, 0)]
    assert lab.trace("x").id == get_trace_id(calls[0])


def test_a_thread_of_another_process_is_joined_only_by_continuing_it(add_calls):
    first, second = create_conversation("clocks", 2, thread="1")
    restarted = replace(second, labels=replace(second.labels, kernel="later"))
    unrelated = create_call([make_user_message("Hello")], thread="1", kernel="another notebook")
    follows = create_call([make_user_message("All trimmed")], thread="1", kernel="later")
    assert add_calls([first, restarted, unrelated, follows]) == [(3, 0), (1, 0)]


def test_a_retry_is_an_attempt_of_one_step(add_calls, lab):
    assert add_calls(
        [
            create_call([make_user_message("Hi")], outcome="error"),
            create_call([make_user_message("Hi")]),
        ]
    ) == [(1, 0)]
    assert len(lab.traces[0][0].attempts) == 1
    assert list(lab.sql("select kind from calls").kind) == ["attempt", "step"]


def test_a_rerun_cell_branches(add_calls, lab):
    calls = list(create_conversation("clocks", 3))
    assert add_calls(
        [*calls, create_call([*get_history(calls[0]), make_user_message("Put another way?")])]
    ) == [(4, 0)]
    assert [window.parent for window in lab.traces[0]] == [None, 0, 1, 0]


@pytest.mark.parametrize("retained_count", [0, 2])
@pytest.mark.parametrize("request_style", ["in a prompt", "after the messages", "of the oldest"])
def test_a_trace_continues_across_a_summary(add_calls, lab, request_style, retained_count):
    calls = interleave_calls(create_conversation("clocks", 3), create_conversation("bees", 3))
    history = get_history(calls[-2])
    text = "\n".join(f"{item['role']}: {item['content']}" for item in history[1:])
    prompt = {
        "in a prompt": [make_user_message(f"Summarize this:\n{text}")],
        "after the messages": [*history, make_user_message("Write a summary of the above.")],
        "of the oldest": [
            make_system_message("You condense chats."),
            *history[1:5],
            make_user_message("Go."),
        ],
    }[request_style]
    after = [
        history[0],
        make_user_message(f"So far: {SUMMARY}"),
        *history[len(history) - retained_count :],
        make_user_message("Next?"),
    ]
    assert add_calls([*calls, create_call(prompt, SUMMARY), create_call(after)]) == [(4, 1), (3, 0)]
    assert lab.traces[0].side_calls[0].answer == SUMMARY
    assert list(lab.sql("select steps from traces").steps) == [4, 3]


def test_a_user_request_for_a_summary_is_a_step(add_calls):
    [first] = create_conversation("clocks", 1)
    second = create_call([*get_history(first), make_user_message("Summarise that")], SUMMARY)
    trimmed = create_call(
        [
            make_system_message("Be brief."),
            make_assistant_message(SUMMARY),
            make_user_message("Thanks"),
        ]
    )
    elsewhere = create_call([make_system_message("Translate."), make_user_message(SUMMARY)])
    assert add_calls([first, second, elsewhere, trimmed]) == [(3, 0), (1, 0)]


def test_responses_chain_by_id(add_calls):
    def create_chained_call(index, **previous):
        request = {"model": "gpt-4o", "input": "Go on", **previous}
        return Call("openai-responses", request, {"id": f"r{index}", "output": []}, f"c{index}")

    calls = [
        create_chained_call(0),
        create_chained_call(1),
        create_chained_call(2, previous_response_id="r0"),
    ]
    calls += [
        create_chained_call(3, conversation="v"),
        create_chained_call(4, conversation={"id": "v"}),
    ]
    assert add_calls(calls) == [(2, 0), (1, 0), (2, 0)]


def test_a_fork_is_its_own_trace_and_a_question_about_a_step_is_a_side_call(lab):
    first, second = create_conversation("clocks", 2)
    [trace] = lab.add([first])
    lab.add([replace(second, labels=replace(second.labels, forked_from=(trace.id, 0)))])
    lab.add([create_call([make_user_message("Why?")], side="why", forked_from=(trace.id, 0))])
    assert [(len(trace), len(trace.side_calls)) for trace in lab.traces] == [(1, 1), (1, 0)]
    assert lab.latest().forked_from == (trace.id, 0)


@pytest.mark.parametrize("style", ["whole", "last 4 messages"])
def test_each_airline_run_is_one_trace(corpus, lab, style):
    runs, calls = interleave_runs(style)
    lab.add(calls)
    assert len(lab.traces) == 200
    assert count_correct_groups(runs, lab) == 200
