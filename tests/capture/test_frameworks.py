import pytest

from context_lab.lab import Lab
from tests.server import API_KEY, Reply


def weather(city: str) -> str:
    """The weather in a city."""
    return f"Sunny in {city}"


def record_tool_loop(server, run):
    server.script(Reply(calls=[("weather", {"city": "Oslo"})]), "It is sunny.")
    with Lab().record() as lab:
        run()
    [trace] = lab.traces
    assert [window.request for window in trace] == server.requests
    assert [block.text for block in trace[1].blocks if block.segment == "tool_results"] == [
        "Sunny in Oslo"
    ]
    assert trace[1].answer == "It is sunny."
    return trace


def make_chat_model(server):
    return pytest.importorskip("langchain_openai").ChatOpenAI(
        model="gpt-4o", base_url=server.url, api_key=API_KEY
    )


def test_langchain_on_anthropic_is_recorded(server):
    from langchain.agents import create_agent

    anthropic = pytest.importorskip("langchain_anthropic")
    model = anthropic.ChatAnthropic(
        model="claude-haiku-4-5", base_url=server.origin, api_key=API_KEY
    )
    agent = create_agent(model, [weather])
    trace = record_tool_loop(server, lambda: agent.invoke({"messages": "Weather in Oslo?"}))
    assert trace[0].api == "anthropic"


def test_langchain_threads_group_calls_that_share_no_message(server):
    model = make_chat_model(server)
    from langchain.agents import create_agent

    agent = create_agent(model)
    with Lab().record() as lab:
        for thread, text in [("a", "one"), ("b", "one"), ("a", "two")]:
            agent.invoke({"messages": text}, {"configurable": {"thread_id": thread}})
    assert [(t[0].labels.thread, len(t)) for t in lab.traces] == [("a", 2), ("b", 1)]


@pytest.mark.parametrize("threaded", [True, False])
def test_langchains_summariser_makes_side_calls(server, threaded):
    model = make_chat_model(server)
    from langchain.agents import create_agent
    from langchain.agents.middleware import SummarizationMiddleware

    summariser = SummarizationMiddleware(model, trigger=("messages", 5), keep=("messages", 1))
    agent = create_agent(model, middleware=[summariser])
    server.respond = lambda request: f"This is reply number {len(server.requests)} of the day."
    config, messages = {"configurable": {"thread_id": "t"}} if threaded else {}, []
    with Lab().record() as lab:
        for turn in range(6):
            messages = [*messages, ("user", f"Here is question number {turn} for you")]
            messages = agent.invoke({"messages": messages}, config)["messages"]
    [trace] = lab.traces
    assert len(trace) == 6
    assert len(trace.side_calls) == len(server.requests) - 6 > 0


def test_the_agents_sdk_is_recorded(server):
    agents = pytest.importorskip("agents")
    model = agents.OpenAIResponsesModel("gpt-4o", server.openai(True))
    agent = agents.Agent("forecaster", model=model, tools=[agents.function_tool(weather)])
    untraced = agents.RunConfig(tracing_disabled=True)
    trace = record_tool_loop(
        server, lambda: agents.Runner.run_sync(agent, "Oslo?", run_config=untraced)
    )
    assert trace[0].api == "openai-responses"


def test_pydantic_ai_is_recorded(server):
    pydantic_ai = pytest.importorskip("pydantic_ai")
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    model = OpenAIChatModel("gpt-4o", provider=OpenAIProvider(base_url=server.url, api_key=API_KEY))
    agent = pydantic_ai.Agent(model, tools=[weather])
    assert len(record_tool_loop(server, lambda: agent.run_sync("Weather in Oslo?"))) == 2
