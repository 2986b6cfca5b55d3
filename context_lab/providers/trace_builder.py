"""Build a trace from the calls of a conversation."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from context_lab.config import Config
from context_lab.core import Call, Trace, Window
from context_lab.providers.calibration import Calibration
from context_lab.providers.chains import ResponseChains
from context_lab.providers.message_parser import MessageParser, parse_message
from context_lab.providers.prompt_cache import CachePlanner, PromptCache
from context_lab.providers.window_builder import WindowBuilder


def build_trace(
    calls: Iterable[Call], config: Config | None = None, *, id: str = "", name: str | None = None
) -> Trace:
    """Number `calls` as steps. A failed call that is sent again is an attempt of one step."""
    builder = TraceBuilder(config, id)
    for call in calls:
        builder.add_call(call)
    return builder.get_trace(name)


class TraceBuilder:
    """Builds a trace incrementally, parsing only the new messages of each call."""

    def __init__(
        self, config: Config | None = None, id: str = "", *, parser: MessageParser = parse_message
    ) -> None:
        self.id = id
        self.steps: list[Window] = []  # before calibration
        self.side_calls: list[Window] = []
        chains = ResponseChains()
        # Agents that alternate in one trace each have their own message list.
        self._window_builders: dict[Any, WindowBuilder] = defaultdict(
            lambda: WindowBuilder(config, chains=chains, parser=parser)
        )
        self._calibrations: dict[Any, Calibration] = defaultdict(Calibration)
        # Keyed by the end index and the hash of the reply.
        self._steps_by_reply_end: dict[tuple[int, str], int] = {}
        self._plans, self._cache = CachePlanner(), PromptCache()
        self._simulated_step_count = 0
        self._provider_edit_hashes: set[str | None] = set()
        self._calibrated_windows: dict[Window, Window] = {}  # by the window before calibration

    def add_call(self, call: Call) -> Window:
        window_builder = self._window_builders[call.labels.side, call.labels.agent]
        if call.labels.side:
            self.side_calls.append(
                window_builder.build_window(call, trace=self.id, parent=self._get_last_step())
            )
            return self.side_calls[-1]
        attempts: tuple[Call, ...] = ()
        if self.steps and _is_retry(call, self.steps[-1].call):
            failed = self.steps.pop()
            attempts = (*failed.attempts, failed.call)
        step = len(self.steps)
        window = window_builder.build_window(
            call, trace=self.id, step=step, parent=self._get_last_step(), attempts=attempts
        )
        if (parent := self._find_parent_step(window)) != window.parent:
            window = window.replace(parent=parent)
        window = self._estimate_missing_cost(self._keep_new_provider_changes(window))
        self.steps.append(window)
        if window.reply:
            reply_end = len(window.messages) + len(window.reply)
            self._steps_by_reply_end[reply_end, window.reply[-1].hash] = step
        self._calibrations[window.agent, window.model].add_window(window)
        return window

    def get_trace(self, name: str | None = None) -> Trace:
        """Return the steps so far, scaled by the ratio that is calibrated on all of them."""
        hidden_tokens: dict[Any, int] = {}
        steps = []
        for window in self.steps:
            key = window.agent, window.model
            ratio = self._calibrations[key].ratio
            unseen = hidden_tokens.get(key, 0) if window.usage.input is None else 0
            if unseen or ratio != 1:
                window = self._apply_calibration(window, ratio, unseen)
            if window.usage.input is not None:
                hidden_tokens[key] = window.count_unseen_tokens(
                    round(sum(window.counted_segments.values()) * ratio)
                )
            steps.append(window)
        forked_from = steps[0].labels.forked_from if steps else None
        return Trace(self.id, tuple(steps), name, tuple(self.side_calls), forked_from)

    def _apply_calibration(self, window: Window, ratio: float, hidden_tokens: int) -> Window:
        """Return `window` with `ratio` and `hidden_tokens` applied.

        Equal arguments return the same object, so callers can detect unchanged steps by identity.
        """
        result = self._calibrated_windows.get(window)
        if result is None or (result.ratio, result.hidden_tokens) != (ratio, hidden_tokens):
            result = window.replace(ratio=ratio, hidden_tokens=hidden_tokens)
            self._calibrated_windows[window] = result
        return result

    def _get_last_step(self) -> int | None:
        return len(self.steps) - 1 if self.steps else None

    def _find_parent_step(self, window: Window) -> int | None:
        """Return the step whose reply `window` continues; an earlier one if a cell was rerun."""
        node = window.messages
        while node and node[-1].role != "assistant":
            node = node.parent
        if node:
            last_reply = self.steps[-1].reply if self.steps else ()
            if last_reply and last_reply[-1].hash == node[-1].hash:
                return self._get_last_step()
            return self._steps_by_reply_end.get((len(node), node[-1].hash), self._get_last_step())
        first = self.steps[0].messages if self.steps else ()
        repeats_first_step = len(first) == len(window.messages) and all(
            old.hash == new.hash for old, new in zip(first, window.messages, strict=True)
        )
        return None if repeats_first_step else self._get_last_step()

    def _estimate_missing_cost(self, window: Window) -> Window:
        """Price a call that reported no usage, from local counts and the cache rules."""
        if window.cost is not None or window.pricing is None:
            return window
        if window.call.outcome == "unanswered":
            return window.replace(cost=0.0)
        for earlier in self.steps[self._simulated_step_count :]:  # the cache is simulated on demand
            if earlier.call.outcome != "error":
                self._cache.simulate_request(earlier, self._plans.build_plan(earlier))
        self._simulated_step_count = len(self.steps) + 1
        calibration = self._calibrations[window.agent, window.model]
        sent = window
        if calibration.hidden_tokens or calibration.ratio != 1:
            sent = window.replace(hidden_tokens=calibration.hidden_tokens, ratio=calibration.ratio)
        cache_usage = self._cache.simulate_request(sent, self._plans.build_plan(sent))
        output = window.usage.output or sum(message.tokens for message in window.reply)
        rates = window.pricing.get_rates(cache_usage.tokens)
        return window.replace(cost=cache_usage.compute_cost(rates) + output * rates.output / 1e6)

    def _keep_new_provider_changes(self, window: Window) -> Window:
        """Return `window` without the provider changes that the previous edited step also had.

        The provider clears the same blocks at every step, but only the first time is a change.
        """
        if not window.removed_tokens:
            return window
        new_changes = tuple(
            change
            for change in window.provider_changes
            if change.before not in self._provider_edit_hashes
        )
        self._provider_edit_hashes = {change.before for change in window.provider_changes}
        return window.replace(provider_changes=new_changes)


def _is_retry(call: Call, last: Call) -> bool:
    return last.outcome == "error" and last.body == call.body
