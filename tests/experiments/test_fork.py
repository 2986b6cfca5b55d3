import json

import pytest

import context_lab as cl
from context_lab import local
from context_lab.core import Call
from context_lab.experiments.spend_limit import last_experiment
from context_lab.providers import build_trace
from tests.chats import (
    SUPPORT_MESSAGES,
    make_assistant_message,
    make_chat_call,
    make_chat_trace,
    make_tool_call_message,
    make_tool_result_message,
    make_user_message,
)
from tests.experiments.api_requests import REQUESTS, TOOLS, create_client
from tests.server import Reply

REFUND = Reply(calls=[("refund", '{"ticket":"T-555",  "order":"A-12345"}')])


def get_block_contents(window):
    return [
        (block.kind, block.tool, block.text)
        for block in window.blocks
        if block.kind in ("text", "call", "result")
    ]


@pytest.fixture
def support_trace():
    return make_chat_trace(SUPPORT_MESSAGES, tools=TOOLS)


@pytest.fixture
def refund_tool():
    def refund(order: str, ticket: str = "") -> str:
        refund.orders.append(order)
        return "refunded anew"

    refund.orders = []
    return refund


def test_a_restored_block_corrects_the_answer_in_a_linked_trace(server):
    server.respond = lambda request: "Door 42." if "42" in json.dumps(request) else "No idea."
    lab, client = cl.Lab("runs.duckdb"), server.openai()
    first = [
        make_user_message("My door is 42."),
        make_assistant_message("Door 42."),
        make_user_message("Thanks."),
    ]
    with lab.record(), cl.trace("chat"):
        for messages in (
            first[:1],
            first,
            [make_user_message("Thanks."), make_user_message("Which door?")],
        ):
            client.chat.completions.create(model="gpt-4o", messages=messages)
    parent = lab.traces[-1]
    fork = cl.fork(parent[2], restore="My door", client=client)
    assert (fork.original, fork.answer, fork.changed) == ("No idea.", "Door 42.", True)
    assert [change.action for change in fork.changes] == ["added"]
    assert list(lab.traces) == [parent, fork.trace]
    assert fork.trace.forked_from == (parent.id, 2)
    assert "42" not in repr(fork)


def test_a_fork_made_while_recording_is_stored_once_as_its_own_trace(server):
    lab, client = cl.Lab(), server.openai()
    with lab.record(), cl.trace("chat"):
        client.chat.completions.create(model="gpt-4o", messages=[make_user_message("Hi")])
        forks = [cl.fork(lab.traces[0][0], client=client) for _ in range(2)]
    assert [len(trace) for trace in lab.traces] == [1, 1, 1]
    assert [fork.trace for fork in forks] == list(lab.traces)[1:]


@pytest.mark.parametrize("api", REQUESTS)
def test_edits_and_recorded_results_work_in_each_api(api, server):
    server.script(Reply(calls=[("orders", {}), ("orders", {})]), "On its run_mode.")
    window = cl.measure(REQUESTS[api] | {"stream": True}, api)
    edits = {"drop": "door is 42", "rewrite": {-1: "Where is my order?"}}
    fork = cl.fork(window, **edits, client=create_client(api, server))
    assert (fork.answer, fork.stopped, fork.trace[1].api) == ("On its run_mode.", None, api)
    texts = [text for _, _, text in get_block_contents(fork.trace[1])]
    assert texts[-5:] == ["Where is my order?", "{}", "{}", "A-1", "A-1"]
    assert "door" not in json.dumps(server.requests)
    assert "stream" not in server.requests[0]


@pytest.mark.parametrize(
    ("api", "other"),
    [("anthropic", "openai-chat"), ("openai-chat", "anthropic"), ("openai-responses", "anthropic")],
)
def test_conversion_to_another_api_preserves_the_blocks(api, other, server):
    window, model = cl.measure(REQUESTS[api], api), REQUESTS[other]["model"]
    fork = cl.fork(window, model=model, client=create_client(other, server))
    assert (fork.window.api, fork.window.model) == (other, model)
    assert get_block_contents(fork.window) == get_block_contents(window)
    assert [block.tool for block in fork.window.blocks if block.kind == "tool"] == [
        "orders",
        "refund",
    ]


@pytest.mark.parametrize("api", REQUESTS)
def test_any_api_forks_onto_the_embedded_model(api):
    request = REQUESTS[api] | {"max_tokens": 8, "max_output_tokens": 8}
    fork = cl.fork(cl.measure(request, api), model=local.SMALLEST_MODEL, max_calls=1)
    assert fork.answer
    assert (fork.window.model, fork.spent.cost) == (local.SMALLEST_MODEL, 0)


def test_an_identical_call_is_not_run_again_even_with_its_tool(support_trace, server, refund_tool):
    server.script(REFUND, "Done.")
    fork = cl.fork(
        support_trace[3], trace=support_trace, tools=[refund_tool], client=server.openai()
    )
    assert (refund_tool.orders, server.requests[-1]["messages"][-1]["content"]) == ([], "done")
    assert (fork.original, fork.answer, fork.tools[0].source) == ("Refunded.", "Done.", "recorded")


