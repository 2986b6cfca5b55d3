"""Imports through `Lab.load`."""

import pytest

from context_lab.lab import Lab
from tests.chats import make_assistant_message, make_user_message
from tests.importers.logs import (
    CHAT,
    CLAUDE_CODE,
    CODEX,
    LOGS,
    get_reported_tokens,
    make_claude_reply,
    make_completion,
    make_text_part,
    save_log,
)


def get_trace_lengths(lab):
    return [len(trace) for trace in lab.traces]


def test_importing_again_or_a_renamed_copy_adds_nothing():
    for number, records in enumerate(LOGS.values()):
        save_log(*records, name=f"logs/{number}.jsonl")
        save_log(*records, name=f"copies/Copy of {number}.JSON")
    lab = Lab()
    added = lab.load("logs")
    before = get_trace_lengths(lab)
    assert (len(added), added.problems) == (len(before), [])
    assert len(before) >= len(LOGS)
    assert (lab.load("logs"), lab.load("copies"), get_trace_lengths(lab)) == ([], [], before)


@pytest.mark.parametrize(
    "records",
    [CLAUDE_CODE, CODEX, CHAT, [{"messages": CHAT[:2]}, {"messages": CHAT[:4]}]],
    ids=["claude code", "codex", "a message a line", "requests"],
)
def test_a_log_imported_as_it_grows_ends_as_if_imported_once(records):
    growing, once = Lab("growing.duckdb"), Lab("once.duckdb")
    for size in range(1 + (records is CHAT), len(records) + 1):
        growing.load(save_log(*records[:size]))
    once.load(save_log(*records))
    steps = [[(w.tokens, w.status, w.answer) for w in lab.traces[0]] for lab in (growing, once)]
    assert get_trace_lengths(growing) == [2]
    assert steps[0] == steps[1]


def test_a_reply_that_was_half_written_is_completed():
    lab = Lab()
    lab.load(save_log(*CLAUDE_CODE))
    lab.load(
        save_log(*CLAUDE_CODE, make_claude_reply("a3", "a2", "m2", make_text_part(" Hard."), 9040))
    )
    assert lab.traces[0][-1].answer == "It rains. Hard."


def test_runs_with_equal_openings_stay_apart_across_imports():
    lab = Lab()
    for ending in ("It rains.", "Wet."):
        lab.load(save_log([*CHAT[:4], make_assistant_message(ending)]))
    assert [trace[-1].answer for trace in lab.traces] == ["It rains.", "Wet."]


def test_a_call_log_is_grouped_by_common_prefix():
    def make_record(messages, tokens):
        return {"messages": messages[:-1], "response": make_completion(messages[-1], tokens)}

    other = [CHAT[0], make_user_message("Hi"), make_assistant_message("Hello")]
    traces = Lab().load(
        save_log(make_record(CHAT[:3], 21), make_record(other, 17), make_record(CHAT, 44))
    )
    assert [get_reported_tokens(trace) for trace in traces] == [[21, 44], [17]]
