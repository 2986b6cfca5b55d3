"""Store each distinct JSON value once, and encode a list as the indexes of its items.

An encoded list is `IndexRanges` or `{"prefix": [index, length], "ranges": IndexRanges}`. The latter
begins with the first `length` items of the encoded list that is itself the value at `index`.
Repeated messages and moving cache markers split the ranges, and a prefix bounds their number.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from context_lab.core import Json, LinkedSequence
from context_lab.matching.prefix_cache import PrefixCache
from context_lab.storage.index_ranges import IndexRanges, append_index, iter_ranges, truncate_ranges

type EncodedList = IndexRanges | Json

# A list with more ranges becomes a pooled prefix. A shorter prefix is not reused, so that the
# loss of a journal line affects no conversation that shares only its instructions.
MAX_RANGES = 24


class _ListLayout(NamedTuple):
    ranges: IndexRanges
    prefix_index: int = 0
    prefix_length: int = 0

    def truncate(self, length: int) -> _ListLayout:
        ranges = truncate_ranges(self.ranges, length - self.prefix_length)
        return _ListLayout(ranges, self.prefix_index, min(length, self.prefix_length))

    def encode(self) -> EncodedList:
        if not self.prefix_length:
            return self.ranges
        return {"prefix": [self.prefix_index, self.prefix_length], "ranges": self.ranges}


class ValuePool:
    """Assigns an index to each distinct value.

    Attributes:
        get_key: Returns the encoding of a value. Values with equal keys have one index.
        keys: The key of each value, by index.
        values: The first value that had each key, by index.
    """

    def __init__(
        self, get_key: Callable[[Any], str], keys: Iterable[str] = (), values: Iterable[Any] = ()
    ) -> None:
        self.get_key, self.keys, self.values = get_key, list(keys), list(values)
        self._indexes_by_key = {key: index for index, key in enumerate(self.keys)}
        self._indexes_by_id: dict[int, tuple[int, Any]] = {}  # the value keeps its id in use
        self._layouts: dict[object, PrefixCache[_ListLayout]] = defaultdict(PrefixCache)

    def get_index(self, value: Any) -> int:
        """Return the index of `value`, adding it to the pool if it is new."""
        if cached := self._indexes_by_id.get(id(value)):
            return cached[0]
        key = self.get_key(value)
        index = self._indexes_by_key.setdefault(key, len(self.keys))
        if index == len(self.keys):
            self.keys.append(key)
            self.values.append(value)
        self._indexes_by_id[id(value)] = index, value
        return index

    def encode_list(self, values: Sequence[Any], field: object) -> EncodedList:
        """Encode `values`, at the cost of what it adds to a recent list of the same `field`."""

        def extend_layout(cached: _ListLayout | None, shared_count: int) -> _ListLayout:
            if cached is None or shared_count < MAX_RANGES:
                cached, shared_count = _ListLayout([]), 0
            layout = cached.truncate(shared_count)
            for value in values[shared_count:]:
                append_index(layout.ranges, self.get_index(value))
            if len(layout.ranges) > 2 * MAX_RANGES:
                return _ListLayout([], self.get_index(layout.encode()), len(values))
            return layout

        if len(values) < MAX_RANGES:
            return extend_layout(None, 0).encode()
        return self._layouts[field].compute_result(values, extend_layout).encode()

    def clear_object_cache(self) -> None:
        """Release the duplicates of pooled values, except those in the most recent lists."""
        self._indexes_by_id.clear()

    def clear_list_cache(self) -> None:
        """Stop assuming that the items of recent lists are unchanged."""
        self._layouts.clear()


class PoolDecoder:
    """Decodes lists against `values`, which may grow. The results share their common prefixes."""

    def __init__(self, values: list[Any]) -> None:
        self.values = values
        self._empty = LinkedSequence[Any]()
        self._prefixes_by_index: dict[int, LinkedSequence[Any]] = {}
        # The longest sequence that was built from a node, by its id, with the values from an index.
        self._extensions: dict[tuple[int, int], LinkedSequence[Any]] = {}

    def decode_list(self, encoded: EncodedList) -> LinkedSequence[Any]:
        """Return the list that `encoded` describes. Raises LookupError if a prefix is missing."""
        undecoded_indexes: list[int] = []
        current = encoded
        while isinstance(current, dict) and current["prefix"][0] not in self._prefixes_by_index:
            index = current["prefix"][0]
            current = self.values[index]
            is_cyclic = undecoded_indexes and index >= undecoded_indexes[-1]
            if is_cyclic or not isinstance(current, list | dict):
                raise LookupError(f"The value at index {index} is not a list prefix.")
            undecoded_indexes.append(index)
        for index in reversed(undecoded_indexes):
            self._prefixes_by_index[index] = self._decode_after_prefix(self.values[index])
        return self._decode_after_prefix(encoded)

    def _decode_after_prefix(self, encoded: EncodedList) -> LinkedSequence[Any]:
        sequence: LinkedSequence[Any]
        if isinstance(encoded, dict):
            index, length = encoded["prefix"]
            sequence, ranges = self._prefixes_by_index[index][:length], encoded["ranges"]
        else:
            sequence, ranges = self._empty, encoded
        for start, end in iter_ranges(ranges):
            key, length = (id(sequence), start), len(sequence)
            extension = self._extensions.get(key, sequence)
            if (decoded_end := start + len(extension) - length) < end:
                extension = self._extensions[key] = extension.extend(self.values[decoded_end:end])
            sequence = extension.get_prefix(length + end - start)
        return sequence
