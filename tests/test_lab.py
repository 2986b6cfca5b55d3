import json
import os
import pickle
import queue
import stat
import subprocess
import threading
from dataclasses import replace

import pytest

from benchmarks.corpus import read_rows
from context_lab import capture
from context_lab.capture.labels import use_labels
from context_lab.core import Change
from context_lab.errors import BadInput, NotFound
from context_lab.lab import Lab
from tests.chats import SUPPORT_MESSAGES, make_assistant_message, make_user_message
from tests.server import API_KEY, Reply
from tests.storage.calls import (
    RECORDER_SCRIPT,
    create_call,
    create_conversation,
    read_stored_bytes,
    run_python,
    send_chat,
)

PATHS = {
    "openai-chat": "chat/completions",
    "openai-responses": "responses",
    "anthropic": "messages",
}


@pytest.fixture
def lab():
    return Lab()


def test_reading_an_empty_lab_creates_no_file(lab, tmp_path):
    with lab.record():
        assert (list(lab.traces), lab.latest(), lab.notes.list()) == ([], None, [])
    assert list(tmp_path.iterdir()) == []


def test_record_captures_every_thread_and_only_inside_the_block(lab, server):
    client = server.openai()
    threads = [
        threading.Thread(target=send_chat, args=(client, f"thread {index}")) for index in range(8)
    ]
    with lab.record():
        assert Lab.get_active() is lab
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    send_chat(client, "afterwards")
    assert Lab.get_active() is None
    assert os.listdir(f"{lab.path}.journal") == [".gitignore"]
    assert sorted(trace[0].messages[0].text for trace in lab.traces) == [
        f"thread {index}" for index in range(8)
    ]


def test_nested_recordings_store_a_call_once(lab, server):
    with lab.record(), lab.record(), Lab().record(), capture.collect_calls() as calls:
        send_chat(server.openai(), "Hi")
    assert list(lab.sql("select call from calls").call) == [calls[0].id]


def test_start_twice_needs_one_stop_and_outlasts_a_block(lab, server):
    lab.start().start()
    with lab.record():
        pass
    send_chat(server.openai(), "recorded")
    lab.stop()
    send_chat(server.openai(), "not recorded")
    assert len(lab.traces) == 1


def test_traces_are_found_by_index_name_and_id(lab):
    first, second = lab.add(
        [*create_conversation("a", 2, trace="one"), *create_conversation("b", 1)]
    )
    assert lab.trace(0) == lab.trace("one") == lab.trace(first.id[:8]) == lab.traces["one"] == first
    assert lab.traces[-1] == lab.latest() == second
    assert lab.traces[::-1] == list(reversed(lab.traces)) == [second, first]
    for unknown in (2, "three", ""):
        with pytest.raises(NotFound):
            lab.trace(unknown)


def test_a_repeated_read_opens_no_connection_until_the_lab_changes(lab, monkeypatch):
    lab.add(create_conversation("a", 1))
    before = lab.traces[-1], lab.latest()
    with monkeypatch.context() as patch:
        patch.setattr("duckdb.connect", None)
        assert (lab.traces[-1], lab.latest()) == before
    run_python(RECORDER_SCRIPT + "send_text('theirs')")
    assert len(lab.traces) == 2


def test_a_trace_can_be_sent_to_another_process(lab):
    [trace] = lab.add(create_conversation("a", 2))
    assert [window.tokens for window in pickle.loads(pickle.dumps(trace))] == [
        window.tokens for window in trace
    ]


def test_each_process_has_its_own_latest_trace(lab, server):
    with lab.record():
        send_chat(server.openai(), "mine")
    run_python(RECORDER_SCRIPT + "send_text('theirs')")
    assert [trace[0].messages[0].text for trace in lab.traces] == ["mine", "theirs"]
    assert [lab.latest()] == lab.own_traces() == lab.traces[:1]


def test_subscribe_reports_this_process_and_watch_reports_all(lab, server):
    own_ids, all_ids = queue.Queue(), queue.Queue()
    unsubscribers = [lab.subscribe(own_ids.put), lab.watch(all_ids.put)]
    run_python(RECORDER_SCRIPT + "send_text('theirs')")
    assert lab.trace(all_ids.get(timeout=60))[0].messages[0].text == "theirs"
    with lab.record():
        send_chat(server.openai(), "mine")
        assert own_ids.get(timeout=60) == all_ids.get(timeout=60) == lab.latest().id
    for unsubscribe in unsubscribers:
        unsubscribe()
    assert own_ids.empty()


@pytest.mark.skipif(os.name == "nt", reason="POSIX permissions")
def test_the_store_is_private_and_ignored_by_git(lab, server, tmp_path):
    subprocess.run(["git", "init", "-q"], check=True)
    with lab.record():
        send_chat(server.openai(), "Hi")
        lab.latest()
        paths = [
            lab.path.parent,
            *(f for f in lab.path.parent.rglob("*") if f.name != ".gitignore"),
        ]
        assert {stat.S_IMODE(path.stat().st_mode) & 0o077 for path in paths} == {0}
    assert subprocess.check_output(["git", "status", "--porcelain"]) == b""


