"""Find the step whose compaction removed a needed fact."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence

from context_lab.core import Block, History, Window
from context_lab.providers.full_history import (
    find_parent_index,
    has_same_content,
    is_continuation,
    iter_blocks,
)
from context_lab.scoring.block_index import ValueIndex
from context_lab.scoring.required_facts import NeededFact
from context_lab.scoring.values import normalize_text


class RemovalIndex:
    """The blocks that each step of `windows` removed, searchable for any of `facts`."""

    def __init__(self, windows: Sequence[Window], facts: Iterable[NeededFact]) -> None:
        self._value_index = ValueIndex(str(fact.text) for fact in facts if fact.kind == "value")
        self._removals: list[tuple[int, Block]] = []  # with their step, ascending
        self._steps_by_hash: dict[str, list[int]] = defaultdict(list)
        for step, window in enumerate(windows):
            parent = find_parent_index(windows, step)
            if parent is None or is_continuation(window.messages, windows[parent].messages):
                continue
            for block in _find_removed_blocks(windows[parent].messages, window.messages):
                self._removals.append((step, block))
                self._steps_by_hash[block.hash].append(step)
        self._value_index.add_blocks(block for _, block in self._removals)

    def find_removal_step(self, fact: NeededFact, max_step: int) -> int:
        """Return the last step up to `max_step` that removed `fact`, or else `max_step`."""
        if fact.kind == "value":
            return self._find_value_removal_step(fact, max_step)
        end = bisect_right(self._removals, max_step, key=lambda removal: removal[0])
        for index in reversed(range(end)):
            step, block = self._removals[index]
            if fact.is_contained_in(block, normalize_text(block.text)):
                return step
        return max_step

    def _find_value_removal_step(self, fact: NeededFact, max_step: int) -> int:
        last_step = -1
        for block, text in self._value_index.iter_candidates(str(fact.text)):
            steps = self._steps_by_hash[block.hash]
            count = bisect_right(steps, max_step)
            if count and steps[count - 1] > last_step and fact.is_contained_in(block, text):
                last_step = steps[count - 1]
        return max_step if last_step < 0 else last_step


def _find_removed_blocks(before: History, after: History) -> list[Block]:
    shared_count = after.common_prefix(before, has_same_content)
    retained_hashes = {block.hash for block in iter_blocks(after[shared_count:])}
    return [
        block for block in iter_blocks(before[shared_count:]) if block.hash not in retained_hashes
    ]
