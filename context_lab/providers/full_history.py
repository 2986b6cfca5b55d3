"""Reconstruct a trace's full history, without compaction, from all of its windows."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from context_lab.core import Block, History, LinkedSequence, Message, Window
from context_lab.core.memoization import memoize_per_trace
from context_lab.providers.window_builder import WindowBuilder

_SUMMARY_PATTERN = re.compile(
    r"summar|compact|recap|conversation so far|previous conversation", re.IGNORECASE
)


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class FullStep:
    """A step with the history that it would have had without any compaction.

    Attributes:
        parent: The index of the same agent's step that this one continues.
        system_prefix: The step's own leading system messages, which may change at every step.
        body: The messages after them. It shares its nodes with the body of `parent`.
        new_messages: The end of `body` that the parent step did not have.
        retracted_count: The number of messages at the end of the parent's body that are not here.
    """

    window: Window
    parent: int | None
    system_prefix: Sequence[Message]
    body: LinkedSequence[Message]
    new_messages: tuple[Message, ...]
    retracted_count: int = 0


@memoize_per_trace
def build_full_history(windows: Iterable[Window]) -> tuple[FullStep, ...]:
    """Return each step's full history, with removed content restored and no summaries."""
    windows = tuple(windows)
    builders: dict[str | None, WindowBuilder] = defaultdict(WindowBuilder)
    histories: list[History] = []  # as the caller supplied them, before Context Lab's changes
    steps: list[FullStep] = []
    for index, window in enumerate(windows):
        history = window.messages
        if window.labels.before_body:
            history = build_original_window(window, builders[window.agent]).messages
        histories.append(history)
        system_count = count_system_prefix(history)
        parent = find_parent_index(windows, index)
        if parent is None:
            retracted_count, new_messages = 0, tuple(history[system_count:])
            inherited = LinkedSequence[Message]()
        else:
            retracted_count, new_messages = _find_new_messages(
                histories[parent], windows[parent].reply, history
            )
            parent_body = steps[parent].body
            inherited = parent_body[: len(parent_body) - retracted_count]
        body = inherited.extend(new_messages)
        steps.append(
            FullStep(window, parent, history[:system_count], body, new_messages, retracted_count)
        )
    return tuple(steps)


def build_original_window(window: Window, builder: WindowBuilder) -> Window:
    """Return the window of the request that assembly and compaction turned into `window`."""
    call = window.call.replace(request=window.labels.before_body, response=None)
    return builder.build_window(call)


def find_parent_index(windows: Sequence[Window], index: int) -> int | None:
    """Return the index of the same agent's step that the step at `index` continues."""
    window = windows[index]
    parent = window.parent if window.step == index else index - 1
    if parent is None:
        return None
    candidates = range(parent, -1, -1)
    return next((step for step in candidates if windows[step].agent == window.agent), None)


def iter_blocks(messages: Iterable[Message]) -> Iterator[Block]:
    return (block for message in messages for block in message.blocks)


def has_same_content(first: Message, second: Message) -> bool:
    return first.hash == second.hash


def is_summary_text(text: str) -> bool:
    """Return whether the start of `text` is worded like a summary of earlier messages."""
    # Only the first 240 characters are searched.
    return _SUMMARY_PATTERN.search(text, 0, 240) is not None


def count_system_prefix(history: History) -> int:
    """Return the number of leading system messages, up to any summary in the system role."""
    for index in range(len(history)):
        message = history[index]
        if message.role != "system" or (index > 0 and is_summary_text(message.text[:60])):
            return index
    return len(history)


def is_continuation(later: History, earlier: History) -> bool:
    """Return whether `later` starts with all of `earlier`, ignoring their system prefixes."""
    shared_count = later.common_prefix(earlier, has_same_content)
    if shared_count == len(earlier):
        return True
    later_start, earlier_start = count_system_prefix(later), count_system_prefix(earlier)
    if later_start == earlier_start <= shared_count:
        return False
    earlier_body = earlier[earlier_start:]
    later_body = later[later_start : later_start + len(earlier_body)]
    return len(later_body) == len(earlier_body) and all(
        map(has_same_content, later_body, earlier_body, strict=True)
    )


def _find_new_messages(
    previous: History, previous_reply: tuple[Message, ...], current: History
) -> tuple[int, tuple[Message, ...]]:
    """Return how many trailing messages of `previous` were retracted, and the new messages."""
    body_start = count_system_prefix(current)
    previous_body_length = len(previous) - count_system_prefix(previous)
    if is_continuation(current, previous):
        return 0, tuple(current[body_start + previous_body_length :])
    new_start = _find_last_index(current, previous_reply[0]) if previous_reply else None
    if new_start is None:
        new_start = _find_overlap_end(previous, current)
    if new_start is None:  # the history was replaced, so only the response has the reply
        body = current[body_start:]
        unsummarised = [message for message in body if len(body) == 1 or not _is_summary(message)]
        return 0, (*previous_reply, *unsummarised)
    retracted_count = 0
    if new_start > body_start:
        retracted_count = _count_retracted(previous, last_retained=current[new_start - 1])
    return retracted_count, tuple(current[new_start:])


def _get_match_key(message: Message) -> str:
    """Return a key that identifies `message` even after its tool result was clipped or cleared."""
    block = message.blocks[-1]
    return f"result {block.call_id}" if block.kind == "result" and block.call_id else message.hash


def _find_last_index(history: History, target: Message) -> int | None:
    key = _get_match_key(target)
    for distance, message in enumerate(reversed(history), 1):
        if _get_match_key(message) == key:
            return len(history) - distance
    return None


def _find_overlap_end(previous: History, current: History) -> int | None:
    """Return the index in `current` after the last message of `previous` that it retains.

    Summaries that follow that message are skipped.
    """
    start = count_system_prefix(current)
    indexes = {
        _get_match_key(message): index for index, message in enumerate(current[start:], start)
    }
    for message in reversed(previous[count_system_prefix(previous) :]):
        if (index := indexes.get(_get_match_key(message))) is not None:
            while index + 2 < len(current) and _is_summary(current[index + 1]):
                index += 1
            return index + 1
    return None


def _is_summary(message: Message) -> bool:
    return message.role != "tool" and is_summary_text(message.text)


def _count_retracted(previous: History, last_retained: Message) -> int:
    """Return the number of user or system messages that follow `last_retained` in `previous`.

    The next request no longer has them: a reminder that moves to the end at every step, or an input
    that was edited.
    """
    key = _get_match_key(last_retained)
    for count, message in enumerate(reversed(previous)):
        if _get_match_key(message) == key:
            return count
        if message.role in ("assistant", "tool"):
            break
    return 0
