from hypothesis import given
from hypothesis import strategies as st

from context_lab.providers import build_trace
from context_lab.views.block_index import BlockIndex
from tests.chats import (
    make_assistant_message,
    make_chat_call,
    make_chat_trace,
    make_system_message,
    make_user_message,
)
from tests.views import sample_traces

MESSAGES = st.builds(
    lambda make_message, text: make_message(text),
    st.sampled_from(
        [make_user_message, make_user_message, make_assistant_message, make_system_message]
    ),
    st.sampled_from(["yes", "no", "perhaps not"]),
)
STEP = st.tuples(st.lists(MESSAGES, min_size=1, max_size=3), st.integers(0, 2), st.integers(0, 2))


def expand_runs(runs):
    pairs = zip(runs[::2], runs[1::2], strict=True)
    return [block_id for first_id, count in pairs for block_id in range(first_id, first_id + count)]


@given(st.lists(STEP, min_size=1, max_size=8))
def test_runs_reproduce_each_window_with_dropped_and_repeated_messages(steps):
    history, calls = [], []
    for new, dropped, tools in steps:
        history = history[dropped:] + new
        calls.append(
            make_chat_call(
                history, make_assistant_message("ok"), {"tools": sample_traces.TOOLS[:tools]}
            )
        )
    block_index, trace = BlockIndex(), build_trace(calls)
    for window, fields in zip(trace, block_index.add_windows(trace), strict=True):
        block_ids = expand_runs(fields["runs"])
        expected_hashes = [block.hash for _, block in window.iter_indexed_blocks()]
        assert [block_index.blocks[block_id].hash for block_id in block_ids] == expected_hashes
        assert len(set(block_ids)) == len(block_ids)


def test_run_count_is_bounded_for_a_growing_window():
    block_index = BlockIndex()
    trace = make_chat_trace(sample_traces.build_coding_messages(400), tools=sample_traces.TOOLS)
    assert max(len(fields["runs"]) for fields in block_index.add_windows(trace)) <= 8
    assert len(block_index.blocks) <= len(trace[-1].blocks) + 1


def test_run_count_is_bounded_when_the_instructions_change_at_each_step():
    messages = [make_user_message(f"Question {index}") for index in range(50)]
    calls = [
        make_chat_call([make_system_message(f"The time is {end}."), *messages[:end]])
        for end in range(1, len(messages))
    ]
    assert max(len(fields["runs"]) for fields in BlockIndex().add_windows(build_trace(calls))) <= 4
