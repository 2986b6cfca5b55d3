import asyncio
import subprocess
import sys
import threading

import pytest

import context_lab as cl
from context_lab.agent import Agent
from tests.agent.scripts import (
    RUN_MODES,
    generate_text,
    get_change_reasons,
    get_sent_results,
    get_sent_text,
    lookup,
    normalize_requests,
    reply_with_call,
)
from tests.chats import (
    make_assistant_message,
    make_system_message,
    make_tool_call_message,
    make_user_message,
)
from tests.server import Reply, Server

LONG_HISTORY = [
    message
    for number in range(30)
    for message in (
        make_user_message(generate_text(f"q{number}", 4)),
        make_assistant_message(generate_text(f"a{number}", 4)),
    )
]


def test_a_run_calls_a_tool_and_answers_with_a_trace_and_no_lab(server, create_agent, tmp_path):
    server.script(reply_with_call("lookup", order_id="A1"), "Your lamp was delivered.")
    result = create_agent(lookup).run("Where is A1?")
    assert (result.text, result.stopped) == ("Your lamp was delivered.", None)
    assert get_sent_results(server) == ['{"order": "A1", "item": "lamp", "status": "delivered"}']
    assert [window.request for window in result.trace] == server.requests
    assert result.trace[1].budget == 50_000 and result.trace[1].answer == result.text
    assert [(reference.kind, reference.title) for reference in result.references] == [
        ("tool_result", "lookup")
    ]
    assert "lamp" not in repr(result) and not list(tmp_path.iterdir())


def test_a_conversation_is_one_trace_equal_to_the_stored_trace(server, create_agent):
    lab, agent = cl.Lab("runs.duckdb"), create_agent(lookup, name="help")
    with lab.record():
        first, second = agent.run("One"), agent.run("Two")
    assert (len(first.trace), len(second.trace)) == (1, 2)
    assert list(lab.traces) == [second.trace] and second.trace[1].agent == "help"


@pytest.mark.parametrize("asynchronous", [False, True])
def test_sync_async_and_streamed_runs_send_the_same_requests(server, create_agent, asynchronous):
    distinct_requests = set()
    for run_agent in RUN_MODES.values():
        server.requests.clear()
        server.script(Reply("Looking.", [("lookup", {"order_id": "A1"})] * 2), "Found.")
        config = cl.Config(budget=1500, smart_context=False)
        agent = create_agent(
            lookup, history=LONG_HISTORY, context=config, client=server.openai(asynchronous)
        )
        result = run_agent(agent, "Where is A1?")
        assert result.text == "Found." and len(result.trace) == 2
        assert result.trace[0].changes and all(window.tokens <= 1500 for window in result.trace)
        distinct_requests.add(normalize_requests(server.requests))
    assert len(distinct_requests) == 1


def test_assemble_is_what_run_sends_first_and_changes_nothing(server, create_agent):
    agent = create_agent(lookup, history=LONG_HISTORY, budget=1500, smart_context=False)
    agent.assemble("Something else entirely")
    window = agent.assemble("Where is A1?")
    assert not server.requests and agent.history == LONG_HISTORY
    first = agent.run("Where is A1?").trace[0]
    assert (first.request, first.changes) == (window.request, window.changes)


def test_assemble_needs_no_key_and_imports_no_heavy_library():
    code = (
        "import sys, context_lab as cl\n"
        "for model in (None, 'gpt-4o'): cl.Agent('Hi', [len], model).assemble('Hey')\n"
        "print(*{'openai', 'onnxruntime', 'duckdb', 'xllamacpp', 'pandas'} & set(sys.modules))"
    )
    process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (process.stdout.strip(), process.stderr) == ("", "")


def test_the_smart_default_compacts_only_with_tools(create_agent):
    huge = [
        make_user_message("Start."),
        *(
            message
            for number in range(3)
            for message in (
                make_assistant_message(generate_text(number, 1200)),
                make_user_message("On."),
            )
        ),
    ]
    assert create_agent(lookup, history=huge).assemble("Next?").tokens < 40_000
    assert create_agent(history=huge, context=True).assemble("Next?").tokens < 40_000
    assert not create_agent(history=huge).config.auto_compact
    untouched = create_agent(lookup, history=huge, context=False).assemble("Next?")
    assert untouched.request["messages"] == [
        make_system_message("Be brief."),
        *huge,
        make_user_message("Next?"),
    ]


def test_defaults_remove_nothing_from_a_window_under_budget_after_a_week(server, create_agent):
    now = [1e9]
    agent = create_agent(lookup, history=LONG_HISTORY, clock=lambda: now[0])
    server.script(reply_with_call("lookup", order_id="A1"), "Found.")
    agent.run("Where is A1?")
    now[0] += 7 * 86400
    agent.run("Anything new?")
    assert server.requests[-1]["messages"][1:] == agent.history[:-1]


