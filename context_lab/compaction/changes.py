"""Report what a compaction did to each block, and which setting caused it."""

from collections import Counter
from collections.abc import Iterator, Sequence

from context_lab.compaction.items import BlockEdit, ChangeCause, HistoryItem, ItemSequence
from context_lab.core import Block, Change


def list_changes(old: ItemSequence, new: ItemSequence, strategy: str) -> tuple[Change, ...]:
    """Return the changes from the window of `old` to that of `new`, in message order."""
    if old is new:
        return ()
    shared_count = old.common_prefix(new)
    old_items, new_items = old[shared_count:], new[shared_count:]
    new_by_origin = {item.origin: item for item in new_items if item.origin is not None}
    removed, added = _find_unmatched(old_items, new_items), _find_unmatched(new_items, old_items)
    placeholders = [item for item in new if item.replaced_range] if removed else []
    dropped = ChangeCause("dropped", "strategy", strategy)
    changes: list[Change] = []
    for item in old_items:
        if item in removed:
            index = item.replaced_range.start if item.origin is None else item.origin
            causes = (other.cause for other in placeholders if index in other.replaced_range)
            cause = next(causes, None) or dropped
            changes += [_build_change(cause, block, None) for block in item.message.blocks]
        elif item.origin is not None:
            changes += _list_block_changes(item, new_by_origin[item.origin])
    for item in new_items:
        if item in added:
            cause = (item.cause or dropped)._replace(action="added")
            changes += [_build_change(cause, None, block) for block in item.message.blocks]
    return tuple(changes)


def _find_unmatched(
    items: Sequence[HistoryItem], others: Sequence[HistoryItem]
) -> set[HistoryItem]:
    """Return the `items` that have no counterpart in `others`."""
    remaining, unmatched = Counter(map(_get_identity, others)), set()
    for item in items:
        if remaining[identity := _get_identity(item)]:
            remaining[identity] -= 1
        else:
            unmatched.add(item)
    return unmatched


def _get_identity(item: HistoryItem) -> int | str:
    """An original message is identified by its index, and a created one by its content."""
    return item.message.hash if item.origin is None else item.origin


def _list_block_changes(old: HistoryItem, new: HistoryItem) -> Iterator[Change]:
    if old.message is new.message:
        return
    edits: dict[int, ChangeCause | BlockEdit] = {edit.position: edit for edit in new.edits}
    default_cause = new.cause or ChangeCause("rewritten", "strategy")
    before, after = old.message.blocks, new.message.blocks
    if len(before) == len(after):
        for position, (old_block, new_block) in enumerate(zip(before, after, strict=True)):
            if old_block.hash != new_block.hash:
                yield _build_change(edits.get(position, default_cause), old_block, new_block)
        return
    cause = next(iter(edits.values()), default_cause)
    common_hashes = {block.hash for block in before} & {block.hash for block in after}
    for block in before:
        if block.hash not in common_hashes:
            yield _build_change(cause._replace(action="dropped"), block, None)
    for block in after:
        if block.hash not in common_hashes:
            yield _build_change(cause._replace(action="added"), None, block)


def _build_change(
    cause: ChangeCause | BlockEdit, before: Block | None, after: Block | None
) -> Change:
    block = before or after
    assert block
    return Change(
        cause.action,
        cause.reason,
        block.segment,
        block.role,
        block.tool,
        before.hash if before else None,
        after.hash if after else None,
        before.tokens if before else 0,
        after.tokens if after else 0,
        cause.note,
    )
