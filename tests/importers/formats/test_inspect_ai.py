import pytest

from context_lab.importers import read_calls
from tests.chats import make_assistant_message, make_user_message
from tests.importers.logs import (
    CHAT,
    EXPECTED_SECOND_WINDOW,
    MODEL_EVENT,
    SAMPLE,
    get_block_texts,
    get_tool_names,
    import_records,
    save_log,
)

POOLED = {
    **SAMPLE,
    "events": [{**MODEL_EVENT, "input": [], "input_refs": [[0, 2], [2, 4]]}],
    "events_data": {"messages": MODEL_EVENT["input"]},
}


@pytest.mark.parametrize("sample", [SAMPLE, POOLED])
def test_each_model_event_is_a_call(sample):
    log = {"eval": {}, "plan": {}, "results": {"total_samples": 1}, "samples": [sample]}
    ((window,),) = import_records(log)
    assert (get_block_texts(window), get_tool_names(window), window.answer) == (
        EXPECTED_SECOND_WINDOW,
        ["weather"],
        "It rains.",
    )
    assert (window.tokens, window.usage.cached) == (90, 64)


def test_a_sample_without_events_is_a_message_list():
    ((_, second),) = import_records({**SAMPLE, "events": [], "messages": CHAT})
    assert get_block_texts(second) == EXPECTED_SECOND_WINDOW


def test_pooled_inputs_give_the_same_requests_as_inline_inputs():
    pool = [*MODEL_EVENT["input"], make_assistant_message("Wet."), make_user_message("Thanks")]
    all_ranges = [[[0, 2]], [[0, 3]], [[0, 4]], [[0, 6]], [[0, 2], [4, 6]], [[0, 2]], [[1, 6]]]
    pooled = [{**MODEL_EVENT, "input": [], "input_refs": ranges} for ranges in all_ranges]
    inline = [
        {**MODEL_EVENT, "input": [message for start, end in ranges for message in pool[start:end]]}
        for ranges in all_ranges
    ]

    def read_requests(events):
        sample = {**SAMPLE, "events": events, "events_data": {"messages": pool}}
        return [call.request for call in read_calls(save_log(sample))]

    assert [len(request["messages"]) for request in read_requests(pooled)] == [2, 3, 4, 6, 4, 2, 5]
    assert read_requests(pooled) == read_requests(inline)
