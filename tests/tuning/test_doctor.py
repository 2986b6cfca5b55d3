from dataclasses import replace

import pytest

import context_lab as cl
from benchmarks import planted
from context_lab.core import Call, Labels
from context_lab.providers import build_trace
from context_lab.tuning import replay_totals
from tests.chats import (
    SUPPORT_MESSAGES,
    make_assistant_message,
    make_chat_call,
    make_chat_trace,
    make_system_message,
    make_tool_call_message,
    make_tool_result_message,
    make_user_message,
)
from tests.server import Reply


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("cause", planted.CAUSES)
def test_injected_cause_is_ranked_first(cause, seed):
    findings = cl.doctor(planted.build_billed_trace(*planted.build_conversation(seed), cause, seed))
    assert findings[0].cause == cause
    assert findings[0].tokens > 0


@pytest.mark.parametrize("seed", range(5))
def test_healthy_trace_has_only_advice(seed):
    findings = cl.doctor(
        [planted.build_billed_trace(*planted.build_conversation(seed), None, seed)]
    )
    assert {finding.severity for finding in findings} == {"advice"}


def test_lost_constraint_is_only_in_quotes_and_its_remedy_is_replayed():
    finding = cl.doctor(planted.build_billed_trace(*planted.build_conversation(1), "trim", 1))[0]
    assert "Never contact the carrier directly." in finding.quotes
    assert "carrier" not in repr(finding)
    assert "no needed fact lost (the recording lost" in finding.effect


def test_unused_tools_are_those_that_no_trace_called():
    tools = [
        {"type": "function", "function": {"name": name}} for name in ("orders", "weather", "tea")
    ]
    traces = [
        make_chat_trace(SUPPORT_MESSAGES, tools=tools),
        make_chat_trace(
            [make_user_message("Tea"), make_tool_call_message("c", "tea")], tools=tools
        ),
    ]
    [finding] = cl.doctor(traces)
    assert finding.cause == "unused_tools"
    assert finding.evidence.endswith(": weather.")


def test_a_loop_is_a_repeated_call_with_a_repeated_result():
    def diagnose_polling(answers):
        rounds = [
            message
            for index, answer in enumerate(answers)
            for message in (
                make_tool_call_message(f"c{index}", "poll"),
                make_tool_result_message(f"c{index}", answer),
            )
        ]
        return cl.doctor(
            make_chat_trace(
                [make_user_message("Wait for it"), *rounds, make_assistant_message("Done")]
            )
        )

    assert [(finding.cause, finding.severity) for finding in diagnose_polling("xxxxx")] == [
        ("loop", "serious")
    ]
    assert diagnose_polling("abcde") == ()


def test_duplicates_are_counted_at_every_step_that_sends_them():
    page = "A long page of text. " * 200
    rounds = [
        message
        for index in range(3)
        for message in (
            make_tool_call_message(f"c{index}", "read", n=index),
            make_tool_result_message(f"c{index}", page),
        )
    ]
    trace = make_chat_trace([make_user_message("Read"), *rounds, make_assistant_message("Done")])
    finding = cl.doctor(trace)[0]
    assert finding.cause == "duplicates"
    assert finding.tokens == cl.stats(trace).wasted == pytest.approx(3 * 1200, rel=0.02)


def test_a_timestamp_in_the_instructions_breaks_the_cache():
    messages, tools = planted.build_conversation(0)

    def add_timestamp(history):
        return [
            make_system_message(f"Now: 10:{len(history):02}. {history[0]['content']}"),
            *history[1:],
        ]

    finding = cl.doctor(make_chat_trace(messages, add_timestamp, tools=tools))[0]
    assert (finding.cause, finding.subject, finding.severity) == (
        "cache_break",
        "timestamp",
        "serious",
    )


def test_a_refusal_is_an_overflow():
    error = {"error": {"code": "context_length_exceeded", "message": "Too long"}}
    refused = Call(
        "openai-chat", {"model": "gpt-4o", "messages": SUPPORT_MESSAGES[:2]}, error, outcome="error"
    )
    assert cl.doctor(build_trace([refused]))[0].symptom == "limit exceeded"


def test_run_that_stops_at_max_steps_is_reported(server):
    def count(n: int) -> int:
        """Count."""
        return n

    server.script(
        Reply(calls=[("count", {"n": 1})]), Reply(calls=[("count", {"n": 2})]), "So far, 2"
    )
    run = cl.Agent(tools=[count], model="gpt-4o", client=server.openai(), max_steps=2).run("Count")
    finding = cl.doctor(run.trace)[0]
    assert (finding.cause, finding.settings) == ("step_limit", {"max_steps": 4})


