"""Converts a draft to the window that is sent, and to the changes that explain it."""

from collections.abc import Iterator, Sequence

from context_lab.assembly.draft import Addition, AdditionPosition, AssemblyDraft, build_change
from context_lab.assembly.steps.instructions import SystemPrefix, count_system_prefix
from context_lab.core import EMPTY_HISTORY, Change, Window
from context_lab.core.turns import is_tool_result
from context_lab.providers.window_builder import replace_messages


class DraftRenderer:
    """Builds windows from parsed messages. Each shares its prefix with that of the last step."""

    def __init__(self) -> None:
        self._retained_history = self._final_history = EMPTY_HISTORY

    def render_retained(self, draft: AssemblyDraft, prefix: SystemPrefix | None) -> Window:
        """Return the window of the retained messages, with the instructions of `prefix`."""
        window, messages = draft.window, list(draft.retained.values())
        if prefix and prefix.changes:
            window = window.replace(
                call=window.call.replace(request={**window.call.body, **prefix.request_fields}),
                header_blocks=prefix.window.header_blocks,
                header_index=prefix.window.header_index,
            )
            messages[: prefix.message_count] = prefix.window.messages
        elif not draft.edits:
            return window
        self._retained_history = self._retained_history.rebuild(messages)
        return replace_messages(window, self._retained_history)

    def insert_additions(self, window: Window, additions: Sequence[Addition]) -> Window:
        """Return `window` with each of `additions` at its position."""
        if not additions:
            return window
        messages = list(window.messages)
        for position, index in _get_insertion_indexes(window).items():
            messages[index:index] = [
                addition.message for addition in additions if addition.position == position
            ]
        self._final_history = self._final_history.rebuild(messages)
        return replace_messages(window, self._final_history)


def _get_insertion_indexes(window: Window) -> dict[AdditionPosition, int]:
    """Return the index of each position, highest first.

    The input remains the last message at its first step, and no call is separated from its result.
    """
    messages, input_index = window.messages, window.input_index
    turn_index = end_index = len(messages)
    if input_index is not None and not any(map(is_tool_result, messages[input_index].blocks)):
        turn_index = input_index
    # After a user message, a provider discards the turn's reasoning and continues no prefill.
    has_reasoning = any(
        block.kind == "reasoning" for message in messages[turn_index:] for block in message.blocks
    )
    if has_reasoning or turn_index == end_index - 1 or messages[-1].role == "assistant":
        end_index = turn_index
    return {"last": end_index, "turn": turn_index, "front": count_system_prefix(window)}


def list_new_changes(
    draft: AssemblyDraft, previous: AssemblyDraft | None, prefix: SystemPrefix | None
) -> list[Change]:
    """Return the changes of `prefix`, the edits that `previous` lacks, and the additions."""
    changes = list(prefix.changes) if prefix else []
    new_indexes = [
        index
        for index, edit in draft.edits.items()
        if previous is None
        or previous.edits.get(index) != edit
        or previous.messages[index].hash != draft.messages[index].hash
    ]
    for index in sorted(new_indexes):
        changes += _iter_edit_changes(draft, index)
    changes += [
        build_change("added", addition.reason, None, block, addition.note)
        for addition in draft.additions
        for block in addition.message.blocks
    ]
    return changes


def _iter_edit_changes(draft: AssemblyDraft, index: int) -> Iterator[Change]:
    """Yield a Change for each block of the message at `index` that was replaced or dropped."""
    edit, old_blocks = draft.edits[index], draft.messages[index].blocks
    new_blocks = draft.retained[index].blocks if index in draft.retained else ()
    replacements = (block for block in new_blocks if block not in old_blocks)
    for block in old_blocks:
        if block not in new_blocks:
            replacement = next(replacements, None)
            action = edit.action if replacement else "dropped"
            yield build_change(action, edit.reason, block, replacement, edit.note)
