import asyncio
import gc
import socket
import threading
import warnings

import httpx
import httpx2
import openai
import pytest

from context_lab import capture
from context_lab.capture.patching import MethodPatcher
from tests.chats import make_user_message
from tests.server import API_KEY, Reply
from tests.storage.calls import run_python, send_chat

CHAT = {"model": "gpt-4o", "messages": [make_user_message("Hi")]}
APIS = {
    "openai-chat": (lambda s, a: s.openai(a).chat.completions, CHAT),
    "openai-responses": (lambda s, a: s.openai(a).responses, {"model": "gpt-4o", "input": "Hi"}),
    "anthropic": (lambda s, a: s.anthropic(a).messages, {**CHAT, "max_tokens": 9}),
}


def make_mock_client(library=httpx2, **response):
    response_fields = response or {"json": {}}
    return library.Client(
        transport=library.MockTransport(lambda _: library.Response(200, **response_fields))
    )


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("asynchronous", [False, True])
def test_every_kind_of_call_is_recorded_once(server, api, stream, asynchronous):
    resource, request = APIS[api]
    server.script(Reply("Hello there", gzip=True))

    async def send_request():
        result = await resource(server, True).create(**request, stream=stream)
        return [event async for event in result] if stream else result

    with capture.collect_calls() as calls:
        if asynchronous:
            asyncio.run(send_request())
        else:
            list(resource(server, False).create(**request, stream=stream))
    [recorded] = calls
    assert (recorded.api, recorded.outcome, recorded.http_status) == (api, "ok", 200)
    assert recorded.request == server.requests[0]
    assert "Hello there" in str(recorded.response)
    assert recorded.latency > 0


def test_a_legacy_httpx_client_with_an_azure_url_is_recorded(server):
    options = {"api_key": API_KEY, "api_version": "2024-10-21", "http_client": httpx.Client()}
    with capture.collect_calls() as calls:
        send_chat(openai.AzureOpenAI(azure_endpoint=server.origin, **options), "Hi")
    assert calls[0].endpoint == f"{server.origin}/openai/deployments/gpt-4o/chat/completions"


def test_recording_does_not_alter_the_response(server):
    with capture.collect_calls():
        response = httpx2.post(f"{server.url}/chat/completions", json=CHAT)
    assert response.elapsed.total_seconds() > 0
    assert response.json()["choices"][0]["message"]["content"] == "OK"


def test_each_retry_is_a_call(server):
    server.script(Reply(status=429, headers={"retry-after-ms": "1"}), "Now")
    with capture.collect_calls() as calls:
        send_chat(server.openai(max_retries=1), "Hi")
    assert [(call.outcome, call.http_status) for call in calls] == [("error", 429), ("ok", 200)]


def test_a_timeout_is_recorded_as_an_error():
    with (
        socket.create_server(("127.0.0.1", 0)) as listening_socket,
        capture.collect_calls() as calls,
    ):
        url = f"http://127.0.0.1:{listening_socket.getsockname()[1]}/v1"
        with pytest.raises(openai.APITimeoutError):
            send_chat(
                openai.OpenAI(base_url=url, api_key=API_KEY, max_retries=0, timeout=0.05), "Hi"
            )
    assert (calls[0].outcome, calls[0].response["error"]["type"]) == ("error", "ReadTimeout")


def test_an_interrupt_is_recorded_and_raised_again():
    def raise_interrupt(request):
        raise KeyboardInterrupt

    client = httpx2.Client(transport=httpx2.MockTransport(raise_interrupt))
    with capture.collect_calls() as calls, pytest.raises(KeyboardInterrupt):
        client.post("http://127.0.0.1/v1/chat/completions", json=CHAT)
    assert calls[0].outcome == "unanswered"


def test_a_stream_without_usage_is_not_altered(server):
    with capture.collect_calls() as calls:
        list(send_chat(server.openai(), "Hi", stream=True))
    assert server.requests == [{**CHAT, "stream": True}]
    assert (calls[0].outcome, calls[0].response.get("usage")) == ("ok", None)


def test_a_truncated_stream_keeps_the_received_content(server):
    server.script(Reply("abcdef", cut_after=2))
    with capture.collect_calls() as calls, pytest.raises((httpx2.HTTPError, openai.APIError)):
        list(send_chat(server.openai(), "Hi", stream=True))
    assert calls[0].outcome == "incomplete"
    assert calls[0].response["choices"][0]["message"]["content"] == "abc"


