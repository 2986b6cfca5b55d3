import pytest

from tests.importers.logs import (
    CODEX,
    CODEX_CALL,
    CODEX_RESULT,
    CODEX_START,
    EXPECTED_SECOND_WINDOW,
    get_block_texts,
    get_reported_tokens,
    import_records,
    make_codex_message,
    make_codex_record,
    make_codex_usage,
    read_traces,
    save_log,
)

ANSWER = make_codex_message("assistant", "It rains.")


def make_usage_record(tokens):
    counts = {"input_tokens": tokens, "cached_input_tokens": 100, "output_tokens": 5}
    return make_codex_record("token_usage_record", response_id=f"r{tokens}", usage=counts)


@pytest.mark.parametrize(
    "lines",
    [
        CODEX[3:],
        [CODEX_CALL, CODEX_RESULT, make_codex_usage(900, 1), ANSWER, make_codex_usage(940, 2)],
        [make_codex_usage(900, 1), CODEX_CALL, CODEX_RESULT, make_codex_usage(940, 2), ANSWER],
        [
            CODEX_CALL,
            make_usage_record(900),
            CODEX_RESULT,
            make_codex_usage(900, 1),
            ANSWER,
            make_usage_record(940),
            make_codex_usage(940, 2),
        ],
    ],
)
def test_usage_goes_to_its_call_wherever_a_version_logs_it(lines):
    (trace,) = import_records(*CODEX_START, *lines)
    assert (get_reported_tokens(trace), trace[1].usage.cached) == ([900, 940], 100)
    assert (get_block_texts(trace[1]), trace[1].answer, trace[1].model) == (
        EXPECTED_SECOND_WINDOW,
        "It rains.",
        "gpt-5",
    )


@pytest.mark.parametrize("replaced", [True, False])
def test_a_compaction_replaces_the_history_and_its_own_call_is_a_side_call(replaced):
    history = [CODEX_START[2]["payload"], make_codex_message("user", "Summary")["payload"]]
    compacted = make_codex_record(
        "compacted", message="Summary", replacement_history=history if replaced else None
    )
    (trace,) = import_records(
        *CODEX,
        make_codex_usage(990, 2900),
        compacted,
        make_codex_message("assistant", "Ok"),
        make_codex_usage(800, 3700),
    )
    assert [message.text for message in trace[2].messages] == ["Weather in Tromsø?", "Summary"]
    assert (get_reported_tokens(trace), get_reported_tokens(trace.side_calls)) == (
        [900, 940, 800],
        [990],
    )


def test_a_rollback_drops_the_last_turn():
    def make_turn(content, total):
        user_records = (
            make_codex_message("user", content),
            make_codex_record("event_msg", type="user_message"),
        )
        return (
            *user_records,
            make_codex_message("assistant", "Ok"),
            make_codex_usage(900 + total, total),
        )

    rollback = make_codex_record("event_msg", type="thread_rolled_back", num_turns=1)
    (trace,) = import_records(*CODEX, *make_turn("Wrong", 1), rollback, *make_turn("Right", 2))
    assert [message.text for message in trace[3].messages][-2:] == ["It rains.", "Right"]


def test_the_turns_that_a_fork_copies_are_billed_once():
    fork_records = (
        make_codex_record("turn_context", 30, model="gpt-5"),
        make_codex_message("user", "More"),
        make_codex_message("assistant", "Ok"),
    )
    save_log(
        make_codex_record("session_meta", id="s2", forked_from_id="s1"),
        *CODEX,
        *fork_records,
        make_codex_usage(970, 3000),
        name="l/b",
    )
    save_log(*CODEX, name="l/a")
    parent, fork = read_traces("l")
    assert (get_reported_tokens(parent), get_reported_tokens(fork), len(fork[0].messages)) == (
        [900, 940],
        [970],
        5,
    )


def test_a_sub_agent_is_named():
    source = {"subagent": {"thread_spawn": {"parent_thread_id": "p", "agent_nickname": "Scout"}}}
    (trace,) = import_records(make_codex_record("session_meta", id="s3", source=source), *CODEX[1:])
    assert trace[0].agent == "Scout"