def test_a_supplied_history_is_validated_repaired_and_not_mutated(server, create_agent):
    history = [
        make_system_message("Be brief."),
        make_user_message("Hi"),
        make_tool_call_message("c1", "lookup"),
        make_user_message("Hello?"),
    ]
    create_agent(history=history, context=False).run("Well?")
    roles = [message["role"] for message in server.requests[0]["messages"]]
    assert roles == ["system", "user", "assistant", "tool", "user", "user"] and len(history) == 4
    with pytest.raises(cl.BadInput, match="Message 1 is malformed"):
        create_agent(history=[make_user_message("Hi"), {"content": "no role"}])


@pytest.mark.parametrize("user_input", ["", "  ", None, [make_user_message("Hi")]])
def test_an_input_must_be_text(server, create_agent, user_input):
    with pytest.raises(cl.BadInput, match="must be some text"):
        create_agent().run(user_input)
    assert not server.requests


def test_an_input_that_cannot_fit_is_not_added_to_the_conversation(server, create_agent):
    agent = create_agent(budget=500)
    with pytest.raises(cl.WontFit):
        agent.run(generate_text("x", 200))
    assert agent.run("Hi").text == "OK" and len(agent.history) == 2


def test_max_steps_produces_a_partial_answer_with_a_note(server, create_agent):
    server.script(
        *(reply_with_call("lookup", order_id=str(number)) for number in range(3)),
        "Three are delivered.",
    )
    result = create_agent(lookup, max_steps=3).run("Check them all.")
    assert result.stopped == "max_steps" and result.text.startswith("Three are delivered.")
    assert "Stopped short" in result.text and len(get_sent_results(server)) == 3
    assert server.requests[-1]["tool_choice"] == "none" and "best answer" in get_sent_text(server)
    assert "max_steps" in dict(get_change_reasons(result.trace[-1])).values()


def test_a_model_that_never_stops_calling_still_ends_in_a_valid_conversation(server, create_agent):
    server.respond = lambda request: Reply("Still looking.", [("lookup", {"order_id": "A"})])
    agent = create_agent(lookup, max_steps=2)
    assert agent.run("Go.").text.startswith("Still looking.") and len(server.requests) == 3
    assert "tool_calls" not in agent.history[-1]


def test_only_the_same_call_with_the_same_result_is_reported_as_a_loop(server, create_agent):
    counter = iter(range(9))
    tick = cl.tool(lambda: next(counter), name="tick")
    server.script(
        reply_with_call("tick"),
        reply_with_call("tick"),
        *[reply_with_call("lookup", order_id="A")] * 2,
        "Done.",
    )
    result = create_agent(lookup, tick).run("Go.")
    assert ["in a loop" in get_sent_text(server, number) for number in range(5)] == [False] * 4 + [
        True
    ]
    assert "max_steps" in dict(get_change_reasons(result.trace[4])).values()


def test_a_truncated_answer_has_the_stop_reason_length(server, create_agent):
    choice = {"index": 0, "message": make_assistant_message("It is"), "finish_reason": "length"}
    server.script(Reply(body={"choices": [choice]}))
    assert create_agent(options={"max_tokens": 2, "top_k": 5}).run("Hi").stopped == "length"
    assert (server.requests[0]["max_tokens"], server.requests[0]["top_k"]) == (2, 5)


def test_unknown_fields_are_sent_back_and_missing_call_ids_are_generated(server, create_agent):
    tool_call = {
        "function": {"name": "lookup", "arguments": {"order_id": "A"}},
        "extra_content": {"s": 1},
    }
    message = {"role": "assistant", "reasoning_content": "hm", "tool_calls": [tool_call, tool_call]}
    server.script(Reply(body={"choices": [{"message": message}]}))
    create_agent(lookup).run("Go.")
    echoed = server.requests[1]["messages"][-3]
    assert echoed["reasoning_content"] == "hm" and echoed["tool_calls"][0]["extra_content"] == {
        "s": 1
    }
    assert (
        len({echoed_call["id"] for echoed_call in echoed["tool_calls"]}) == 2
        and "lamp" in get_sent_results(server)[1]
    )


def test_a_providers_hidden_tokens_count_against_the_budget(server, create_agent):
    server.respond = lambda request: Reply(
        generate_text(len(server.requests), 10), input_tokens=cl.measure(request).tokens + 1000
    )
    agent = create_agent(budget=2000, smart_context=False)
    for number in range(14):
        result = agent.run(f"Question {number}")
    assert max(window.reported_tokens for window in result.trace) <= 2000


@pytest.mark.parametrize("run_mode", RUN_MODES)
def test_an_interrupt_closes_open_calls_saves_and_is_raised_again(server, create_agent, run_mode):
    def slow():
        raise KeyboardInterrupt

    lab = cl.Lab("runs.duckdb")
    server.script(Reply(calls=[("lookup", {"order_id": "A"}), ("slow", {}), ("slow", {})]))
    with pytest.raises(KeyboardInterrupt):
        RUN_MODES[run_mode](create_agent(lookup, slow, name="a", lab=lab), "Go.")
    create_agent(lookup, name="a", lab=lab).run("And?")
    assert [text[:11] for text in get_sent_results(server)] == [
        '{"order": "',
        "Interrupted",
        "Interrupted",
    ]