def test_a_stream_discarded_unread_is_incomplete(server):
    with capture.collect_calls() as calls:
        send_chat(server.openai(), "Hi", stream=True)
        gc.collect()
    assert [call.outcome for call in calls] == ["incomplete"]


@pytest.mark.parametrize(
    ("path", "named"),
    [
        ("/v1beta/models/gemini-2.5-pro:generateContent", "Gemini"),
        ("/model/amazon.nova-pro-v1%3A0/converse-stream", "Bedrock"),
    ],
)
def test_an_unsupported_api_emits_one_warning(path, named):
    with capture.collect_calls() as calls, pytest.warns(capture.RecordingWarning) as emitted:
        for _ in range(2):
            make_mock_client().post(f"http://127.0.0.1{path}?key=secret", json={"contents": []})
    [line] = [str(warning.message) for warning in emitted]
    assert named in line and "not recorded" in line and "/openai/" in line
    assert "\n" not in line and "secret" not in line
    assert calls == []


def test_a_listener_that_raises_fails_no_call_even_when_warnings_are_errors(server, capsys):
    unregister = capture.add_listener(lambda exchange: 1 / 0)
    with warnings.catch_warnings():
        warnings.simplefilter("error", capture.RecordingWarning)
        answer = send_chat(server.openai(), "Hi")
    unregister()
    assert answer.choices[0].message.content == "OK"
    assert "could not be recorded" in capsys.readouterr().err


def test_collect_calls_nests_and_excludes_other_threads(server):
    client = server.openai()
    with capture.collect_calls() as outer:
        with capture.collect_calls() as inner:
            send_chat(client, "inner")
        other = threading.Thread(target=send_chat, args=(client, "other"))
        other.start()
        other.join()
        send_chat(client, "outer")
    assert (len(inner), len(outer), len(server.requests)) == (1, 2, 3)


def test_a_transport_that_forwards_is_one_call(server):
    def forward(request):
        return httpx2.post(f"{server.url}/chat/completions", content=request.content)

    with capture.collect_calls() as calls:
        send_chat(
            server.openai(http_client=httpx2.Client(transport=httpx2.MockTransport(forward))), "Hi"
        )
    assert [call.outcome for call in calls] == ["ok"]


def test_a_request_hook_can_abort_the_call():
    def abort_request(api, request):
        raise LookupError(api, request["model"])

    unregister = capture.add_request_hook(abort_request)
    with pytest.raises(LookupError, match="gpt-4o"):
        make_mock_client().post("http://127.0.0.1/chat/completions", json=CHAT)
    unregister()
    assert make_mock_client().post("http://127.0.0.1/chat/completions", json=CHAT).is_success


def test_an_announcement_applies_to_its_messages_and_persists_across_a_retry(server):
    before, client = (
        {**CHAT, "messages": [make_user_message("Old"), make_user_message("Hi")]},
        server.openai(max_retries=1),
    )
    server.script("aside", Reply(status=500, headers={"retry-after-ms": "1"}))
    with capture.collect_calls() as calls:
        capture.announce_request(CHAT, before=before)
        for text in ("Something else", "Hi", "Hi"):
            send_chat(client, text)
    assert [call.labels.before for call in calls] == [None, before, before, None]


def test_the_private_method_is_patched_and_restored():
    clients = (httpx.Client, httpx.AsyncClient, httpx2.Client, httpx2.AsyncClient)
    originals = [client._send_single_request for client in clients]
    with capture.collect_calls():
        assert [client._send_single_request.__wrapped__ for client in clients] == originals
    assert [client._send_single_request for client in clients] == originals


def test_a_missing_method_is_reported():
    missing = []
    patcher = MethodPatcher({"httpx2": {"Client._gone": lambda send: send}}, missing.append)
    patcher.apply_patches()
    patcher.remove_patches()
    assert missing == [f"httpx2 {httpx2.__version__} has no Client._gone"]


def test_starting_imports_nothing_heavy_and_patches_on_import(server):
    code = """
from context_lab.lab import Lab
lab = Lab().start()
print({"duckdb", "httpx", "httpx2", "openai", "tiktoken", "numpy"} & set(sys.modules))
import httpx2
httpx2.post(sys.argv[1], json={"model": "m", "messages": [{"role": "user", "content": "Hi"}]})
print(len(lab.latest()))
"""
    assert run_python(code, f"{server.url}/chat/completions").split() == ["set()", "1"]
