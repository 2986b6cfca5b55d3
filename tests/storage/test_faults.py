import random
import shutil
import sys
from itertools import accumulate
from pathlib import Path

import duckdb
import pytest

from benchmarks.faults import kill_writers
from context_lab.capture import RecordingWarning
from context_lab.errors import StoreError
from context_lab.lab import Lab
from context_lab.storage import schema
from context_lab.storage.journal_format import LineEncoder, SegmentDecoder, add_checksum
from tests.chats import make_user_message
from tests.server import Reply
from tests.storage.calls import (
    RECORDER_SCRIPT,
    create_call,
    create_conversation,
    lock_in_subprocess,
    read_stored_bytes,
    run_python,
    send_chat,
    start_python,
)

requires_posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX limits or signals")


def get_texts(lab):
    return sorted(lab.sql("select text from blocks").text)


def test_two_processes_record_while_a_third_locks_the_file(lab, server):
    lab.add([create_call([make_user_message("earlier")])])
    with lock_in_subprocess(lab.path):
        run_python(RECORDER_SCRIPT + "send_text('theirs'); assert len(lab.latest()) == 1")
        with lab.record():
            send_chat(server.openai(), "mine")
            assert lab.latest()[0].messages[0].text == "mine"
        assert len(lab.add([create_call([make_user_message("loaded")])])) == 1
        assert get_texts(lab) == ["earlier", "loaded", "mine", "theirs"]
        ids = lab.traces.ids
    assert sorted(lab.traces.ids) == sorted(ids)
    with duckdb.connect(str(lab.path), read_only=True) as db:
        assert db.sql("select count(*) from steps").fetchall() == [(4,)]


@pytest.mark.parametrize("read_only", [False, True])
def test_reads_work_while_the_user_has_a_connection_in_this_process(lab, read_only):
    lab.add([create_call([make_user_message("a")])])
    with duckdb.connect(str(lab.path), read_only=read_only):
        lab.add([create_call([make_user_message("b")])])
        assert get_texts(lab) == ["a", "b"]
        with pytest.raises(StoreError, match="Close the program"):
            lab.forget(everything=True)
    assert get_texts(lab) == ["a", "b"]


def test_an_empty_database_created_by_a_client_becomes_a_lab(lab):
    lab.path.parent.mkdir()
    with lock_in_subprocess(lab.path):
        lab.add([create_call([make_user_message("a")])])
    assert get_texts(lab) == ["a"]


def test_a_script_that_ends_while_recording_leaves_its_calls_in_the_file(lab):
    run_python(RECORDER_SCRIPT + "send_text('a')")
    with duckdb.connect(str(lab.path)) as db:
        assert db.sql("select text from blocks").fetchall() == [("a",)]


def test_a_killed_process_loses_no_answered_call(lab):
    with start_python(
        RECORDER_SCRIPT + "send_text('a'); send_text('b'); print(flush=True); input()"
    ) as process:
        process.stdout.readline()
        process.kill()
    assert get_texts(lab) == ["a", "b"]


def test_concurrent_writers_lose_no_call_when_killed_at_random(tmp_path):
    answered, lost, repeated = kill_writers(tmp_path / "lab.duckdb", kill_count=3)
    assert answered > 8
    assert (lost, repeated) == (0, 0)


@requires_posix
def test_a_forked_child_records_as_itself(lab):
    run_python(
        RECORDER_SCRIPT
        + "import os\nsend_text('a')\n"
        + "if not os.fork():\n send_text('b'); os._exit(0)\n"
        + "os.wait(); send_text('c')"
    )
    assert get_texts(lab) == ["a", "b", "c"]
    assert lab.sql("from steps").kernel.nunique() == 2


def test_a_new_segment_starts_after_another_process_ingests_the_open_one(lab, server):
    with lab.record(), lab._store.lock:
        send_chat(server.openai(), "a")
        run_python("from context_lab.lab import Lab; assert len(Lab().traces) == 1")
        send_chat(server.openai(), "b")
    assert get_texts(lab) == ["a", "b"]


def test_segments_started_in_one_clock_tick_have_distinct_names(lab, server, monkeypatch):
    monkeypatch.setattr("time.time_ns", lambda: 1)
    monkeypatch.setattr("context_lab.storage.journal.MAX_SEGMENT_LINES", 1)
    with lab.record(), lab._store.lock:
        for text in "abc":
            send_chat(server.openai(), text)
        assert len(list(lab.path.parent.rglob("*.open"))) == 3
    assert get_texts(lab) == ["a", "b", "c"]


