"""Drop, rewrite, pin and move the blocks of a window."""

from context_lab.agent.edits.editor import REMOVED_TEXT, WindowEditor
from context_lab.agent.edits.locations import (
    BlockLocation,
    Target,
    find_blocks,
    find_call_pair,
    find_single_block,
    find_span,
    list_spans,
    locate_blocks,
)
from context_lab.agent.edits.replacement import replace_block_texts
from context_lab.agent.edits.request_fields import move_tool, parse_json_object
from context_lab.core import Window
from context_lab.core.turns import is_tool_result
from context_lab.errors import BadInput

_READ_ONLY_KINDS = ("reasoning", "other", "format", "framing")


def drop(window: Window, *targets: Target, reason: str = "edit") -> Window:
    """Remove blocks. A call is removed with its result; a result alone leaves a placeholder."""
    locations = locate_blocks(window)
    selected = [match for target in targets for match in find_blocks(window, target, locations)]
    texts = {location.position: _get_placeholder(window, location) for location in selected}
    span_by_index = {index: span for span in list_spans(window.messages) for index in span}
    for location in selected:
        if location.block.kind == "call" and location.message_index is not None:
            pair = find_call_pair(window, location.block, span_by_index[location.message_index])
            texts |= {member.position: None for member in pair}
    return replace_block_texts(window, texts, reason)


def rewrite(window: Window, target: Target, text: str, *, reason: str = "edit") -> Window:
    """Replace the text of a block. For a call that is its arguments, and for a tool its schema."""
    location = find_single_block(window, target)
    block = location.block
    if not isinstance(text, str) or not text.strip():
        raise BadInput("text must be a non-empty string. To remove the block, drop it.")
    if block.kind in _READ_ONLY_KINDS:
        raise BadInput(f"Providers reject a modified {block.kind} block: drop it instead.")
    if block.kind in ("tool", "call") and block.text.startswith("{"):
        parse_json_object(text)
    return replace_block_texts(window, {location.position: text}, reason)


def pin(window: Window, target: Target, *, reason: str = "pinned") -> Window:
    """Add a block's text to the window's `pinned` setting, so that compaction retains it."""
    editor = WindowEditor(window, reason)
    for location in find_blocks(window, target):
        text = target if isinstance(target, str) else location.block.text
        pinned = editor.settings.get("pinned", ())
        if text.strip() and text not in pinned:
            editor.settings["pinned"] = [*pinned, text]
        editor.record_change("kept", location.block, location.block)
    return editor.build_window()


def move(window: Window, target: Target, to: Target, *, reason: str = "edit") -> Window:
    """Move a block's message to the position of the block `to`, with its whole tool round."""
    location = find_single_block(window, target)
    destination = find_single_block(window, to)
    editor = WindowEditor(window, reason)
    if location.message_index is None:
        move_tool(editor, location, destination)
        return editor.build_window()
    span = find_span(window.messages, location.message_index)
    moved_messages = editor.messages[span.start : span.stop]
    del editor.messages[span.start : span.stop]
    insert_index = min(_get_insert_index(window, span, destination), len(editor.messages))
    editor.insert_messages(insert_index, moved_messages)
    if editor.messages[-1].role == "assistant" and window.messages[-1].role != "assistant":
        raise BadInput("The window would end with an assistant message, with nothing to answer.")
    for message in moved_messages:
        for block in message.blocks:
            editor.record_change("moved", block, block)
    return editor.build_window()


def _get_insert_index(window: Window, moved_span: range, destination: BlockLocation) -> int:
    """Return the new index of `moved_span`, in the message list from which it was removed."""
    if destination.message_index is None:
        return window.header_index
    span = find_span(window.messages, destination.message_index)
    return span.stop - len(moved_span) if span.start > moved_span.start else span.start


def _get_placeholder(window: Window, location: BlockLocation) -> str | None:
    """Return the text that replaces a dropped block, or None if none is needed.

    A call needs a result, and a request needs a last message to answer.
    """
    block, messages = location.block, window.messages
    if block.call_id and is_tool_result(block):
        return REMOVED_TEXT
    is_last_block = (
        location.message_index == len(messages) - 1
        and location.block_index == len(messages[-1].blocks) - 1
    )
    return REMOVED_TEXT if is_last_block and block.role != "assistant" else None
