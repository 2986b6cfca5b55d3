"""Builders of Chat Completions messages, calls and traces for tests."""

import json

from context_lab.core import Call, Labels
from context_lab.providers import build_trace


def make_system_message(text):
    return {"role": "system", "content": text}


def make_user_message(text):
    return {"role": "user", "content": text}


def make_assistant_message(text):
    return {"role": "assistant", "content": text}


def make_tool_call_message(call_id, name, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {
        "role": "assistant",
        "content": None,
        "tool_calls": [{"id": call_id, "type": "function", "function": function}],
    }


def make_tool_result_message(call_id, content):
    text = content if isinstance(content, str) else json.dumps(content)
    return {"role": "tool", "tool_call_id": call_id, "content": text}


def make_chat_call(messages, reply=None, fields=None, **labels):
    request = {"model": "gpt-4o", "messages": list(messages), **(fields or {})}
    response = {"choices": [{"message": reply}]} if reply else None
    return Call("openai-chat", request, response, labels=Labels(**labels))


def make_chat_trace(messages, trim_history=lambda history: history, **fields):
    """Return a trace with a step per assistant message. `trim_history` edits each request."""
    reply_indexes = [
        index for index, message in enumerate(messages) if message["role"] == "assistant"
    ]
    return build_trace(
        [
            make_chat_call(trim_history(messages[:index]), messages[index], fields)
            for index in reply_indexes
        ],
        id="t",
    )


SUPPORT_MESSAGES = [
    make_system_message("You are a support agent. Store code ZX-900."),
    make_user_message("Return my lamp. Never contact me by phone."),
    make_tool_call_message("c1", "orders"),
    make_tool_result_message(
        "c1",
        [
            {"order": "A-12345", "item": "lamp", "price": 49.5, "status": "delivered"},
            {"order": "B-777", "item": "desk", "price": 1200, "status": "open"},
        ],
    ),
    make_assistant_message("I found the lamp."),
    make_user_message("What is the policy?"),
    make_assistant_message("Thirty days, at store ZX-900."),
    make_user_message("Go on, ticket T-555."),
    make_tool_call_message("c2", "refund", order="A-12345", ticket="T-555"),
    make_tool_result_message("c2", "done"),
    make_assistant_message("Refunded."),
]