def test_a_segment_that_cannot_be_deleted_is_ingested_once(lab, server, monkeypatch):
    def raise_permission_error(path, missing_ok=False):
        raise PermissionError

    with monkeypatch.context() as patch, lab.record():
        patch.setattr(Path, "unlink", raise_permission_error)
        send_chat(server.openai(), "Zq9")
    assert get_texts(lab) == ["Zq9"]
    lab.forget(0)
    assert b"Zq9" not in read_stored_bytes(lab)


def test_a_corrupt_journal_warns_once_and_its_valid_lines_are_stored(lab):
    run_python(
        RECORDER_SCRIPT
        + "import os\n"
        + "with lab._store.lock: send_text('a'); send_text('b'); send_text('c'); os._exit(0)"
    )
    [segment] = lab.path.parent.rglob("*.open")
    segment.write_bytes(segment.read_bytes()[:-20])
    with pytest.warns(RecordingWarning, match="torn") as caught:
        assert get_texts(lab) == get_texts(lab) == ["a", "b"]
    assert len(caught) == 1


@pytest.mark.parametrize("seed", range(5))
def test_a_fuzzed_journal_gives_only_calls_that_were_written(seed):
    rng, encoder = random.Random(seed), LineEncoder()
    calls = [call for topic in "abc" for call in create_conversation(topic, 4, keep=3)]
    bodies_by_id = {call.id: (call.request, call.response) for call in calls}
    lines = [add_checksum(encoder.encode_line(call, {"entry": []})) for call in calls]
    for _ in range(200):
        data = bytearray(b"".join(lines))
        offset = rng.randrange(len(data))
        end = offset + rng.choice([0, 1, 50, 900, 10**6])
        data[offset:end] = rng.randbytes(rng.choice([0, 1, 30]))
        decoded = [entry.call for entry in SegmentDecoder().decode_segment(bytes(data)).entries]
        assert all((call.request, call.response) == bodies_by_id[call.id] for call in decoded)
        assert len(decoded) >= sum(end <= offset for end in accumulate(map(len, lines)))


@requires_posix
def test_a_full_disk_warns_once_and_calls_are_stored_when_space_is_free(lab):
    code = """
import resource, signal, warnings
send_text('before'); lab.latest()
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
limits = resource.getrlimit(resource.RLIMIT_FSIZE)
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter('always')
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    send_text('full'); send_text('still full')
    print(lab.latest()[0].messages[0].text, len(caught), sep='\\n')
resource.setrlimit(resource.RLIMIT_FSIZE, limits)
send_text('after')
"""
    assert run_python(RECORDER_SCRIPT + code).splitlines() == ["still full", "1"]
    assert get_texts(lab) == ["after", "before", "full", "still full"]


def test_an_unwritable_directory_warns_once(server, tmp_path):
    (tmp_path / "file").touch()  # permissions would not stop root
    with pytest.warns(RecordingWarning, match="CONTEXT_LAB_DB") as caught:
        with Lab(tmp_path / "file" / "lab.duckdb").record() as lab:
            assert [
                send_chat(server.openai(), text).choices[0].message.content for text in "ab"
            ] == ["OK"] * 2
        assert get_texts(lab) == ["a", "b"]
    assert len(caught) == 1


def test_calls_are_readable_on_a_file_system_without_locks(lab, server, monkeypatch):
    def connect(path=":memory:", **options):
        if path == str(lab.path):
            raise duckdb.IOException(
                f'Could not set lock on file "{path}": Operation not supported'
            )
        return real_connect(path, **options)

    real_connect = duckdb.connect
    with (
        monkeypatch.context() as patch,
        pytest.warns(RecordingWarning, match="local disk") as caught,
    ):
        patch.setattr(duckdb, "connect", connect)
        with lab.record():
            send_chat(server.openai(), "a")
        assert get_texts(lab) == ["a"]
    assert len(caught) == 1
    assert run_python("from context_lab.lab import Lab; print(len(Lab().traces))") == "1\n"


def test_a_newer_file_is_refused_by_name_and_recording_waits_in_the_journal(lab, server):
    lab.add([create_call([make_user_message("a")])])
    with duckdb.connect(str(lab.path)) as db:
        db.execute("update _lab set format = 99, release = '7.1'")
    with pytest.warns(RecordingWarning), lab.record():
        send_chat(server.openai(), "b")
    with pytest.raises(StoreError, match=r"lab\.duckdb was written by Context Lab 7\.1"):
        lab.sql("from steps")
    assert len(list(lab.path.parent.rglob("*.open"))) == 1


