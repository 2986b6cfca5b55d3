"""Any transport can record a call through `begin_call`."""

import json
import zlib

import pytest

from context_lab.capture import collect_calls, report_open_streams
from context_lab.capture.pending_call import begin_call

URL = "https://name:password@models.test/v1/chat/completions?key=secret"
REQUEST = {"model": "gpt-4o", "messages": [{"role": "user", "content": "Hi"}]}
BODY = json.dumps(REQUEST).encode()
RESPONSE = {"choices": [{"message": {"role": "assistant", "content": "Hello"}}]}


def test_a_call_is_recorded_from_its_bytes_without_the_credentials_in_its_url():
    body = zlib.compress(json.dumps(RESPONSE).encode())
    with collect_calls() as calls:
        pending = begin_call("POST", URL, BODY, {})
        pending.begin_response(200, decompress=zlib.decompress)
        pending.add_chunk(body[:9])
        pending.add_chunk(body[9:])
        pending.report()
    [call] = calls
    assert (call.request, call.response, call.outcome) == (REQUEST, RESPONSE, "ok")
    assert call.endpoint == "https://models.test/v1/chat/completions"


@pytest.mark.parametrize(
    ("method", "url", "body"),
    [
        ("GET", URL, BODY),
        ("POST", "https://models.test/v1/files", BODY),
        ("POST", URL, b"a=1&b=2"),
        ("POST", URL, b'{"to": "a"}'),
        ("POST", URL, None),
    ],
)
def test_other_requests_are_not_tracked(method, url, body):
    with collect_calls():
        assert begin_call(method, url, body, {}) is None


def test_an_open_stream_is_reported_as_incomplete_and_later_completed():
    with collect_calls() as calls:
        pending = begin_call("POST", URL, BODY, {})
        pending.begin_response(200)
        pending.add_chunk(b'data: {"choices": [{"delta": {"content": "Hello"}}]}\n\n')
        report_open_streams()
        assert [call.outcome for call in calls] == ["incomplete"]
        pending.add_chunk(b"data: [DONE]\n\n")
        pending.report()
    assert [call.outcome for call in calls] == ["ok"]


def test_an_api_key_that_an_error_quotes_is_masked():
    with collect_calls() as calls:
        pending = begin_call("POST", URL, BODY, {"authorization": "Bearer opensesame"})
        pending.begin_response(401)
        pending.add_chunk(b'{"error": "Invalid key opensesame"}')
        pending.report()
    assert calls[0].response == {"error": "Invalid key [masked]"}