def test_a_cancelled_run_closes_its_call_and_never_blocked_the_loop(server, create_agent):
    async def main():
        started = asyncio.Event()

        async def forever():
            started.set()
            await asyncio.Event().wait()

        agent = create_agent(forever, client=server.openai(asynchronous=True))
        task = asyncio.ensure_future(agent.arun("Go."))
        await started.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        return agent.history

    server.script(reply_with_call("forever"))
    assert asyncio.run(main())[-1]["content"].startswith("Interrupted")


def test_run_works_inside_a_running_loop_and_keeps_sync_tools_on_its_thread(server, create_agent):
    async def later() -> str:
        await asyncio.sleep(0)
        return "awaited"

    def where():
        return threading.current_thread().name

    async def run_cell():
        create_agent(later, where).run("Go.")

    server.script(Reply(calls=[("later", {}), ("where", {})]))
    asyncio.run(run_cell())
    assert get_sent_results(server) == ["awaited", "MainThread"]


def test_concurrent_runs_of_one_agent_do_not_interleave(server, create_agent):
    def respond(request):
        last = request["messages"][-1]
        return (
            reply_with_call("lookup", order_id=last["content"])
            if last["role"] == "user"
            else "Done."
        )

    async def main():
        await asyncio.gather(*(agent.arun(f"A{number}") for number in range(4)))

    server.respond, agent = respond, create_agent(lookup)
    asyncio.run(main())
    assert [message["role"] for message in agent.history] == [
        "user",
        "assistant",
        "tool",
        "assistant",
    ] * 4


def test_a_stream_yields_chunks_and_retains_the_read_text_when_closed(server, create_agent):
    server.script(Reply("Looking.", [("lookup", {"order_id": "A"})]), "Found it", "Half of this")
    agent = create_agent(lookup)
    assert list(agent.stream("Go.")) == ["Look", "ing.", "\n\nFoun", "d it"]
    stream = agent.stream("More.")
    assert next(stream) == "Half o"
    stream.close()
    assert agent.history[-2:] == [make_user_message("More."), make_assistant_message("Half o")]


@pytest.mark.parametrize("run_mode", ["run", "arun", "stream", "astream"])
@pytest.mark.parametrize(
    ("reply", "message_pattern"),
    [
        (Reply(status=429), "429, rate limit"),
        (Reply(status=401), "Check the API key"),
        (Reply(status=500), r"refused the call \(500\)"),
        (Reply("Late", delay=0.5), "timed out"),
        (Reply(body={"choices": []}), "sent an incomplete reply"),
    ],
)
def test_a_failed_call_is_one_line_and_the_input_can_be_sent_again(
    server, create_agent, run_mode, reply, message_pattern
):
    timeout = 0.1 if reply.delay else 30
    agent = create_agent(client=server.openai("a" in run_mode[0], timeout=timeout))
    server.script(reply)
    with pytest.raises(cl.ModelError, match=message_pattern) as failure:
        RUN_MODES[run_mode](agent, "Hi")
    assert "\n" not in str(failure.value) and agent.history == []


@pytest.mark.parametrize("run_mode", ["stream", "astream"])
def test_a_truncated_stream_runs_no_incomplete_call(server, create_agent, run_mode):
    executed = []
    server.script(Reply(calls=[("note", {"text": "abcdef"})], cut_after=3))
    with pytest.raises(cl.ModelError, match=r"incomplete reply|closed the connection"):
        RUN_MODES[run_mode](
            create_agent(cl.tool(lambda text: executed.append(text), name="note")), "Go."
        )
    assert not executed


def test_an_unreachable_server_is_named(create_agent):
    with Server() as closed_server:
        client = closed_server.openai()
    with pytest.raises(cl.ModelError, match=f"{closed_server.url} cannot be reached"):
        create_agent(client=client).run("Hi")


def test_a_hosted_name_uses_the_environment_and_says_which_key_is_missing(server, monkeypatch):
    with pytest.raises(cl.ModelError, match="set OPENAI_API_KEY"):
        Agent(model="gpt-4o").run("Hi")
    with pytest.raises(cl.ModelError, match="set ANTHROPIC_API_KEY"):
        Agent(model="claude-sonnet-4-5").run("Hi")
    for name, value in server.env.items():
        monkeypatch.setenv(name, value)
    agent = Agent(model="gpt-4o")
    assert [RUN_MODES[run_mode](agent, "Hi").text for run_mode in ("run", "arun", "arun")] == [
        "OK"
    ] * 3


def test_another_server_is_not_given_the_openai_key(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-private")
    agent = Agent(model="llama", base_url=server.url)
    assert agent.run("Hi").text == "OK" and agent.model_client.get_sync_client().api_key == "none"


def test_the_embedded_model_needs_no_key():
    from context_lab.local import SMALLEST_MODEL

    agent = Agent("Be brief.", model=SMALLEST_MODEL, options={"max_tokens": 4})
    for run_mode in ("run", "astream"):
        result = RUN_MODES[run_mode](agent, "Say hello.")
        assert result.text and result.trace[-1].reported_tokens
