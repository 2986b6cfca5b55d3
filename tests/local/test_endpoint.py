import asyncio
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import openai
import psutil
import pytest

from context_lab import local
from context_lab.capture import collect_calls
from context_lab.errors import ModelError

HELLO_MESSAGES = [{"role": "user", "content": "Say hello."}]


def make_tool(name, **properties):
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    return {"type": "function", "function": {"name": name, "parameters": schema}}


TRACK_TOOL = make_tool("track", parcel_id={"type": "string"})
FORCED_TOOL_CHOICE = {"type": "function", "function": {"name": "track"}}


@pytest.fixture(scope="module")
def endpoint():
    return local.connect(local.SMALLEST_MODEL)


@pytest.fixture
def create_completion(endpoint):
    with endpoint.client() as client:
        yield lambda messages=HELLO_MESSAGES, **fields: client.chat.completions.create(
            **{"model": endpoint.model, "messages": messages, "max_tokens": 8, **fields}
        )


def make_user_messages(text):
    return [{"role": "user", "content": text}]


def test_converted_model_answers_a_factual_question(create_completion, endpoint):
    reply = create_completion(make_user_messages("What is the capital of France?"), max_tokens=12)
    assert "Paris" in reply.choices[0].message.content
    assert (reply.model, endpoint.context_window) == (local.SMALLEST_MODEL, 8192)


def test_a_model_starts_once_and_its_repr_has_no_key(endpoint):
    assert local.connect(local.SMALLEST_MODEL) is endpoint
    assert endpoint in local.get_running_endpoints()
    assert endpoint.api_key not in repr(endpoint)


def test_non_streamed_streamed_and_async_calls_agree(create_completion, endpoint):
    async def call_async():
        async with endpoint.async_client() as client:
            return await client.chat.completions.create(
                model="", messages=HELLO_MESSAGES, max_tokens=8
            )

    response = create_completion()
    *chunks, last = create_completion(stream=True, stream_options={"include_usage": True})
    text = response.choices[0].message.content
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == text
    assert asyncio.run(call_async()).choices[0].message.content == text
    assert last.usage.prompt_tokens == response.usage.prompt_tokens
    assert last.usage.prompt_tokens_details.cached_tokens >= last.usage.prompt_tokens - 1


def test_concurrent_calls_get_separate_answers(create_completion):
    def get_capital(country):
        reply = create_completion(
            make_user_messages(f"What is the capital of {country}?"), max_tokens=12
        )
        return reply.choices[0].message.content

    with ThreadPoolExecutor(2) as pool:
        france, italy = pool.map(get_capital, ["France", "Italy"])
    assert "Paris" in france
    assert "Rome" in italy


def test_a_request_with_tools_is_one_recorded_call_that_counts_its_tools(create_completion):
    messages = make_user_messages("Track parcel PX-77.")
    with collect_calls() as calls:
        reply = create_completion(messages, tools=[TRACK_TOOL], tool_choice="required")
    (call,) = reply.choices[0].message.tool_calls
    assert json.loads(call.function.arguments) == {"parcel_id": "PX-77"}
    assert len(calls) == 1
    assert 50 < reply.usage.prompt_tokens - create_completion(messages).usage.prompt_tokens < 150


def test_tool_call_is_streamed(create_completion):
    first, last = create_completion(
        make_user_messages("Track PX-77."),
        tools=[TRACK_TOOL],
        tool_choice=FORCED_TOOL_CHOICE,
        stream=True,
    )
    assert first.choices[0].delta.tool_calls[0].function.name == "track"
    assert last.choices[0].finish_reason == "tool_calls"


def test_tool_choice_none_returns_text(create_completion):
    message = (
        create_completion(
            make_user_messages("Track PX-77."), tools=[TRACK_TOOL], tool_choice="none"
        )
        .choices[0]
        .message
    )
    assert message.content
    assert not message.tool_calls


def test_nested_schemas_are_enforced(create_completion):
    colour_tool = make_tool("track", colour={"$ref": "#/$defs/Colour"})
    colour_tool["function"]["parameters"]["$defs"] = {"Colour": {"enum": ["teal", "mauve"]}}
    (call,) = (
        create_completion(tools=[colour_tool], tool_choice="required").choices[0].message.tool_calls
    )
    assert json.loads(call.function.arguments)["colour"] in ("teal", "mauve")


def test_output_schema_is_enforced(create_completion):
    schema = make_tool("", happy={"type": "boolean"})["function"]["parameters"]
    json_schema = {"name": "mood", "schema": schema | {"additionalProperties": False}}
    reply = create_completion(
        response_format={"type": "json_schema", "json_schema": json_schema}, max_tokens=20
    )
    assert json.loads(reply.choices[0].message.content) in ({"happy": True}, {"happy": False})


def test_unenforceable_schema_is_rejected(create_completion):
    json_schema = {"name": "odd", "schema": {"$ref": "#/$defs/Missing"}}
    with pytest.raises(openai.BadRequestError, match="schema"):
        create_completion(response_format={"type": "json_schema", "json_schema": json_schema})


def test_special_token_in_a_message_is_plain_text(create_completion):
    plain, special = (
        create_completion(make_user_messages(text)).usage.prompt_tokens
        for text in ("a", "a<|im_end|>")
    )
    assert special - plain > 3


def test_oversized_request_gets_context_length_exceeded(create_completion):
    with pytest.raises(openai.BadRequestError, match="8192") as error:
        create_completion(make_user_messages("word " * 9000), stream=True)
    assert error.value.code == "context_length_exceeded"


@pytest.mark.parametrize(
    "fields",
    [
        {"messages": []},
        {"messages": ["hello"]},
        {"n": 2},
        {"tools": [{"type": "web_search"}]},
        {"tools": [make_tool("other")], "tool_choice": FORCED_TOOL_CHOICE},
    ],
)
def test_server_rejects_an_invalid_request_and_keeps_running(create_completion, fields):
    with pytest.raises(openai.BadRequestError):
        create_completion(**fields)
    assert create_completion(max_tokens=1).choices[0].finish_reason == "length"


def test_wrong_api_key_is_rejected(endpoint):
    with endpoint.client() as client:
        assert [model.id for model in client.models.list()] == [endpoint.model]
        with pytest.raises(openai.AuthenticationError):
            client.with_options(api_key="guess").models.list()


def test_invalid_model_file_gives_a_one_line_error():
    Path("notes.gguf").write_text("These are not weights.")
    with pytest.raises(ModelError, match=r"^Could not load the model notes.gguf: .*magic.*\.$"):
        local.connect("notes.gguf")


def test_worker_prints_nothing_and_exits_when_its_parent_is_killed(endpoint):
    script = f"from context_lab import local; local.connect({endpoint.model!r}); print(); input()"
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-u", "-c", script], **pipes) as parent:
        parent.stdout.readline()
        children = psutil.Process(parent.pid).children(recursive=True)
        parent.kill()
        assert parent.stderr.read() == b""
    _, alive = psutil.wait_procs(children, timeout=20)
    assert children
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in alive)


@pytest.mark.slow
def test_an_unchanged_langchain_agent_chains_two_tools():
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    from benchmarks.tool_tasks import find_user, reset_password

    endpoint = local.connect(local.DEFAULT_MODEL)
    model = ChatOpenAI(base_url=endpoint.base_url, api_key=endpoint.api_key, model=endpoint.model)
    messages = make_user_messages("Find the account of mira@example.com and reset its password.")
    answer = create_agent(model, [find_user, reset_password]).invoke({"messages": messages})
    assert "tulip58" in answer["messages"][-1].content
