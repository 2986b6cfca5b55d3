"""Storing and loading a conversation takes work in proportion to its messages."""

import itertools
import json
import random

import pytest

from context_lab.core import Call, Labels, LinkedSequence
from context_lab.lab import Lab
from context_lab.matching import message_cache
from context_lab.providers.message_parser import parse_message
from context_lab.storage.text_store import TextWriter
from tests.chats import make_assistant_message, make_tool_call_message, make_user_message
from tests.storage.calls import create_call, send_chat
from tests.storage.test_views import assert_sql_agrees


def create_repetitive_calls(step_count):
    messages = [make_user_message("yes")]
    for _ in range(step_count):
        yield create_call(messages, "yes")
        messages += make_assistant_message("yes"), make_user_message("yes")


def create_cache_marked_calls(step_count):
    """Yield calls that each have a cache marker on their last message only."""
    messages = []
    for step in range(step_count):
        part = {"type": "text", "text": f"Question {step}"}
        marked = make_user_message([part | {"cache_control": {"type": "ephemeral"}}])
        request = {"model": "claude-haiku-4-5", "messages": [*messages, marked]}
        reply = make_assistant_message([{"type": "text", "text": f"Answer {step}"}])
        yield Call("anthropic", request, reply, f"{step_count}-{step}", labels=Labels(kernel="k"))
        messages += make_user_message([part]), reply


def create_alternating_agent_calls(step_count):
    messages_by_agent = {"first": [], "second": []}
    for step, agent in zip(range(step_count), itertools.cycle(messages_by_agent)):
        messages = messages_by_agent[agent]
        messages.append(make_user_message(f"Question {step}"))
        yield create_call(messages, f"Answer {step}", agent=agent, trace=f"team {step_count}")
        messages.append(make_assistant_message(f"Answer {step}"))


each_conversation_type = pytest.mark.parametrize(
    "create_calls",
    [create_repetitive_calls, create_cache_marked_calls, create_alternating_agent_calls],
)


@pytest.fixture
def parsed_messages(monkeypatch):
    """The raw messages that ingest parses, once for each parse."""
    raw_messages = []

    def record_parse(raw, *arguments):
        raw_messages.append(raw)
        return parse_message(raw, *arguments)

    monkeypatch.setattr(message_cache, "parse_message", record_parse)
    return raw_messages


def measure_storage(lab, trace_id):
    """Return the stored characters, the derived rows and indexes, and the loaded list nodes."""
    query = """select
        (select sum(length(record)) from _calls where trace = $1)
            + (select sum(length(json)) from _values where trace = $1),
        (select count(*) from _pieces where trace = $1),
        (select sum(len(runs)) from _windows where trace = $1)"""
    lab._store.clear_caches()
    node_ids = set()
    for window in lab.trace(trace_id):
        node = window.call.body["messages"]
        while node and id(node) not in node_ids:
            node_ids.add(id(node))
            node = node.parent
    return [*lab.sql(query, [trace_id]).iloc[0], len(node_ids)]


@each_conversation_type
def test_stored_and_loaded_sizes_grow_about_linearly(lab, create_calls):
    [short] = lab.add(create_calls(150))
    short_sizes = measure_storage(lab, short.id)
    lab.forget(everything=True)
    [long] = lab.add(create_calls(600))
    assert len(long) == 600
    for short_size, long_size in zip(short_sizes, measure_storage(lab, long.id), strict=True):
        assert long_size < 6 * short_size  # quadratic growth would give 16


@each_conversation_type
def test_long_conversations_round_trip_through_the_file_and_an_export(lab, create_calls):
    calls = list(create_calls(120))
    lab.add(calls[:70])
    lab.add(calls[70:])
    assert_sql_agrees(lab)
    lab._store.clear_caches()
    other_lab = Lab("other.duckdb")
    other_lab.load(lab.export("calls.jsonl"))
    for [trace] in (lab.traces, other_lab.traces):
        assert [json.dumps(window.request) for window in trace] == [
            json.dumps(call.request) for call in calls
        ]


@pytest.mark.parametrize("seed", range(2))
def test_randomly_edited_histories_round_trip(lab, seed):
    rng, calls = random.Random(seed), []
    choices = [make_user_message(f"Text {index}") for index in range(9)]
    histories = [[], []]
    for _ in range(80):
        history = rng.choice(histories)
        history += rng.choices(choices, k=rng.randrange(1, 9))
        if rng.random() < 0.2:
            start = rng.randrange(len(history))
            del history[start : start + rng.randrange(12)]
        calls.append(create_call(history, trace="edited"))
    lab.add(calls)
    assert_sql_agrees(lab)
    lab._store.clear_caches()
    assert [window.request for window in lab.traces[0]] == [call.request for call in calls]


def test_a_message_that_is_mutated_between_two_adds_is_stored_in_both_forms(lab):
    messages = [make_user_message(f"Text {index}") for index in range(50)]
    lab.add([create_call(messages, trace="mutated")])
    messages[0]["content"] = "Changed"
    lab.add([create_call(messages, trace="mutated")])
    lab._store.clear_caches()
    assert [window.messages[0].text for window in lab.traces[0]] == ["Text 0", "Changed"]


def test_ingest_parses_each_message_once(lab, parsed_messages):
    messages, calls = [make_user_message("Go")], []
    for step in range(40):
        reply = make_tool_call_message(f"call-{step}", "search", page=step)
        calls.append(create_call(messages, reply))
        messages += reply, {"role": "tool", "tool_call_id": f"call-{step}", "content": "Found"}
    [trace] = lab.add(calls)
    assert parsed_messages == messages[:-1]
    assert trace[-1].messages[-1].blocks[0].tool == "search"


def test_equal_messages_are_distinct_objects_in_a_window(lab):
    [trace] = lab.add(create_repetitive_calls(3))
    blocks = [block for message in trace[-1].messages for block in message.blocks]
    assert len(set(map(id, blocks))) == len(set(trace[-1].messages)) == 5


def test_a_recorded_step_parses_and_encodes_only_its_new_messages(
    lab, server, parsed_messages, monkeypatch
):
    encoded_values, encode_value = [], TextWriter.encode_value

    def record_encoding(writer, value):
        encoded_values.append(value)
        return encode_value(writer, value)

    monkeypatch.setattr(TextWriter, "encode_value", record_encoding)
    messages = [make_user_message(f"Text {index}") for index in range(300)]
    client = server.openai()
    with lab.record():
        for step in range(3):
            del parsed_messages[:], encoded_values[:]
            send_chat(client, *messages)
            assert len(lab.latest()) == step + 1
            messages += make_assistant_message("OK"), make_user_message(f"Question {step}")
    assert 0 < len(parsed_messages) <= 3  # the echoed reply, the question and the new reply
    assert 0 < len(encoded_values) <= 3  # those two messages and the record
    assert isinstance(lab.latest()[-1].call.body["messages"], LinkedSequence)
