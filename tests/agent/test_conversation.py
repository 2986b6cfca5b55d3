"""Saved conversations, and their isolation between users and agents."""

import json
import random
import re
import subprocess
import sys

import pytest

import context_lab as cl
from tests.agent.scripts import (
    generate_text,
    get_sent_results,
    get_sent_text,
    lookup,
    reply_with_call,
)
from tests.chats import make_assistant_message, make_user_message


def test_a_conversation_resumes_after_its_process_is_killed(server, create_agent):
    code = (
        "import os, context_lab as cl\n"
        "def sales(): return [{'n': n} for n in range(3000)]\n"
        "def crash(): os._exit(9)\n"
        f"where = dict(model='gpt-4o', base_url={server.url!r}, name='a', user='u')\n"
        "agent = cl.Agent('Be brief.', [sales, crash], **where)\n"
        "with cl.Lab().record(): agent.run('My code is 7731.'); agent.run('Go on.')"
    )
    server.script(reply_with_call("sales"), "Noted.", reply_with_call("crash"))
    assert subprocess.run([sys.executable, "-c", code]).returncode == 9
    agent, lab = create_agent(name="a", user="u"), cl.Lab()
    with lab.record():
        result = agent.run("Which code?")
    assert "7731" in get_sent_text(server) and "interrupted" in get_sent_results(server)[-1]
    assert len(agent.variables["sales_1"]) == 3000
    assert len(result.trace) == 4 and list(lab.traces) == [result.trace]


def test_lab_forget_also_deletes_from_a_live_conversation(server, create_agent):
    lab = cl.Lab()
    with lab.record():
        ann, bob = (create_agent(lookup, name="a", user=user_name) for user_name in ("änn", "bob"))
        server.script(reply_with_call("lookup", order_id="SECRET-1"))
        for agent in (ann, bob):
            agent.run("Hello.")
        lab.forget(text="SECRET-1")
        ann.run("Again.")
        assert "SECRET" not in json.dumps(server.requests[-1]) and not get_sent_results(server)
        lab.forget(user="änn")
        assert (
            ann.history == create_agent(name="a", user="änn").history == []
            and len(bob.history) == 2
        )


def test_deleting_a_stored_call_also_drops_its_result(server, create_agent):
    lab = cl.Lab()
    server.script(reply_with_call("lookup", order_id="A1"))
    agent = create_agent(lookup, name="a", lab=lab)
    agent.run("Hello.")
    lab.notes.delete_entries([lab.notes.list("conversation")[1]])
    agent.run("Again.")
    assert get_sent_text(server).split("\n") == ["Be brief.", "Hello.", "OK", "Again."]
    assert create_agent(name="a", lab=lab).history == agent.history


def test_reset_a_supplied_history_and_an_unnamed_agent_start_new_conversations(
    server, create_agent
):
    with cl.Lab().record():
        create_agent().run("Unnamed.")
        assert create_agent().history == []
        create_agent(name="a").run("First.")
        create_agent(
            name="a", history=[make_user_message("Seed."), make_assistant_message("Yes.")]
        ).run("Second.")
        assert [message["content"] for message in create_agent(name="a").history] == [
            "Seed.",
            "Yes.",
            "Second.",
            "OK",
        ]
        create_agent(name="a").reset()
        assert create_agent(name="a").history == []


@pytest.mark.parametrize("seed", range(3))
def test_users_and_agents_are_isolated(server, create_agent, seed):
    """Each owner's marker is in its inputs and variables; no request may contain two."""
    owners = [
        ("a", "u"),
        ("a", "v"),
        ("b", "u"),
        ("a", None),
        (None, "a"),
        ("a/u", None),
        ("a", "None"),
    ]
    rng, lab, agents = random.Random(seed), cl.Lab(), {}

    def fetch(mark: str):
        return [{"mark": mark, "n": number} for number in range(40)]

    for _ in range(25):
        number = rng.randrange(len(owners))
        (name, user_name), mark, start = owners[number], f"MARK{number}X", len(server.requests)
        if number not in agents or rng.random() < 0.4:
            settings = {"variable_threshold": 200, "budget": 1500, "strategy": "non_destructive"}
            agents[number] = create_agent(
                fetch, name=name, user=user_name, lab=lab, smart_context=False, **settings
            )
        query = reply_with_call("query_variable", name=f"fetch_{rng.randint(1, 3)}", query="[0]")
        server.script(
            rng.choice(
                [reply_with_call("fetch", mark=mark), query, reply_with_call("recall", ref="1-9")]
            ),
            mark,
        )
        agents[number].run(f"I am {mark}. {generate_text('the same', 12)}")
        assert set(re.findall(r"MARK\dX", json.dumps(server.requests[start:]))) == {mark}
