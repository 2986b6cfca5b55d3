"""Personalization: extraction, replacement, retrieval and deletion of entries."""

import threading

import pytest

import context_lab as cl
from context_lab import memory
from context_lab.assembly import ContextPipeline
from context_lab.errors import BadInput, NotFound
from context_lab.memory.statements import extract_statements
from context_lab.storage import KeyValueStore
from tests.assembly.conversations import ChatDriver, build_chat_request, create_responder
from tests.chats import make_assistant_message, make_user_message
from tests.server import Reply

SETTINGS = {"personalization": True, "history_limit": 0}


def build_pipeline_with_profile(*user_texts, **options):
    pipeline = ContextPipeline(SETTINGS, **options)
    for text in user_texts:
        pipeline(build_chat_request(make_user_message(text)))
        pipeline.record_answer([make_assistant_message("OK")])
        pipeline.wait_for_memory()
    return pipeline


def retrieve_context(pipeline, question):
    return str(pipeline(build_chat_request(make_user_message(question))).request["messages"][:-1])


@pytest.mark.embedder
def test_entries_are_retrieved_by_topic_and_never_as_instructions(start_chat):
    conversation = start_chat(**SETTINGS)
    conversation.send_input("I am allergic to peanuts and I drive a blue Volvo.")
    sent = conversation.send_input("Suggest a snack for the afternoon.")
    assert "allergic to peanuts" in sent.get_segment_text("memory")
    assert "Volvo" not in sent
    assert {block.role for block in sent.window.blocks if block.segment == "memory"} == {"user"}


@pytest.mark.parametrize(
    ("old", "new", "asked"),
    [
        ("I live in Oslo.", "I just moved to Lisbon.", "What is the weather like where I live?"),
        ("My favourite colour is green.", "My favorite colour is now red.", "Which colour?"),
        pytest.param(
            "I like jazz.",
            "I don't like jazz anymore.",
            "Play some music.",
            marks=pytest.mark.embedder,
        ),
        pytest.param(
            "I prefer window seats.",
            "I prefer aisle seats now.",
            "Book my seat.",
            marks=pytest.mark.embedder,
        ),
        pytest.param(
            "I am vegetarian.",
            "I am no longer vegetarian.",
            "Plan a dinner.",
            marks=pytest.mark.embedder,
        ),
    ],
)
def test_a_newer_statement_replaces_an_older_one(old, new, asked):
    pipeline = build_pipeline_with_profile(old, new)
    assert [entry.text for entry in pipeline.list_memories()] == [new]
    assert new[-9:] in retrieve_context(pipeline, asked)


def test_a_statement_that_only_adds_replaces_nothing():
    user_texts = [
        "I am allergic to nuts.",
        "I am allergic to shellfish now.",
        "I own a cat.",
        "I own a dog.",
    ]
    assert len(build_pipeline_with_profile(*user_texts).list_memories()) == 4


@pytest.mark.parametrize(
    "text",
    ["I have a question.", "Do I live in Oslo?", "I'd like a refund.", "If I live in Rome, fine."],
)
def test_transient_remarks_are_not_stored(text):
    assert not extract_statements(text)


def test_the_model_adds_facts_but_cannot_invent_them():
    reply = "hobby: Ich züchte Bienen.\nhome: Ich wohne in Berlin."
    pipeline = build_pipeline_with_profile("Ich züchte Bienen.", call_model=lambda request: reply)
    assert [(entry.topic, entry.text) for entry in pipeline.list_memories()] == [
        ("hobby", "Ich züchte Bienen.")
    ]


def test_the_model_can_replace_a_note_by_its_topic():
    replies = iter(
        ["wohnort: Ich wohne in Berlin.", "replaces wohnort: Ich bin nach Wien gezogen."]
    )
    user_texts = "Ich wohne in Berlin.", "Ich bin nach Wien gezogen."
    assert [
        entry.text
        for entry in build_pipeline_with_profile(
            *user_texts, call_model=lambda request: next(replies)
        ).list_memories()
    ] == [user_texts[1]]


def test_the_side_call_is_recorded_and_costed(start_chat, server):
    lab = cl.Lab("lab.duckdb")
    with lab.record():
        start_chat(**SETTINGS, personalization_model="gpt-4o-mini").send_input("I live in Oslo.")
    [trace] = lab.traces
    [side] = trace.side_calls
    assert (len(trace), side.labels.side, side.model) == (1, "personalization", "gpt-4o-mini")
    assert side.cost > 0


def test_an_answer_does_not_wait_for_a_model_that_hangs_and_then_fails(start_chat, server):
    released = threading.Event()
    server.respond = create_responder(
        personal=lambda request: released.wait(20) and Reply(status=400)
    )
    conversation = start_chat(**SETTINGS)
    conversation.send_input("I live in Oslo.", wait=False)
    assert "Oslo" not in conversation.send_input("Where do I live?", wait=False)
    released.set()
    memory.wait_for_background_writes()
    assert "Oslo" in conversation.send_input("Where do I live, again?")


def test_entries_outlive_the_process_and_can_be_edited_and_forgotten(server):
    def ask_for_home():
        return ChatDriver("agent", server, **SETTINGS, lab=cl.Lab("lab.duckdb")).send_input(
            "Where do I live?"
        )

    with (lab := cl.Lab("lab.duckdb")).record():
        ChatDriver("agent", server, **SETTINGS).send_input("I live in Oslo.")
    assert "Oslo" in ask_for_home()
    [entry] = memory.memories(lab.notes, user="ana")
    assert "Oslo" not in repr(entry)
    with lab.record():
        memory.edit(lab.notes, entry.id[:5], "I live in Bergen.")
    assert "Bergen" in ask_for_home()
    assert memory.forget(lab.notes, entry.id) == 1
    assert not ask_for_home().get_segment_text("memory")


def test_invalid_arguments_to_forget_delete_nothing():
    notes = build_pipeline_with_profile("I live in Oslo.").notes
    for arguments, error in [({}, BadInput), ({"id": ""}, NotFound), ({"kind": "x"}, BadInput)]:
        with pytest.raises(error):
            memory.forget(notes, **arguments)
    assert len(memory.memories(notes)) == 1


@pytest.mark.embedder
def test_entries_made_without_an_embedder_are_embedded_later(request, monkeypatch):
    notes = KeyValueStore.create_in_memory()
    request.getfixturevalue("no_embedder")
    assert "Volvo" in retrieve_context(
        build_pipeline_with_profile("I drive a Volvo.", name="a", notes=notes), "Is my Volvo safe?"
    )
    monkeypatch.undo()
    assert "Volvo" in retrieve_context(
        build_pipeline_with_profile(name="a", notes=notes), "Which vehicle is mine?"
    )


def test_a_new_conversation_keeps_the_memory():
    assert "Oslo" in retrieve_context(
        build_pipeline_with_profile("I live in Oslo.").create_successor(), "Where do I live?"
    )


def test_keys_contain_no_user_text():
    pipeline = build_pipeline_with_profile("I am allergic to lupin.", "My pin is 99123.")
    pipeline.save_facts("lupin dose", "none")
    keys = " ".join(note.key for note in pipeline.notes.list())
    assert len(pipeline.list_memories()) == 3
    assert "lupin" not in keys
    assert "99123" not in keys
