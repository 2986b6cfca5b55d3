"""A managed client under every call style of both SDKs, concurrent conversations and frameworks."""

import asyncio
import copy

import openai
import pydantic
import pytest

import context_lab as cl
from context_lab.assembly import ContextPipeline
from context_lab.capture import collect_calls
from context_lab.memory import wait_for_background_writes
from tests.compaction.histories import (
    TASK,
    assert_provider_accepts,
    build_request,
    dump_messages,
    generate_dialogue,
    generate_tool_rounds,
    get_messages,
)
from tests.server import Reply

BUDGET = 2000


def get_compacted_messages(full_request, **settings):
    return get_messages(cl.compact(full_request, budget=BUDGET, **settings).request)


def create_endpoint(server, api, asynchronous=False, **settings):
    plain_client = (server.anthropic if api == "anthropic" else server.openai)(asynchronous)
    client = cl.managed(plain_client, **{"budget": BUDGET, **settings})
    if api == "anthropic":
        return client.messages
    return client.responses if api == "openai-responses" else client.chat.completions


@pytest.mark.parametrize("api", ["openai-chat", "openai-responses", "anthropic"])
def test_sync_async_and_streamed_calls_send_equal_requests(server, api):
    full_request = build_request(generate_tool_rounds(30), api)
    original = copy.deepcopy(full_request)
    create_endpoint(server, api).create(**full_request)
    list(create_endpoint(server, api).create(**full_request, stream=True))
    create_endpoint(server, api).with_raw_response.create(**full_request).parse()
    with create_endpoint(server, api).with_streaming_response.create(**full_request) as response:
        response.read()
    with create_endpoint(server, api).stream(**full_request) as stream:
        list(stream)

    async def send_async():
        await create_endpoint(server, api, True).create(**full_request)
        async with create_endpoint(server, api, True).stream(**full_request) as stream:
            [event async for event in stream]

    asyncio.run(send_async())
    assert [get_messages(body) for body in server.requests] == [
        get_compacted_messages(full_request)
    ] * 7
    assert full_request == original


def test_parse_counts_the_output_schema(server):
    class Answer(pydantic.BaseModel):
        order: int

    server.script('{"order": 48213}')
    parsed = create_endpoint(server, "openai-chat").parse(
        **build_request(generate_dialogue(60)), response_format=Answer
    )
    assert parsed.choices[0].message.parsed == Answer(order=48213)
    assert cl.measure(server.requests[0]).tokens < BUDGET


def test_copies_stay_managed_and_the_original_client_is_unchanged(server):
    plain_client, full_request = server.openai(), build_request(generate_dialogue(60))
    client = cl.managed(plain_client, budget=BUDGET)
    client.with_options(timeout=9).copy().chat.completions.create(**full_request)
    cl.managed(client, budget=100_000).chat.completions.create(**full_request)
    plain_client.chat.completions.create(**full_request)
    assert isinstance(client, openai.OpenAI)
    assert [get_messages(body) for body in server.requests] == [
        get_compacted_messages(full_request),
        *[get_messages(full_request)] * 2,
    ]


def test_interleaved_conversations_each_send_what_a_pipeline_predicts(server):
    settings = {"budget": BUDGET, "tool_limits": {"read": 150}, "history_limit": 30}
    completions = create_endpoint(server, "openai-chat", **settings)
    histories = [
        generate_tool_rounds(25, seed=1),
        generate_tool_rounds(25, seed=2),
        generate_dialogue(25),
    ]  # all open with the same task
    pipelines = [ContextPipeline(settings) for _ in histories]
    for end in range(1, 25):
        for history, pipeline in zip(histories, pipelines, strict=True):
            completions.create(**build_request(history[:end]))
            assert server.requests[-1] == pipeline(build_request(history[:end])).request


def test_the_recorded_step_keeps_before_and_after(server):
    lab, full_request = cl.Lab(), build_request(generate_dialogue(60))
    with lab.record():
        create_endpoint(server, "openai-chat").create(**full_request)
    [window] = lab.traces[-1]
    assert window.labels.before == full_request and get_messages(
        window.request
    ) == get_compacted_messages(full_request)
    assert window.budget == BUDGET and {change.reason for change in window.changes} == {"strategy"}


