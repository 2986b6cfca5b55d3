from context_lab.importers import read_calls
from context_lab.importers.formats import claude_code
from tests.importers.logs import (
    CLAUDE_CODE,
    EXPECTED_SECOND_WINDOW,
    get_block_texts,
    get_reported_tokens,
    import_records,
    make_claude_reply,
    make_claude_user,
    make_text_part,
    make_tool_result,
    make_tool_use,
    read_traces,
    save_log,
)


def get_message_texts(window):
    return [message.text for message in window.messages]


def make_compact_boundary(**metadata):
    fields = {"subtype": "compact_boundary", "compactMetadata": metadata}
    return {"type": "system", "sessionId": "s1", "uuid": "b", "parentUuid": None, **fields}


def test_a_session_is_a_trace_with_its_times():
    ((first, second),) = import_records(*CLAUDE_CODE)
    assert (get_block_texts(second), second.answer) == (EXPECTED_SECOND_WINDOW[1:], "It rains.")
    assert (first.call.time, first.call.latency) == (1767225600, 2)


def test_a_reply_over_several_lines_has_one_usage():
    ((window,),) = import_records(
        make_claude_user("u1", None, "Hi"),
        make_claude_reply("a1", "u1", "m1", make_text_part("One."), output=1),
        make_claude_reply("a2", "a1", "m1", make_text_part("Two."), output=12),
        make_claude_reply("a3", "a2", "m1", make_tool_use("c1"), output=1),
    )
    assert (window.tokens, window.response["usage"]["output_tokens"]) == (9000, 12)
    assert [block.kind for block in window.reply[0].blocks] == ["text", "text", "call"]


def test_a_placeholder_output_count_is_estimated_and_marked():
    ((window,),) = import_records(
        make_claude_user("u1", None, "Hi"),
        make_claude_reply("a1", "u1", "m1", make_text_part("word " * 400), output=1),
    )
    assert window.usage.output >= 400
    assert window.usage.output_estimated
    assert window.response["usage"]["output_tokens"] == 1


def test_unlogged_input_is_unseen():
    ((window,),) = import_records(
        make_claude_user("u1", None, "Say hello"),
        make_claude_reply("a1", "u1", "m1", make_text_part("Hi"), 59000),
    )
    assert window.segments["unseen"] > 58950
    assert window.ratio < 2


def test_parallel_results_with_different_parents_are_all_sent():
    ((_, second),) = import_records(
        make_claude_user("u1", None, "Hi"),
        make_claude_reply("a1", "u1", "m1", make_tool_use("c1")),
        make_claude_user("r1", "a1", [make_tool_result("c1", "one")]),
        make_claude_reply("a2", "a1", "m1", make_tool_use("c2")),
        make_claude_user("note", "r1", "A skill's text"),
        make_claude_user("r2", "a2", [make_tool_result("c2", "two")]),
        make_claude_reply("a3", "r2", "m2", make_text_part("Done")),
    )
    assert get_message_texts(second)[2:] == ["one\ntwo", "A skill's text"]


def test_a_rewind_leaves_the_abandoned_turns_out():
    (trace,) = import_records(
        *CLAUDE_CODE,
        *(
            make_claude_user("u3", "a2", "Wrong"),
            make_claude_reply("a3", "u3", "m3", make_text_part("Hm")),
        ),
        *(
            make_claude_user("u4", "a2", "Right"),
            make_claude_reply("a4", "u4", "m4", make_text_part("Yes")),
        ),
    )
    assert get_message_texts(trace[3])[-2:] == ["It rains.", "Right"]


def test_a_compaction_replaces_the_history_within_one_trace():
    after = (
        make_claude_user("sum", "b", "Summary", isCompactSummary=True),
        make_claude_reply("a3", "sum", "m3", make_text_part("Ok")),
    )
    (trace,) = import_records(*CLAUDE_CODE, make_compact_boundary(), *after)
    assert get_message_texts(trace[2]) == ["Summary"]
    kept = {"headUuid": "a2", "tailUuid": "a2", "anchorUuid": "sum"}
    (trace,) = import_records(*CLAUDE_CODE, make_compact_boundary(preservedSegment=kept), *after)
    assert get_message_texts(trace[2]) == ["Summary", "It rains."]


def test_sub_agents_are_separate_traces_inline_or_in_their_directory():
    def make_subagent_records(number, **fields):
        yield make_claude_user(f"x{number}", None, f"Task {number}", isSidechain=True, **fields)
        yield make_claude_reply(
            f"y{number}",
            f"x{number}",
            f"h{number}",
            make_text_part("Done"),
            isSidechain=True,
            **fields,
        )

    save_log(*make_subagent_records(3, agentId="abc"), name="s1/subagents/agent-abc.jsonl")
    traces = read_traces(
        save_log(
            *CLAUDE_CODE[:2],
            *make_subagent_records(1),
            *make_subagent_records(2),
            *CLAUDE_CODE[2:],
            name="s1.jsonl",
        )
    )
    assert {trace[0].agent: get_message_texts(trace[-1])[0] for trace in traces} == {
        None: "Weather in Tromsø?",
        "agent-x1": "Task 1",
        "agent-x2": "Task 2",
        "agent-abc": "Task 3",
    }


def test_replies_that_a_resumed_session_copies_are_billed_once():
    resumed = [
        *CLAUDE_CODE,
        make_claude_user("u3", "a2", "More"),
        make_claude_reply("a3", "u3", "m3", make_text_part("Ok"), 9100),
    ]
    save_log(*CLAUDE_CODE, *CLAUDE_CODE, name="logs/a.jsonl")
    save_log(*({**record, "sessionId": "s2"} for record in resumed), name="logs/b.jsonl")
    first, second = read_traces("logs")
    assert (get_reported_tokens(first), get_reported_tokens(second), len(second[0].messages)) == (
        [9000, 9040],
        [9100],
        5,
    )


def test_a_synthetic_error_reply_is_not_a_call():
    error = make_claude_reply("a3", "a2", "m3", make_text_part("API Error"), isApiErrorMessage=True)
    assert len(import_records(*CLAUDE_CODE, error)[0]) == 2


def test_a_missing_record_does_not_truncate_the_history():
    problems = []
    (trace,) = read_traces(save_log(*CLAUDE_CODE[:2], CLAUDE_CODE[3]), problems)
    assert len(trace[1].messages) == 2
    assert "a tool call has no result" in problems[0]


def test_a_log_that_grows_keeps_its_ids():
    ids = [[call.id for call in read_calls(save_log(*CLAUDE_CODE[:n]))] for n in (2, 3, 4)]
    assert ids[0] == ids[1] == ids[2][:1]


def test_evicting_old_records_does_not_change_the_calls(monkeypatch):
    monkeypatch.setattr(claude_code, "MAX_PARENT_DISTANCE", 1)
    ((_, second),) = import_records(*CLAUDE_CODE)
    assert get_block_texts(second) == EXPECTED_SECOND_WINDOW[1:]


def test_a_microcompaction_empties_old_results_from_then_on():
    cleared = make_compact_boundary() | {"subtype": "microcompact_boundary", "parentUuid": "a2"}
    cleared["microcompactMetadata"] = {"compactedToolIds": ["c1"]}
    later = (
        make_claude_user("u3", "b", "More"),
        make_claude_reply("a3", "u3", "m3", make_text_part("Ok")),
    )
    (trace,) = import_records(*CLAUDE_CODE, cleared, *later)
    assert (get_message_texts(trace[1])[2], get_message_texts(trace[2])[2]) == (
        "rain",
        "[Old tool result content cleared]",
    )
