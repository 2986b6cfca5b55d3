import pytest

from context_lab.storage import KeyValueStore
from tests.storage.calls import lock_in_subprocess, read_stored_bytes, run_python

NOTES_SCRIPT = "from context_lab.lab import Lab; notes = Lab().notes\n"


@pytest.fixture(params=["lab", "memory"])
def notes(request, lab):
    return lab.notes if request.param == "lab" else KeyValueStore.create_in_memory()


def test_the_latest_value_wins_and_scopes_stay_apart(notes):
    notes.put_many("fact", "ann", [("a", 1), ("b", {"x": "\ud800"})])
    notes.put("fact", "bob", "a", 2)
    notes.put("fact", "ann", "a", 3)
    assert [(note.key, note.value) for note in notes.list("fact", "ann")] == [
        ("b", {"x": "\ud800"}),
        ("a", 3),
    ]
    assert notes.delete("fact", "ann") == 2
    assert (notes.get("fact", "ann", "a"), notes.get("fact", "bob", "a")) == (None, 2)


def test_nearest_ranks_by_cosine_and_skips_other_lengths(notes):
    notes.put_many(
        "m", "s", [("far", 0, [0, 1]), ("near", 0, [9, 0]), ("none", 0), ("3d", 0, [1, 0, 0])]
    )
    assert [(note.key, score) for note, score in notes.nearest("m", "s", [1, 0], 5)] == [
        ("near", 1),
        ("far", 0),
    ]
    notes.delete("m", "s", "near")
    assert [note.key for note, _ in notes.nearest("m", "s", [1, 0], 1)] == ["far"]
    assert notes.nearest("m", "empty", [1, 0], 1) == []


def test_processes_see_each_others_notes_while_the_file_is_locked(lab):
    lab.notes.put_many("m", "s", [("a", 1, [1.5]), ("b", 2)])
    assert len(lab.notes.list()) == 2
    with lock_in_subprocess(lab.path):
        run_python(
            NOTES_SCRIPT
            + "notes.put('m', 's', 'c', float(notes.list()[0].vector[0]))\n"
            + "notes.delete('m', 's', 'b')"
        )
        assert {note.key: note.value for note in lab.notes.list()} == {"a": 1, "c": 1.5}
    run_python(NOTES_SCRIPT + "notes.delete('m', 's', 'a', erase=True)")
    assert [note.key for note in lab.notes.list()] == ["c"]


def test_reading_again_opens_no_connection(lab, monkeypatch):
    lab.notes.put("m", "s", "a", 1)
    lab.notes.list()
    with monkeypatch.context() as patch:
        patch.setattr("duckdb.connect", None)
        lab.notes.put("m", "s", "b", 2)
        assert len(lab.notes.list("m", "s")) == 2


def test_erase_removes_the_text_from_disk(lab):
    lab.notes.put_many("m", "s", [("Zq9key", "Zq9value"), ("kept", 1)])
    lab.notes.delete("m", "s", "Zq9key", erase=True)
    assert b"Zq9" not in read_stored_bytes(lab)
    assert lab.notes.get("m", "s", "kept") == 1
