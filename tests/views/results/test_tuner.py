"""The tuner's config follows its controls."""

import pytest

import context_lab as cl
from context_lab import views
from context_lab.views.escaping import decode_payload
from tests.chats import make_chat_trace
from tests.views import sample_traces
from tests.views.results.samples import get_support_trace


class TunerClient:
    """Operates a tuner's controls through its view session."""

    def __init__(self, trace=None, **settings):
        self.tuner = cl.tune(trace or get_support_trace(), **settings)
        self.session = views.show(self.tuner).session

    @property
    def parts(self):
        return decode_payload(self.session.get_payload())["page"]["parts"]

    @property
    def controls(self):
        return {control["name"]: control for control in self.parts[0]["controls"]}

    def set_values(self, **values):
        replies = []
        self.session.handle_request(
            {"method": "adjust", "params": {"values": values}}, replies.append
        )
        return replies[0].get("error")


def test_only_changed_controls_become_explicit_settings():
    panel = TunerClient()
    panel.set_values(budget=3_000)
    panel.set_values(strategy="truncate", keep_recent_turns=2)
    assert panel.tuner.config.to_dict() == {
        "budget": 3_000,
        "strategy": "truncate",
        "keep_recent_turns": 2,
    }
    assert panel.tuner.replay.tokens == cl.replay(get_support_trace(), panel.tuner.config).tokens
    python, yaml = panel.parts[3]["parts"]
    assert eval(python["text"]) == panel.tuner.config
    assert "strategy: truncate" in yaml["text"]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("tool_limits.search_orders", 200),
        ("history_limit", 6),
        ("keep_tool_results", False),
    ],
)
def test_control_applies_and_resetting_it_unsets_the_setting(name, value):
    panel = TunerClient()
    default, before = panel.controls[name]["value"], panel.tuner.replay
    assert panel.set_values(**{name: value}) is None
    assert panel.controls[name]["value"] == value
    assert panel.tuner.replay.tokens < before.tokens
    panel.set_values(**{name: default})
    assert panel.tuner.config.explicit_settings == before.config.explicit_settings


def test_slider_ranges_are_constant():
    panel = TunerClient(budget=50_000)
    scales = {
        name: (control["label"], control.get("range")) for name, control in panel.controls.items()
    }
    panel.set_values(**{"budget": 2_000, "tool_limits.track_parcel": 50})
    assert {
        name: (control["label"], control.get("range")) for name, control in panel.controls.items()
    } == scales


def test_control_unsets_the_setting_that_overrides_it():
    panel = TunerClient(compact_at=5_000)
    panel.set_values(compact_threshold=0.6)
    assert panel.tuner.config.compact_at is None


def test_custom_strategy_can_be_reselected():
    def custom_strategy(window, *_):
        return window

    panel = TunerClient(strategy=custom_strategy, budget=50_000)
    panel.set_values(strategy="smart")
    panel.set_values(strategy="your own")
    assert panel.tuner.config.strategy is custom_strategy


def test_invalid_value_leaves_the_config_unchanged():
    panel = TunerClient(budget=3_000)
    assert panel.set_values(budget=-5).startswith("budget must be")
    assert panel.tuner.config.budget == 3_000


def test_threshold_applies_to_the_displayed_budget():
    panel = TunerClient(make_chat_trace(sample_traces.build_support_messages()))
    budget_control = panel.controls["budget"]
    assert (budget_control["label"], panel.tuner.replay.compactions) == ("Budget (unset)", ())
    panel.set_values(compact_threshold=0.5)
    assert panel.tuner.config.budget == budget_control["value"]
    assert panel.tuner.replay.compactions
