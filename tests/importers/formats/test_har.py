import base64
import gzip
import json

import pytest

from context_lab.importers import read_calls
from tests.importers.logs import (
    CHAT,
    SECOND_REQUEST,
    import_records,
    make_completion,
    make_har,
    make_har_entry,
    save_log,
)

BODY = json.dumps(make_completion(CHAT[4]))
COMPRESSED_BODY = gzip.compress(BODY.encode())


def encode_base64(data):
    return base64.b64encode(data).decode()


@pytest.mark.parametrize(
    ("body", "saved"),
    [
        (BODY, {}),
        (encode_base64(BODY.encode()), {"encoding": "base64"}),
        (
            json.dumps([encode_base64(COMPRESSED_BODY[:10]), encode_base64(COMPRESSED_BODY[10:])]),
            {"encoding": "base64"},
        ),
        (json.dumps([COMPRESSED_BODY.hex()]), {"_isBinary": True}),
    ],
)
def test_a_body_is_decoded_from_each_encoding(body, saved):
    ((window,),) = import_records(make_har(make_har_entry(SECOND_REQUEST, body, **saved)))
    assert (window.answer, window.tokens, window.call.latency) == ("It rains.", 50, 1.5)


def test_headers_cookies_and_queries_are_not_imported():
    entry = make_har_entry(
        SECOND_REQUEST, BODY, "https://me:SECRET@proxy.test/v1/chat/completions?key=SECRET"
    )
    for direction in ("request", "response"):
        entry[direction] |= dict.fromkeys(
            ("headers", "cookies"), ({"name": "k", "value": "SECRET"},)
        )
    (call,) = read_calls(save_log(make_har(entry)))
    assert call.endpoint == "https://proxy.test/v1/chat/completions"
    assert "SECRET" not in str((call.request, call.response, call.labels))


def test_non_model_traffic_is_ignored():
    mail = make_har_entry({"to": "a", "text": "b"}, "{}", "https://mail.test/messages")
    assert len(import_records(make_har(mail, make_har_entry(SECOND_REQUEST, BODY)))[0]) == 1


def test_unsupported_apis_and_missing_responses_are_reported():
    gemini = make_har_entry({"contents": []}, "{}", "https://g.test/models/m:generateContent")
    problems = []
    (call,) = read_calls(save_log(make_har(gemini, make_har_entry(SECOND_REQUEST, None))), problems)
    assert (call.outcome, call.request["messages"]) == ("incomplete", SECOND_REQUEST["messages"])
    assert ["does not read" in problems[0], "was not saved" in problems[1]] == [True, True]
