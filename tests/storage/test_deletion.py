import json

import duckdb
import pytest

from context_lab.errors import BadInput, NotFound, StoreError
from tests.chats import make_system_message, make_tool_call_message, make_user_message
from tests.storage.calls import create_call, lock_in_subprocess, read_stored_bytes, send_chat

SHARED_MESSAGE = make_system_message("Instructions that both traces share. " * 20)


@pytest.mark.parametrize("secret", ["Zq9-secret", "Zq9-secret " * 99])
def test_forget_erases_the_text_from_disk_and_retains_other_traces(lab, server, secret):
    with lab.record():
        send_chat(server.openai(), SHARED_MESSAGE, "kept")
        send_chat(server.openai(), SHARED_MESSAGE, secret)
        erased_trace = lab.latest()
        assert b"Zq9-secret" in read_stored_bytes(lab)
        assert str(lab.forget(erased_trace)) == "Erased 1 trace."
        assert b"Zq9-secret" not in read_stored_bytes(lab)
        send_chat(server.openai(), "later")
    assert b"Zq9-secret" not in read_stored_bytes(lab)
    assert [trace[0].request["messages"] for trace in lab.traces] == [
        [SHARED_MESSAGE, make_user_message("kept")],
        [make_user_message("later")],
    ]
    with pytest.raises(NotFound):
        lab.trace(erased_trace.id)


def test_no_deleted_row_stays_in_the_file(lab):
    lab.add(
        [
            create_call([make_user_message("kept")]),
            create_call([make_user_message("gone")], agent="Zq9agent"),
        ]
    )
    assert b"Zq9agent" in lab.path.read_bytes()  # this column is too small to be compressed
    lab.forget(-1)
    assert b"Zq9agent" not in lab.path.read_bytes()


@pytest.mark.parametrize(
    "conditions", [{}, {"text": ""}, {"everything": True, "user": "ann"}, {"before": "soon"}]
)
def test_forget_requires_a_condition(lab, conditions):
    lab.add([create_call([make_user_message("a")])])
    with pytest.raises(BadInput):
        lab.forget(**conditions)
    assert len(lab.traces) == 1


def test_an_empty_list_of_traces_is_not_everything(lab):
    lab.add([create_call([make_user_message("a")])])
    assert (lab.forget([]).traces, len(lab.traces)) == (0, 1)


@pytest.mark.parametrize(
    ("conditions", "remaining", "notes"),
    [
        ({"user": "änn"}, "bc", "b"),
        ({"text": "ZOË"}, "ac", "a"),
        ({"before": "2024-01-01"}, "", "a"),
        ({"before": "2020-01-01"}, "abc", "ab"),
        ({"user": "änn", "text": "Zoë"}, "abc", "ab"),
        ({"everything": True}, "", ""),
    ],
)
def test_forget_erases_only_what_satisfies_every_condition(lab, conditions, remaining, notes):
    lab.add([create_call([make_user_message("a")], trace="a", user="änn")])
    lab.add(
        [
            create_call(
                [make_user_message("b")],
                make_tool_call_message("1", "pay", to="Zoë"),
                trace="b",
                thread="t/2026-01-01",
            )
        ]
    )
    lab.add([create_call([make_user_message("c")], trace="c")])
    lab.notes.put("personal", json.dumps(["bot", "änn", None]), "a", "Likes tea")
    lab.notes.put("conversation", json.dumps(["bot", None, "t"]), "b", "Hello")
    lab.forget(**conditions)
    assert "".join(trace.name for trace in lab.traces) == remaining
    assert "".join(note.key for note in lab.notes.list()) == notes


def test_user_tables_are_retained(lab):
    lab.add([create_call([make_user_message("a")])])
    with duckdb.connect(str(lab.path)) as db:
        db.execute("create table grades as select 7 as grade")
    lab.forget(everything=True)
    assert list(lab.sql("from grades").grade) == [7]


def test_forget_raises_and_erases_nothing_while_the_file_is_locked(lab, monkeypatch):
    monkeypatch.setattr("context_lab.storage.erasure.ERASE_LOCK_TIMEOUT_SECONDS", 0)
    lab.add([create_call([make_user_message("a")])])
    with lock_in_subprocess(lab.path), pytest.raises(StoreError, match="Close the program"):
        lab.forget(0)
    assert len(lab.traces) == 1
