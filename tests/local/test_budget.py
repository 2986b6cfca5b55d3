from dataclasses import replace

import pytest

import context_lab as cl
from context_lab import local
from context_lab.agent.demo import lookup_order, refund, return_policy
from context_lab.core import Usage
from context_lab.providers import Calibration
from tests.chats import SUPPORT_MESSAGES, make_assistant_message, make_user_message


def test_first_step_fits_the_budget_without_calibration():
    history = [
        message
        for index in range(12)
        for message in (
            make_user_message(f"Is order #{7310 + index} on its way?"),
            make_assistant_message("Yes, it ships today."),
        )
    ]
    agent = cl.Agent(
        tools=[lookup_order, return_policy, refund],
        model=local.SMALLEST_MODEL,
        history=history,
        options={"max_tokens": 8},
        budget=550,
        compact_threshold=1,
        smart_context=False,
        max_steps=1,
    )
    first = agent.run("Thanks.").trace[0]
    assert 300 < first.reported_tokens <= 550


@pytest.mark.parametrize("tools", [[], [lookup_order, refund]])
def test_count_matches_the_embedded_models_usage(tools):
    messages = [
        *SUPPORT_MESSAGES[1:7],
        make_user_message("Prix: 1 234,50 €\n\n    x = f(12)  # 订单 🙂"),
    ]
    agent = cl.Agent(
        "Be brief.",
        tools,
        local.SMALLEST_MODEL,
        history=messages[:-1],
        max_steps=1,
        options={"max_tokens": 4},
    )
    first = agent.run(messages[-1]["content"]).trace[0]
    assert first.ratio == 1
    assert first.counted_tokens == pytest.approx(first.reported_tokens, abs=12 if tools else 3)


def test_other_local_models_are_calibrated_from_usage():
    request = {"model": "other.gguf", "messages": [make_user_message("Hello")]}
    window, calibration = cl.measure(request), Calibration()
    calibration.add_window(replace(window, usage=Usage(input=window.tokens + 300)))
    assert calibration.get_correction(request) == (300, 1.0)