@pytest.mark.parametrize(
    ("arguments", "settings"),
    [
        ({}, {"budget": 16_000, "max_steps": 5}),
        ({"tools": 4, "questions": 10}, {"budget": 50_000, "max_steps": 10, "history_limit": 50}),
        ({"tools": 12}, {"budget": 128_000, "max_steps": 20}),
    ],
)
def test_initial_settings_are_suggested_without_a_trace(arguments, settings):
    assert cl.doctor([], **arguments)[0].settings == settings


def build_large_result_trace(answer):
    page = "\n".join(f"Line {index} holds part P-{index * 7919}." for index in range(1200))
    later_messages = [
        message
        for index in range(4)
        for message in (make_assistant_message("Going on"), make_user_message(f"And {index}?"))
    ]
    return make_chat_trace(
        [
            make_user_message("Read"),
            make_tool_call_message("c", "read"),
            make_tool_result_message("c", page),
            *later_messages,
            answer,
        ]
    )


def test_tool_limit_that_loses_facts_falls_back_to_a_higher_one():
    lowest_limit = cl.doctor(build_large_result_trace(make_assistant_message("Done")))[0].settings[
        "tool_limits"
    ]["read"]
    trace = build_large_result_trace(make_assistant_message(f"It is P-{450 * 7919}."))
    finding = cl.doctor(trace)[0]
    assert cl.replay(trace, tool_limits={"read": lowest_limit}).lost
    assert not cl.replay(trace, **finding.settings).lost
    assert finding.effect.endswith("no needed fact lost.")
    assert f"Try tool_limits={finding.settings['tool_limits']}." in repr(finding)


def test_a_budget_that_cannot_fit_is_not_recommended():
    error = {"error": {"code": "context_length_exceeded", "message": "Too long"}}
    request = {
        "model": "gpt-4o",
        "messages": [
            make_user_message("Hi"),
            make_assistant_message("Yes?"),
            make_user_message("a b " * 900),
        ],
    }
    refused = Call("openai-chat", request, error, outcome="error")
    [finding] = cl.doctor(
        build_trace(
            [make_chat_call([make_user_message("Hi")], make_assistant_message("Yes?")), refused]
        )
    )
    assert (finding.cause, finding.settings) == ("overflow", {})
    assert "current input" in finding.advice


def test_provider_truncation_is_one_finding():
    request = {"model": "llama3", "messages": [make_user_message("a b " * 3000)]}
    reply = {
        "choices": [{"message": make_assistant_message("Eh?")}],
        "usage": {"prompt_tokens": 2048},
    }
    findings = cl.doctor(build_trace([Call("openai-chat", request, reply)]))
    assert [finding.cause for finding in findings] == ["provider_cut"]


def test_missing_cache_markers_are_not_reported_for_a_log_without_usage():
    messages, _ = planted.build_conversation(0)
    sent = make_chat_trace(messages, model="claude-sonnet-4-5")
    logged = build_trace(
        [replace(window.call, labels=Labels(source="log.json")) for window in sent]
    )
    assert [
        "unmarked" in [finding.subject for finding in cl.doctor(trace)] for trace in (sent, logged)
    ] == [
        True,
        False,
    ]


@pytest.fixture
def replayed_configs(monkeypatch):
    configs = []
    monkeypatch.setattr(
        replay_totals,
        "replay",
        lambda trace, config: configs.append(config) or cl.replay(trace, config),
    )
    return configs


def test_doctor_replays_each_config_once(replayed_configs):
    trace = planted.build_billed_trace(*planted.build_conversation(1), "oversized_result", 1)
    assert repr(cl.doctor(trace)) == repr(cl.doctor(trace))
    assert len(replayed_configs) == len(set(replayed_configs)) > 1


def test_budgets_above_the_model_limit_share_one_replay(replayed_configs):
    budgets = [500, 200_000, 500_000]
    result = cl.sweep(make_chat_trace(SUPPORT_MESSAGES), {"budget": budgets})
    assert [config.budget for config in replayed_configs] == [500, 200_000]
    assert [row.config.budget for row in result.rows] == budgets


def test_explicit_default_does_not_share_a_replay_with_an_unset_setting(replayed_configs):
    trace = make_chat_trace(SUPPORT_MESSAGES)
    cl.sweep(trace, {})
    cl.sweep(trace, {}, optimize_prompt=cl.Config().optimize_prompt)
    assert len(replayed_configs) == 2
