from dataclasses import replace

import pytest

from context_lab.analysis.cache import cache_report
from context_lab.analysis.cache_simulation import get_step_conditions
from context_lab.analysis.cost import predict_cost
from context_lab.core import Call, Labels
from context_lab.providers import WindowBuilder, build_trace, measure
from context_lab.providers.prompt_cache.policies import get_cache_policy
from tests.chats import make_assistant_message, make_system_message, make_user_message

POLICY = "Follow the policy at all times. " * 400
CLAUDE = "claude-sonnet-4-5"
CACHE_MARKER = {"cache_control": {"type": "ephemeral"}}


def build_turns(count):
    pairs = (
        [
            make_user_message(f"Question {index}. " + "word " * 500),
            make_assistant_message(f"Answer {index}"),
        ]
        for index in range(count)
    )
    return [message for pair in pairs for message in pair][:-1]


def build_openai_request(turn_count, instructions=POLICY, **fields):
    return {
        "model": "gpt-4o",
        "messages": [make_system_message(instructions), *build_turns(turn_count)],
        **fields,
    }


def build_anthropic_request(messages, marker=CACHE_MARKER):
    *earlier, last = messages
    marked = make_user_message([{"type": "text", "text": last["content"], **marker}])
    return {"model": CLAUDE, "system": POLICY, "messages": [*earlier, marked]}


def build_timed_trace(*requests, interval_seconds=10, cached=None, agents=None):
    calls = []
    for step, request in enumerate(requests):
        api = "anthropic" if "system" in request else "openai-chat"
        usage = cached and {"prompt_tokens": measure(request).tokens, "cached_tokens": cached[step]}
        labels = Labels(agent=agents and agents[step])
        calls.append(
            Call(
                api, request, {"usage": usage}, time=1.79e9 + interval_seconds * step, labels=labels
            )
        )
    return build_trace(calls)


def build_tools(*names):
    return [{"type": "function", "function": {"name": name}} for name in names]


