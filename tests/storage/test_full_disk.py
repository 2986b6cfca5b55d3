"""A file-size limit in a child process simulates the full disk."""

import json
import sys

import pytest

from context_lab.capture import RecordingWarning
from context_lab.lab import Lab
from context_lab.storage.repository import TRACE_CACHE_SIZE
from tests.chats import make_user_message
from tests.storage.calls import (
    RECORDER_SCRIPT,
    create_call,
    lock_in_subprocess,
    run_python,
    send_chat,
)

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX resource limits")

STORED_TEXTS = [f"stored {index:02}" for index in range(TRACE_CACHE_SIZE + 4)]
PRELUDE = f"""{RECORDER_SCRIPT}
import json, os, resource, warnings
catcher = warnings.catch_warnings(record=True, action="always")
caught = catcher.__enter__()
initial_limit, hard_limit = resource.getrlimit(resource.RLIMIT_FSIZE)
def limit_file_size(byte_count):
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, hard_limit))
def print_json(value):
    print(json.dumps(value), flush=True)
def get_texts():
    return sorted(trace[0].messages[0].text[:9] for trace in lab.traces)
"""


def run_recorder(code):
    return [json.loads(line) for line in run_python(PRELUDE + code).splitlines()]


def get_texts(lab):
    return sorted(trace[0].messages[0].text[:9] for trace in lab.traces)


@pytest.fixture
def stored_lab(lab):
    lab.add([create_call([make_user_message(text)]) for text in STORED_TEXTS])
    lab.notes.put("kind", "scope", "old", 1)
    lab.sql("from _notes")
    return lab


# The limits make the first failure occur in the journal, in the WAL and in the checkpoint.
@pytest.mark.parametrize("byte_count", [0, 40_000, 200_000])
def test_reads_are_complete_during_and_after_a_full_disk(stored_lab, byte_count):
    texts, step_count, note_keys, recovered_texts = run_recorder(f"""
limit_file_size({byte_count})
for index in range(3):
    send_text(f"pending {{index}} " + os.urandom(15_000).hex())
    get_texts()
lab.notes.put("kind", "scope", "new", 2)
print_json(get_texts())
print_json(len(lab.sql("from steps")))
print_json([note.key for note in lab.notes.list()])
limit_file_size(initial_limit)
print_json(get_texts())
os._exit(0)
""")
    expected = ["pending 0", "pending 1", "pending 2", *STORED_TEXTS]
    assert texts == recovered_texts == get_texts(stored_lab) == expected
    assert step_count == len(expected)
    assert note_keys == [note.key for note in stored_lab.notes.list()] == ["old", "new"]


@pytest.mark.parametrize("byte_count", [2_000, 14_000, 40_000, 100_000])
def test_a_lab_created_on_a_full_disk_recovers_and_leaves_no_temporary_file(lab, byte_count):
    [texts] = run_recorder(f"""
limit_file_size({byte_count})
send_text("first")
print_json(get_texts())
lab.stop()
""")
    assert texts == get_texts(lab) == ["first"]
    assert [path.name for path in lab._store.journal_directory.iterdir()] == [".gitignore"]


def test_buffered_calls_reach_the_journal_while_the_file_is_locked(stored_lab):
    with lock_in_subprocess(stored_lab.path):
        run_recorder("limit_file_size(0); send_text('buffered'); limit_file_size(initial_limit)")
    assert get_texts(stored_lab) == ["buffered", *STORED_TEXTS]


def test_a_locked_file_on_a_full_disk_warns_and_recovers(stored_lab):
    with lock_in_subprocess(stored_lab.path):
        messages, texts = run_recorder("""
limit_file_size(0)
send_text("buffered")
get_texts()
print_json([str(warning.message) for warning in caught])
limit_file_size(initial_limit)
print_json(get_texts())
""")
    assert any("only the latest traces are shown" in message for message in messages)
    assert texts == ["buffered", *STORED_TEXTS]


def test_discarding_buffered_calls_warns(server, tmp_path, monkeypatch):
    monkeypatch.setattr("context_lab.storage.journal.MAX_BUFFERED_BYTES", 1)
    monkeypatch.setattr("context_lab.storage.journal.DISK_RETRY_LINES", 1)
    (tmp_path / "file").touch()
    with pytest.warns(RecordingWarning) as caught, Lab(tmp_path / "file" / "lab.duckdb").record():
        for text in "ab":
            send_chat(server.openai(), text)
    assert any("are being discarded" in str(warning.message) for warning in caught)
