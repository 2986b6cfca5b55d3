"""The simulator's cost per step. tests/analysis/test_cache.py covers its predictions."""

import sys

import pytest

from context_lab.core import Call, Labels, LinkedSequence
from context_lab.providers import WindowBuilder
from context_lab.providers.prompt_cache import CachePlanner, PromptCache
from tests.chats import make_assistant_message, make_user_message

DAY = 86_400


def build_windows(model, step_count, *, interval, agent=None):
    builder, messages, windows = WindowBuilder(), LinkedSequence(), []
    for step in range(step_count):
        messages = messages.append(make_user_message(f"Step {step}: " + "word " * 500))
        request = {"model": model, "messages": messages, "cache_control": {"type": "ephemeral"}}
        call = Call("openai-chat", request, time=step * interval, labels=Labels(agent=agent))
        windows.append(builder.build_window(call))
        messages = messages.append(make_assistant_message("OK"))
    return windows


def count_simulation_calls(windows):
    """Return the number of function calls, Python and built-in, that simulating `windows` makes."""
    planner, cache, call_count = CachePlanner(), PromptCache(), 0

    def count_call(frame, event, argument):
        nonlocal call_count
        call_count += event in ("call", "c_call")

    sys.setprofile(count_call)
    try:
        usages = [cache.simulate_request(window, planner.build_plan(window)) for window in windows]
    finally:
        sys.setprofile(None)
    assert usages[-1].shared_prefix_tokens > 0.9 * windows[-1].tokens
    return call_count


@pytest.mark.parametrize("model", ["gpt-4o", "gpt-5.6-sol", "claude-sonnet-4-5"])
@pytest.mark.parametrize("interval", [1, 2 * DAY], ids=["live", "expired"])
def test_cost_is_linear_in_the_steps(model, interval):
    windows = build_windows(model, 400, interval=interval)
    assert count_simulation_calls(windows) < 12 * count_simulation_calls(windows[:40])


def test_cost_is_linear_when_two_agents_alternate():
    by_agent = [build_windows("claude-sonnet-4-5", 200, interval=1, agent=name) for name in "ab"]
    windows = [window for pair in zip(*by_agent, strict=True) for window in pair]
    assert count_simulation_calls(windows) < 12 * count_simulation_calls(windows[:40])
