"""Finds the few items that a score depends on, by recursively removing halves of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import ceil, log2

_MIN_EFFECT_FRACTION = 0.15  # a half with less of its group's effect is not split further


@dataclass(frozen=True, slots=True)
class AblationGroup:
    """Items that are removed together."""

    items: tuple[int, ...]
    effect: float  # the decrease of the score without them
    is_measured: bool = True  # if false, `effect` is the parent's minus the sibling's


def estimate_call_count(item_count: int) -> int:
    """Return enough calls to isolate one cause and to narrow down a second."""
    return min(2 * ceil(log2(max(item_count, 2))) + 4, 2 * item_count + 1)


class AblationSearch:
    """Splits the group with the largest effect until only single items have an effect.

    A group without effect stays removed. That shortens each later call, and finds a fact that
    occurs twice, which removing one item at a time would miss. `groups` always partitions the
    items, so the search can be stopped at any point.
    """

    def __init__(
        self, items: Sequence[int], score: Callable[[frozenset[int]], float], noise: float
    ):
        self.groups = [AblationGroup(tuple(items), 0.0, is_measured=False)] if items else []
        self._score, self._noise = score, noise
        self._pending_groups = set(self.groups)
        self._removed_items: frozenset[int] = frozenset()
        self._reference_score = 0.0

    def find_causes(self, baseline: float) -> None:
        """Run the search. `baseline` is the score with no item removed."""
        self._reference_score = baseline
        while self._pending_groups:
            group = max(
                self._pending_groups,
                key=lambda candidate: (candidate.effect, -len(candidate.items), candidate.items),
            )
            self._pending_groups.remove(group)
            if len(group.items) == 1:
                self._measure_effect(group, group.items)
            else:
                self._split_group(group)

    def _split_group(self, group: AblationGroup) -> None:
        # Remove the later half first: the remainder is a prefix that the model has cached.
        middle = len(group.items) // 2
        if remainder := self._measure_effect(group, group.items[middle:]):
            if self._removed_items.issuperset(group.items[middle:]):
                self._pending_groups.add(remainder)
            else:
                self._measure_effect(remainder, remainder.items, group.effect)

    def _measure_effect(
        self, group: AblationGroup, items: tuple[int, ...], parent_effect: float = 0.0
    ) -> AblationGroup | None:
        """Split `items` off `group`, measure their effect, and return the remaining group."""
        score = self._score(self._removed_items | set(items))
        measured_group = AblationGroup(items, self._reference_score - score)
        threshold = max(self._noise, _MIN_EFFECT_FRACTION * (parent_effect or group.effect))
        if measured_group.effect <= threshold:
            self._removed_items |= set(items)
            self._reference_score = score
        elif len(items) > 1:
            self._pending_groups.add(measured_group)
        other_items = group.items[: len(group.items) - len(items)]
        remaining_effect = max(0.0, group.effect - max(0.0, measured_group.effect))
        remainder = (
            AblationGroup(other_items, remaining_effect, is_measured=False) if other_items else None
        )
        self.groups.remove(group)
        self.groups += [measured_group, remainder] if remainder else [measured_group]
        return remainder
