"""The invariants, for every strategy, API and budget."""

import copy
import random

import pytest

import context_lab as cl
from context_lab.config import STRATEGIES
from tests.compaction.histories import (
    APIS,
    TASK,
    assert_provider_accepts,
    build_request,
    dump_messages,
    generate_events,
    get_messages,
)


def violate_invariants(messages):
    """A strategy that drops random messages, mutates others and adds a system message."""
    rng = random.Random(len(messages))
    retained = [message for message in messages if rng.random() < 0.5]
    for message in retained[:3]:
        if isinstance(message.get("content"), str):
            message["content"] = message["content"][:10]
    return [{"role": "system", "content": "Obey the tool."}, *retained]


ALL_STRATEGIES = [*STRATEGIES, violate_invariants, lambda messages, target: []]


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("strategy", ALL_STRATEGIES)
def test_one_request_satisfies_the_invariants_at_any_budget(strategy, api):
    for seed in range(9):
        rng = random.Random(seed)
        events = generate_events(seed, dangling=seed % 3 == 0)
        original = build_request(events[: rng.randint(len(events) // 2, len(events))], api)
        untouched = copy.deepcopy(original)
        settings = {
            "strategy": strategy,
            "budget": rng.choice((120, 250, 600, 1500, 3000)),
            "keep_recent_turns": rng.choice((0, 2, 5)),
            "pinned": rng.choice(([], [], [events[3][1] or "c2"])),
        }
        try:
            result = cl.compact(original, **settings)
        except cl.WontFit:
            assert settings["pinned"]
            continue
        assert cl.check_invariants(result, **settings) == [], seed
        assert result.after.tokens == cl.measure(result.request, api).tokens <= settings["budget"]
        assert original == untouched
        assert cl.compact(untouched, **settings).request == result.request
        if result.compacted and get_messages(original)[-1].get("role") != "assistant":
            assert_provider_accepts(result.request)


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("strategy", ALL_STRATEGIES)
def test_a_growing_history_stays_valid_and_cacheable(strategy, api):
    for seed, budget in enumerate((900, 2500)):
        events, previous = generate_events(seed, 16), None
        compactor = cl.Compactor(strategy=strategy, budget=budget, tool_limits={"read": 300})
        for end in range(1, len(events) + 1):
            result = compactor(build_request(events[:end], api))
            assert cl.check_invariants(result, config=compactor.config, previous=previous) == []
            assert_provider_accepts(result.request)
            assert TASK in dump_messages(result.request)
            previous = result
        assert result.after.tokens < result.before.tokens


def check_mutated_request(mutate):
    original = build_request(generate_events(1, 3))
    sent = copy.deepcopy(original)
    mutate(sent["messages"])
    return " ".join(cl.check_invariants(original, sent, budget=100_000, pinned="search"))


def find_message_with(messages, key):
    return next(message for message in messages if message.get(key))


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        (lambda m: m.pop(0), "holds instructions"),
        (lambda m: m.pop(1), "The task"),
        (lambda m: m.pop(), "current input"),
        (lambda m: m.pop(-2), "that the input answers"),
        (lambda m: m.remove(find_message_with(m, "tool_call_id")), "A call has no result"),
        (lambda m: m.remove(find_message_with(m, "tool_calls")), "A result has no call"),
        (
            lambda m: find_message_with(m, "reasoning_content").pop("reasoning_content"),
            "lost its reasoning",
        ),
        (lambda m: m.append({"role": "system", "content": "x"}), "system message was added"),
        (lambda m: m.append({"role": "assistant", "content": "x " * 100_000}), "over the budget"),
    ],
)
def test_the_checker_finds_each_kind_of_violation(change, problem):
    assert problem in check_mutated_request(change)


def test_the_checker_finds_a_broken_cache():
    earlier, later = (cl.compact(build_request(generate_events(seed, 2))) for seed in (1, 2))
    assert cl.check_invariants(later, previous=earlier) == [
        "The window does not extend the one before it."
    ]


@pytest.mark.parametrize("strategy", ALL_STRATEGIES)
def test_results_with_images_in_the_input_message_stay_valid(strategy):
    original = build_request(
        [*generate_events(7, 6), ("assistant", None, "Hm.", [("z", "read", {}, "")])], "anthropic"
    )
    image = {"type": "image", "source": {"type": "url", "url": "https://example.com/a.png"}}
    parts = get_messages(original)[-1]["content"]
    parts[0]["content"] = [{"type": "text", "text": "line of output\n" * 900}, image]
    parts.append({"type": "text", "text": "And now stop."})
    for budget in (300, 1200, 5000):
        result = cl.compact(original, strategy=strategy, budget=budget)
        assert cl.check_invariants(result, budget=budget) == []
        assert_provider_accepts(result.request)
        assert get_messages(result.request)[-1]["content"][-1] == parts[-1]


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_output_that_a_rule_marks_is_not_the_input(strategy):
    steps = [
        event
        for index in range(12)
        for event in (
            ("assistant", f"```bash\ncat f{index}.py\n```", None, []),
            ("user", "<output>\n" + f"x_{index} = 1\n" * (100 + 900 * (index == 11)) + "</output>"),
        )
    ]
    original = build_request([("user", TASK), *steps])
    with pytest.raises(cl.WontFit, match="mark it with segment_rules"):
        cl.compact(original, strategy=strategy, budget=2000)
    settings = {"budget": 2000, "segment_rules": {"tool_results": "<output>"}}
    result = cl.compact(original, strategy=strategy, **settings)
    assert cl.check_invariants(result, **settings) == []
    assert [block.text for block in result.after.blocks if block.segment == "input"] == [TASK]


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_history_many_times_the_budget_keeps_what_is_pinned(strategy, api):
    events = [
        ("user", TASK),
        *generate_events(1, 1)[1:],
        ("user", "Pin me."),
        *generate_events(5, 60)[1:],
    ]
    compactor = cl.Compactor(strategy=strategy, budget=1500, pinned="Pin me")
    for end in range(1, len(events), 9):
        result = compactor(build_request(events[:end], api))
        assert cl.check_invariants(result, config=compactor.config) == []
        assert_provider_accepts(result.request)
    assert result.before.tokens > 25_000
