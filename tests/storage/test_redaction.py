"""`redact` patterns apply to every text of a call, and to no structural field."""

import json
from base64 import b64encode

import pytest

from context_lab.commands.cli import main
from context_lab.core import Call
from context_lab.lab import Lab
from tests.chats import make_user_message
from tests.secret_fields import APIS, create_calls, decode_output, list_fields
from tests.storage.calls import create_call

SSN = "123-45-6789"


@pytest.mark.parametrize("api", APIS)
def test_a_pattern_applies_to_every_field(api):
    texts = dict.fromkeys(list_fields(api), "row,value\n" * 30 + SSN)
    lab = Lab(redact=[r"\b\d{3}-\d{2}-\d{4}\b"])
    lab.add(create_calls(api, texts))
    stored = decode_output(lab.export("calls.jsonl", mask=False).read_text())
    assert "[redacted]" in stored
    assert SSN not in stored


def test_a_pattern_leaves_binary_media_and_json_syntax_valid():
    image = "data:image/png;base64," + b64encode(bytes(range(256))).decode()
    function = {"name": "pay", "arguments": '{"amount": 1234, "paid": true}'}
    messages = [
        {"role": "user", "content": [{"type": "image_url", "image_url": {"url": image}}]},
        {"role": "assistant", "tool_calls": [{"id": "c1", "function": function}]},
    ]
    [trace] = Lab(redact=[r"\d+"]).add(
        [Call("openai-chat", {"model": "gpt-4o", "messages": messages})]
    )
    first, second = trace[0].request["messages"]
    assert first == messages[0]
    arguments = second["tool_calls"][0]["function"]["arguments"]
    assert json.loads(arguments) == {"amount": "[redacted]", "paid": True}


def test_a_report_is_refused_if_redact_matches_stored_text(lab, capsys):
    lab.add([create_call([make_user_message("My number is 123-45-6789.")])])
    arguments = ["report", "--db", str(lab.path), "--redact", r"\d{3}-\d{2}-\d{4}"]
    assert main(arguments) == 2
    assert "stored without these `redact` patterns" in capsys.readouterr().err
    assert main([*arguments, "--no-text"]) == 0
