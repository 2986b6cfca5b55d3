"""The work of a view and the size of its payload are linear in the number of steps."""

import cProfile
import json
import pstats
from pathlib import Path

import pytest

import context_lab as cl
from context_lab.views.page import Inspector
from context_lab.views.renderers.json import get_trace_payload
from tests.chats import (
    make_assistant_message,
    make_tool_call_message,
    make_tool_result_message,
    make_user_message,
)


def import_trace_with_facts(step_count):
    """Return a trace in which each tool call uses a value from the previous result."""
    messages = [make_user_message("Follow order A-10000.")]
    for step in range(step_count - 1):
        messages += [
            make_tool_call_message(f"c{step}", "lookup", order=f"A-{10_000 + step}"),
            make_tool_result_message(f"c{step}", f"Replaced by order A-{10_001 + step}."),
        ]
    messages.append(make_assistant_message("Done."))
    log_path = Path(f"{step_count}.json")
    log_path.write_text(json.dumps({"model": "gpt-4o", "messages": messages}))
    [trace] = cl.Lab(f"{step_count}.duckdb").load(log_path)
    return trace


def count_function_calls(render, trace):
    list(trace)  # loading the windows is not counted
    with cProfile.Profile() as profile:
        render(trace)
    return pstats.Stats(profile).total_calls


RENDERERS = {
    "show": lambda trace: cl.show(trace).build_mime_bundle(),
    "report": lambda trace: cl.report(trace, "report.html"),
}


@pytest.mark.parametrize("render", RENDERERS.values(), ids=RENDERERS)
def test_function_calls_are_linear_in_the_step_count(render):
    render(import_trace_with_facts(3))  # imports are not counted
    small_count, large_count = (
        count_function_calls(render, import_trace_with_facts(step_count))
        for step_count in (60, 600)
    )
    assert large_count <= 12 * small_count


def test_needed_facts_do_not_split_a_window_into_runs():
    steps = get_trace_payload(Inspector(import_trace_with_facts(100))).metadata["steps"]
    assert all(step["facts"] for step in steps[1:-1])
    assert max(len(step["runs"]) for step in steps) == 2