def test_growing_window_reads_the_previous_one_in_units_of_128():
    report = cache_report(
        build_timed_trace(build_openai_request(1), build_openai_request(2), build_openai_request(3))
    )
    assert [step.read for step in report] == [
        0,
        *(previous.tokens // 128 * 128 for previous in report.steps[:2]),
    ]
    assert not report.breaks


@pytest.mark.parametrize(
    ("model", "retention", "is_retained"),
    [
        ("gpt-5.1", None, True),
        ("gpt-4.1", None, True),
        ("gpt-5.1", "in_memory", False),
        ("gpt-5-mini", None, False),
    ],
)
def test_extended_retention_is_the_default_where_supported(model, retention, is_retained):
    requests = [
        build_openai_request(index, model=model, prompt_cache_retention=retention)
        for index in (2, 3)
    ]
    assert (
        bool(cache_report(build_timed_trace(*requests, interval_seconds=7200)).read) == is_retained
    )


@pytest.mark.parametrize(
    ("min_tokens", "models"),
    [
        (512, "opus-5 fable-5-1 sonnet-5-5 haiku-5-5"),
        (1024, "opus-4-8 sonnet-5 sonnet-4-6 opus-4-20250514"),
        (2048, "opus-4-7 mythos-preview 3-5-haiku-latest"),
        (4096, "opus-4-6 opus-4-5-20251101 haiku-4-5"),
    ],
)
def test_each_claude_has_its_published_minimum(min_tokens, models):
    assert {get_cache_policy(f"claude-{model}").min_tokens for model in models.split()} == {
        min_tokens
    }


def test_the_embedded_model_reuses_any_prefix():
    requests = [
        build_openai_request(index, "Hi", model="HuggingFaceTB/SmolLM2-1.7B-Instruct")
        for index in (1, 2)
    ]
    first, second = cache_report(build_timed_trace(*requests, interval_seconds=3600))
    assert second.read == pytest.approx(first.tokens, abs=5)


def test_a_short_prompt_is_not_cached():
    assert (
        cache_report(
            build_timed_trace(build_openai_request(1, "Hi"), build_openai_request(2, "Hi"))
        ).read
        == 0
    )


@pytest.mark.parametrize(
    ("first", "second", "gap", "cause"),
    [
        (
            build_openai_request(2, f"It is 09:41:07. {POLICY}"),
            build_openai_request(3, f"It is 09:41:55. {POLICY}"),
            9,
            "timestamp",
        ),
        (build_openai_request(2), build_openai_request(3, f"Be kind. {POLICY}"), 9, "instructions"),
        (
            build_openai_request(2, tools=build_tools("a", "b")),
            build_openai_request(3, tools=build_tools("b", "a")),
            9,
            "tools",
        ),
        (build_openai_request(2), build_openai_request(3, model="gpt-4.1"), 9, "model"),
        (build_openai_request(2), build_openai_request(3), 3600, "expiry"),
        (
            build_openai_request(4),
            {
                **build_openai_request(5),
                "messages": [make_system_message(POLICY), *build_turns(5)[4:]],
            },
            9,
            "compaction",
        ),
        (
            build_anthropic_request(build_turns(2)),
            build_anthropic_request(build_turns(3)),
            301,
            "expiry",
        ),
        (
            build_anthropic_request(build_turns(2)),
            build_anthropic_request(build_turns(14)),
            9,
            "lookback",
        ),
        (
            build_anthropic_request(build_turns(2), {}),
            build_anthropic_request(build_turns(3), {}),
            9,
            "unmarked",
        ),
    ],
)
def test_cache_break_has_a_cause_and_a_cost(first, second, gap, cause):
    (step,) = cache_report(build_timed_trace(first, second, interval_seconds=gap)).breaks
    assert (step.step, step.cause) == (1, cause)
    assert step.lost > 900
    assert step.wasted > 0.001


def test_a_timestamp_at_the_end_of_the_instructions_loses_only_what_follows():
    step = cache_report(
        build_timed_trace(
            build_openai_request(2, f"{POLICY}09:41"), build_openai_request(3, f"{POLICY}09:42")
        )
    )[1]
    assert step.read == pytest.approx(2800, abs=128)
    assert step.wasted == pytest.approx(step.lost * 1.25e-6)


def test_a_moving_marker_reads_the_last_window_and_writes_the_rest():
    report = cache_report(
        build_timed_trace(
            *(build_anthropic_request(build_turns(index)) for index in (1, 2, 3)),
            interval_seconds=299,
        )
    )
    assert report[2].read == report[1].read + report[1].written == report[1].tokens - 4
    assert not report.breaks


def test_one_hour_marker_survives_a_pause_and_costs_double():
    one_hour_marker = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
    first, second = cache_report(
        build_timed_trace(
            build_anthropic_request(build_turns(1), one_hour_marker),
            build_anthropic_request(build_turns(2), one_hour_marker),
            interval_seconds=3000,
        )
    )
    assert second.read == first.written
    assert first.cost == pytest.approx(first.tokens * 6e-6, rel=0.01)


def test_a_marker_inside_a_message_caches_only_the_part_before():
    def build_request(question):
        parts = [
            {"type": "text", "text": POLICY, **CACHE_MARKER},
            {"type": "text", "text": question},
        ]
        return {"model": CLAUDE, "system": "Hi", "messages": [make_user_message(parts)]}

    first, second = report = cache_report(
        build_timed_trace(build_request("Why? " * 300), build_request("How? " * 300))
    )
    assert second.read == first.written < first.tokens - 600
    assert not report.breaks


def test_editing_the_start_of_a_cached_prefix_rewrites_the_cache():
    recorded = build_timed_trace(
        build_anthropic_request(build_turns(8)), build_anthropic_request(build_turns(9))
    )
    cleared = build_anthropic_request([make_user_message("[cleared]"), *build_turns(9)[1:]])
    replayed = [recorded[0], measure(cleared)]
    step = cache_report(replayed, recorded)[1]
    assert (step.read, step.written) == (0, step.tokens - 4)
    assert step.cost == pytest.approx(step.tokens * 3.75e-6, rel=0.01)
    assert step.tokens < recorded[1].tokens
    assert predict_cost(replayed, recorded) > 1.5 * predict_cost(recorded)


def test_alternating_agents_each_keep_their_prefix():
    other_instructions = f"You check. {POLICY}"
    report = cache_report(
        build_timed_trace(
            build_openai_request(1),
            build_openai_request(1, other_instructions),
            build_openai_request(2),
            build_openai_request(2, other_instructions),
            agents="abab",
        )
    )
    assert [bool(step.read) for step in report] == [False, False, True, True]
    assert not report.breaks


def test_a_replay_keeps_the_providers_own_hits_and_misses():
    recorded = build_timed_trace(
        build_openai_request(1),
        build_openai_request(2),
        build_openai_request(3),
        cached=[2048, 0, 3712],
    )
    report = cache_report(recorded)
    assert [(step.read, step.cause) for step in report] == [
        (2048, None),
        (0, "provider"),
        (3712, None),
    ]
    assert report.cost == pytest.approx(recorded.cost)
    reader = WindowBuilder()
    rewritten = [
        reader.measure(build_openai_request(index, f"New. {POLICY}")) for index in (1, 2, 3)
    ]
    assert [step.read for step in cache_report(rewritten, get_step_conditions(recorded))][:2] == [
        0,
        0,
    ]


def test_a_refused_call_costs_nothing_and_an_unknown_price_is_unknown():
    first, second = build_timed_trace(build_openai_request(1), build_openai_request(2))
    refused = replace(second, call=replace(second.call, outcome="error"))
    assert cache_report([first, refused])[1].cost == 0
    unknown = build_timed_trace(
        build_openai_request(1, model="ours"), build_openai_request(2, model="ours")
    )
    assert (cache_report(unknown).cost, predict_cost(unknown)) == (None, None)
