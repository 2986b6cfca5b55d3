import json

import pytest

from context_lab.importers import read_calls
from tests.chats import make_assistant_message
from tests.importers.logs import (
    CHAT,
    EXPECTED_SECOND_WINDOW,
    SECOND_REQUEST,
    get_block_texts,
    import_records,
    make_completion,
    make_text_part,
    save_log,
)

RESPONSE = make_completion(CHAT[4])
STREAM = (
    'data: {"choices": [{"index": 0, "delta": {"content": "It rains."}, "finish_reason": "stop"}],'
    ' "usage": {"prompt_tokens": 50}}\n\ndata: [DONE]\n\n'
)


@pytest.mark.parametrize(
    "record",
    [
        {"request": SECOND_REQUEST, "response": RESPONSE},
        {"request": {"body": SECOND_REQUEST}, "response": {"status_code": 200, "body": RESPONSE}},
        {"request_body": json.dumps(SECOND_REQUEST), "response_body": json.dumps(RESPONSE)},
        {"request": {"body": SECOND_REQUEST}, "response": {"body_raw": STREAM}},
        {"id": "a", "trace_id": "b", "tags": ["x"], **SECOND_REQUEST, "response": RESPONSE},
        {**SECOND_REQUEST, "response": "It rains.", "usage": {"input_tokens": 50}},
        {**SECOND_REQUEST, **RESPONSE},
        {"prompt": CHAT[:4], "completion": CHAT[4:], "usage": {"input_tokens": 50}},
    ],
)
def test_a_record_is_one_call(record):
    ((window,),) = import_records(record)
    assert (get_block_texts(window), window.answer, window.tokens) == (
        EXPECTED_SECOND_WINDOW,
        "It rains.",
        50,
    )


def test_the_response_determines_the_api_of_an_ambiguous_request():
    usage = {"input_tokens": 3, "cache_read_input_tokens": 40, "output_tokens": 1}
    response = make_assistant_message([make_text_part("Hi")]) | {"type": "message", "usage": usage}
    ((window,),) = import_records({"request": {"messages": [CHAT[1]]}, "response": response})
    assert (window.api, window.tokens) == ("anthropic", 43)


def test_a_context_length_error_is_an_overflow():
    error = {"error": {"code": "context_length_exceeded"}}
    ((window,),) = import_records(
        {"request": SECOND_REQUEST, "response": error, "status_code": 400}
    )
    assert window.status == "overflow"


def test_interleaved_conversations_share_their_messages_and_repeats_stay_apart():
    requests = [CHAT[:2], [CHAT[1]], CHAT[:4], CHAT[:4]]
    calls = list(read_calls(save_log(*({"messages": m, "response": RESPONSE} for m in requests))))
    assert [call.request["messages"] for call in calls] == requests
    assert calls[0].request["messages"][1] is calls[2].request["messages"][1]
