from pathlib import Path

import pytest

import context_lab as cl
from tests.chats import SUPPORT_MESSAGES, make_chat_trace


@pytest.mark.parametrize(
    ("limits", "failure"),
    [
        ({}, None),
        ({"max_tokens": 50}, "tokens, over 50"),
        ({"max_cost": 0.0001}, "over $0.0001"),
        ({"max_cost": 1, "max_tokens": 1000, "max_facts_lost": 0, "max_level": "normal"}, None),
        ({"max_level": "warning", "budget": 100}, "over warning"),
        ({"expect": "never said"}, "lost 1 needed fact"),
    ],
)
def test_check_fails_only_when_a_limit_is_exceeded(limits, failure):
    check_result = cl.check(make_chat_trace(SUPPORT_MESSAGES), **limits)
    assert bool(check_result) is (failure is None)
    assert (failure or "passed") in repr(check_result)


def test_limit_on_an_unknown_metric_fails():
    check_result = cl.check(
        make_chat_trace(SUPPORT_MESSAGES, model="unheard-of"), max_cost=1, max_level="critical"
    )
    assert ["unknown" in failure for failure in check_result.failures] == [True, True]


def test_growth_over_a_baseline_fails():
    short_trace, long_trace = (
        make_chat_trace(SUPPORT_MESSAGES[:7]),
        make_chat_trace(SUPPORT_MESSAGES),
    )
    cl.check(short_trace).save("base.json")
    assert cl.check([short_trace, short_trace], baseline="base.json")
    assert "tokens per trace grew" in repr(cl.check(long_trace, baseline="base.json"))
    Path("base.json").write_text("[]")
    with pytest.raises(cl.BadInput, match="not a baseline"):
        cl.check(short_trace, baseline="base.json")