def test_a_call_whose_result_went_unrecorded_is_not_run_again(server, refund_tool):
    trace = make_chat_trace(SUPPORT_MESSAGES[:-2], tools=TOOLS)
    server.script(REFUND)
    fork = cl.fork(trace, tools=[refund_tool], client=server.openai())
    assert (refund_tool.orders, fork.stopped) == ([], "new_call")


def test_a_new_call_runs_only_if_its_tool_is_given_and_then_once(
    support_trace, server, refund_tool
):
    other = Reply(calls=[("refund", {"order": "B-777"})])
    server.script(other, other, other, other, "Done.")
    options = {"trace": support_trace, "client": server.openai()}
    stopped = cl.fork(support_trace[3], **options)
    assert (stopped.stopped, stopped.answer) == ("new_call", 'refund({"order": "B-777"})')
    guarded = cl.fork(support_trace[3], tools=[cl.tool(refund_tool, approval=True)], **options)
    assert (guarded.stopped, refund_tool.orders) == ("new_call", [])
    assert cl.fork(support_trace[3], tools=[refund_tool], **options).answer == "Done."
    assert refund_tool.orders == ["B-777"]


def test_a_repeated_call_gets_the_results_in_their_order(server):
    polls = [
        message
        for number in "12"
        for message in (
            make_tool_call_message("c", "orders"),
            make_tool_result_message("c", f"state {number}"),
        )
    ]
    trace = make_chat_trace(
        [make_user_message("Wait."), *polls, make_assistant_message("Ready.")], tools=TOOLS
    )
    server.script(*[Reply(calls=[("orders", {})])] * 2)
    cl.fork(trace[0], trace=trace, client=server.openai())
    assert [request["messages"][-1]["content"] for request in server.requests[1:]] == [
        "state 1",
        "state 2",
    ]


def test_provider_side_tools_and_state_are_not_resent(server):
    hosted = {"type": "mcp", "server_label": "shop", "require_approval": "never"}
    request = {"model": "gpt-4o", "input": "Refund it.", "tools": [hosted], "conversation": "c_1"}
    cl.fork(cl.measure(request), client=server.openai())
    assert server.requests == [{"model": "gpt-4o", "input": "Refund it."}]


def test_a_provider_is_called_only_with_a_client_or_paid(
    support_trace, server, monkeypatch, capsys
):
    for name, value in server.env.items():
        monkeypatch.setenv(name, value)
    for model in (None, "gpt-4o-mini"):
        with pytest.raises(cl.BadInput, match=r"up to 10 calls.*\$0.*Nothing was sent"):
            cl.fork(support_trace[0], model=model)
    assert cl.fork(support_trace[0], client=server.openai(), dry_run=True).estimate.cost > 0
    assert not server.requests
    assert cl.fork(support_trace[0], paid=True).answer == "OK"
    assert capsys.readouterr().err.startswith("fork on gpt-4o: up to 10 calls")
    assert cl.fork(cl.measure(REQUESTS["anthropic"]), paid=True).window.api == "anthropic"


def test_a_conversation_is_not_sent_to_another_host_than_its_own(server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    request = make_chat_call([make_user_message("Private.")]).request
    trace = build_trace([Call("openai-chat", request, endpoint="https://llm.example/v1/responses")])
    with pytest.raises(cl.BadInput, match=r"went to llm\.example"):
        cl.fork(trace, paid=True)
    assert not server.requests


def test_max_calls_and_max_cost_are_enforced(support_trace, server):
    server.respond = lambda request: REFUND
    options = {"trace": support_trace, "client": server.openai(asynchronous=True)}
    fork = cl.fork(support_trace[3], max_calls=2, **options)
    assert (fork.stopped, len(fork.trace), len(server.requests)) == ("max_calls", 2, 2)
    with pytest.raises(cl.BadInput, match="max_cost"):
        cl.fork(support_trace[3], max_cost=0, **options)
    assert len(server.requests) == 2


def test_a_provider_error_retains_the_earlier_steps(support_trace, server):
    server.script(REFUND, Reply(status=429))
    with pytest.raises(cl.ModelError, match="429"):
        cl.fork(support_trace[3], trace=support_trace, client=server.openai())
    assert (last_experiment().stopped, len(last_experiment().trace)) == ("error", 1)


def test_an_agents_result_is_forked_without_a_lab(server):
    answered = cl.Agent(model="gpt-4o", client=server.openai()).run("Hi")
    server.script("Bonjour")
    fork = cl.fork(answered, rewrite={"Hi": "Salut"}, client=server.openai())
    assert (fork.original, fork.answer) == ("OK", "Bonjour")


@pytest.mark.parametrize(
    "options",
    [{"drop": 99}, {"restore": "never said"}, {"restore": 1}, {"rewrite": "x"}, {"max_calls": 0}],
)
def test_a_bad_edit_sends_nothing(options, support_trace, server):
    with pytest.raises((cl.BadInput, cl.NotFound)):
        cl.fork(support_trace[1], **options, client=server.openai())
    assert not server.requests
