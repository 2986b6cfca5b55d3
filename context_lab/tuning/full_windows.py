"""Build the windows that a trace would have sent without any compaction."""

from collections.abc import Iterator, Sequence
from typing import Any

from context_lab.config import Config
from context_lab.core import Call, Json, Labels, LinkedSequence, Window
from context_lab.providers import APIS, WindowBuilder
from context_lab.providers.full_history import FullStep


def build_full_windows(steps: Sequence[FullStep], config: Config) -> tuple[Window, ...]:
    """Return the window of each of `steps`, scaled to the provider's reported token counts."""
    builders: dict[str | None, WindowBuilder] = {}
    windows = []
    for step, body in zip(steps, iter_full_requests(steps), strict=True):
        recorded = step.window
        if recorded.agent not in builders:
            builders[recorded.agent] = WindowBuilder(config)
        call = Call(recorded.api, body, outcome="unanswered", labels=Labels(agent=recorded.agent))
        windows.append(builders[recorded.agent].build_window(call, **_get_calibration(recorded)))
    return tuple(windows)


def iter_full_requests(steps: Sequence[FullStep]) -> Iterator[Json]:
    """Yield each step's request with its full history, as a list that the requests share."""
    lists_by_step: list[LinkedSequence[Json]] = []
    for step in steps:
        raw_prefix = [message.raw for message in step.system_prefix]
        if step.parent is not None and _has_prefix(steps[step.parent], raw_prefix):
            inherited = lists_by_step[step.parent]
            raw_messages = inherited[: len(inherited) - step.retracted_count].extend(
                message.raw for message in step.new_messages
            )
        else:
            raw_messages = LinkedSequence[Json]().extend(
                [*raw_prefix, *(message.raw for message in step.body)]
            )
        lists_by_step.append(raw_messages)
        yield step.window.labels.before_body or _replace_message_list(step.window, raw_messages)


def _has_prefix(step: FullStep, raw_prefix: list[Json]) -> bool:
    return [message.raw for message in step.system_prefix] == raw_prefix


def _replace_message_list(window: Window, raw_messages: LinkedSequence[Json]) -> Json:
    """Return the request of `window` with `raw_messages`, and with no chain id."""
    api, body = APIS[window.api], window.call.body
    if api.get_chain_id(body):
        body = {key: value for key, value in body.items() if key not in api.chain_keys}
    return {**body, api.messages_key: raw_messages}


def _get_calibration(window: Window) -> dict[str, Any]:
    """Return the `hidden_tokens` and `ratio` that scale local counts to the reported ones."""
    # A managed client compacted under its calibration at the time, which later usage may revise.
    if assumed := window.labels.extra.get("assumed"):
        return {"hidden_tokens": assumed.get("hidden", 0), "ratio": assumed.get("ratio", 1.0)}
    hidden_tokens, ratio = window.segments.get("unseen", 0), window.ratio
    counted_tokens = sum(window.counted_segments.values())
    if counted_tokens and window.usage.input is not None and window.status != "cut":
        ratio = (window.tokens - hidden_tokens) / counted_tokens
    return {"hidden_tokens": hidden_tokens, "ratio": ratio}
