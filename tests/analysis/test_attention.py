import csv
from collections import defaultdict

import numpy as np
import pytest

import context_lab as cl
from context_lab.analysis.attention import PUBLISHED, AttentionCurve
from context_lab.analysis.effective_length import EffectiveLength, get_effective_length
from tests.chats import make_assistant_message, make_user_message


def build_window(word_count, **settings):
    filler = make_assistant_message("word " * word_count)
    messages = [
        make_user_message("Plan a dinner"),
        filler,
        make_user_message("I am allergic to nuts."),
        make_assistant_message("Table 7"),
        make_user_message("ok"),
        filler,
        make_user_message("Dessert?"),
    ]
    return cl.measure({"model": "gpt-4o", "messages": messages}, **settings)


def test_a_constraint_and_a_pin_in_the_middle_of_a_long_window_are_at_risk():
    result = cl.attention(build_window(5000), config=cl.Config(pinned="Table 7"))
    assert [(key_block.reason, key_block.in_trough) for key_block in result.key_blocks] == [
        ("task", False),
        ("constraint", True),
        ("pinned", True),
    ]
    assert not result.curve.measured and "Liu" in result.curve.source


def test_a_short_window_has_no_trough():
    assert cl.attention(build_window(100)).at_risk == ()


def test_a_flat_measured_curve_has_no_trough():
    flat = AttentionCurve((0.0, 1.0), (1000,), ((0.3, 0.3),), "probe")
    assert AttentionCurve.from_dict(flat.to_dict()) == flat
    assert cl.attention(build_window(5000), flat).at_risk == ()


def test_the_published_curve_is_the_papers_mean(corpus):
    curves = defaultdict(list)
    for row in csv.DictReader(
        (corpus / "transcripts/position_accuracy.csv").read_text().splitlines()
    ):
        if row["n_items"] in ("20", "30"):
            curves[row["model"], row["n_items"]].append(
                (float(row["position_fraction"]), float(row["accuracy"]))
            )
    risks = [
        np.interp(PUBLISHED.positions, positions, 1 - accuracies / accuracies.max())
        for positions, accuracies in (np.array(curve).T for curve in curves.values())
    ]
    assert PUBLISHED.at(3700) == pytest.approx(np.mean(risks, axis=0), abs=0.002)


@pytest.mark.parametrize(
    ("model", "length"),
    [
        ("gpt-4o-2024-08-06", EffectiveLength(8000, "NoLiMa")),
        ("gpt-4o-mini", EffectiveLength(1000, "NoLiMa", "<")),
        ("claude-3-5-sonnet-20241022", EffectiveLength(4000, "NoLiMa")),
        ("qwen3:8b", EffectiveLength(64000, "RULER")),
        ("gpt-5", None),
        (None, None),
    ],
)
def test_effective_length_is_looked_up_by_model_name(model, length):
    assert get_effective_length(model) == length
