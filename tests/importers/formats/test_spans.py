import base64
import json

import pytest

from context_lab.importers import read_calls
from tests.importers.logs import (
    CHAT,
    EXPECTED_SECOND_WINDOW,
    GENAI,
    PARTS,
    SCHEMA,
    SECOND_REQUEST,
    TOOL,
    TOOL_CALL_PART,
    USAGE,
    get_block_texts,
    get_reported_tokens,
    get_tool_names,
    import_records,
    make_any_value,
    make_genai_message,
    make_key_values,
    make_otlp_export,
    make_span,
    read_traces,
    save_log,
)

INDEXED = {
    "llm.request.type": "chat",
    "gen_ai.request.model": "gpt-4o",
    "gen_ai.usage.prompt_tokens": 90,
    "gen_ai.usage.cache_read_input_tokens": 64,
    "gen_ai.prompt.10.role": "tool",
    "gen_ai.prompt.10.content": "rain",
    "gen_ai.prompt.0.role": "system",
    "gen_ai.prompt.0.content": "Be brief.",
    "gen_ai.prompt.1.role": "user",
    "gen_ai.prompt.1.content": json.dumps([{"type": "text", "text": "Weather in Tromsø?"}]),
    "gen_ai.prompt.2.role": "assistant",
    "gen_ai.prompt.2.tool_calls.0.name": "weather",
    "gen_ai.prompt.2.tool_calls.0.arguments": '{"city":"Oslo"}',
    "gen_ai.completion.0.content": "It rains.",
    "llm.request.functions.0.name": "weather",
    "llm.request.functions.0.parameters": json.dumps(SCHEMA),
}
COUNTS = {
    "openinference.span.kind": "LLM",
    "llm.model_name": "gpt-4o",
    "llm.token_count.prompt": 90,
    "llm.token_count.prompt_details.cache_read": 64,
    "llm.output_messages.0.message.role": "assistant",
    "llm.output_messages.0.message.content": "It rains.",
}
OPENINFERENCE = {
    **COUNTS,
    "llm.tools.0.tool.json_schema": json.dumps(TOOL),
    "llm.input_messages.0.message.role": "system",
    "llm.input_messages.0.message.content": "Be brief.",
    "llm.input_messages.1.message.role": "user",
    "llm.input_messages.1.message.contents.0.message_content.type": "text",
    "llm.input_messages.1.message.contents.0.message_content.text": "Weather in Tromsø?",
    "llm.input_messages.2.message.role": "assistant",
    "llm.input_messages.2.message.tool_calls.0.tool_call.id": "c1",
    "llm.input_messages.2.message.tool_calls.0.tool_call.function.name": "weather",
    "llm.input_messages.2.message.tool_calls.0.tool_call.function.arguments": '{"city":"Oslo"}',
    "llm.input_messages.3.message.role": "tool",
    "llm.input_messages.3.message.tool_call_id": "c1",
    "llm.input_messages.3.message.content": "rain",
}
CONVENTIONS = {
    "current": GENAI,
    "current, structured": {**GENAI, "gen_ai.input.messages": PARTS},
    "indexed": INDEXED,
    "openinference": OPENINFERENCE,
    "openinference, attributes dropped": {**COUNTS, "input.value": json.dumps(SECOND_REQUEST)},
}
EVENTS = [
    ("gen_ai.system.message", {"content": "Be brief."}),
    ("gen_ai.user.message", {"content": "Weather in Tromsø?"}),
    ("gen_ai.assistant.message", {"tool_calls": CHAT[2]["tool_calls"]}),
    ("gen_ai.tool.message", {"id": "c1", "content": "rain"}),
    ("gen_ai.choice", {"index": 0, "message": {"content": "It rains."}}),
]


def make_tempo_export(attributes):
    record = make_span(1, attributes)
    for key in ("traceId", "spanId"):
        record[key] = base64.b64encode(bytes.fromhex(record[key])).decode()
    return {"batches": [{"instrumentationLibrarySpans": [{"spans": [record]}]}]}


def make_jaeger_export(attributes):
    tags = [{"key": key, "type": "string", "value": value} for key, value in attributes.items()]
    record = {
        "traceID": "a",
        "spanID": "b",
        "operationName": "chat",
        "references": [],
        "tags": tags,
    }
    times = {"startTime": 1_750_000_001_000_000, "duration": 500_000}
    return {"data": [{"traceID": "a", "spans": [record | times], "processes": {}}]}


def make_console_export(attributes):
    times = {"start_time": "2025-06-15T15:06:41Z", "end_time": "2025-06-15T15:06:41.5Z"}
    return {"context": {"trace_id": "0xa", "span_id": "0xb"}, "attributes": attributes, **times}


def assert_second_window(window):
    assert (get_block_texts(window), window.answer, window.model) == (
        EXPECTED_SECOND_WINDOW,
        "It rains.",
        "gpt-4o",
    )
    assert (window.tokens, window.usage.cached) == (90, 64)
    assert [block.tool for block in window.blocks if block.kind == "result"] == ["weather"]


