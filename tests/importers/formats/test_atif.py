from tests.importers.logs import (
    ATIF_STEPS,
    EXPECTED_SECOND_WINDOW,
    get_block_texts,
    get_reported_tokens,
    get_tool_names,
    import_records,
    make_trajectory,
)

DONE = {"source": "agent", "message": "Done", "metrics": {"prompt_tokens": 70}}
COMPACTION = {
    "source": "system",
    "message": "Compacted",
    "observation": {"results": [{"content": "Summary"}]},
    "extra": {"context_management": {"type": "compaction", "boundary": "replace"}},
}


def test_each_agent_step_is_a_call():
    (trace,) = import_records(make_trajectory(*ATIF_STEPS, {**DONE, "llm_call_count": 0}))
    assert (get_reported_tokens(trace), trace[1].usage.cached, trace[1].agent) == (
        [60, 90],
        64,
        "helper",
    )
    assert (get_block_texts(trace[1]), get_tool_names(trace[1])) == (
        EXPECTED_SECOND_WINDOW,
        ["weather"],
    )


def test_a_boundary_replaces_the_history():
    (trace,) = import_records(make_trajectory(*ATIF_STEPS, COMPACTION, DONE))
    assert get_block_texts(trace[2]) == [("instructions", "Be brief."), ("input", "Summary")]


def test_a_continuation_joins_its_trace_and_copied_steps_are_no_calls():
    later = make_trajectory(*({**step, "is_copied_context": True} for step in ATIF_STEPS), DONE)
    earlier = make_trajectory(*ATIF_STEPS, continued_trajectory_ref="trajectory.cont-1.json")
    later["agent"]["extra"] = {"continuation_index": 1}
    assert [get_reported_tokens(trace) for trace in import_records(later, earlier)] == [
        [60, 90, 70]
    ]


def test_an_embedded_sub_agent_is_a_trace_of_its_own():
    inner = make_trajectory(ATIF_STEPS[1], DONE, trajectory_id="inner")
    traces = import_records(make_trajectory(*ATIF_STEPS, subagent_trajectories=[inner]))
    assert [get_reported_tokens(trace) for trace in traces] == [[60, 90], [70]]


def test_runs_with_one_session_id_and_one_task_stay_apart():
    assert (
        len(import_records(make_trajectory(*ATIF_STEPS), make_trajectory(*ATIF_STEPS[:2], DONE)))
        == 2
    )
