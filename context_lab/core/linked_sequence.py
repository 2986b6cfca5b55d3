"""An immutable sequence that shares its prefix with the sequences that it was built from."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from operator import eq, is_
from typing import Any, Self, overload


class LinkedSequence[T](Sequence[T]):
    """A parent-linked list in which each node is also the sequence that ends at it.

    `append`, `len` and `[-1]` take constant time. An index or a prefix takes logarithmic time,
    through skew-binary jump pointers. A suffix and `reversed` cost only the items that they visit.
    """

    __slots__ = ("_item", "_jump", "_length", "parent")
    parent: Self
    _jump: Self
    _item: T

    def __init__(self) -> None:
        """Create the empty sequence."""
        self.parent = self._jump = self  # type: ignore[assignment]
        self._length = 0

    def append(self, item: T) -> Self:
        """Return a new sequence of these items and `item`."""
        node = object.__new__(type(self))
        node.parent, node._item, node._length = self, item, self._length + 1
        jump = self._jump
        has_equal_spans = self._length - jump._length == jump._length - jump._jump._length
        node._jump = jump._jump if has_equal_spans else self
        return node

    def extend(self, items: Iterable[T]) -> Self:
        """Return a new sequence of these items and `items`."""
        node = self
        for item in items:
            node = node.append(item)
        return node

    def get_prefix(self, length: int) -> Self:
        """Return the first `length` items, without copying them."""
        node, length = self, max(length, 0)
        while node._length > length:
            node = node._jump if node._jump._length >= length else node.parent
        return node

    def common_prefix(self, other: Sequence[T], same: Callable[[T, T], object] = is_) -> int:
        """Return the number of leading items for which `same` holds.

        Items in nodes that both sequences share are not compared.
        """
        length = min(self._length, len(other))
        start = self._count_shared_nodes(other) if isinstance(other, LinkedSequence) else 0
        chunk_size = 8  # doubles, so that an early difference does not cost the whole length
        while start < length:
            end = min(length, start + chunk_size)
            for index, (first, second) in enumerate(
                zip(self[start:end], other[start:end], strict=True), start
            ):
                if first is not second and not same(first, second):
                    return index
            start, chunk_size = end, chunk_size * 2
        return length

    def _count_shared_nodes(self, other: LinkedSequence[T]) -> int:
        first: LinkedSequence[T] = self.get_prefix(other._length)
        second = other.get_prefix(self._length)
        while first is not second and first._length:
            if first._jump is second._jump:
                first, second = first.parent, second.parent
            else:
                first, second = first._jump, second._jump
        return first._length

    def __len__(self) -> int:
        return self._length

    def __reversed__(self) -> Iterator[T]:
        node = self
        while node._length:
            yield node._item
            node = node.parent

    def __iter__(self) -> Iterator[T]:
        return reversed([*reversed(self)])

    @overload  # type: ignore[override]
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice[None, int | None, None]) -> Self: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[T]: ...
    def __getitem__(self, index: int | slice) -> T | Sequence[T]:
        """A slice with no start is a shared prefix. Any other slice is a tuple."""
        if not isinstance(index, slice):
            if not -self._length <= index < self._length:
                raise IndexError(f"index {index} is out of range for {self._length} items")
            return self.get_prefix(index % self._length + 1)._item
        start, stop, step = index.indices(self._length)
        if step != 1:
            return tuple(self)[index]
        prefix = self.get_prefix(stop)
        if index.start is None:
            return prefix
        return tuple(islice(reversed(prefix), max(stop - start, 0)))[::-1]

    def index(self, value: Any, start: int = 0, stop: int | None = None) -> int:
        return tuple(self).index(value, start, self._length if stop is None else stop)

    def __add__(self, items: Iterable[T]) -> Self:
        return self.extend(items)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, LinkedSequence | list | tuple):
            return NotImplemented
        return self._length == len(other) and self.common_prefix(other, eq) == self._length

    def __hash__(self) -> int:
        return hash(tuple(self))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({list(self)!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle a prefix and the items after it, which keeps the recursion depth logarithmic."""
        if not self._length:
            return type(self), ()
        start = self._length & (self._length - 1)
        return type(self).extend, (self.get_prefix(start), self[start:])