def test_an_image_is_stored_once(lab):
    import base64
    import random

    data = base64.b64encode(random.Random(0).randbytes(225_000)).decode()
    image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}}
    for index in range(4):
        lab.add(
            [
                create_call(
                    [make_user_message([{"type": "text", "text": f"Question {index}"}, image])]
                )
            ]
        )
    assert lab.sql("select count(*) as n from _texts where length(text) > 1000").n[0] == 1
    assert [trace[0].request["messages"][0]["content"][1] for trace in Lab().traces] == [image] * 4


@pytest.mark.parametrize("padding", ["", "x" * 500])
@pytest.mark.parametrize("text", ["\ud83d", "\0", "\ufdd0" + "a" * 24, "\ufdd0", "😀\u2028'\\"])
def test_unusual_characters_round_trip(lab, server, text, padding):
    import httpx2

    request = {"model": "gpt-4o", "messages": [make_user_message(text + padding)]}
    server.script(Reply(text + padding))
    with lab.record(), capture.trace(text):
        httpx2.post(f"{server.url}/chat/completions", content=json.dumps(request))
    lab._store.clear_caches()
    window = lab.trace(text)[0]
    assert (window.request, window.answer) == (request, text + padding)
    assert lab.sql("select text from blocks").text[0] == text.replace("\ud83d", "?") + padding


def test_a_partly_read_stream_is_stored_and_can_be_finished(lab, server):
    server.script("abcdef")
    with lab.record():
        stream = send_chat(server.openai(), "Hi", stream=True)
        next(stream)
        assert lab.latest()[0].status == "incomplete"
        list(stream)
    assert [(window.status, window.answer) for window in lab.latest()] == [("ok", "abcdef")]
    assert list(lab.sql("from calls").status) == ["ok"]


def test_a_call_rejected_as_too_long_is_stored_as_an_overflow(lab, server):
    import openai

    error = {
        "code": "context_length_exceeded",
        "message": "This model's maximum context length is 8.",
    }
    server.script(Reply(status=400, body={"error": error}))
    with lab.record(), pytest.raises(openai.BadRequestError):
        send_chat(server.openai(), "Far too long")
    assert list(lab.sql("select status, text from steps join blocks using (step)").iloc[0]) == [
        "overflow",
        "Far too long",
    ]


def test_keys_in_headers_urls_and_mcp_settings_never_reach_the_disk(lab, server):
    import openai

    mcp = {
        "type": "mcp",
        "server_label": "shop",
        "server_url": "https://mcp.example/?auth=hidden-1",
        "authorization": "hidden-2",
        "headers": {"X-Shop": "hidden-3"},
    }
    servers = [
        {
            "type": "url",
            "name": "s",
            "url": "https://a:hidden-4@b/",
            "authorization_token": "hidden-5",
        }
    ]
    url = server.url.replace("//", "//me:hidden-6@")
    client = server.openai(
        base_url=url, default_query={"k": "hidden-7"}, default_headers={"X": "hidden-8"}
    )
    server.script(Reply(body={"id": "r", "output": [], "tools": [mcp]}), "OK")
    server.script(Reply(status=401, body={"error": {"message": f"Bad key {API_KEY}"}}))
    with lab.record(), lab._store.lock:  # which keeps them in the journal
        client.responses.create(model="gpt-4o", input="Hi", tools=[mcp])
        server.anthropic().messages.create(
            model="claude",
            max_tokens=9,
            messages=[make_user_message("Hi")],
            extra_body={"mcp_servers": servers},
        )
        with pytest.raises(openai.AuthenticationError):
            send_chat(server.openai(), "Hi")
        journal = read_stored_bytes(lab)
    for data in (journal, read_stored_bytes(lab)):
        assert b"mcp.example" in data
        assert b"hidden-" not in data and API_KEY.encode() not in data
    assert server.requests[0]["tools"] == [mcp]


def test_requests_to_a_non_model_messages_endpoint_are_not_stored(lab, server, tmp_path):
    import httpx2

    client = httpx2.Client(transport=httpx2.MockTransport(lambda _: httpx2.Response(200, json={})))
    bodies = [{"json": {"content": "Hello"}}, {"json": {"messages": [{"to": "a"}]}}, {"json": [1]}]
    with lab.record():
        for body in [*bodies, {"data": {"to": "a"}}, {"files": {"attachment": b"\xff"}}]:
            assert client.post("http://127.0.0.1/channels/1/messages", **body).is_success
    assert list(tmp_path.iterdir()) == []


