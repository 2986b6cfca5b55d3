"""The pages of fork, why and probe."""

import pytest

import context_lab as cl
from context_lab import views
from context_lab.views.page import Columns, Inspector
from context_lab.views.registry import build_result_page
from tests.views.results.samples import build_fork, build_probe, build_why, get_support_trace


def test_fork_page_shows_both_answers_in_columns():
    fork = build_fork(get_support_trace())
    [answers] = [part for part in build_result_page(fork).parts if isinstance(part, Columns)]
    assert [side.text.text for side in answers.parts] == [fork.original, fork.answer]
    assert "the answer changed" in views.text(fork)


def test_why_passes_its_heat_to_the_inspector():
    result = build_why(get_support_trace())
    [inspector] = [part for part in build_result_page(result).parts if isinstance(part, Inspector)]
    assert inspector.heat == result.heat
    assert f"most on block {result.top.index}, track_parcel result" in views.text(result)
    assert "No one block" in views.text(build_why(get_support_trace(), effects=(0.2, 0.1)))


def test_probe_page_shows_confidence_intervals():
    result = build_probe()
    [heat] = cl.figure(result).data
    assert heat.z[2][2] == 1 / 8
    assert "(2–47%)" in heat.text[2][2]
    assert "1/8 (2–47%)" in views.text(result)


def test_flat_curve_is_reported_as_a_valid_result():
    assert "valid result" in views.text(build_probe([[8] * 5] * 3, "flat"))


def test_probe_that_stopped_leaves_its_other_cells_empty():
    result = build_probe([[8, 7]], "unknown", "max_cost")
    assert "stopped at max_cost" in views.text(result)
    assert list(cl.figure(result).data[0].z[0]) == [1, 7 / 8, None, None, None]


@pytest.mark.parametrize("experiment", [cl.fork, cl.why, cl.probe])
def test_dry_run_states_its_cost(experiment):
    result = experiment(get_support_trace()[-1], dry_run=True)
    assert f"Nothing was sent. It would take up to {result.estimate}." in views.text(result)
