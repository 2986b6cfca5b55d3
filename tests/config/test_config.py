import pickle
import re
from pathlib import Path

import pytest

import context_lab as cl
from context_lab.core import get_overflow_level


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"bugdet": 1}, "Did you mean budget?"),
        ({"max_tokens": 1}, "Did you mean budget?"),
        ({"budget": 0}, "1 or more"),
        ({"budget": True}, "whole number"),
        ({"budget": float("nan")}, "whole number"),
        ({"compact_threshold": 80}, "Did you mean 0.8?"),
        ({"strategy": "summarise"}, "Did you mean summarize?"),
        ({"timezone": "Jakarta"}, "Did you mean Asia/Jakarta?"),
        ({"segment_limits": {"tool_result": 5}}, "Did you mean tool_results?"),
        ({"redact": "("}, "regular expression"),
    ],
)
def test_invalid_setting_error_suggests_a_correction(settings, message):
    with pytest.raises(cl.BadSetting, match=re.escape(message)):
        cl.Config(**settings)


def test_config_is_immutable_and_copies_its_arguments():
    limits = {"search": 500}
    config = cl.Config(tool_limits=limits)
    limits["search"] = 1
    with pytest.raises(AttributeError):
        config.budget = 5
    with pytest.raises(TypeError):
        config.tool_limits["search"] = 2
    assert config.tool_limits == {"search": 500}


def test_config_round_trips_through_yaml_python_and_pickle():
    config = cl.Config(
        budget=8000,
        pinned=["no", re.compile("a+", re.I)],
        tool_limits={"é": 9},
        saved_facts=["name"],
    )
    Path("c.yaml").write_text(config.to_yaml(), encoding="utf-8")
    copies = [
        cl.Config.from_yaml("c.yaml"),
        eval(config.to_python()),
        pickle.loads(pickle.dumps(config)),
    ]
    assert [
        (restored.to_dict(), restored.pinned[1].search("A") is not None) for restored in copies
    ] == [(config.to_dict(), True)] * 3


@pytest.mark.parametrize(
    ("settings", "window", "output", "budget"),
    [
        ({}, None, None, None),
        ({"budget": 500}, None, None, 500),
        ({}, 128_000, None, 120_000),
        ({}, 8192, None, 6144),
        ({"budget": 50_000}, 128_000, 4000, 50_000),
        ({"budget": 50_000}, 8192, 100, 8092),
        ({"context_window": 10_000, "output_reserve": 0}, 128_000, None, 10_000),
    ],
)
def test_budget_is_limited_by_context_window_and_output_reserve(settings, window, output, budget):
    assert cl.Config(**settings).compute_budget(window, output) == budget


def test_overflow_levels_at_their_boundaries():
    levels = [
        get_overflow_level(tokens, 1000) for tokens in (699, 700, 799, 800, 899, 900, 950, 951)
    ]
    assert levels == ["normal", *["warning"] * 2, *["critical"] * 2, *["emergency"] * 2, "overflow"]
    assert get_overflow_level(5, None) == "unknown"


@pytest.mark.parametrize("url", ["http://bo:sesame@127.0.0.1/v1", "http://127.0.0.1/v1?key=sesame"])
def test_credentials_in_embedding_url_are_rejected_and_not_echoed(url):
    with pytest.raises(cl.BadSetting, match="CONTEXT_LAB_EMBEDDING_KEY") as error:
        cl.Config(embedding_url=url)
    assert "sesame" not in str(error.value)
