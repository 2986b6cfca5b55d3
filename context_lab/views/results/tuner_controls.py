"""The tuner's controls: their selection, their ranges, and the settings that they change."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from context_lab.config import STRATEGIES, Config
from context_lab.tuning.replay import Replay
from context_lab.tuning.sweep import round_up_tokens
from context_lab.views.page import Control

MAX_TOOL_SLIDERS = 4
SLIDER_STEP_COUNT = 100  # the approximate number of positions of a slider
MIN_RESULT_TOKENS = 100  # a tool whose results are all smaller gets no slider
# Changing one of these also sets `budget`, if it is unset.
COMPACTION_CONTROLS = {"strategy", "compact_threshold", "keep_recent_turns"}
TOOL_LIMIT_PREFIX = "tool_limits."
# Maps a control to the setting that would override it.
OVERRIDING_SETTINGS = {
    "compact_threshold": "compact_at",
    "keep_recent_turns": "keep_recent_messages",
}
SMART_CONTEXT_OPTIONS = {"off": False, "auto": "auto", "on": True}
# Label and default. A replay applies only explicit settings, so the default means "unset".
CHECKBOXES = {
    "keep_tool_results": ("Keep tool results", True),
    "summarize_answers": ("Summarise answers", False),
    "optimize_prompt": ("Optimise the prompt", False),
}


@dataclass(frozen=True)
class LimitSlider:
    """A slider whose maximum means no limit."""

    label: str
    minimum: int
    maximum: int
    step: int

    @classmethod
    def from_range(
        cls, label: str, largest: float, value: float | None, minimum: int | None = None
    ) -> LimitSlider:
        """Return a slider with round steps whose maximum exceeds `largest` and `value`."""
        # The largest power of ten that gives at least half of `SLIDER_STEP_COUNT` positions.
        step = 10 ** max(0, len(str(int(largest // SLIDER_STEP_COUNT * 2))) - 1)
        minimum = step if minimum is None else int(min(minimum, value or minimum)) // step * step
        return cls(label, minimum, (int(max(largest, value or 0)) // step + 1) * step, step)

    def build_control(self, name: str, value: float | None) -> Control:
        slider_range = self.minimum, self.maximum, self.step
        return Control(
            name, self.label, self.maximum if value is None else value, range=slider_range
        )


class TunerControls:
    """Converts between a config and controls. Ranges are fixed by the initial replay."""

    def __init__(self, initial_replay: Replay) -> None:
        config = initial_replay.config
        self._custom_strategy = config.strategy if callable(config.strategy) else None
        self._sliders = _build_sliders(initial_replay)
        max_budget = self._sliders["budget"].maximum
        budgets = (window.budget or max_budget for window in initial_replay.windows)
        self._default_budget = min(max_budget, max(budgets, default=max_budget))
        self._max_turns = max(20, config.keep_recent_turns)

    def build_controls(self, config: Config) -> list[Control]:
        strategies = (*STRATEGIES, "your own") if self._custom_strategy else tuple(STRATEGIES)
        strategy = config.strategy if isinstance(config.strategy, str) else strategies[-1]
        budget, *limits = (
            slider.build_control(name, _get_limit(config, name))
            for name, slider in self._sliders.items()
        )
        if config.budget is None:
            budget = replace(budget, label="Budget (unset)", value=self._default_budget)
        smart_context = (
            config.smart_context if "smart_context" in config.explicit_settings else False
        )
        turn_range = 0, self._max_turns, 1
        return [
            Control("strategy", "Strategy", strategy, options=strategies),
            budget,
            Control(
                "compact_threshold", "Threshold", config.compact_threshold, range=(0.3, 1, 0.05)
            ),
            Control(
                "keep_recent_turns", "Recent turns", config.keep_recent_turns, range=turn_range
            ),
            *limits,
            Control(
                "smart_context",
                "Smart context",
                _get_smart_context_label(smart_context),
                options=tuple(SMART_CONTEXT_OPTIONS),
            ),
            *(
                Control(name, label, config[name] if name in config.explicit_settings else default)
                for name, (label, default) in CHECKBOXES.items()
            ),
        ]

    def apply_values(self, config: Config, values: Mapping[str, Any]) -> Config:
        """Return `config` updated with the control `values`. A default value unsets its setting."""
        settings = {name: config[name] for name in config}
        if config.budget is None and values.keys() & COMPACTION_CONTROLS:
            # The change must apply to the budget that the slider displays.
            settings["budget"] = self._default_budget
        for name, value in values.items():
            name, value = self._convert_to_setting(name, value, settings)
            settings.pop(OVERRIDING_SETTINGS.get(name, ""), None)
            settings[name] = value
            if value is None:
                del settings[name]
        return Config(**settings)

    def _convert_to_setting(
        self, name: str, value: Any, settings: Mapping[str, Any]
    ) -> tuple[str, Any]:
        """Return the setting name and value for control `name`. The value None unsets it."""
        # An unset budget is inherited from the recording, so its maximum stays explicit.
        if name in self._sliders and name != "budget" and value >= self._sliders[name].maximum:
            value = None
        if name.startswith(TOOL_LIMIT_PREFIX):
            limits = {
                **settings.get("tool_limits", {}),
                name.removeprefix(TOOL_LIMIT_PREFIX): value,
            }
            return "tool_limits", {tool: limit for tool, limit in limits.items() if limit} or None
        if name == "strategy" and value not in STRATEGIES:
            return name, self._custom_strategy or value
        if name == "smart_context":
            return name, SMART_CONTEXT_OPTIONS.get(value, value) or None
        return name, None if name in CHECKBOXES and value == CHECKBOXES[name][1] else value


def _get_smart_context_label(smart_context: bool | str) -> str:
    return next(label for label, value in SMART_CONTEXT_OPTIONS.items() if value == smart_context)


def _get_limit(config: Config, name: str) -> Any:
    return (
        config.tool_limits.get(name.removeprefix(TOOL_LIMIT_PREFIX))
        if name.startswith(TOOL_LIMIT_PREFIX)
        else config[name]
    )


def _build_sliders(initial_replay: Replay) -> dict[str, LimitSlider]:
    """Return the sliders by control name, starting with the budget."""
    config = initial_replay.config
    windows = initial_replay.replay_input.get_full_windows(config)
    peak_tokens = max((window.tokens for window in windows), default=0)
    fixed_tokens = max((window.fixed_tokens for window in windows), default=0)
    # At the maximum budget, the largest window is below the default compaction threshold.
    max_budget = round_up_tokens(max(peak_tokens * 1.3, 1_000))
    min_budget = max(fixed_tokens, max_budget // SLIDER_STEP_COUNT * 2)
    sliders = {"budget": LimitSlider.from_range("Budget", max_budget, config.budget, min_budget)}
    for tool, largest in _get_largest_results(initial_replay).items():
        sliders[TOOL_LIMIT_PREFIX + tool] = LimitSlider.from_range(
            f"Limit {tool}", largest, config.tool_limits.get(tool)
        )
    message_count = max((len(window.messages) for window in windows), default=0)
    sliders["history_limit"] = LimitSlider.from_range(
        "History limit", message_count, config.history_limit, minimum=0
    )
    times = [window.call.time for window in initial_replay.recorded if window.call.time]
    hours = (max(times) - min(times)) / 3600 if times else 0
    if hours > 1:
        sliders["lookback_hours"] = LimitSlider.from_range(
            "Lookback hours", hours, config.lookback_hours
        )
    return sliders


def _get_largest_results(initial_replay: Replay) -> dict[str, int]:
    """Return the largest result size of the top tools by tokens, and of tools with a limit."""
    totals, largest = Counter[str](), Counter[str]()
    blocks = (
        block
        for step in initial_replay.replay_input.steps
        for message in step.new_messages
        for block in message.blocks
    )
    for block in blocks:
        if block.kind == "result" and block.tool:
            totals[block.tool] += block.tokens
            largest[block.tool] = max(largest[block.tool], block.tokens)
    large_tools = [tool for tool, _ in totals.most_common() if largest[tool] >= MIN_RESULT_TOKENS]
    tools = (*large_tools[:MAX_TOOL_SLIDERS], *initial_replay.config.tool_limits)
    return {tool: largest[tool] or max(largest.values(), default=0) for tool in tools}
