"""Data that the first release stored opens whole. write_format_1.py wrote it."""

import json
import shutil
from dataclasses import asdict, dataclass, fields
from pathlib import Path

import pytest

import context_lab as cl
from context_lab import memory
from context_lab.agent.conversation import ENTRY_FIELDS
from context_lab.analysis.attention import get_attention_curve
from context_lab.storage.repository import TraceRow
from context_lab.storage.serialization import CALL_FIELDS, CHANGE_FIELDS, LABEL_FIELDS
from context_lab.storage.stored_fields import StoredFields

ALL_STORED_FIELDS = {
    stored.dataclass_type: stored
    for stored in (CALL_FIELDS, LABEL_FIELDS, CHANGE_FIELDS, ENTRY_FIELDS)
}


@pytest.fixture
def released_lab():
    shutil.unpack_archive(Path(__file__).with_name("format_1.zip"))
    return cl.Lab("complete/lab.duckdb")


@pytest.fixture
def expected(released_lab):
    return json.loads(Path("complete/expected.json").read_bytes())


def to_json(value):
    """Return `value` as JSON, with the attributes of each dataclass under their stored keys."""
    return json.loads(json.dumps(value, default=serialize_dataclass))


def serialize_dataclass(value):
    return ALL_STORED_FIELDS[type(value)].serialize_all(value)


def assert_contains(actual, expected):
    """Assert equality, except that a later release may add keys to a mapping."""
    if isinstance(expected, dict):
        for key, item in expected.items():
            assert_contains(actual[key], item)
    elif isinstance(expected, list):
        for actual_item, item in zip(actual, expected, strict=True):
            assert_contains(actual_item, item)
    else:
        assert actual == expected


def get_calls(lab):
    windows = [window for trace in lab.traces for window in (*trace, *trace.side_calls)]
    return to_json({window.call.id: window.call for window in windows})


def resume_agent(lab, name, **settings):
    return cl.Agent(model="gpt-4o", name=name, user="user-1", lab=lab, **settings)


@pytest.mark.parametrize("dataclass_type", ALL_STORED_FIELDS)
def test_every_field_has_exactly_one_stored_key(dataclass_type):
    attribute_names = ALL_STORED_FIELDS[dataclass_type].attribute_names.values()
    assert sorted(attribute_names) == sorted(field.name for field in fields(dataclass_type))


def test_a_renamed_attribute_retains_its_stored_key():
    @dataclass
    class Renamed:
        user_id: str | None = None

    stored = StoredFields(Renamed, user="user_id")
    assert stored.serialize(Renamed("a")) == {"user": "a"}
    assert stored.deserialize({"user": "a"}) == Renamed("a")


def test_trace_rows_have_the_order_of_the_stored_columns(released_lab):
    assert tuple(released_lab.sql("from _traces").columns) == TraceRow._fields


def test_calls_and_labels_load_from_the_file_and_the_journal(released_lab, expected):
    for call_id in ("stored", "journaled"):
        call = expected["calls"][call_id]
        values = (*call.values(), *call["labels"].values(), *call["labels"]["changes"][0].values())
        assert all(values), "the fixture must set every field"
    calls = get_calls(released_lab)
    assert calls.keys() == expected["calls"].keys()
    assert_contains(calls, expected["calls"])


def test_calls_and_labels_load_from_the_export(expected):
    lab = cl.Lab("other.duckdb")
    lab.load("complete/export.jsonl")
    del expected["calls"]["journaled"]
    del expected["calls"]["stored"]["labels"]["settings"]["redact"]  # no export contains patterns
    calls = get_calls(lab)
    assert calls.keys() == expected["calls"].keys()
    assert_contains(calls, expected["calls"])


def test_every_stored_setting_is_still_valid(expected):
    settings = expected["calls"]["stored"]["labels"]["settings"]
    assert cl.Config(**settings).to_dict() == settings


def test_notes_load_with_their_vectors(released_lab, expected):
    notes = released_lab.notes
    rows = [
        [note.kind, note.scope, note.key, note.value, note.vector is not None]
        for note in notes.list()
    ]
    assert rows == expected["notes"]
    assert list(notes.list("journaled")[0].vector) == [0.5, 0.25]
    curve = get_attention_curve("gpt-4o", notes)
    assert (curve.risk(1.0, 8000), curve.source, curve.measured) == (0.3, "probe", False)


def test_memories_of_every_kind_are_listed(released_lab, expected):
    memories = memory.memories(released_lab.notes)
    assert {entry.kind for entry in memories} == {
        "personalization",
        "long_term_memory",
        "saved_facts",
    }
    assert_contains([asdict(entry) for entry in memories], expected["memories"])


@pytest.mark.parametrize(
    ("name", "settings", "text"),
    [
        ("concierge", {"personalization": True}, "allergic to peanuts"),
        ("clerk", {"saved_facts": ["seat"]}, "seat: 14C"),
        ("observer", {"long_term_memory": True, "memory_scope": "user"}, "code 4007"),
        ("reflector", {"long_term_memory": True, "memory_scope": "user"}, "code 4007"),
    ],
)
def test_memories_reach_a_new_conversation(released_lab, name, settings, text):
    window = resume_agent(released_lab, name, history=[], **settings).assemble("Any peanuts?")
    assert any(text in block.text for block in window.blocks)


def test_saved_conversations_resume(released_lab, expected):
    for name, entries in expected["conversations"].items():
        agent = resume_agent(released_lab, name)
        assert agent.history == [entry["message"] for entry in entries]
        assert_contains(to_json(agent.session.conversation.get_entries()), entries)
