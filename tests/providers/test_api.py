"""The rules that every `Api` implements."""

import pytest

from context_lab.core import LinkedSequence, Usage
from context_lab.providers import APIS, WindowBuilder, detect_api, measure
from context_lab.providers.detection import detect_response_api, select_api
from tests.chats import make_system_message, make_user_message
from tests.providers.test_window_builder import REQUESTS


@pytest.fixture(params=REQUESTS)
def api(request):
    return APIS[request.param]


def test_built_response_is_detected_and_parsed(api):
    usage = Usage(input=900, cached=600, cache_write=100, output=20)
    response = api.build_response([api.create_message("assistant", "Hello")], "model", usage)
    assert detect_response_api(response) == api.name
    assert api.parse_usage(response) == usage
    (reply,) = api.get_reply_messages(response)
    assert [part.text for part in api.parse_message_parts(reply)] == ["Hello"]


def test_shared_message_list_is_detected_and_not_copied(api):
    request = REQUESTS[api.name]
    messages = LinkedSequence().extend(api.get_messages(request))
    body = api.replace_messages(request, messages)
    assert api.get_messages(body) is messages
    assert api.is_model_request(body)
    assert detect_api(body) == api.name


def test_set_instructions_replaces_the_existing_ones(api):
    window = measure(api.set_instructions(REQUESTS[api.name], "Be kind."), api.name)
    instructions = [block for block in window.blocks if block.segment == "instructions"]
    assert [block.text for block in instructions if block.kind == "text" and block.path] == [
        "Be kind."
    ]


def test_missing_result_is_inserted_and_orphaned_result_is_removed(api):
    builder = WindowBuilder()
    window = builder.measure(REQUESTS[api.name])
    call = [block for block in window.blocks if block.kind == "call"][-1]
    question = builder.create_message("user", "Well?")
    assert api.ends_tool_round(question)
    inserted, raw = api.repair_tool_results(question, [(call, "None.")], set())
    assert inserted == [api.create_tool_result(call.call_id, call.tool, "None.")]
    assert raw is question.raw
    assert api.repair_tool_results(window.messages[-1], [], {call.call_id}) == ([], None)


def test_chat_request_is_sent_through_the_sdk(api, server):
    server.script("A summary.")
    messages = [make_system_message("Summarize."), make_user_message("A long text.")]
    with server.openai() if api.uses_openai_sdk else server.anthropic() as client:
        assert select_api(api.name, client=client) == api.name
        response = api.send_chat_request(client, {"model": "model", "messages": messages})
    assert api.get_sdk_response_text(response) == "A summary."
    assert server.paths[-1].endswith(api.sdk_path)
    sent = measure(server.requests[-1], api.name)
    assert [block.text for block in sent.blocks] == ["Summarize.", "A long text."]


@pytest.mark.parametrize(
    ("recorded_api", "model", "expected"),
    [
        ("anthropic", None, "anthropic"),
        ("anthropic", "gpt-5", "openai-chat"),
        ("openai-responses", "gpt-5", "openai-responses"),
        ("openai-responses", "claude-haiku-4-5", "anthropic"),
    ],
)
def test_api_changes_only_if_it_does_not_serve_the_model(recorded_api, model, expected):
    assert select_api(recorded_api, model=model) == expected


def test_only_the_responses_api_has_chain_ids(api):
    request = {"previous_response_id": "resp_1", "conversation": {"id": "conv"}}
    is_chained = api.name == "openai-responses"
    assert api.get_chain_id(request) == ("resp_1" if is_chained else None)
    continuation_ids = api.get_continuation_ids(request, {"id": "resp_2"})
    assert continuation_ids == (["resp_2", "conv"] if is_chained else [])


@pytest.mark.parametrize("target_api", ["openai-chat", "anthropic"])
def test_conversion_omits_a_built_in_tool_that_has_parameters(target_api):
    tool = {"type": "tool_search", "execution": "client", "parameters": {"type": "object"}}
    window = measure({"model": "gpt-5", "input": "Hi", "tools": [tool]})
    assert "tools" not in APIS[target_api].convert_window(window, None)
