"""A managed call costs what its step adds, and memory is bounded. Tests count operations."""

import gc
import threading
from dataclasses import dataclass, field

import pytest

import context_lab as cl
from context_lab.assembly import conversations
from context_lab.core import History, LinkedSequence, Message
from context_lab.providers import WindowBuilder
from tests.compaction.histories import APIS, build_request, generate_dialogue, get_messages

PATHS = {
    "openai-chat": "/chat/completions",
    "openai-responses": "/responses",
    "anthropic": "/v1/messages",
}


@dataclass
class OperationLog:
    parsed_messages: list[dict] = field(default_factory=list)
    visit_count: int = 0  # of the nodes that iterations over a history visit


@pytest.fixture
def operations(monkeypatch):
    """Log the operations of this thread. The server measures each request in its own."""
    log, thread_id = OperationLog(), threading.get_ident()
    parse_message, iter_reversed = WindowBuilder.parse_message, LinkedSequence.__reversed__

    def log_parse(builder, raw, *arguments):
        if threading.get_ident() == thread_id:
            log.parsed_messages.append(raw)
        return parse_message(builder, raw, *arguments)

    def count_visits(sequence):
        for item in iter_reversed(sequence):
            if threading.get_ident() == thread_id:
                log.visit_count += 1
            yield item

    monkeypatch.setattr(WindowBuilder, "parse_message", log_parse)
    monkeypatch.setattr(LinkedSequence, "__reversed__", count_visits)
    return log


def create_sender(server, api, **settings):
    client = cl.managed(server.anthropic() if api == "anthropic" else server.openai(), **settings)
    return lambda request: client.post(PATHS[api], body=request, cast_to=object)


@pytest.mark.parametrize("api", APIS)
def test_a_step_parses_only_its_new_messages_and_does_not_walk_the_history(server, operations, api):
    def count_visits(turn_count):
        """Return the nodes visited in 20 steps that follow a history of `turn_count` turns."""
        send = create_sender(server, api, budget=2000, strategy="truncate")
        dialogue = generate_dialogue(turn_count + 25)
        ends = [index + 1 for index, event in enumerate(dialogue) if event[0] == "user"][-25:]
        for step, end in enumerate(ends):
            if step == 5:
                operations.parsed_messages, operations.visit_count = [], 0
            send(request := build_request(dialogue[:end], api))
        messages = get_messages(request)
        assert [raw for raw in operations.parsed_messages if raw in messages] == messages[-40:]
        assert len(get_messages(server.requests[-1])) < turn_count
        return operations.visit_count

    assert 0 < count_visits(800) <= 1.5 * count_visits(80)


@pytest.mark.parametrize("settings", [{}, {"history_limit": 2}])
def test_more_users_retain_no_more_messages(server, monkeypatch, settings):
    monkeypatch.setattr(conversations, "MAX_CONVERSATIONS", 4)
    send = create_sender(server, "openai-chat", budget=1000, **settings)

    def count_objects_after(user_indexes):
        for index in user_indexes:
            with cl.trace(user=f"user-{index}"):
                send(build_request([*generate_dialogue(3), ("user", f"Order {index}?")]))
        gc.collect()
        return sum(isinstance(item, History | Message) for item in gc.get_objects())

    initial_count = count_objects_after(range(10))
    assert count_objects_after(range(10, 50)) <= initial_count
