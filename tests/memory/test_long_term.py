"""Observations, saved facts and the memory file."""

import threading
from pathlib import Path

import pytest

import context_lab as cl
from context_lab import memory
from context_lab.assembly import ContextPipeline
from context_lab.errors import BadInput
from context_lab.storage import KeyValueStore
from tests.assembly.conversations import (
    ChatDriver,
    build_chat_request,
    build_small_talk,
    create_responder,
)
from tests.chats import (
    make_assistant_message,
    make_tool_call_message,
    make_tool_result_message,
    make_user_message,
)
from tests.server import Reply

LOCKER = [make_user_message("My locker code is 7431."), make_assistant_message("Noted.")]
SETTINGS = {"long_term_memory": True, "observe_after": 200}


def run_observer(history, call_model=None, settings=(), **options):
    pipeline = ContextPipeline({**SETTINGS, **dict(settings)}, call_model=call_model, **options)
    pipeline(build_chat_request(*history, make_user_message("Go on")))
    pipeline.record_answer([make_assistant_message("OK")])
    pipeline.wait_for_memory()
    return pipeline


def test_observations_replace_older_messages(start_chat, server):
    server.respond = create_responder(observer="They chatted about hobbies.")
    conversation = start_chat(
        [*LOCKER, *build_small_talk(10)], **SETTINGS, memory_model="gpt-4o-mini"
    )
    assert not conversation.send_input("One").get_segment_text("memory")
    assert server.requests[-1]["model"] == "gpt-4o-mini"
    sent = conversation.send_input("Two")
    assert "They chatted about hobbies." in sent.get_segment_text("memory")
    assert "7431" in sent.get_segment_text("memory")
    assert "7431" not in sent.get_segment_text("history") + sent.get_segment_text("instructions")
    assert sent.message_texts[-3:] == ["One", "OK", "Two"]
    assert (
        conversation.send_input("Three").message_texts[: len(sent.message_texts)]
        == sent.message_texts
    )


def test_below_the_threshold_nothing_is_observed(start_chat, server):
    start_chat(LOCKER, **SETTINGS).send_input("One")
    assert len(server.requests) == 1


def test_the_reflector_condenses_observations(start_chat, server):
    server.respond = create_responder(
        observer="They talked at length. " * 8, reflector="All hobbies."
    )
    conversation = start_chat(
        build_small_talk(20),
        **SETTINGS,
        reflect_after=60,
        reflector_model="o3",
        observer_model="o1",
    )
    conversation.send_input("One")
    assert [request["model"] for request in server.requests[1:]] == ["o1", "o1", "o3"]
    notes = conversation.send_input("Two").get_segment_text("memory")
    assert "All hobbies." in notes
    assert "at length" not in notes


@pytest.mark.parametrize(
    "reply",
    [Reply(status=400), "", "Error: overloaded", "user: my van is overloaded", "word " * 2000],
)
def test_a_failing_observer_falls_back_to_an_extract(server, reply):
    server.respond = create_responder(observer=reply)
    conversation = ChatDriver("agent", server, [*LOCKER, *build_small_talk(10)], **SETTINGS)
    conversation.send_input("One")
    notes = conversation.send_input("Two").get_segment_text("memory")
    assert "7431" in notes
    assert "overloaded" not in notes


@pytest.mark.parametrize(
    "limit",
    [{"history_limit": 2}, {"smart_context": True}, {"budget": 600, "strategy": "truncate"}],
)
def test_no_message_is_dropped_unobserved_while_the_observer_lags(server, limit):
    released = threading.Event()
    server.respond = create_responder(observer=lambda request: released.wait(20) and "Hobbies.")
    conversation = ChatDriver(
        "agent", server, [*LOCKER, *build_small_talk(40)], long_term_memory=True, **limit
    )
    for text in ("More on jazz", "More on chess"):
        assert "7431" in conversation.send_input(text, wait=False).get_segment_text("memory")
    released.set()
    memory.wait_for_background_writes()
    assert "7431" in conversation.send_input("More on comets").get_segment_text("memory")


def test_thresholds_scale_with_the_budget_so_no_compaction_is_needed():
    pipeline, history = ContextPipeline({"long_term_memory": True, "budget": 1200}), list(LOCKER)
    messages = build_small_talk(100, 3)
    for question, answer in zip(messages[::2], messages[1::2], strict=True):
        compaction = pipeline(build_chat_request(*history, question))
        assert not compaction.compacted
        assert "7431" in str(compaction.request)
        pipeline.record_answer([answer])
        pipeline.wait_for_memory()
        history += [question, answer]
    assert "reflection" in {entry.topic for entry in pipeline.list_memories()}


