"""On the embedded model, each kind of memory recalls a detail that has left the window."""

from pathlib import Path

import pytest

import context_lab as cl
from tests.assembly.conversations import build_small_talk
from tests.chats import make_assistant_message, make_user_message

pytestmark = pytest.mark.slow
INSTRUCTIONS = "Answer in one short sentence."
STATEMENT, QUESTION = "My dog is called Biscuit.", "What is my dog called?"


def assert_recalled(agent):
    agent.wait()
    result = agent.run(QUESTION)
    window = next(step for step in result.trace if step.messages[-1].text == QUESTION)
    segments = {block.segment for block in window.blocks if "Biscuit" in block.text}
    assert segments == {"memory"}
    assert "Biscuit" in result.text
    agent.wait()


def continue_conversation(agent):
    """Return the same agent 40 messages later, with only the last two in the window."""
    agent.wait()
    history = [*agent.history, *build_small_talk(20)]
    return cl.Agent(INSTRUCTIONS, name="pal", context=agent.config, history=history)


def test_personalization_recalls_a_dropped_detail():
    with cl.Lab().record():
        agent = cl.Agent(INSTRUCTIONS, name="pal", personalization=True, history_limit=2)
        agent.run(STATEMENT)
        assert_recalled(continue_conversation(agent))


def test_long_term_memory_recalls_a_dropped_detail():
    history = [
        make_user_message("We picked up Biscuit, our new dog, today."),
        make_assistant_message("Lovely!"),
        *build_small_talk(8),
    ]
    agent = cl.Agent(INSTRUCTIONS, history=history, long_term_memory=True, observe_after=200)
    agent.run("Name a planet.")
    assert [entry.topic for entry in agent.memory] == ["observation"]
    assert_recalled(agent)


def test_saved_facts_recall_a_dropped_detail():
    with cl.Lab().record():
        agent = cl.Agent(INSTRUCTIONS, name="pal", saved_facts=["dog's name"], history_limit=2)
        agent.run(f"{STATEMENT} Save that.")
        assert_recalled(continue_conversation(agent))


def test_the_memory_file_supplies_a_dropped_detail():
    Path("MEMORY.md").write_text("- The user's dog is called Biscuit.\n")
    history = [
        make_user_message(STATEMENT),
        make_assistant_message("Lovely!"),
        *build_small_talk(20),
    ]
    assert_recalled(
        cl.Agent(INSTRUCTIONS, history=history, memory_file="MEMORY.md", history_limit=2)
    )
