"""Restore a block that compaction or an edit removed, by copying it from an earlier step."""

from collections.abc import Iterator, Sequence

from context_lab.agent.edits.editor import WindowEditor
from context_lab.agent.edits.locations import (
    BlockLocation,
    find_call_pair,
    find_span,
    locate_blocks,
)
from context_lab.agent.edits.replacement import replace_block_texts
from context_lab.agent.edits.request_fields import restore_header_block
from context_lab.core import Block, Message, Trace, Window
from context_lab.core.history import EMPTY_HISTORY
from context_lab.errors import BadInput, NotFound
from context_lab.providers import measure


def restore(
    window: Window, target: Block | str, source: Window | Trace, *, reason: str = "edit"
) -> Window:
    """Return `window` with the block `target`, or one containing that text, copied from `source`.

    If `window` has a shortened version of the block, its text is replaced. Otherwise the block is
    inserted at its original position, a tool result together with its call. `reason` is recorded in
    the window's changes.
    """
    source_window, original = _find_source_block(window, target, source)
    for location in reversed(locate_blocks(window)):
        if _is_compacted_form(location, original):
            return replace_block_texts(window, {location.position: original.block.text}, reason)
    editor = WindowEditor(window, reason)
    if original.message_index is None:
        restore_header_block(editor, source_window, original)
        editor.record_change("added", None, original.block)
        return editor.build_window()
    span = find_span(source_window.messages, original.message_index)
    restored_messages = list(_extract_messages(editor, source_window, original, span))
    insert_index = _find_insert_index(window, source_window.messages[: span.start])
    editor.insert_messages(insert_index, restored_messages)
    for message in restored_messages:
        for block in message.blocks:
            editor.record_change("added", None, block)
    return editor.build_window()


def _is_compacted_form(location: BlockLocation, original: BlockLocation) -> bool:
    """Return whether the block at `location` is a shortened version of `original`."""
    current_block, original_block = location.block, original.block
    if original.message_index is None:
        return (
            location.message_index is None
            and bool(original_block.path)
            and current_block.path == original_block.path
        )
    is_same_call = (
        current_block.call_id == original_block.call_id
        and current_block.tool == original_block.tool
    )
    return (
        bool(original_block.call_id) and is_same_call and current_block.kind == original_block.kind
    )


def _find_source_block(
    window: Window, target: Block | str, source: Window | Trace
) -> tuple[Window, BlockLocation]:
    """Return the first window that has `target` in its uncompacted form, and its location."""
    current_blocks = [block for _, block in window.iter_indexed_blocks()]
    current_hashes = {block.hash for block in current_blocks}
    # Successive windows share a prefix of messages, which is searched only once.
    searched_messages = EMPTY_HISTORY
    for candidate in _iter_source_windows(window, source):
        start = candidate.messages.common_prefix(searched_messages)
        searched_messages = candidate.messages
        for location in _iter_locations(candidate, start):
            if location.block.hash not in current_hashes and _is_target(location.block, target):
                return candidate, location
    if any(_is_target(block, target) for block in current_blocks):
        raise BadInput(f"The window already has {target!r:.80}: there is nothing to restore.")
    raise NotFound(f"No earlier block is or contains {target!r:.80}.")


def _iter_source_windows(window: Window, source: Window | Trace) -> Iterator[Window]:
    """Yield the windows in which to search for a removed block.

    First come the sent windows up to `window`, oldest first, and then their requests before
    compaction, latest first.
    """
    steps = [source] if isinstance(source, Window) else list(source)
    if isinstance(source, Trace) and window.trace == source.id and window.step is not None:
        steps = [*steps[: window.step], window]
    yield from steps
    for step in reversed(steps):
        if step.labels.before_body:
            yield measure(step.labels.before_body, step.api)


def _iter_locations(window: Window, start: int) -> Iterator[BlockLocation]:
    """Yield the header blocks, then the blocks of the messages from index `start`."""
    for block_index, block in enumerate(window.header_blocks):
        yield BlockLocation(None, block_index, block)
    for message_index, message in enumerate(window.messages[start:], start):
        for block_index, block in enumerate(message.blocks):
            yield BlockLocation(message_index, block_index, block)


def _is_target(block: Block, target: Block | str) -> bool:
    return block.hash == target.hash if isinstance(target, Block) else target in block.text


def _extract_messages(
    editor: WindowEditor, source: Window, original: BlockLocation, span: range
) -> Iterator[Message]:
    """Yield the messages of `span`, reduced to `original` and its paired call or result."""
    if original.block.kind == "reasoning":
        raise BadInput("Reasoning cannot be restored without its message: restore that instead.")
    pair = find_call_pair(source, original.block, span) if original.block.call_id else [original]
    required_positions = {location.position for location in pair}
    for message_index in span:
        message = source.messages[message_index]
        blocks = [
            block
            for block_index, block in enumerate(message.blocks)
            if (message_index, block_index) in required_positions
        ]
        if len(blocks) == len(message.blocks):
            yield editor.detach_from_reasoning(message)
        elif blocks:
            yield editor.builder.rewrite_message(message, blocks)


def _find_insert_index(window: Window, predecessors: Sequence[Message]) -> int:
    """Return the index in `window.messages` at which to insert the restored messages.

    `predecessors` are the messages that preceded them in the source window. The index follows the
    last of those that `window` still has, and never separates a call from its result.
    """
    messages = window.messages
    start = next((index for index, message in enumerate(messages) if message.role != "system"), 0)
    predecessor_hashes = {message.hash for message in predecessors}
    remaining_hashes = (message.hash for message in predecessors)  # `in` advances it, keeping order
    insert_index = start
    for index, message in enumerate(messages[start:], start):
        if message.hash in predecessor_hashes and message.hash in remaining_hashes:
            insert_index = index + 1
    if insert_index > start:
        insert_index = find_span(messages, insert_index - 1).stop
    if window.input_index == len(messages) - 1:  # the current input stays last
        return min(insert_index, window.input_index)
    return insert_index
