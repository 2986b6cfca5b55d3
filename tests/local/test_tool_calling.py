"""The adapter's control flow, with scripted model output. A benchmark measures its quality."""

import json

import pytest

from context_lab.local import grammar, prompt
from context_lab.local.engine import GenerationResult
from context_lab.local.tool_calling import ToolCallingAdapter
from tests.local.test_endpoint import make_tool, make_user_messages

STRING_SCHEMA = {"type": "string"}
TOOLS = [make_tool("find", city=STRING_SCHEMA), make_tool("book", hotel_id=STRING_SCHEMA)]
TWO_CALL_PLAN = (
    'find", "arguments": {"city": "Rome"}}, {"name": "book", "arguments": {"hotel_id": "?"}}]'
)


class ScriptedEngine:
    def __init__(self, *texts):
        self.texts, self.grammars = list(texts), []

    def apply_chat_template(self, messages):
        return json.dumps(messages)

    def tokenize_text(self, text):
        return [0] * len(text)

    def compute_log_probability(self, text, tokens):
        return 0.0

    def generate_text(self, text, on_text, **options):
        self.grammars.append(options.get("grammar"))
        return GenerationResult(self.texts.pop(0), len(text), 0, 1, is_truncated=False)

    def prefill_cache(self, text, on_text):
        return GenerationResult("", len(text), 0, 1, is_truncated=True)


def run_tool_loop(engine, *results):
    adapter, messages, results, tool_calls = (
        ToolCallingAdapter(engine),
        make_user_messages("Book me a room."),
        list(results),
        [],
    )
    while True:
        reply = adapter.complete_request({"messages": messages, "tools": TOOLS}, lambda text: None)
        if reply.finish_reason == "stop":
            return tool_calls
        (call,) = reply.message["tool_calls"]
        tool_calls.append((call["function"]["name"], prompt.parse_call_arguments(call)))
        result = {"role": "tool", "tool_call_id": call["id"], "content": results.pop(0)}
        messages += [reply.message, result]


def test_later_call_takes_arguments_from_the_earlier_result():
    engine = ScriptedEngine(TWO_CALL_PLAN, ' {"hotel_id": "H-7"}', "Booked.")
    tool_calls = run_tool_loop(engine, "Hotel H-7 has rooms.", "ok")
    assert tool_calls == [("find", {"city": "Rome"}), ("book", {"hotel_id": "H-7"})]
    assert '"enum": ["H-7"]' in engine.grammars[-2]


def test_tool_error_ends_the_plan():
    assert (
        len(run_tool_loop(ScriptedEngine(TWO_CALL_PLAN, "Sorry."), "Error: timed out in H-7")) == 1
    )


def test_invented_identifier_is_requested_from_the_user():
    engine = ScriptedEngine('book", "arguments": {"hotel_id": "123"}}]', "Which?")
    assert run_tool_loop(engine) == []
    assert "hotel id" in engine.grammars[-1]


def test_incomplete_and_duplicate_planned_calls_are_skipped():
    call = 'find", "arguments": {"city": "Rome"}}, {"name": "'
    assert run_tool_loop(ScriptedEngine(call * 2 + "bo", "Done."), "none") == [
        ("find", {"city": "Rome"})
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Error: no such user", True),
        ("KeyError: 'x'", True),
        ('{"error": "denied"}', True),
        ("An error occurred while running the tool.", True),
        ('{"error": null, "rows": 2}', False),
        ("Errors found: 0", False),
        ("No error was found.", False),
    ],
)
def test_tool_errors_are_detected(text, expected):
    assert prompt.is_tool_error({"role": "tool", "content": text}) is expected


def test_identifier_candidates_are_filtered_by_type():
    types = {
        "orderId": {"type": "integer"},
        "email": STRING_SCHEMA,
        "paid": STRING_SCHEMA,
        "sku": STRING_SCHEMA,
    }
    schema, missing = grammar.build_grounded_schema(
        make_tool("f", **types)["function"], "Is #12 for a.b@c.org?"
    )
    assert missing is None
    assert schema["properties"] == {
        "orderId": {"enum": [12]},
        "email": {"enum": ["a.b@c.org"]},
        "paid": STRING_SCHEMA,
        "sku": {"enum": ["a.b@c.org", "12", "#12"]},
    }


def test_injected_memory_after_a_result_does_not_start_a_turn():
    adapter = ToolCallingAdapter(ScriptedEngine('find", "arguments": {"city": "Rome"}}]', "Found."))
    messages = make_user_messages("Find me a room.")
    first = adapter.complete_request(
        {"messages": messages, "tools": TOOLS}, lambda text: None
    ).message
    result = {"role": "tool", "tool_call_id": first["tool_calls"][0]["id"], "content": "H-7"}
    messages += [
        first,
        result,
        *make_user_messages("<memory>\nSaved facts:\ncity: Rome\n</memory>"),
    ]
    reply = adapter.complete_request({"messages": messages, "tools": TOOLS}, lambda text: None)
    assert reply.message == {"role": "assistant", "content": "Found."}
