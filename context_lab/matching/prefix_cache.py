"""Reuse the work that was done for a recent list, for the prefix that a new list shares with it."""

from collections.abc import Callable, Sequence
from itertools import compress, count
from operator import is_not
from typing import Any

from context_lab.core import LinkedSequence

MAX_ENTRIES = 16  # conversations that can alternate without evicting each other
MAX_REPLACED_SUFFIX = 8  # items; a list that differs by more is probably another conversation


class PrefixCache[Result]:
    """The results for the most recent lists, whose items are compared by identity."""

    def __init__(self) -> None:
        self._entries: list[tuple[Sequence[Any], Result]] = []  # most recent first

    def compute_result(
        self, items: Sequence[Any], extend: Callable[[Result | None, int], Result]
    ) -> Result:
        """Return and cache `extend(result, shared_count)` for `items`.

        `result` is that of the cached list with the longest common prefix, which has
        `shared_count` items, or None if no list has one.
        """
        best_index, best_count = 0, 0
        for index, (cached_items, _) in enumerate(self._entries):
            shared_count = _count_identical_prefix(cached_items, items)
            if shared_count > best_count:
                best_index, best_count = index, shared_count
                if shared_count == len(cached_items):
                    break
        if best_count:
            cached_items, cached_result = self._entries[best_index]
            result = extend(cached_result, best_count)
            if len(cached_items) - best_count <= min(MAX_REPLACED_SUFFIX, best_count - 1):
                del self._entries[best_index]
        else:
            result = extend(None, 0)
        immutable_items = items if isinstance(items, LinkedSequence) else tuple(items)
        self._entries = [(immutable_items, result), *self._entries[: MAX_ENTRIES - 1]]
        return result


def _count_identical_prefix(first: Sequence[Any], second: Sequence[Any]) -> int:
    if isinstance(first, LinkedSequence):
        return first.common_prefix(second)
    if isinstance(second, LinkedSequence):
        return second.common_prefix(first)
    differing_indexes = compress(count(), map(is_not, first, second, strict=False))
    return next(differing_indexes, min(len(first), len(second)))
