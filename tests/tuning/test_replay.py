from dataclasses import replace

import pytest

import context_lab as cl
from benchmarks import planted
from context_lab.providers import build_trace
from tests.chats import SUPPORT_MESSAGES, make_chat_trace, make_user_message
from tests.server import Reply


@pytest.fixture(scope="module")
def healthy_trace():
    return planted.build_billed_trace(*planted.build_conversation(3), None)


def test_replay_without_settings_matches_the_recording(healthy_trace):
    replay_result = cl.replay(healthy_trace)
    assert [window.request for window in replay_result.windows] == [
        window.request for window in healthy_trace
    ]
    assert (replay_result.tokens, replay_result.facts_kept, replay_result.lost) == (
        healthy_trace.tokens,
        1,
        (),
    )
    assert replay_result.cost == pytest.approx(healthy_trace.cost, rel=0.01)


def test_large_budget_restores_what_a_framework_dropped(healthy_trace):
    trimmed = planted.build_billed_trace(*planted.build_conversation(3), "trim")
    replay_result = cl.replay(trimmed)
    assert replay_result.windows[-1].request == healthy_trace[-1].request
    assert (
        replay_result.recorded_facts.constraints.kept,
        replay_result.facts.constraints.kept,
    ) == (0, 1)


def test_windows_fit_and_show_their_changes(healthy_trace):
    replay_result = cl.replay(healthy_trace, budget=4000, strategy="truncate")
    assert max(window.tokens for window in replay_result.windows) <= 4000
    assert (
        [window.step for window in replay_result.windows if window.changes]
        == list(replay_result.compactions)
        != []
    )
    assert (
        cl.diff(replay_result.windows[replay_result.compactions[0]]).tokens_saved
        == replay_result.paybacks[0].tokens_saved
    )


def test_compaction_cost_includes_rewriting_the_cache(healthy_trace):
    prices = {"gpt-4o": {"input": 1, "cache_read": 0.1, "output": 0}}
    payback = cl.replay(healthy_trace, budget=6000, prices=prices).paybacks[0]
    assert payback.extra_cost > 0
    saving = payback.tokens_saved * 0.1 / 1e6
    assert (payback.steps - 1) * saving < payback.extra_cost <= payback.steps * saving


def test_step_that_cannot_fit_is_marked_and_the_replay_continues():
    trace = make_chat_trace(
        [*SUPPORT_MESSAGES[:5], make_user_message("word " * 900), *SUPPORT_MESSAGES[6:]]
    )
    replay_result = cl.replay(trace, budget=500)
    assert [window.status for window in replay_result.windows] == [
        "ok",
        "ok",
        "wont_fit",
        "ok",
        "ok",
    ]


def test_unseen_tokens_count_against_the_budget(server):
    server.respond = lambda request: Reply(
        "word " * 300, input_tokens=59_000 + cl.measure(request).tokens
    )
    lab, messages = cl.Lab(), []
    with lab.record():
        for index in range(6):
            messages.append(make_user_message(f"Question {index}"))
            reply = server.openai().chat.completions.create(model="gpt-4o", messages=messages)
            messages.append({"role": "assistant", "content": reply.choices[0].message.content})
    last_window = cl.replay(lab.traces[-1], budget=60_000).windows[-1]
    assert (
        last_window.segments["unseen"],
        last_window.tokens <= 60_000 < lab.traces[-1][-1].tokens,
    ) == (
        59_000,
        True,
    )


def test_no_model_is_called_unless_a_client_is_given(healthy_trace, server, monkeypatch):
    for name, value in server.env.items():
        monkeypatch.setenv(name, value)
    settings = {"budget": 4000, "strategy": "summarize", "llm_summarize": True}
    assert (cl.replay(healthy_trace, **settings).skipped, server.requests) == (
        ("llm_summarize",),
        [],
    )
    server.respond = lambda request: "All went well."
    replay_with_client = cl.replay(healthy_trace, client=server.openai(), **settings)
    assert "All went well." in str(replay_with_client.windows[-1].request)


def test_lookback_uses_the_recorded_timestamps():
    messages = [
        message
        for index in range(4)
        for message in (
            make_user_message(f"Question {index}"),
            {"role": "assistant", "content": "Yes"},
        )
    ]
    trace = build_trace(
        [
            replace(window.call, time=1.7e9 + 3600 * window.step)
            for window in make_chat_trace(messages)
        ]
    )
    assert cl.replay(trace, lookback_hours=1.5).windows[-1].request["messages"] == messages[4:7]


def test_non_trace_argument_is_rejected(healthy_trace):
    with pytest.raises(cl.BadInput, match="one trace"):
        cl.replay([healthy_trace])
