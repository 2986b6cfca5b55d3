"""Replace or remove block texts, and keep the resulting request valid for its API."""

from collections.abc import Iterable

from context_lab.agent.edits.editor import REMOVED_TEXT, TextReplacements, WindowEditor
from context_lab.agent.edits.locations import list_spans
from context_lab.agent.edits.request_fields import edit_header_blocks
from context_lab.core import Action, Message, Window


def replace_block_texts(window: Window, texts: TextReplacements, reason: str) -> Window:
    """Return `window` with the replacements and removals in `texts` applied."""
    editor = WindowEditor(window, reason)
    edited_indexes = {message_index for message_index, _ in texts}
    if None in edited_indexes:
        edit_header_blocks(editor, texts)
    originals, editor.messages = editor.messages, []
    for span in list_spans(originals):
        if edited_indexes.isdisjoint(span):
            editor.messages += originals[span.start : span.stop]
            continue
        edited = (
            _edit_message(editor, index, texts) if index in edited_indexes else originals[index]
            for index in span
        )
        editor.messages += _repair_reasoning(editor, list(filter(None, edited)), span)
    if edited_indexes != {None} and _lost_last_input(originals, editor.messages):
        editor.messages.append(editor.builder.create_message("user", REMOVED_TEXT))
    return editor.build_window()


def _lost_last_input(originals: list[Message], edited: list[Message]) -> bool:
    """Return whether `originals` ended with a message to answer, and `edited` does not."""
    if not originals or originals[-1].role == "assistant":
        return False
    roles = (message.role for message in reversed(edited) if message.role != "system")
    return next(roles, None) in (None, "assistant")


def _edit_message(
    editor: WindowEditor, message_index: int, texts: TextReplacements
) -> Message | None:
    """Return the edited message, or None if all its blocks are removed."""
    original = editor.window.messages[message_index]
    if not (retained := editor.apply_replacements(message_index, original.blocks, texts)):
        return None
    edited = editor.builder.rewrite_message(original, retained)
    original_hashes = {block.hash for block in original.blocks}
    new_blocks = (block for block in edited.blocks if block.hash not in original_hashes)
    for block_index, block in enumerate(original.blocks):
        if (text := texts.get((message_index, block_index))) and text != block.text:
            action: Action = "dropped" if text == REMOVED_TEXT else "rewritten"
            editor.record_change(action, block, next(new_blocks, None))
    return edited


def _repair_reasoning(editor: WindowEditor, messages: list[Message], span: range) -> list[Message]:
    """Return the edited `messages` of `span` in a form that the API accepts.

    Reasoning with no output after it is dropped, and output is detached from dropped reasoning.
    """
    replies = [message for message in messages if message.role == "assistant"]
    while replies and all(block.kind == "reasoning" for block in replies[-1].blocks):
        for block in replies[-1].blocks:
            editor.record_change("dropped", block, None)
        messages.remove(replies.pop())
    originals = editor.window.messages[span.start : span.stop]
    if _count_reasoning_blocks(replies) == _count_reasoning_blocks(originals):
        return messages
    if replies and span.stop == len(editor.window.messages):
        editor.fields = editor.api.allow_missing_reasoning(editor.fields)
    return [
        message if _count_reasoning_blocks([message]) else editor.detach_from_reasoning(message)
        for message in messages
    ]


def _count_reasoning_blocks(messages: Iterable[Message]) -> int:
    return sum(block.kind == "reasoning" for message in messages for block in message.blocks)
