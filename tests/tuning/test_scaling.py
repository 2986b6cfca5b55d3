"""The analyses visit each message a bounded number of times, however long the trace is."""

import json

import pytest

import context_lab as cl
from context_lab.core import Call, LinkedSequence
from context_lab.providers import build_trace
from context_lab.scoring.block_index import ValueIndex
from tests.chats import (
    make_system_message,
    make_tool_call_message,
    make_tool_result_message,
    make_user_message,
)

STEP_COUNTS = (40, 160)
MAX_GROWTH = 7  # linear growth is 4, or more if the first steps do not compact; quadratic is 16


def build_lookup_trace(step_count, *, has_reminder=False, is_answered=True):
    """Return a trace in which each call uses an id from the previous result."""
    messages = LinkedSequence().extend([make_system_message("Help."), make_user_message("Go.")])
    calls = []
    for step in range(step_count):
        reply = make_tool_call_message(f"c{step}", "look_up", id=f"A-{step:05}")
        sent = messages.append(make_user_message(f"Step {step}")) if has_reminder else messages
        request = {"model": "gpt-4o", "messages": sent}
        if is_answered:
            calls.append(Call("openai-chat", request, {"choices": [{"message": reply}]}))
        else:
            calls.append(Call("openai-chat", request, outcome="unanswered"))
        record = json.dumps({"next": f"A-{step + 1:05}", "note": f"Item {step} is late. " * 20})
        messages = messages.extend([reply, make_tool_result_message(f"c{step}", record)])
    return build_trace(calls)


def inspect_replay(trace):
    result = cl.replay(trace, strategy="truncate", budget=2000)
    return result.cost, result.losses, result.paybacks, result.trace


ANALYSES = {
    "stats": cl.stats,
    "facts": lambda trace: cl.facts(trace).losses,
    "cache": cl.cache_report,
    "blame": lambda trace: (cl.blame(trace, "A-00003"), cl.blame(trace, "absent")),
    "check": cl.check,
    "replay": inspect_replay,
    "doctor": lambda trace: cl.doctor(trace, strategy="truncate"),
}


@pytest.fixture
def count_visits(monkeypatch):
    """A function that runs an analysis, and returns the messages and index entries it visited."""
    visit_count = 0

    def count_items(owner, name):
        iterate = getattr(owner, name)

        def iterate_and_count(*arguments):
            nonlocal visit_count
            for item in iterate(*arguments):
                visit_count += 1
                yield item

        monkeypatch.setattr(owner, name, iterate_and_count)

    count_items(LinkedSequence, "__reversed__")
    count_items(ValueIndex, "iter_candidates")

    def run_analysis(analyze, trace):
        start = visit_count
        analyze(trace)
        return visit_count - start

    return run_analysis


@pytest.mark.parametrize("analyze", ANALYSES.values(), ids=ANALYSES)
def test_visits_grow_linearly_with_the_steps(count_visits, analyze):
    short, long = (count_visits(analyze, build_lookup_trace(steps)) for steps in STEP_COUNTS)
    assert 0 < long <= MAX_GROWTH * short


@pytest.mark.parametrize("options", [{"has_reminder": True}, {"is_answered": False}], ids=repr)
@pytest.mark.parametrize("name", ["stats", "facts", "blame"])
def test_retracted_messages_and_unbilled_steps_keep_the_growth_linear(count_visits, name, options):
    short, long = (
        count_visits(ANALYSES[name], build_lookup_trace(steps, **options)) for steps in STEP_COUNTS
    )
    assert 0 < long <= MAX_GROWTH * short
