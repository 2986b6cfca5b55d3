"""A list of indexes, compressed to half-open ranges: `[start, end, start, end, ...]`."""

from collections.abc import Iterator

type IndexRanges = list[int]


def iter_ranges(ranges: IndexRanges) -> Iterator[tuple[int, int]]:
    return zip(ranges[::2], ranges[1::2], strict=True)


def append_index(ranges: IndexRanges, index: int) -> None:
    """Append `index` to `ranges` in place."""
    if ranges and ranges[-1] == index:
        ranges[-1] += 1
    else:
        ranges += index, index + 1


def truncate_ranges(ranges: IndexRanges, length: int) -> IndexRanges:
    """Return new ranges with the first `length` indexes of `ranges`."""
    truncated: IndexRanges = []
    for start, end in iter_ranges(ranges):
        if length <= 0:
            break
        truncated += start, min(end, start + length)
        length -= end - start
    return truncated