@pytest.mark.parametrize("attributes", CONVENTIONS.values(), ids=CONVENTIONS)
@pytest.mark.parametrize(
    "exported",
    [
        lambda a: make_otlp_export(make_span(1, a)),
        make_tempo_export,
        make_jaeger_export,
        make_console_export,
    ],
)
def test_every_convention_from_every_exporter(attributes, exported):
    ((window,),) = import_records(exported(attributes))
    assert_second_window(window)
    assert get_tool_names(window) == ["weather"]
    assert (window.call.time, window.call.latency) == (1_750_000_001, 0.5)


def test_ids_in_hex_and_in_base64_are_the_same_span():
    assert get_reported_tokens(
        import_records(make_otlp_export(make_span(1, GENAI)), make_tempo_export(GENAI))[0]
    ) == [90]


def test_messages_as_span_events():
    events = [{"name": name, "attributes": make_key_values(body)} for name, body in EVENTS]
    assert_second_window(import_records(make_otlp_export(make_span(1, USAGE, events=events)))[0][0])


def test_messages_as_log_records_in_another_file():
    ids = {key: make_span(1, {})[key] for key in ("traceId", "spanId")}
    records = [{**ids, "eventName": name, "body": make_any_value(body)} for name, body in EVENTS]
    save_log({"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]}, name="otel/logs.json")
    save_log(make_otlp_export(make_span(1, USAGE)), name="otel/traces.json")
    assert_second_window(read_traces("otel")[0][0])


def test_a_call_traced_by_an_agent_a_framework_and_an_sdk_counts_once():
    agent = {**GENAI, "gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "planner"}
    ((window,),) = import_records(
        make_otlp_export(make_span(3, USAGE, 2), make_span(2, GENAI, 1), make_span(1, agent))
    )
    assert_second_window(window)
    assert window.agent == "planner"


def test_a_call_logged_by_two_unrelated_tracers_counts_once():
    response_id = {"gen_ai.response.id": "msg_1"}
    sdk = make_span(1, USAGE | response_id, trace=2, name="sdk")
    ((window,),) = import_records(make_otlp_export(sdk, make_span(1, GENAI | response_id)))
    assert_second_window(window)


def test_steps_are_in_time_order_and_agents_are_apart():
    def make_step(number, agent):
        counts = {"gen_ai.usage.input_tokens": 100 + number, "gen_ai.agent.name": agent}
        return make_span(number, GENAI | counts)

    traces = import_records(
        make_otlp_export(make_step(3, "lead"), make_step(2, "helper")),
        make_otlp_export(make_step(1, "lead")),
    )
    assert [get_reported_tokens(trace) for trace in traces] == [[101, 103], [102]]


def test_turns_in_separate_traces_are_joined_but_equal_first_requests_are_not():
    opening = GENAI | {
        "gen_ai.input.messages": PARTS[:1],
        "gen_ai.output.messages": [make_genai_message("assistant", TOOL_CALL_PART)],
    }
    spans = (
        make_span(1, opening, trace=1),
        make_span(2, GENAI, trace=2),
        make_span(3, opening, trace=3),
    )
    assert [len(trace) for trace in import_records(make_otlp_export(*spans))] == [2, 1]


def test_embeddings_and_tools_are_no_model_calls():
    others = [
        make_span(2, USAGE | {"gen_ai.operation.name": operation})
        for operation in ("embeddings", "execute_tool")
    ]
    assert len(import_records(make_otlp_export(make_span(1, GENAI), *others))[0]) == 1


def test_without_content_capture_the_usage_is_kept_as_unseen():
    problems = []
    ((window,),) = read_traces(save_log(make_otlp_export(make_span(1, USAGE))), problems)
    assert window.segments == {"unseen": 90}
    assert "content capture is off" in problems[0]


def test_a_failed_span_is_an_error():
    attributes = {"gen_ai.operation.name": "chat", "gen_ai.input.messages": PARTS}
    status = {"code": 2, "message": "prompt is too long"}
    ((window,),) = import_records(make_otlp_export(make_span(1, attributes, status=status)))
    assert window.status == "overflow"


def test_parents_that_form_a_cycle_do_not_hang():
    assert (
        len(
            list(
                read_calls(
                    save_log(
                        make_otlp_export(
                            make_span(1, {}, 2), make_span(2, {}, 1), make_span(3, GENAI, 1)
                        )
                    )
                )
            )
        )
        == 1
    )


def test_a_row_of_a_phoenix_data_frame():
    function = {
        "tool_call.function.name": "weather",
        "tool_call.function.arguments": {"city": "Oslo"},
    }
    messages = [{"message.role": m["role"], "message.content": m["content"]} for m in CHAT[:4]]
    messages[2]["message.tool_calls"] = [function]
    columns = {f"attributes.{k}": v for k, v in (COUNTS | {"llm.input_messages": messages}).items()}
    assert_second_window(
        import_records({"context.trace_id": "a", "context.span_id": "b", **columns})[0][0]
    )


def test_an_operation_of_another_name_is_a_call_and_a_prompts_name_is_no_message():
    custom_attributes = {"gen_ai.operation.name": "converse", "gen_ai.prompt.name": "greeting"}
    ((window,),) = import_records(
        make_otlp_export(make_span(1, USAGE | custom_attributes | {"gen_ai.prompt": "Hi"}))
    )
    assert get_block_texts(window) == [("input", "Hi")]
