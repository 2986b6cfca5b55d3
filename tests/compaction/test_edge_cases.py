"""Inputs on which other tools' compaction has failed."""

import json
from itertools import pairwise

import pytest

import context_lab as cl
from context_lab.analysis.cache import cache_report
from context_lab.config import STRATEGIES
from context_lab.core import Call
from context_lab.providers import build_trace
from tests.compaction.histories import (
    APIS,
    TASK,
    assert_provider_accepts,
    build_request,
    dump_messages,
    generate_dialogue,
    generate_events,
    generate_tool_rounds,
    get_messages,
)

parametrize_api = pytest.mark.parametrize("api", APIS)
parametrize_strategy = pytest.mark.parametrize("strategy", STRATEGIES)


@parametrize_api
def test_parallel_calls_and_results_are_dropped_together(api):
    calls = [
        (f"p{index}", "read", {"n": index}, f"result {index} " + "word " * 80) for index in range(2)
    ]
    original = build_request(
        [*generate_dialogue(1), ("assistant", None, None, calls), *generate_dialogue(2)[1:]], api
    )
    seen = set()
    for budget in range(300, 800, 20):
        sent = cl.compact(original, strategy="truncate", budget=budget, history_ratio=1).request
        assert_provider_accepts(sent)
        seen.add((dump_messages(sent).count('"p0"'), dump_messages(sent).count('"p1"')))
    assert seen == {(0, 0), (2, 2)}


@parametrize_api
@parametrize_strategy
def test_an_unanswered_call_gets_a_placeholder_result(api, strategy):
    unanswered = ("assistant", "Looking.", None, [("lost", "read", {}, None)])
    sent = cl.compact(
        build_request(
            [
                *generate_dialogue(30),
                unanswered,
                ("user", "Stop that."),
                *generate_tool_rounds(1)[1:],
            ],
            api,
        ),
        strategy=strategy,
        budget=1500,
    ).request
    assert_provider_accepts(sent)
    assert "This call has no result" in dump_messages(sent)


@parametrize_api
@parametrize_strategy
def test_retained_messages_keep_their_reasoning(api, strategy):
    original = build_request(
        [*generate_events(3), ("assistant", "So.", "Think.", [("z", "read", {}, "ok")])], api
    )
    sent = cl.compact(original, strategy=strategy, budget=3000).request
    replies = [
        message
        for message in get_messages(sent)
        if message.get("role") == "assistant" or message.get("summary")
    ]
    assert "Think." in dump_messages(sent)
    assert all(message in get_messages(original) for message in replies)


def raise_error(request):
    raise RuntimeError("secret")


@pytest.mark.parametrize("strategy", ["summarize", "smart"])
@pytest.mark.parametrize(
    "summarizer",
    [
        raise_error,
        lambda _: None,
        lambda _: " ",
        lambda _: "Error generating summary: rate limit",
        lambda _: '{"error": {"code": 500}}',
        lambda asked: asked["messages"][-1]["content"] * 2,
    ],
)
def test_a_failed_summarizer_falls_back_to_the_extractive_summary(summarizer, strategy):
    original = build_request(generate_dialogue(40))
    result = cl.compact(original, strategy=strategy, budget=2000, summarizer=summarizer)
    assert result.request == cl.compact(original, strategy=strategy, budget=2000).request
    notes = {change.note for change in result.changes if change.action == "summarised"}
    assert all(
        "the extractive summary stands in" in note and "secret" not in note for note in notes
    )
    assert notes


@parametrize_api
@pytest.mark.parametrize("strategy", ["summarize", "smart"])
def test_one_turn_of_80_tool_rounds_is_summarized(api, strategy):
    result = cl.compact(
        build_request(generate_tool_rounds(80), api), strategy=strategy, budget=6000
    )
    assert [block.text for block in result.after.blocks if block.segment == "input"] == [TASK]
    assert all(f"page_{index}_id" in dump_messages(result.request) for index in range(80))
    assert result.after.tokens < 3000


