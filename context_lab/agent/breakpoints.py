"""Conditions on a window that is about to be sent, and breakpoints in user code."""

import inspect
import sysconfig
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from context_lab.capture import add_request_hook, get_current_labels
from context_lab.config import Config
from context_lab.core import LEVELS, Call, Json, Window, get_overflow_level
from context_lab.errors import BadInput
from context_lab.matching.window_matcher import find_preceding_window
from context_lab.providers import WindowBuilder

_COMPACTION_ACTIONS = ("clipped", "summarised", "deduplicated", "hidden", "dropped")
_MAX_RECENT_WINDOWS = 32  # searched for the previous window of a conversation
_CONVERSATION_SEGMENTS = ("history", "tool_calls", "tool_results")


@dataclass(frozen=True)
class Breakpoint:
    """Triggers when any of its conditions is true, or at every call if it has none."""

    level: str | None = None  # the window reaches this level before compaction
    tokens: int | None = None  # the window has at least this many tokens
    tool: str | None = None  # the window has a new result of this tool
    compaction: bool = False  # this step's compaction removed content
    leaves: str | None = None  # this text was just removed from the window
    when: Callable[[Window], Any] | None = None  # this predicate returns true for the window

    def __post_init__(self) -> None:
        if self.level is not None and self.level not in LEVELS:
            raise BadInput(f"There is no level {self.level!r}: use one of {', '.join(LEVELS)}.")
        if not isinstance(self.tokens, int | None):
            raise BadInput(f"tokens must be an integer, not {self.tokens!r}.")
        if self.when is not None and not callable(self.when):
            raise BadInput("when must be a function of the window.")
        if callable(self.tool):
            object.__setattr__(self, "tool", getattr(self.tool, "name", None) or self.tool.__name__)

    def __repr__(self) -> str:
        conditions = {
            name: "…" if name in ("leaves", "when") else repr(condition)
            for name, condition in vars(self).items()
            if condition
        }
        return f"Breakpoint({', '.join(f'{key}={value}' for key, value in conditions.items())})"

    @classmethod
    def parse_arguments(
        cls,
        breakpoints: Iterable[Breakpoint | Callable[[Window], Any]],
        conditions: Mapping[str, Any],
    ) -> list[Breakpoint]:
        """Convert breakpoints, predicates and keyword `conditions` to a list of breakpoints."""
        condition_names = [item.name for item in fields(cls)]
        for name in conditions.keys() - condition_names:
            raise BadInput(
                f"There is no condition {name!r}: use one of {', '.join(condition_names)}."
            )
        parsed = [item if isinstance(item, Breakpoint) else cls(when=item) for item in breakpoints]
        return [*parsed, cls(**conditions)] if conditions else parsed

    def get_trigger_reason(self, window: Window, previous: Window | None = None) -> str | None:
        """Return why the breakpoint triggers on `window`, or None if it does not.

        `previous` is the preceding window of the same conversation.
        """
        return next(self._iter_trigger_reasons(window, previous), None)

    def _iter_trigger_reasons(self, window: Window, previous: Window | None) -> Iterator[str]:
        if self.tool and self.tool in _iter_new_result_tools(window):
            yield f"{self.tool} has returned"
        if self.leaves and _was_text_removed(self.leaves, window, previous):
            yield "the watched text has left the window"
        if self.compaction and _was_compacted(window, previous):
            yield "the window was compacted"
        if self.level and (level := _get_reached_level(window, self.level)):
            yield f"the window reached {level}"
        if self.tokens is not None and window.tokens >= self.tokens:
            yield f"the window has {window.tokens:,} tokens"
        if self.when and self.when(window):
            yield "the condition holds"
        if self == Breakpoint():
            yield "a call is about to be sent"


def _iter_new_result_tools(window: Window) -> Iterator[str | None]:
    """Yield the tool name of each result that follows the last assistant message."""
    for message in reversed(window.messages):
        if message.role == "assistant":
            return
        yield from (block.tool for block in message.blocks if block.kind == "result")


def _get_reached_level(window: Window, threshold: str) -> str | None:
    """Return the level of `window` before compaction if it is at least `threshold`."""
    removed_tokens = sum(change.tokens_before - change.tokens_after for change in window.changes)
    level = get_overflow_level(window.tokens + max(0, removed_tokens), window.budget)
    return level if LEVELS.get(level, -1) >= LEVELS[threshold] else None


def _was_compacted(window: Window, previous: Window | None) -> bool:
    """Use the recorded changes of a managed window, or else compare it with `previous`."""
    if window.labels.settings:
        automatic_changes = (
            change for change in window.changes if change.reason not in ("edit", "users")
        )
        return any(
            change.action in _COMPACTION_ACTIONS and change.segment in _CONVERSATION_SEGMENTS
            for change in automatic_changes
        )
    current_hashes = {block.hash for message in window.messages for block in message.blocks}
    previous_blocks = (
        (block for message in previous.messages for block in message.blocks) if previous else ()
    )
    return any(
        block.segment in _CONVERSATION_SEGMENTS and block.hash not in current_hashes
        for block in previous_blocks
    )


def _was_text_removed(text: str, window: Window, previous: Window | None) -> bool:
    if _window_contains(window, text):
        return False
    if previous and _window_contains(previous, text):
        return True
    # A text that is compacted in the step that adds it is never sent.
    return _json_contains(window.labels.before, text) and not (
        previous and _json_contains(previous.labels.before, text)
    )


def _window_contains(window: Window, text: str) -> bool:
    return any(text in block.text for _, block in window.iter_indexed_blocks())


def _json_contains(value: Any, text: str) -> bool:
    if isinstance(value, dict):
        return any(_json_contains(item, text) for item in value.values())
    if isinstance(value, list):
        return any(_json_contains(item, text) for item in value)
    return isinstance(value, str) and text in value


def break_before_calls(
    breakpoint: Breakpoint | None = None, config: Config | None = None
) -> Callable[[], None]:
    """Stop in IPython's debugger before any model call on which `breakpoint` triggers.

    Returns a function that removes the breakpoint.
    """
    recent_windows: deque[Window] = deque(maxlen=_MAX_RECENT_WINDOWS)

    def check_request(api: str, body: Json) -> None:
        if (labels := get_current_labels()).side:
            return
        window = WindowBuilder(config).build_window(
            Call(api, body, outcome="unanswered", labels=labels)
        )
        previous = find_preceding_window(window, recent_windows)
        recent_windows.append(window)
        if reason := (breakpoint or Breakpoint()).get_trigger_reason(window, previous):
            _enter_debugger(window, previous, reason)

    return add_request_hook(check_request)


def _enter_debugger(window: Window, previous: Window | None, reason: str) -> None:
    from IPython.core.debugger import Pdb

    library_paths = (
        *map(sysconfig.get_path, ("stdlib", "purelib")),
        str(Path(__file__).parents[1]),
    )
    current_frame = inspect.currentframe()

    class UserCodeDebugger(Pdb):
        def _hidden_predicate(self, frame: Any) -> bool:  # so that `up` goes to the user's code
            return frame is not current_frame and frame.f_code.co_filename.startswith(library_paths)

    print(f"Stopped before a model call, as {reason}: {window!r}")
    print("`window` and `previous` are defined; `up` goes to your code, `c` sends, `q` does not.")
    debugger: Any = UserCodeDebugger()
    debugger.reset()
    debugger.interaction(current_frame, None)
    if debugger.quitting:
        raise KeyboardInterrupt  # an SDK would catch an Exception and retry the call
