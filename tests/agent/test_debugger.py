import asyncio
import io
import threading

import pytest

import context_lab as cl
from context_lab.agent import Breakpoint, Sequential, tool
from context_lab.agent.breakpoints import break_before_calls
from tests.agent.scripts import (
    generate_text,
    get_change_reasons,
    get_sent_results,
    get_sent_text,
    lookup,
    reply_with_call,
)
from tests.chats import make_assistant_message, make_user_message
from tests.server import Reply

HISTORY = [
    make_user_message("Hello."),
    make_assistant_message("Hi."),
    make_user_message("My code is 7731."),
    make_assistant_message("Noted."),
]
LONG_HISTORY = [
    *HISTORY,
    *(
        message
        for number in range(20)
        for message in (
            make_user_message(generate_text(number, 4)),
            make_assistant_message(generate_text(-number, 4)),
        )
    ),
]
TRUNCATE_SETTINGS = {"strategy": "truncate", "smart_context": False}


def test_each_step_makes_one_call_and_runs_its_tools(server, create_agent):
    server.script(reply_with_call("lookup", order_id="A1"), "Found.")
    paused = create_agent(lookup).debug("Where is A1?")
    first = paused.window
    assert not server.requests and len(paused.trace) == 0
    paused.step()
    assert server.requests == [first.request] and "lamp" in paused.window.blocks[-1].text
    assert "lamp" not in repr(paused) and len(paused.trace) == 1
    assert paused.resume().text == "Found." and (paused.state, paused.window) == ("done", None)
    with pytest.raises(cl.BadInput, match="has ended"):
        paused.step()


def test_edits_apply_immediately_and_for_the_rest_of_the_run(server, create_agent):
    server.script(reply_with_call("lookup", order_id="A1"))
    agent = create_agent(lookup, history=HISTORY)
    paused = agent.debug("Go.")
    tokens = paused.window.tokens
    paused.drop("7731").rewrite("Be brief.", "Be terse.").move("Noted.", "Hello.")
    edited = paused.window
    assert edited.tokens < tokens and not server.requests
    paused.step().rewrite(-1, "lost")
    trace = paused.resume().trace
    assert server.requests[0] == edited.request
    assert get_sent_text(server).split("\n") == [
        "Be terse.",
        "Noted.",
        "Hello.",
        "Hi.",
        "Go.",
        "None",
        "lost",
    ]
    assert get_change_reasons(trace[0]) == [
        ("dropped", "edit"),
        ("rewritten", "edit"),
        ("moved", "edit"),
    ]
    assert agent.history[:4] == HISTORY


def test_a_setting_a_pin_and_a_restore_change_the_window_and_can_be_undone(server, create_agent):
    paused = create_agent(history=LONG_HISTORY, **TRUNCATE_SETTINGS).debug("Which code?")

    def has_code():
        return any("7731" in block.text for block in paused.window.blocks)

    paused.configure(budget=1000)
    assert not has_code() and paused.window.tokens <= paused.window.budget == 1000
    assert paused.restore("7731") and has_code()
    assert paused.undo() and not has_code()
    with pytest.raises(cl.WontFit):
        paused.configure(budget=5)
    assert paused.pin("7731") and has_code()
    window = paused.resume().trace[0]
    assert "7731" in get_sent_text(server) and window.budget == 1000 and window.changes


def test_undoing_a_setting_restores_the_agent_config(create_agent):
    agent = create_agent(history=LONG_HISTORY, **TRUNCATE_SETTINGS)
    agent.debug("Go.").configure(budget=1000).undo().resume()
    assert agent.config.budget == 50_000


@pytest.mark.parametrize(
    ("condition", "step"),
    [
        ({"tool": "lookup"}, 2),
        ({"tool": lookup}, 2),
        ({"tokens": 600}, 3),
        ({"level": "critical"}, 5),
        ({"compaction": True}, 5),
        ({"leaves": "Note 3 on page1"}, 5),
        ({"when": lambda window: "page4" in window.blocks[-1].text}, 4),
    ],
)
def test_each_breakpoint_condition_pauses_at_the_expected_step(
    server, create_agent, condition, step
):
    read = tool(lambda number: generate_text(f"page{number}", 17), name="read")
    server.script(
        reply_with_call("read", number=1),
        reply_with_call("lookup", order_id="A"),
        *(reply_with_call("read", number=number) for number in (3, 4, 5)),
    )
    paused = create_agent(read, lookup, budget=1400, **TRUNCATE_SETTINGS).debug("Go.", **condition)
    assert paused.resume() is paused and paused.reason
    assert len(server.requests) == step


