"""Match each block of one window with the block that it became in another."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence

from context_lab.core import Block, Change

AFFIX_LENGTH = 24  # characters at either end of a text that identify it after an edit

# Returns the key on which blocks are matched, or None if the block has no such key.
type KeyFunction = Callable[[Block], Hashable | None]


def match_blocks(
    old_blocks: Sequence[Block], new_blocks: Sequence[Block], changes: Sequence[Change]
) -> dict[int, int]:
    """Map the index of each surviving block of `old_blocks` to its index in `new_blocks`."""
    replacement_hashes = {
        change.before: change.after for change in changes if change.before and change.after
    }
    # The keys of the old and of the new blocks, from the most to the least reliable.
    key_functions: list[tuple[KeyFunction, KeyFunction]] = [
        (_get_hash_and_call_id, _get_hash_and_call_id),
        (_get_hash, _get_hash),
        (lambda block: replacement_hashes.get(block.hash), _get_hash),
        (_get_call_key, _get_call_key),
        (_get_prefix_key, _get_prefix_key),
        (_get_suffix_key, _get_suffix_key),
        (_get_header_key, _get_header_key),
    ]
    # Among equal blocks, growth adds the newest and compaction removes the oldest.
    has_grown = len(new_blocks) >= len(old_blocks)
    old_indexes = range(len(old_blocks)) if has_grown else range(len(old_blocks))[::-1]
    matches: dict[int, int] = {}
    for get_old_key, get_new_key in key_functions:
        matched_indexes = set(matches.values())
        indexes_by_key: dict[Hashable, deque[int]] = defaultdict(deque)
        for new_index, block in enumerate(new_blocks):
            if new_index not in matched_indexes and (key := get_new_key(block)):
                indexes_by_key[key].append(new_index)
        for old_index in old_indexes:
            if old_index in matches:
                continue
            if candidates := indexes_by_key.get(get_old_key(old_blocks[old_index])):
                matches[old_index] = candidates.popleft() if has_grown else candidates.pop()
    return matches


def _get_hash(block: Block) -> Hashable:
    return block.hash


def _get_hash_and_call_id(block: Block) -> Hashable:
    return block.hash, block.call_id


def _get_call_key(block: Block) -> Hashable | None:
    return (block.kind, block.call_id) if block.call_id else None


def _get_prefix_key(block: Block) -> Hashable | None:
    return (block.role, block.kind, block.text[:AFFIX_LENGTH]) if _has_affixes(block) else None


def _get_suffix_key(block: Block) -> Hashable | None:
    return (block.role, block.kind, block.text[-AFFIX_LENGTH:]) if _has_affixes(block) else None


def _has_affixes(block: Block) -> bool:
    return len(block.text) > AFFIX_LENGTH and not block.call_id


def _get_header_key(block: Block) -> Hashable | None:
    return (block.kind, block.tool) if block.segment in ("instructions", "tools") else None
