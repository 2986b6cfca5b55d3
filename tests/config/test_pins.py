"""A pin is a substring, a tool name or a pattern, which may be passed as a string."""

import re

import pytest

import context_lab as cl

PINNED_TEXT = "Order AB-4711 (gift) costs $5.00?"


def is_message_retained(pin):
    texts = ["The task.", "Yes.", PINNED_TEXT, *["filler " * 100] * 10]
    roles = ("user", "assistant") * 7
    messages = [{"role": role, "content": text} for role, text in zip(roles, texts, strict=False)]
    request = {"model": "gpt-4o", "messages": messages}
    compaction = cl.compact(request, budget=600, strategy="truncate", pinned=[pin])
    return messages[2] in compaction.request["messages"]


@pytest.mark.parametrize(
    "pin",
    ["(gift) costs $5.00?", re.compile("ab-47", re.I), r"AB-\d+", "[A-Z]{2}-", "^Order", "x|gift"],
)
def test_matching_pin_retains_the_message(pin):
    assert is_message_retained(pin)


@pytest.mark.parametrize("pin", ["AB.4711", "Orders?", "[gift]", r"\d*", r"(AB-\d", "a | b"])
def test_literal_pin_is_not_interpreted_as_a_pattern(pin):
    assert not is_message_retained(pin)
