import json

import pytest

from tests.importers.logs import (
    CHAT,
    EXPECTED_SECOND_WINDOW,
    OBSERVATION,
    TOOL,
    get_block_texts,
    get_tool_names,
    import_records,
)

BULK = {
    "id": "o1",
    "trace_id": "t1",
    "type": "GENERATION",
    "provided_model_name": "gpt-4o",
    "input": json.dumps([*CHAT[:4], {"role": "tool", "content": TOOL}]),
    "output": json.dumps("It rains."),
    "usage_details": OBSERVATION["usageDetails"],
}
GEMINI = {
    "config": {
        "system_instruction": "Be brief.",
        "tools": [{"function_declarations": [TOOL["function"]]}],
    },
    "contents": [
        {"role": "user", "parts": [{"text": "Weather in Tromsø?"}]},
        {
            "role": "model",
            "parts": [{"function_call": {"name": "weather", "args": {"city": "Oslo"}}}],
        },
        {"role": "user", "parts": [{"function_response": {"name": "weather", "response": "rain"}}]},
    ],
}
ANSWER = {"content": {"role": "model", "parts": [{"text": "It rains."}]}}
EMPTY = {**OBSERVATION, "input": None, "output": None}


@pytest.mark.parametrize(
    "record",
    [
        {"trace": {"id": "t1", "observations": [EMPTY]}, "observations": [OBSERVATION]},
        {"id": "t1", "input": CHAT, "observations": [OBSERVATION]},
        {"data": [OBSERVATION], "meta": {"page": 1}},
        BULK,
        {**OBSERVATION, "input": GEMINI, "output": ANSWER},
    ],
)
def test_a_generation_is_a_call(record):
    ((window,),) = import_records(record)
    assert (get_block_texts(window), get_tool_names(window), window.answer) == (
        EXPECTED_SECOND_WINDOW,
        ["weather"],
        "It rains.",
    )
    assert (window.model, window.tokens, window.usage.cached) == ("gpt-4o", 90, 64)


def test_the_traces_of_a_session_are_one_conversation():
    def make_trace(trace, session):
        return {
            "id": trace,
            "sessionId": session,
            "observations": [OBSERVATION | {"traceId": trace}],
        }

    traces = import_records(
        [make_trace("a", "one"), make_trace("b", "two"), make_trace("c", "one")]
    )
    assert [(trace.name, len(trace)) for trace in traces] == [("one", 2), ("two", 1)]