def test_a_file_that_is_not_a_lab_is_rejected_and_unchanged(tmp_path):
    (tmp_path / "notes.duckdb").write_text("Dear diary\n" * 2000)
    with duckdb.connect("sales.duckdb") as db:
        db.execute("create table sales (n integer)")
    for name in ("notes.duckdb", "sales.duckdb"):
        before = (tmp_path / name).read_bytes()
        with pytest.raises(StoreError, match=name):
            Lab(name).sql("from steps")
        assert (tmp_path / name).read_bytes() == before


@pytest.mark.parametrize(
    "body",
    [
        {"choices": 7, "usage": {"prompt_tokens": "many", "completion_tokens": 10**30}},
        {"choices": [{"message": None}], "usage": [], "model": {}, "id": []},
        {"choices": [{"message": {"role": "assistant", "content": 5}}], "tools": 1, "x": 1e999},
    ],
)
def test_a_malformed_response_is_stored_unchanged(lab, server, body):
    import httpx2

    server.script(Reply(body=body))
    with lab.record():
        httpx2.post(
            f"{server.url}/chat/completions",
            json={"model": 1, "messages": [make_user_message(None)]},
        )
    lab._store.clear_caches()
    assert lab.latest()[0].response == body
    assert len(lab.sql("from steps")) == 1


def test_a_call_that_cannot_be_stored_stays_in_the_journal_and_blocks_no_other(
    lab, server, monkeypatch
):
    def get_progress(call):
        if "poison" in str(call.request):
            raise ValueError("cannot be stored")
        return 1

    monkeypatch.setattr("context_lab.storage.write_batch._get_progress", get_progress)
    with pytest.warns(RecordingWarning, match="cannot be stored"), lab.record():
        for text in ("a", "poison", "b"):
            send_chat(server.openai(), text)
    assert get_texts(lab) == ["a", "b"]
    assert run_python("from context_lab.lab import Lab; print(len(Lab().traces))") == "3\n"


def test_a_lab_of_the_first_format_still_opens(tmp_path):
    """The archive has a file and a journal that was never ingested. Never regenerate it."""
    shutil.unpack_archive(Path(__file__).with_name("format_1.zip"), tmp_path)
    lab = Lab("lab.duckdb")
    assert [(trace.name, len(trace)) for trace in lab.traces] == [("stored", 2), (None, 1)]
    assert lab.traces[0][1].answer == "Fact 1 about clocks is that it has exactly 7 moving parts."
    assert (get_texts(lab)[-1], lab.notes.get("kind", "scope", "key")) == ("journalled", [1])
    assert len(Lab("other.duckdb").load("export.jsonl")[0]) == 2


def test_a_migration_runs_once(lab, monkeypatch):
    lab.add([create_call([make_user_message("a")])])
    monkeypatch.setitem(schema.MIGRATIONS, "later", "create table _later as select 1 as n")
    monkeypatch.setattr(schema, "FORMAT_VERSION", schema.FORMAT_VERSION + 1)
    assert (len(lab.sql("from _later")), get_texts(lab)) == (1, ["a"])


def test_a_new_rules_version_rebuilds_stored_traces(lab, monkeypatch):
    lab.add([*create_conversation("a", 3), *create_conversation("b", 2, trace="named")])
    lab.notes.put("kind", "scope", "key", 1)
    expected = lab.sql("from steps")
    with duckdb.connect(str(lab.path)) as db:
        db.execute("update _windows set tokens = 0; drop view segments")
    monkeypatch.setattr(schema, "RULES_VERSION", schema.RULES_VERSION + 1)
    assert lab.sql("from steps").equals(expected)
    assert len(lab.sql("from segments")) > 0
    assert lab.sql("select (select rules from _lab), count(*) from _notes").values.tolist() == [
        [schema.RULES_VERSION, 1]
    ]


def test_mutating_a_read_call_does_not_change_a_later_recorded_call(lab, server):
    lab.start()
    send_chat(server.openai(), "Hello", "First")
    lab.traces[0][0].call.request["messages"][0]["content"] = "Mutated"
    send_chat(server.openai(), "Hello", "Second")
    assert lab.traces[1][0].request["messages"][0]["content"] == "Hello"


def test_mutating_an_added_call_does_not_change_its_trace(lab):
    call = create_call([make_user_message("Hello")], "Hi")
    lab.add([call])
    call.request["messages"][0]["content"] = "Mutated"
    call.response["choices"][0]["message"]["content"] = "Mutated"
    window = lab.traces[0][0]
    assert window.request["messages"] == [make_user_message("Hello")]
    assert window.response["choices"][0]["message"]["content"] == "Hi"
