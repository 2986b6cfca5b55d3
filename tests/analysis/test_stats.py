import json
from dataclasses import astuple
from pathlib import Path

import pytest

import context_lab as cl
from benchmarks import planted
from context_lab.core import Labels
from context_lab.providers import build_trace
from context_lab.storage import repository, totals_table
from tests.chats import (
    SUPPORT_MESSAGES,
    make_assistant_message,
    make_chat_call,
    make_chat_trace,
    make_user_message,
)
from tests.storage.calls import create_conversation


def test_breakdowns_sum_to_the_totals():
    traces = [
        planted.build_billed_trace(*planted.build_conversation(seed), None, seed)
        for seed in range(2)
    ]
    totals = cl.stats(traces)
    assert (
        totals.tokens
        == sum(trace.tokens for trace in traces)
        == sum(segment.tokens for segment in totals.segments)
    )
    assert totals.cost == pytest.approx(sum(trace.cost for trace in traces))
    output_cost = totals.output_tokens * 10 / 1e6
    assert sum(segment.cost for segment in totals.segments) + output_cost == pytest.approx(
        totals.cost
    )


def test_tools_count_their_calls_once_and_their_tokens_at_every_step():
    trace = make_chat_trace(SUPPORT_MESSAGES)
    orders = next(row for row in cl.stats(trace).tools if row.tool == "orders")
    assert orders.calls == 1
    assert orders.result_tokens == pytest.approx(4 * orders.largest_result, rel=0.05)


def test_text_read_by_a_second_agent_is_a_duplicate():
    report = "The findings are many. " * 30
    trace = build_trace(
        [
            make_chat_call(
                [make_user_message("Research")], make_assistant_message(report), agent="researcher"
            ),
            make_chat_call(
                [make_user_message(f"Edit this:\n\n{report}")],
                make_assistant_message("Fine"),
                agent="editor",
            ),
        ]
    )
    assert [(row.agent, row.duplicates > 140) for row in cl.stats(trace).agents] == [
        ("researcher", False),
        ("editor", True),
    ]


def test_an_unknown_price_is_not_zero():
    assert cl.stats(make_chat_trace(SUPPORT_MESSAGES, model="unheard-of")).cost is None


def test_tools_and_segments_agree_on_a_log_that_ends_unanswered():
    Path("log.json").write_text(json.dumps({"model": "gpt-4o", "messages": SUPPORT_MESSAGES[:4]}))
    totals = cl.stats(cl.Lab().load("log.json"))
    [results] = [row.tokens for row in totals.segments if row.segment == "tool_results"]
    assert sum(row.result_tokens for row in totals.tools) == results


def flatten_values(value):
    if isinstance(value, dict):
        return flatten_values(tuple(value.items()))
    if isinstance(value, tuple):
        return [item for child in value for item in flatten_values(child)]
    return [value]


def assert_stored_totals_match(lab):
    """Compare the totals from SQL with those computed from the lab's windows."""
    stored, computed = cl.stats(lab), cl.stats(list(lab.traces))
    assert flatten_values(astuple(stored)) == pytest.approx(flatten_values(astuple(computed)))


@pytest.fixture
def lab():
    return cl.Lab()


@pytest.fixture
def computed_traces(monkeypatch):
    """The ids of the traces whose totals storage computes, once for each computation."""
    trace_ids, compute = [], totals_table.compute_trace_totals
    monkeypatch.setattr(
        totals_table,
        "compute_trace_totals",
        lambda trace: trace_ids.append(trace.id) or compute(trace),
    )
    return trace_ids


def test_stored_totals_match_the_windows(lab):
    for seed, cause in enumerate((None, "trim", "oversized_result")):
        trace = planted.build_billed_trace(*planted.build_conversation(seed), cause, seed)
        labels = Labels(trace=f"run {seed}", agent="ba"[seed % 2])
        lab.add(window.call.replace(labels=labels) for window in trace)
    assert_stored_totals_match(lab)
    assert_stored_totals_match(cl.Lab(lab.path, budget=3000))
    lab.add([make_chat_call(SUPPORT_MESSAGES[:4], SUPPORT_MESSAGES[4], {"model": "unheard-of"})])
    assert_stored_totals_match(lab)
    assert cl.stats(lab).cost is None


def test_stats_of_a_lab_loads_no_trace(lab, monkeypatch):
    lab.add([*create_conversation("a", 3), *create_conversation("b", 2)])
    monkeypatch.setattr(repository, "_load_calls", None)
    totals = cl.stats(lab)
    assert (totals.traces, totals.steps) == (2, 5)


def test_totals_of_a_long_growing_trace_are_computed_once_when_read(lab, computed_traces):
    calls = list(create_conversation("a", totals_table.MAX_EAGER_CALLS + 4))
    lab.add(calls[:-4])
    for call in calls[-4:]:
        lab.add([call])
    assert len(computed_traces) == 1
    assert cl.stats(lab).steps == cl.stats(lab).steps == len(calls)
    assert len(computed_traces) == 2
    assert_stored_totals_match(lab)


def test_forgotten_trace_is_removed_from_the_totals(lab):
    lab.add([*create_conversation("a", 3), *create_conversation("b", 2)])
    traces = lab.traces
    lab.forget(0)
    assert (cl.stats(traces).traces, cl.stats(traces).steps) == (1, 2)
    assert lab.sql("from _totals").shape[0] == 1


def test_stats_of_an_empty_lab_are_zero(lab):
    assert astuple(cl.stats(lab)) == astuple(cl.stats([]))