@parametrize_strategy
def test_a_history_near_the_threshold_is_compacted_rarely(strategy):
    events = generate_tool_rounds(70, size=8)
    budget = int(cl.measure(build_request(events[:40])).tokens / 0.8)
    compactor = cl.Compactor(strategy=strategy, budget=budget)
    assert (
        1 <= sum(compactor(build_request(events[:index])).compacted for index in range(40, 70)) <= 4
    )


@parametrize_api
@parametrize_strategy
@pytest.mark.parametrize("shape", ["text", "json"])
def test_a_latest_result_larger_than_the_budget_is_truncated(api, strategy, shape):
    lines = [{"line": index, "note": f"entry {index} of the log"} for index in range(700)]
    huge = json.dumps(lines) if shape == "json" else "\n".join(line["note"] for line in lines)
    original = build_request(
        [*generate_dialogue(2), ("assistant", None, None, [("c", "read", {}, huge)])], api
    )
    result = cl.compact(original, strategy=strategy, budget=2000)
    full_text, truncated = (window.messages[-1].text for window in (result.before, result.after))
    assert full_text == huge
    assert 1000 < result.after.tokens <= 2000
    assert "cut" in truncated and "entry 0 of" in truncated
    assert json.loads(truncated) if shape == "json" else "entry 699 " in truncated


@parametrize_strategy
def test_the_prefix_is_stable_between_compactions(strategy):
    events = generate_tool_rounds(40, size=60)
    compactor = cl.Compactor(strategy=strategy, budget=9000, tool_output_max=200)
    steps = [compactor(build_request(events[:index])) for index in range(1, 41)]
    assert sum(step.compacted for step in steps) > 1
    for earlier, later in pairwise(steps):
        assert later.compacted or dump_messages(later.request).startswith(
            dump_messages(earlier.request)[:-1]
        )


def test_clearing_early_results_invalidates_the_prompt_cache():
    events = generate_tool_rounds(30, size=60)
    compactor = cl.Compactor(strategy="prune_tools", budget=12_000)
    steps = [compactor(build_request(events[:index])) for index in range(1, 31)]
    compacted_index = next(index for index, step in enumerate(steps) if step.compacted)
    answer = {"choices": [{"message": {"content": "."}}]}
    report = cache_report(
        build_trace([Call("openai-chat", step.request, answer) for step in steps])
    )
    assert report.steps[compacted_index].read == 0 < report.steps[compacted_index - 1].read
    assert report.steps[compacted_index].cost > report.steps[compacted_index + 1].cost


def test_a_small_model_gets_a_usable_window():
    result = cl.compact({**build_request(generate_events(0, 40)), "model": "gpt-4"})
    assert result.after.budget == 8192 - 2048
    assert 2500 < result.after.tokens < 5000
    assert len(result.after.messages) > 4


def test_system_messages_over_the_budget_raise_wont_fit():
    original = build_request(generate_dialogue(2), system="rule " * 600)
    original["messages"].insert(3, {"role": "system", "content": "more " * 600})
    with pytest.raises(cl.WontFit, match=r"cannot fit 1,000 tokens: instructions \(1,2") as error:
        cl.compact(original, budget=1000)
    assert list(error.value.parts) == ["instructions", "input"]


@parametrize_api
def test_deduplicating_identical_results_leaves_each_call_a_result(api):
    repeated_text = "The same long answer. " * 150
    repeated_calls = [
        ("assistant", None, None, [(f"c{index}", "read", {"n": index}, repeated_text)])
        for index in range(2)
    ]
    original = build_request([("user", TASK), *repeated_calls, *generate_dialogue(1)[1:]], api)
    result = cl.compact(original, budget=cl.measure(original).tokens, history_ratio=0.9)
    assert_provider_accepts(result.request)
    results = [block.text for block in result.after.blocks if block.kind == "result"]
    assert results == ["[Same as a later read result.]", repeated_text]
    assert [(change.action, change.reason) for change in result.changes] == [
        ("deduplicated", "deduplicate")
    ]