def test_a_long_run_of_tools_is_observed_and_keeps_its_task():
    pipeline, history = (
        ContextPipeline({"long_term_memory": True, "budget": 1500}),
        [make_user_message("Audit it all")],
    )
    for index in range(80):
        history += [
            make_tool_call_message(f"c{index}", "read", page=index),
            make_tool_result_message(f"c{index}", f"Page {index} is in order. " * 4),
        ]
        compaction = pipeline(build_chat_request(*history))
        pipeline.wait_for_memory()
        assert make_user_message("Audit it all") in compaction.request["messages"]
        assert compaction.request["messages"][-2:] == history[-2:]
        assert not compaction.compacted
    assert pipeline.list_memories()


@pytest.mark.parametrize(("scope", "seen"), [("thread", False), ("user", True)])
def test_observations_reach_another_thread_only_under_the_user_scope(scope, seen):
    options = {"name": "shop", "user": "ana", "notes": KeyValueStore.create_in_memory()}
    history = [*LOCKER, *build_small_talk(10)]
    run_observer(history, settings={"memory_scope": scope}, **options)
    config = {**SETTINGS, "memory_scope": scope}
    assert (
        "7431"
        in str(
            ContextPipeline(config, **options)(build_chat_request(make_user_message("Hi"))).request
        )
    ) is seen
    resumed = ContextPipeline(config, **options)(
        build_chat_request(
            *history,
            make_user_message("Go on"),
            make_assistant_message("OK"),
            make_user_message("Hi"),
        )
    )
    assert "7431" in resumed.request["messages"][0]["content"]
    assert LOCKER[0] not in resumed.request["messages"]


def test_a_forgotten_observation_is_not_recreated():
    history = [*LOCKER, *build_small_talk(10)]
    pipeline = run_observer(history)
    assert memory.forget(pipeline.notes, kind="long_term_memory") == 1
    assert "7431" not in str(
        pipeline(build_chat_request(*history, make_user_message("Go on"))).request
    )
    assert not pipeline.list_memories()


def test_the_agent_saves_facts_through_a_tool(server):
    saving = [
        ("save_facts", {"field": "Seat", "value": "12A"}),
        ("save_facts", {"field": "x", "value": "1"}),
    ]
    server.script(Reply(calls=saving))
    conversation = ChatDriver(
        "agent", server, saved_facts={"seat": "on the plane", "meal": ""}, history_limit=0
    )
    assert "seat: (not saved yet; on the plane)" in conversation.send_input(
        "I am in 12A"
    ).get_segment_text("memory")
    *_, refused, form = server.requests[-1]["messages"]
    assert "seat, meal" in refused["content"]
    assert "seat: 12A" in form["content"]
    assert "seat: 12A\nmeal: (not saved yet)" in conversation.send_input(
        "Where am I?"
    ).get_segment_text("memory")


def test_the_observer_fills_in_saved_facts(start_chat, server):
    server.respond = create_responder(form="Locker: 7431\nName: Invented\nOther: 7431")
    conversation = start_chat(
        [*LOCKER, *build_small_talk(10)], **SETTINGS, saved_facts="# User\n- Name:\n- **Locker**:"
    )
    conversation.send_input("One")
    assert "# User\nLocker: 7431\nName: (not saved yet)\n<" in conversation.send_input(
        "Two"
    ).get_segment_text("memory")


def test_the_memory_file_is_read_at_each_step(start_chat):
    conversation = start_chat(memory_file="MEMORY.md")
    assert not conversation.send_input("One").get_segment_text("memory")
    Path("MEMORY.md").write_bytes("\ufeff# Café\r\nOpens at 7.\r\n".encode())
    assert "file:\n# Café\nOpens at 7.\n" in conversation.send_input("Two").get_segment_text(
        "memory"
    )


def test_truncation_of_the_memory_file_is_reported():
    Path("MEMORY.md").write_text("word " * 3199 + "last!beyond")
    window = cl.Agent(model="gpt-4o", memory_file="MEMORY.md").assemble("Hi")
    assert "last!\n[… cut at 16,000 characters]" in window.blocks[0].text
    assert [(change.reason, change.note) for change in window.changes] == [
        ("memory_file", "cut at 16,000 characters")
    ]
    with pytest.raises(BadInput, match="Cannot read the memory_file"):
        ContextPipeline({"memory_file": "."})(build_chat_request(make_user_message("Hi")))
