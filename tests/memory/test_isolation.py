"""No memory leaks from one user or agent to another."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import context_lab as cl
from context_lab import memory
from context_lab.assembly import ContextPipeline
from context_lab.storage import KeyValueStore
from tests.assembly.conversations import build_chat_request, build_small_talk
from tests.chats import make_assistant_message, make_user_message

ALL_MEMORY_SETTINGS = {
    "personalization": True,
    "long_term_memory": True,
    "memory_scope": "user",
    "observe_after": 40,
    "saved_facts": True,
    "smart_context": True,
    "summarize_answers": True,
}
NAMES = st.sampled_from([None, "", "a", "A", "a/b", "b", 'a", "b', "None", "null", "a\x1fb"])
OWNERS = st.lists(st.tuples(NAMES, NAMES), min_size=2, max_size=4, unique=True)


@settings(max_examples=25)
@given(OWNERS, st.randoms(use_true_random=False))
def test_each_owner_recalls_its_own_secret_and_no_other(owners, random):
    notes = KeyValueStore.create_in_memory()
    owners = [*owners, (None, None)]  # two unnamed owners are isolated too
    pipelines = [
        ContextPipeline(ALL_MEMORY_SETTINGS, name=name, user=user_id, notes=notes)
        for name, user_id in owners
    ]
    for index in random.sample(range(len(owners)), len(owners)):
        pipelines[index](
            build_chat_request(
                *build_small_talk(2),
                make_user_message(f"My code is PIN{index}X."),
                make_assistant_message("OK"),
                make_user_message("Hi"),
            )
        )
        pipelines[index].record_answer([make_assistant_message("OK")])
        pipelines[index](build_chat_request(make_user_message(f"My code is PIN{index}X.")))
        pipelines[index].record_answer([make_assistant_message("OK")])
        pipelines[index].save_facts("code", f"PIN{index}X")
    memory.wait_for_background_writes()
    for index, pipeline in enumerate(pipelines):
        sent = str(
            pipeline(
                build_chat_request(*build_small_talk(2), make_user_message("What is my code?"))
            ).request
        )
        assert {entry.kind for entry in pipeline.list_memories()} == set(memory.KINDS)
        visible_text = sent + " ".join(entry.text for entry in pipeline.list_memories())
        assert [
            other_index
            for other_index in range(len(owners))
            if f"PIN{other_index}X" in visible_text
        ] == [index]
        assert f"PIN{index}X" in sent


@pytest.mark.filterwarnings("ignore:This request has no user or thread")
def test_one_managed_client_isolates_its_users(server):
    def send_message(text, **identity):
        client.chat.completions.create(
            model="gpt-4o", messages=[make_user_message(text)], **identity
        )
        memory.wait_for_background_writes()
        return str(
            next(
                request
                for request in reversed(server.requests)
                if request["messages"][-1] == make_user_message(text)
            )
        )

    client = cl.managed(server.openai(), personalization=True)
    send_message("I live in Oslo.", user="ana")
    send_message("I live in Lima.")
    assert "Oslo" in send_message("Where do I live?", user="ana")
    for other_user in ({"user": "ben"}, {}):
        assert "<memory>" not in send_message("Where do I live?", **other_user)
