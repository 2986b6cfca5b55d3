"""An agent's memory of its user."""

import pytest

import context_lab as cl
from tests.agent.scripts import (
    get_change_reasons,
    get_sent_text,
    reply_with_call,
)


def test_an_agent_lists_edits_and_forgets_only_its_own_memory(server, create_agent):
    lab = cl.Lab()
    ann, nobody = (
        create_agent(name="a", user=user_name, lab=lab, saved_facts=True)
        for user_name in ("ann", None)
    )
    server.script(reply_with_call("save_facts", field="city", value="Oslo"))
    assert ("added", "saved_facts") in get_change_reasons(ann.run("I moved.").trace[0])
    [entry] = ann.memory
    assert not nobody.memory
    with pytest.raises(cl.NotFound):
        nobody.memory.forget(entry)
    ann.memory.edit(entry, "Bergen")
    ann.reset()
    ann.run("Where do I live?")
    assert "Bergen" in get_sent_text(server)
    ann.memory.forget(entry)
    ann.run("And now?")
    assert "Bergen" not in get_sent_text(server)


@pytest.mark.parametrize("name", [None, "a"])
def test_memory_survives_a_reset_and_the_start_of_recording(server, create_agent, name):
    agent = create_agent(name=name, saved_facts=True)
    server.script(reply_with_call("save_facts", field="city", value="Oslo"))
    agent.run("I moved.")
    agent.reset()
    agent.run("Where do I live?")
    assert "Oslo" in get_sent_text(server) and "I moved." not in get_sent_text(server)
    with cl.Lab().record():
        agent.run("And now?")
    assert "Oslo" in get_sent_text(server)