def test_redacted_text_never_reaches_the_disk(server):
    lab = Lab(redact=[r"\d{4}-\d{4}", "Zoë"])
    server.script("Card 1234-5678.", Reply(calls=[("pay", {"who": "Zoë"})]))
    with (
        lab.record(),
        lab._store.lock,
        capture.trace("Zoë"),
        use_labels(before={"messages": [make_user_message("Zoë")]}),
    ):
        list(send_chat(server.openai(), "It is 1234-5678", stream=True))  # split between two events
        send_chat(server.openai(), "Pay")
        lab.notes.put("kind", "scope", "key", {"text": "1234-5678"})
        journal = read_stored_bytes(lab)
    lab.add([create_call([make_user_message("1234-5678")])])
    for data in (journal, read_stored_bytes(lab)):
        assert not any(text in data for text in (b"-5678", "Zoë".encode(), b"u00eb"))
    assert (lab.traces[0][0].messages[0].text, lab.traces[0][0].answer) == (
        "It is [redacted]",
        "Card [redacted].",
    )
    assert server.requests[0]["messages"] == [make_user_message("It is 1234-5678")]


def test_an_agents_own_patterns_are_redacted_too(lab, server):
    from context_lab import Agent, Config

    with lab.record():
        options = {"model": "gpt-4o", "client": server.openai(), "name": "bot", "user": "ann"}
        Agent(context=Config(redact=[r"Zq\d+"]), **options).run("My code is Zq987.")
    assert lab.latest()[0].messages[-1].text == "My code is [redacted]."
    assert b"Zq987" not in read_stored_bytes(lab)


def test_the_before_label_is_stored_incrementally_and_as_sent(lab, server):
    client, history, sizes = server.openai(), [], []
    change = Change("dropped", "budget", "history", "user", before="abc", tokens_before=9)
    with lab.record(), lab._store.lock:
        for index in range(20):
            history += [
                make_user_message(f"{index} " + "word " * 400),
                make_assistant_message("OK"),
            ]
            with use_labels(
                trace="t", before={"model": "gpt-4o", "messages": history}, changes=(change,)
            ):
                send_chat(client, history[-2])
            sizes.append(len(read_stored_bytes(lab)))
    assert sizes[-1] - sizes[-2] < 4000
    lab._store.clear_caches()
    trace = lab.trace("t")
    assert [window.labels.before["messages"] for window in trace] == [
        history[: 2 * index + 2] for index in range(20)
    ]
    assert trace[3].changes == (change,)
    assert list(lab.sql("from changes where step = 3").iloc[0][["reason", "tokens_before"]]) == [
        "budget",
        9,
    ]


def test_loading_again_adds_only_what_is_new(lab, tmp_path):
    log = tmp_path / "chat.json"
    log.write_text(json.dumps({"model": "gpt-4o", "messages": SUPPORT_MESSAGES[:4]}))
    [trace] = lab.load(log)
    assert [window.status for window in trace] == ["ok", "unanswered"]
    assert lab.load(log) == []
    log.write_text(json.dumps({"model": "gpt-4o", "messages": SUPPORT_MESSAGES[:7]}))
    assert lab.load(log) == []
    assert [window.status for window in lab.trace(trace.id)] == ["ok"] * 3
    assert list(lab.sql("from calls").status) == ["ok"] * 3


def test_load_reports_what_it_skips_and_refuses_what_it_cannot_read(lab, tmp_path):
    (tmp_path / "a.jsonl").write_text(
        json.dumps({"messages": SUPPORT_MESSAGES[:5]}) + '\n{"messages": ['
    )
    loaded = lab.load("a.jsonl")
    assert (len(loaded), len(loaded.problems)) == (1, 1)
    with pytest.raises(BadInput, match="missing"):
        lab.load("missing.json")


def test_an_interrupted_load_keeps_what_it_had_read(lab):
    def calls():
        yield from create_conversation("a", 2)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        lab.add(calls())
    assert len(lab.traces[0]) == 2


def test_calls_with_no_id_are_stored_once(lab):
    calls = [replace(call, id="") for call in create_conversation("a", 2)]
    assert (len(lab.add(calls)[0]), lab.add(calls)) == (2, [])


def test_every_billed_exchange_round_trips(corpus, lab, server):
    import httpx2

    exchanges = [
        row
        for row in read_rows("billing/calls.jsonl.gz") + read_rows("billing/errors.jsonl")
        if row["request"]
    ]
    with lab.record(), httpx2.Client() as client:
        for row in exchanges:
            server.script(Reply(status=row.get("status", 200), body=row["response"]))
            with capture.trace(row["id"]):
                client.post(f"{server.url}/{PATHS[row['api']]}", content=json.dumps(row["request"]))
    lab._store.clear_caches()
    windows = {trace.name: trace[-1] for trace in lab.traces}
    assert len(windows) == len({row["id"] for row in exchanges})
    for row in exchanges:
        window = windows[row["id"]]
        assert json.dumps(window.request) == json.dumps(row["request"]), row["id"]
        if "status" in row:
            assert window.status in ("error", "overflow")
        else:
            assert window.reported_tokens == row["input_tokens"], row["id"]
            assert (window.usage.output or 0) == (row["output_tokens"] or 0), row["id"]
            assert (window.usage.cached or 0) == (row["cached_tokens"] or 0), row["id"]


@pytest.mark.parametrize("argument", [["a.json"], {"messages": []}])
def test_load_rejects_an_argument_that_is_not_a_path(lab, argument):
    with pytest.raises(BadInput, match="one file or folder"):
        lab.load(argument)