@pytest.mark.parametrize("asynchronous", [False, True])
@pytest.mark.parametrize("api", ["openai-chat", "openai-responses", "anthropic"])
def test_a_model_summary_goes_through_the_same_client_as_a_side_call(server, api, asynchronous):
    server.script("They talked of parcels.", "Done.")
    create = create_endpoint(server, api, asynchronous, llm_summarize=True).create
    with collect_calls() as calls:
        pending = create(**build_request(generate_dialogue(60), api))
        if asynchronous:
            asyncio.run(pending)
    assert [call.labels.side for call in calls] == ["summary", None]
    assert "They talked of parcels." in dump_messages(server.requests[1])


def test_hidden_tokens_from_reported_usage_count_at_the_next_step(server):
    messages = create_endpoint(server, "anthropic")
    server.respond = lambda body: Reply("Yes.", input_tokens=cl.measure(body).tokens + 1000)
    messages.create(**build_request(generate_dialogue(2), "anthropic"))
    messages.create(**build_request(generate_dialogue(12), "anthropic"))
    assert cl.measure(build_request(generate_dialogue(12), "anthropic")).tokens > 1000
    assert cl.measure(server.requests[1]).tokens <= 1000


def test_request_that_cannot_fit_is_not_sent(server):
    with pytest.raises(cl.WontFit):
        create_endpoint(server, "openai-chat").create(**build_request([("user", "long " * 3000)]))
    assert not server.requests


def test_only_sdk_clients_can_be_managed():
    with pytest.raises(cl.BadInput, match="takes an openai or anthropic client, not a dict"):
        cl.managed({})


def read(page: int) -> str:
    """Read a page."""
    return generate_tool_rounds(page + 1)[-1][3][0][3]


@pytest.fixture
def paging_server(server):
    """A server that requests twelve pages and then answers. Teardown checks its requests."""
    server.script(*[Reply(calls=[("read", {"page": page})]) for page in range(12)], "Done.")
    yield server
    assert len(server.requests) == 13
    for body in server.requests:
        assert cl.measure(body).tokens <= BUDGET and TASK in dump_messages(body)
        assert_provider_accepts(body)
    assert all(f"page_{page}_id" in dump_messages(server.requests[-1]) for page in range(12))


def test_langchain_agent_stays_within_budget(paging_server):
    agents = pytest.importorskip("langchain.agents")
    from langchain_openai import ChatOpenAI

    client = cl.managed(paging_server.openai(), budget=BUDGET)
    model = ChatOpenAI(
        model="gpt-4o", api_key="unused", root_client=client, client=client.chat.completions
    )
    state = agents.create_agent(model, [read]).invoke({"messages": [TASK]})
    assert state["messages"][-1].content == "Done."


def test_openai_agents_sdk_stays_within_budget(paging_server):
    agents = pytest.importorskip("agents")
    agents.set_tracing_disabled(True)
    model = agents.OpenAIResponsesModel(
        "gpt-4o", cl.managed(paging_server.openai(True), budget=BUDGET)
    )
    agent = agents.Agent(name="reader", model=model, tools=[agents.function_tool(read)])
    assert asyncio.run(agents.Runner.run(agent, TASK, max_turns=20)).final_output == "Done."


def test_pydantic_ai_agent_stays_within_budget(paging_server):
    pydantic_ai = pytest.importorskip("pydantic_ai")
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    provider = OpenAIProvider(openai_client=cl.managed(paging_server.openai(True), budget=BUDGET))
    agent = pydantic_ai.Agent(OpenAIChatModel("gpt-4o", provider=provider), tools=[read])
    assert asyncio.run(agent.run(TASK)).output == "Done."


def test_non_model_post_to_messages_is_unchanged(server):
    server.script(Reply(body={"id": "msg_1"}))
    body = {"role": "user", "content": "Hello"}
    client = cl.managed(server.openai(), budget=BUDGET)
    assert client.post("/threads/t/messages", body=body, cast_to=object) == {"id": "msg_1"}
    assert server.requests == [body]


@pytest.mark.parametrize("stream", [False, True])
def test_side_calls_do_not_inherit_the_labels_of_their_step(server, no_embedder, stream):
    completions = create_endpoint(server, "openai-chat", personalization=True, history_limit=0)
    request = build_request([*generate_dialogue(2), ("user", "I live in Oslo.")])
    with collect_calls() as calls:
        list(completions.create(**request, user="ana", stream=stream))
        wait_for_background_writes()
    step, side_call = sorted(calls, key=lambda call: call.time)
    assert step.labels.before["messages"] == request["messages"] and step.labels.changes
    assert side_call.labels.side == "personalization"
    assert side_call.labels.before is None and not side_call.labels.changes
