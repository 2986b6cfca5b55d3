"""Number the pieces of a trace, which are the block lists that `_windows` rows refer to."""

from collections.abc import Sequence
from operator import attrgetter

from context_lab.core import Block, History
from context_lab.matching.prefix_cache import PrefixCache
from context_lab.storage.database import SqlRow
from context_lab.storage.index_ranges import IndexRanges, append_index, iter_ranges, truncate_ranges

type Piece = tuple[SqlRow, ...]

MAX_SHARED_RANGES = 32
_get_block_columns = attrgetter("hash", "segment", "role", "kind", "tool", "tokens", "text")


class PieceTable:
    """Numbers pieces so that the messages of a window are a few ranges of numbers.

    Messages and replies are numbered from 0, and a piece is repeated where that joins two ranges.
    Other pieces have negative numbers, so that they interrupt no range.
    """

    def __init__(self) -> None:
        self._messages: list[Piece] = []
        self._message_numbers: dict[Piece, int] = {}
        self._other_numbers: dict[Piece, int] = {}
        self._last_header: tuple[Sequence[Block], int] | None = None
        self._ranges = PrefixCache[IndexRanges]()
        self._new_pieces: list[tuple[int, Piece]] = []

    def pop_new_pieces(self) -> list[tuple[int, Piece]]:
        """Return the number and blocks of each piece that was added since the last call."""
        new_pieces, self._new_pieces = self._new_pieces, []
        return new_pieces

    def add_header(self, blocks: Sequence[Block]) -> int:
        """Like `add_blocks`, in constant time if `blocks` is the previous header."""
        if self._last_header is None or self._last_header[0] is not blocks:
            self._last_header = blocks, self.add_blocks(blocks)
        return self._last_header[1]

    def add_blocks(self, blocks: Sequence[Block]) -> int:
        """Return the number of `blocks`, which are not part of a message list."""
        piece = _create_piece(blocks)
        if piece not in self._other_numbers:
            self._other_numbers[piece] = -1 - len(self._other_numbers)
            self._new_pieces.append((self._other_numbers[piece], piece))
        return self._other_numbers[piece]

    def add_reply(self, blocks: Sequence[Block]) -> int:
        """Return the number of a reply message, which the next request will probably contain."""
        piece = _create_piece(blocks)
        number = self._message_numbers.get(piece)
        return self._append_message(piece) if number is None else number

    def add_history(self, history: History) -> IndexRanges:
        """Return the numbers of `history`, at the cost of what it adds to a recent one."""

        def extend_ranges(cached: IndexRanges | None, shared_count: int) -> IndexRanges:
            ranges = truncate_ranges(cached or [], shared_count)
            if len(ranges) > 2 * MAX_SHARED_RANGES:
                self._merge_last_ranges(ranges)
            for message in history[shared_count:]:
                next_number = ranges[-1] if ranges else None
                append_index(ranges, self._add_message(_create_piece(message.blocks), next_number))
            return ranges

        return self._ranges.compute_result(history, extend_ranges)

    def _add_message(self, piece: Piece, next_number: int | None) -> int:
        """Return a number for `piece`, which is `next_number` if that is possible."""
        if next_number == len(self._messages):
            return self._append_message(piece)
        if next_number is not None and self._messages[next_number] == piece:
            return next_number
        number = self._message_numbers.get(piece)
        return self._append_message(piece) if number is None else number

    def _append_message(self, piece: Piece) -> int:
        number = self._message_numbers[piece] = len(self._messages)
        self._messages.append(piece)
        self._new_pieces.append((number, piece))
        return number

    def _merge_last_ranges(self, ranges: IndexRanges) -> None:
        """Replace the last ranges in place with one range of copies of their pieces.

        An earlier range is included only if it is no longer than those after it, so a piece is
        copied a logarithmic number of times.
        """
        merged: list[int] = []
        while ranges and (
            len(ranges) > MAX_SHARED_RANGES or ranges[-1] - ranges[-2] <= len(merged)
        ):
            [(start, end)] = iter_ranges(ranges[-2:])
            merged[:0] = range(start, end)
            del ranges[-2:]
        for number in merged:
            append_index(ranges, self._append_message(self._messages[number]))


def _create_piece(blocks: Sequence[Block]) -> Piece:
    return tuple(map(_get_block_columns, blocks))
