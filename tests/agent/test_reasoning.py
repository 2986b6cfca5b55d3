import pytest

from context_lab.agent import Agent
from context_lab.agent.reasoning import get_reasoning_fields, remove_unsupported_max_tokens
from context_lab.errors import ModelError
from tests.agent.scripts import get_change_reasons, get_sent_text, lookup, reply_with_call
from tests.server import Reply


@pytest.mark.parametrize(
    ("model", "effort"),
    [
        ("gpt-5.4", None),
        ("gpt-5.6-terra", "none"),
        ("gpt-6-sol", "none"),
        ("gpt-6.1-terra", "none"),
        ("gpt-6-astra", None),
        ("openai/gpt-6.2-sol", None),
    ],
)
def test_reasoning_is_disabled_with_tools_only_if_required_and_supported(model, effort):
    assert (
        get_reasoning_fields(model, enforce=False, has_tools=True).get("reasoning_effort") == effort
    )


@pytest.mark.parametrize(
    ("model", "has_limit"),
    [("gpt-5-chat-latest", True), ("gpt-5.2-chat-latest", False), ("o3", False)],
)
def test_only_a_model_that_does_not_reason_gets_max_tokens(model, has_limit):
    assert (
        "max_tokens" in remove_unsupported_max_tokens({"model": model, "max_tokens": 9})
    ) == has_limit


def test_an_error_about_tools_with_reasoning_includes_advice(server):
    message = "Function tools with reasoning_effort are not supported for gpt-6-astra"
    server.script(Reply(status=400, body={"error": {"message": message}}))
    with pytest.raises(ModelError, match="can turn reasoning off"):
        Agent(model="gpt-6-astra", client=server.openai()).run("Hi")


def test_enforce_thinking_sets_reasoning_effort_on_a_reasoning_model(server, create_agent):
    create_agent(model="gpt-5").run("Hi")
    trace = create_agent(lookup, model="gpt-5", enforce_thinking=True).run("Hi").trace
    assert [request.get("reasoning_effort") for request in server.requests] == [None, "medium"]
    assert ("added", "enforce_thinking") in get_change_reasons(trace[0])


@pytest.mark.parametrize("model", ["gpt-4o", "gpt-5.4", "gpt-5-chat-latest"])
def test_any_other_model_plans_in_a_recorded_step(server, create_agent, model):
    server.script("First look it up.", reply_with_call("lookup", order_id="A"), "Found.")
    agent = create_agent(lookup, model=model, enforce_thinking=True)
    first = agent.assemble("Go.")
    stream = agent.stream("Go.")
    assert (
        "".join(stream) == "Found." and first.request["messages"] == server.requests[0]["messages"]
    )
    assert (
        server.requests[0]["tool_choice"] == "none" and "reasoning_effort" not in server.requests[0]
    )
    assert all("First look it up." in get_sent_text(server, number) for number in (1, 2))
    assert stream.result.trace[0].answer == "First look it up."
    assert ("added", "enforce_thinking") in get_change_reasons(stream.result.trace[1])
