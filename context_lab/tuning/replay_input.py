"""Prepare a trace for replays: compute once everything that no setting changes."""

from collections.abc import Callable, Hashable, Iterable
from functools import cached_property
from typing import Any, cast

from context_lab.analysis.cache_simulation import StepConditions, get_step_conditions
from context_lab.analysis.cost import predict_cost
from context_lab.config import Config
from context_lab.core import Labels, LinkedSequence, Window
from context_lab.core.memoization import memoize_per_trace
from context_lab.providers import APIS, WindowBuilder
from context_lab.providers.full_history import build_full_history
from context_lab.scoring.fact_recall import Facts, score_facts
from context_lab.scoring.required_facts import NeededFacts, find_needed_facts_in_history
from context_lab.tuning.full_windows import build_full_windows

# These define how to measure, so a replay takes them from the recording unless they are set.
INHERITED_SETTINGS = (
    "budget",
    "context_window",
    "output_reserve",
    "segment_rules",
    "prices",
    "expect",
)

type MessageTimes = LinkedSequence[float | None]  # seconds since the epoch, one per message


class ReplayInput:
    """A trace's full history, its needed facts, and the recording's own results."""

    def __init__(self, windows: Iterable[Window]) -> None:
        self.steps = build_full_history(windows)
        self.recorded = tuple(step.window for step in self.steps)
        self._recorded_conditions = get_step_conditions(windows)
        self._results: dict[Hashable, Any] = {}

    @cached_property
    def inherited_config(self) -> Config:
        settings = self.recorded[-1].labels.settings if self.recorded else {}
        return Config(**{name: settings[name] for name in INHERITED_SETTINGS if name in settings})

    def resolve_config(self, config: Config) -> Config:
        """Return `config` applied on top of the settings inherited from the recording."""
        if not self.inherited_config.explicit_settings:
            return config
        return self.inherited_config.replace(
            **{name: getattr(config, name) for name in config.explicit_settings}
        )

    def memoize[T](self, key: Hashable, compute: Callable[[], T]) -> T:
        """Return the result of `compute`, which is called once for each `key`."""
        if key not in self._results:
            self._results.setdefault(key, compute())  # concurrent threads get the same result
        return cast(T, self._results[key])

    def get_full_windows(self, config: Config) -> tuple[Window, ...]:
        """Return each step's full window, scaled to the provider's reported token counts."""
        return self.memoize(
            ("full_windows", config.segment_rules),
            lambda: build_full_windows(self.steps, Config(segment_rules=config.segment_rules)),
        )

    def compute_effective_budgets(self, config: Config) -> tuple[int | None, ...]:
        """Return the budget under `config` for each distinct model limit in the trace."""

        def list_limits() -> list[tuple[int | None, int | None]]:
            limits = (
                (window.context_window, APIS[window.api].get_output_limit(window.call.body))
                for window in self.get_full_windows(config)
            )
            return list(dict.fromkeys(limits))

        return tuple(
            config.compute_budget(context_window, output_limit)
            for context_window, output_limit in self.memoize("model_limits", list_limits)
        )

    def get_needed_facts(self, config: Config) -> NeededFacts:
        return self.memoize(
            ("needed_facts", config.expect),
            lambda: find_needed_facts_in_history(self.steps, config.expect),
        )

    def get_recorded_facts(self, config: Config) -> Facts:
        """Return the needed facts, scored against the recorded windows."""
        return self.memoize(
            ("recorded_facts", config.expect),
            lambda: score_facts(self.get_needed_facts(config), self.recorded),
        )

    def get_conditions(self, config: Config) -> tuple[StepConditions, ...]:
        """Return the conditions of the recorded steps, with any `prices` of `config` applied."""
        if not config.prices:
            return self._recorded_conditions
        return self.memoize(
            ("conditions", config.prices),
            lambda: get_step_conditions(self._reprice_windows(config)),
        )

    def get_recorded_cost(self, config: Config) -> float | None:
        """Return the recording's cost, computed by the same rules as a replay's."""
        return self.memoize(
            ("recorded_cost", config.prices),
            lambda: predict_cost(self.recorded, self.get_conditions(config)),
        )

    @cached_property
    def message_times(self) -> list[MessageTimes]:
        """For each step, the time of each of its messages; None for the system prefix.

        A user message has the time of its step, and any other that of the parent step.
        """
        times_by_step: list[MessageTimes] = []
        for step in self.steps:
            times = LinkedSequence[float | None]().extend(None for _ in step.system_prefix)
            if step.parent is not None:
                inherited = times_by_step[step.parent]
                inherited = inherited[: len(inherited) - step.retracted_count]
                body_start = len(self.steps[step.parent].system_prefix)
                times = inherited if body_start == len(times) else times + inherited[body_start:]
            reply_time = self.recorded[step.parent or 0].call.time
            times_by_step.append(
                times.extend(
                    step.window.call.time if message.is_user_input else reply_time
                    for message in step.new_messages
                )
            )
        return times_by_step

    def _reprice_windows(self, config: Config) -> list[Window]:
        builder = WindowBuilder(Config(prices=config.prices))
        return [
            window.replace(
                pricing=builder.build_window(window.call.replace(labels=Labels())).pricing
            )
            for window in self.recorded
        ]


@memoize_per_trace
def get_replay_input(trace: Iterable[Window]) -> ReplayInput:
    """Return the replay input of `trace`, which is cached for the trace's lifetime."""
    return ReplayInput(trace)
