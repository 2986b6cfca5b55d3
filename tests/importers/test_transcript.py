from context_lab.importers import read_calls
from tests.chats import (
    make_assistant_message,
    make_tool_call_message,
    make_tool_result_message,
    make_user_message,
)
from tests.importers.logs import CHAT, import_records, save_log


def import_call_ids(*records, stored_ids=None):
    threads = {}
    for item in read_calls(save_log(*records), stored_call_ids=stored_ids):
        threads.setdefault(item.labels.thread, []).append(item.id)
    return threads


def test_a_window_comes_before_each_reply_and_after_an_unanswered_message():
    answered, unanswered = import_records(CHAT, [*CHAT, make_user_message("And tomorrow?")])
    assert [len(window.messages) for window in answered] == [2, 4]
    assert [window.status for window in unanswered] == ["ok", "ok", "unanswered"]
    assert answered[1].answer == "It rains."


def test_calls_share_their_messages():
    first, second = read_calls(save_log(CHAT))
    assert first.request["messages"][1] is second.request["messages"][1]


def test_equal_runs_and_runs_with_a_common_prefix_are_separate_traces():
    other = [*CHAT[:4], make_assistant_message("Wet.")]
    stored_ids = import_call_ids(CHAT, CHAT)
    later = import_call_ids(other, stored_ids=stored_ids)
    ids = [item for threads in (stored_ids, later) for calls in threads.values() for item in calls]
    assert (len(stored_ids), len(later), len(set(ids))) == (2, 1, 6)
    assert import_call_ids(CHAT, CHAT, stored_ids=stored_ids) == stored_ids


def test_a_list_that_has_grown_continues_its_trace():
    stored_ids = import_call_ids(CHAT[:4])
    ((thread, old),) = stored_ids.items()
    grown = import_call_ids(
        [*CHAT, make_user_message("Thanks"), make_assistant_message("Welcome.")],
        stored_ids=stored_ids,
    )
    assert list(grown) == [thread]
    assert (grown[thread][:2], len(grown[thread])) == (old, 3)
    assert import_call_ids(CHAT, stored_ids=grown) == stored_ids
    assert thread not in import_call_ids(
        [*CHAT, make_user_message("Bye"), make_assistant_message("Bye.")], stored_ids=grown
    )


def test_a_longer_run_beside_an_imported_one_is_a_trace_of_its_own():
    longer = [*CHAT, make_user_message("Thanks"), make_assistant_message("Welcome.")]
    assert import_call_ids(CHAT, longer, stored_ids=import_call_ids(CHAT)) == import_call_ids(
        CHAT, longer
    )


def test_broken_pairs_are_kept_and_reported():
    messages = [
        make_user_message("Go"),
        make_tool_call_message("a", "f"),
        make_user_message("Stop"),
        make_tool_result_message("b", "late"),
        make_tool_call_message("c", "f"),
    ]
    problems = []
    assert list(read_calls(save_log(messages), problems))[-1].request["messages"] == messages[:4]
    assert [problem.split(": ")[1] for problem in problems] == [
        "a tool result has no call; it is kept as logged",
        "a tool call has no result; it is kept as logged",
    ]


def test_a_malformed_message_loses_only_itself():
    problems = []
    calls = list(read_calls(save_log({"messages": [CHAT[0], 7, *CHAT[1:]]}), problems))
    assert calls[1].request["messages"] == CHAT[:4]
    assert problems == ["log.jsonl, line 1: left out a malformed message"]
