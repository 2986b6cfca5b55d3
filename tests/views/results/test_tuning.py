"""The content of the replay, sweep, doctor, stats and check pages."""

import re

import context_lab as cl
from context_lab import views
from context_lab.views.page import Table, Timeline
from context_lab.views.registry import build_result_page
from tests.views import sample_traces
from tests.views.results.samples import GRID, build_private_trace, get_support_trace


def render_single_line(result):
    return re.sub(r"\s+", " ", views.text(result, save_text=True))


def test_replay_page_compares_totals_with_the_recording():
    replay = cl.replay(get_support_trace(), strategy="truncate", budget=3_000, expect=["armchair"])
    text = render_single_line(replay)
    assert f"Input tokens {replay.recorded_tokens:,} {replay.tokens:,} −" in text
    assert "Constraints kept 1 of 1 0 of 1 −1" in text
    assert "Values kept" in text
    assert "Expected kept" in text
    assert f"at step {replay.paybacks[0].step} {replay.paybacks[0].tokens_saved:,}" in text
    assert replay.caveat in text


def test_both_timelines_have_one_scale():
    parts = build_result_page(cl.replay(get_support_trace(), budget=2_000)).iterate_parts()
    recorded, replayed = (part for part in parts if isinstance(part, Timeline))
    assert recorded.y_max == replayed.y_max > max(window.tokens for window in get_support_trace())


def test_lost_fact_links_to_the_step_that_lost_it():
    replay = cl.replay(get_support_trace(), strategy="truncate", budget=3_000)
    [table] = [
        part
        for part in build_result_page(replay).parts
        if isinstance(part, Table) and part.columns[0] == "Lost"
    ]
    [step] = table.steps
    assert table.rows[0][-1].text == "Never refund to a gift card."
    assert "gift card" in str(replay.windows[step - 1].request)
    assert "gift card" not in str(replay.windows[step].request)


def test_replay_page_lists_overflowing_steps_and_skipped_settings():
    text = render_single_line(cl.replay(get_support_trace(), budget=300, llm_summarize=True))
    assert "Nothing can be sent at steps 0, 1, 2, 3, 4, 5, 6, 7 and 13 more." in text
    assert "Replayed without llm_summarize" in text


def test_sweep_text_does_not_replay_presets():
    sweep = cl.sweep([get_support_trace()], GRID)
    best = sweep.recommended
    assert (
        f"best {best.config.strategy} {best.config.budget:,} {best.tokens:,}"
        in render_single_line(sweep)
    )
    assert sweep.best.to_python() in render_single_line(sweep)
    assert "presets" not in vars(sweep)


def test_frontier_marks_the_presets_the_recording_and_the_best():
    sweep = cl.sweep([get_support_trace()], GRID)
    figure = cl.figure(sweep)
    series = {trace.name: trace for trace in figure.data}
    assert series["recorded"].x == (sweep.recorded.cost,)
    assert series["recommended"].x == (sweep.recommended.cost,)
    assert series["frontier"].x == tuple(row.cost for row in sweep.frontier)
    preset_names = [name for label in figure.layout.annotations for name in label.text.split(", ")]
    assert sorted(preset_names) == sorted(sweep.presets)


def test_sweep_recommends_nothing_that_loses_facts_or_cannot_fit():
    lossy = cl.sweep([get_support_trace()], {"budget": [2_000, 3_000]}, strategy="truncate")
    assert "Every setting loses facts" in render_single_line(lossy)
    infeasible = cl.sweep([get_support_trace()], {"budget": [100, 200]})
    assert "No setting fits every step" in render_single_line(infeasible)
    assert "recommended" not in {trace.name for trace in cl.figure(infeasible).data}


def test_doctor_page_shows_evidence_remedy_and_effect():
    result = cl.doctor([build_private_trace()])
    text = render_single_line(result)
    assert "1. Trim · serious, forgetting" in text
    assert "Never ring me." in text
    assert result[0].effect in text
    assert "budget" in render_single_line(cl.doctor(tools=4, turns=10))


def test_stats_show_each_agent_segment_and_tool():
    result = cl.stats([sample_traces.build_team_trace()])
    text = render_single_line(result)
    assert all(
        f"{row.agent or 'unnamed'} {row.steps} {row.tokens:,}" in text for row in result.agents
    )
    assert all(f"{row.tool} {row.calls}" in text for row in result.tools)
    assert sum(cl.figure(result).data[0].x) == result.tokens
    assert "No model calls yet" in render_single_line(cl.stats([]))


def test_check_page_ends_with_the_verdict():
    assert render_single_line(cl.check([get_support_trace()])).endswith("Checked 1 trace: passed.")
    assert render_single_line(cl.check([get_support_trace()], max_tokens=50)).endswith(
        "over 50. Checked 1 trace: 1 failed."
    )


def test_cache_chart_accounts_for_every_token():
    report = cl.cache_report(get_support_trace())
    stacks = zip(*(layer.y for layer in cl.figure(report).data), strict=True)
    assert list(map(sum, stacks)) == [step.tokens for step in report]
    assert f"{report.breaks[0].step} compaction {report.breaks[0].lost:,}" in render_single_line(
        report
    )


def test_trace_name_is_shown_only_with_save_text():
    for result in (cl.replay(get_support_trace()), cl.tune(get_support_trace())):
        assert "returns desk" in render_single_line(result)
        assert "returns desk" not in views.text(result)
