"""Turns, rounds and key messages, in each API."""

import pytest

import context_lab as cl
from context_lab.core.turns import (
    TurnSplitter,
    find_key_messages,
    get_round_ages,
    split_rounds,
    split_turns,
)
from context_lab.providers import WindowBuilder
from tests.compaction.histories import APIS, build_request, generate_events

EVENTS = [
    ("user", "Find it."),
    ("assistant", "Looking.", "Think.", [("a", "read", {}, "one"), ("b", "read", {}, "two")]),
    ("assistant", None, None, [("c", "read", {}, "three")]),
    ("assistant", "Found.", None, []),
    ("user", "Thanks."),
]


@pytest.mark.parametrize("api", APIS)
def test_a_round_has_a_reply_with_its_reasoning_and_results(api):
    history = cl.measure(build_request(EVENTS, api), api).messages
    messages = [message for message in history if message.role != "system"]
    spans = list(split_rounds(messages))
    kinds = [
        sorted(block.kind for message in messages[start:end] for block in message.blocks)
        for start, end, _ in spans
    ]
    assert kinds[1] == ["call", "call", "reasoning", "result", "result", "text"]
    assert [span.has_calls for span in spans] == [False, True, True, False, False]
    assert get_round_ages(messages, spans) == [1, 1, 0, 0, 0]


@pytest.mark.parametrize("api", APIS)
def test_searching_a_history_finds_the_same_key_messages_as_scanning_it(api):
    history = cl.measure(build_request(generate_events(1, 4), api), api).messages
    for end in range(len(history) + 1):
        assert find_key_messages(history[:end]) == find_key_messages(list(history[:end]))
    assert find_key_messages(history)[1:] == (len(history) - 2, len(history) - 1)


def test_splitting_incrementally_equals_splitting_the_full_history():
    builder, splitter, events = WindowBuilder(), TurnSplitter(), generate_events(2, 8)
    for end in [*range(1, len(events)), 3, len(events)]:
        history = builder.measure(build_request(events[:end])).messages
        assert splitter.split(history) == split_turns(history)
