"""Finds the blocks that an edit targets, and the messages that must stay together."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from context_lab.core import Block, Message, Window
from context_lab.core.turns import continues_round
from context_lab.errors import BadInput, NotFound

Target = int | Block | str  # an index into `window.blocks`, a block, or a text that it contains
type BlockPosition = tuple[int | None, int]  # message index (None for the header), block index


@dataclass(frozen=True, slots=True)
class BlockLocation:
    """A block and its position. `message_index` is None for a header block."""

    message_index: int | None
    block_index: int
    block: Block

    @property
    def position(self) -> BlockPosition:
        return self.message_index, self.block_index


def locate_blocks(window: Window) -> list[BlockLocation]:
    """Return the location of each of `window.blocks` that is part of the request."""
    groups: list[tuple[int | None, Sequence[Block]]] = [
        (message_index, message.blocks) for message_index, message in enumerate(window.messages)
    ]
    groups.insert(window.header_index, (None, window.header_blocks))
    return [
        BlockLocation(message_index, block_index, block)
        for message_index, blocks in groups
        for block_index, block in enumerate(blocks)
    ]


def find_blocks(
    window: Window, target: Target, locations: Sequence[BlockLocation] = ()
) -> list[BlockLocation]:
    """Return the locations of `target`: an index, a block, or a text that blocks contain.

    `locations` is the result of `locate_blocks(window)`, if the caller already has it.
    """
    locations = locations or locate_blocks(window)
    if isinstance(target, Block):
        matches = _find_equal_block(window, target, locations)
    elif isinstance(target, str):
        matches = [location for location in locations if target and target in location.block.text]
    else:
        matches = [_get_location_at(window, target, locations)]
    if not matches:
        raise NotFound(f"No block of this window is or contains {target!r:.80}.")
    return matches


def find_single_block(window: Window, target: Target) -> BlockLocation:
    """Return the location of `target`. Raises BadInput if several blocks match."""
    matches = find_blocks(window, target)
    if len(matches) > 1:
        indexes = [index for index, block in enumerate(window.blocks) if str(target) in block.text]
        listing = ", ".join(map(str, indexes[:10]))
        raise BadInput(f"Blocks {listing} all contain {target!r:.80}: pass an index.")
    return matches[0]


def _find_equal_block(
    window: Window, target: Block, locations: Sequence[BlockLocation]
) -> list[BlockLocation]:
    """Return at most one location: by identity, else by hash and call id, else by hash."""
    for index, block in enumerate(window.blocks):
        if block is target:
            return [_get_location_at(window, index, locations)]
    same_hash = [location for location in locations if location.block.hash == target.hash]
    same_call = [location for location in same_hash if location.block.call_id == target.call_id]
    return (same_call or same_hash)[:1]


def _get_location_at(
    window: Window, index: int, locations: Sequence[BlockLocation]
) -> BlockLocation:
    block_count = len(window.blocks)
    if not hasattr(index, "__index__"):
        raise BadInput(f"A target must be an index, a text or a block, not {index!r:.80}.")
    if not -block_count <= index < block_count:
        raise NotFound(f"The window has no block {index}: its blocks are 0 to {block_count - 1}.")
    unseen_count = block_count - len(locations)
    if (visible_index := index % block_count - unseen_count) < 0:
        raise BadInput("Block 0 represents tokens that are not in the request: it has no text.")
    return locations[visible_index]


def find_call_pair(window: Window, block: Block, span: range) -> Iterator[BlockLocation]:
    """Yield the call and the result with the id of `block`.

    Only `span` is searched, because some servers reuse ids.
    """
    for message_index in span:
        for block_index, other in enumerate(window.messages[message_index].blocks):
            if other.call_id == block.call_id and (other.call_id or other.tool == block.tool):
                yield BlockLocation(message_index, block_index, other)


def list_spans(messages: Sequence[Message]) -> list[range]:
    """Return the index ranges that move as a unit: a reply with its results, or one message.

    Assistant messages that have only text and precede the rest of a round are independent of it.
    """
    starts = [0] if messages else []
    is_text_only = True  # the current span so far
    for index, (previous, message) in enumerate(pairwise(messages), 1):
        is_text_only &= all(block.kind == "text" for block in previous.blocks)
        if not continues_round(previous, message) or (is_text_only and message.role == "assistant"):
            starts.append(index)
            is_text_only = True
    return [range(start, end) for start, end in pairwise([*starts, len(messages)])]


def find_span(messages: Sequence[Message], index: int) -> range:
    """Return the span of `list_spans` that contains the message at `index`."""
    return next(span for span in list_spans(messages) if index in span)