def test_invalid_breakpoints_are_rejected(create_agent):
    for condition in ({"level": "hot"}, {"token": 5}, {"tokens": "many"}, {"when": 3}):
        with pytest.raises(cl.BadInput):
            create_agent().debug("Go.", **condition)


def test_stop_retains_only_completed_steps(server, create_agent):
    agent = create_agent(lookup)
    assert agent.debug("Never sent.").stop().stopped == "user" and agent.history == []
    server.script(reply_with_call("lookup", order_id="A"))
    assert len(agent.debug("Go.").step().stop().trace) == 1
    agent.run("And?")
    assert "lamp" in get_sent_results(server)[0]


def test_a_failed_call_leaves_the_run_paused_with_its_edits(server, create_agent):
    server.script(Reply(status=400))
    paused = create_agent(history=HISTORY).debug("Go.").drop("7731")
    with pytest.raises(cl.ModelError):
        paused.step()
    assert (
        paused.state == "paused"
        and paused.resume().text == "OK"
        and "7731" not in get_sent_text(server)
    )


def test_a_run_on_another_thread_can_be_stopped_during_a_step(server, create_agent):
    arrived, released, states = threading.Event(), threading.Event(), []
    server.respond = lambda request: (
        arrived.set() or (released.wait(30) and reply_with_call("lookup", order_id="A"))
    )
    paused = create_agent(lookup).debug("Go.")
    paused.subscribe(lambda run: states.append(run.state))
    thread = paused.start("resume")
    assert arrived.wait(30)
    with pytest.raises(cl.BadInput, match="middle of a step"):
        paused.drop(0)
    assert paused.stop() is None
    released.set()
    thread.join(30)
    assert (states, paused.result.stopped, len(server.requests)) == (["running", "done"], "user", 1)


def test_a_team_can_be_stepped_asynchronously(server, create_agent):
    async def main():
        paused = (
            Sequential(create_agent(name="a"), create_agent(name="b"))
            .debug("Go.")
            .rewrite("Be brief.", "Mine.")
        )
        await paused.astep()
        assert paused.window.agent == "b"
        return await paused.aresume()

    assert len(asyncio.run(main()).trace) == 2
    assert ["Mine." in get_sent_text(server, number) for number in (0, 1)] == [True, False]


def test_a_direct_sdk_call_stops_in_the_debugger_before_it_is_sent(server, monkeypatch, capsys):
    def send_messages(*messages):
        return client.chat.completions.create(model="gpt-4o", messages=messages)

    client = server.openai(max_retries=2)
    debugger_input = "p ('blocks', len(window.blocks))\nup\np ('mine', len(messages))\nc\nq\n"
    monkeypatch.setattr("sys.stdin", io.StringIO(debugger_input))
    remove_breakpoint = break_before_calls(Breakpoint(leaves="7731"))
    try:
        send_messages(*HISTORY, make_user_message("One"))
        send_messages(make_user_message("Another chat altogether"))
        assert "Stopped" not in capsys.readouterr().out
        send_messages(
            make_user_message("One"), make_assistant_message("OK"), make_user_message("Two")
        )
        output = capsys.readouterr().out
        assert "('blocks', 3)" in output and "('mine', 3)" in output and len(server.requests) == 3
        send_messages(*HISTORY, make_user_message("Three"))
        with pytest.raises(KeyboardInterrupt):
            send_messages(make_user_message("Three"))
        assert len(server.requests) == 4
    finally:
        remove_breakpoint()


def test_a_breakpoint_does_not_compare_the_calls_of_different_users(server, capsys):
    client, greeting = server.openai(), make_user_message("Hello.")
    remove_breakpoint = break_before_calls(Breakpoint(leaves="7731"))
    try:
        client.chat.completions.create(model="gpt-4o", messages=HISTORY, user="ann")
        client.chat.completions.create(model="gpt-4o", messages=[greeting], user="bob")
    finally:
        remove_breakpoint()
    assert "Stopped" not in capsys.readouterr().out
