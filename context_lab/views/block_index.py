"""Assign ids to a trace's blocks, so that each is serialized once and windows refer to ids.

A run is a range of consecutive ids. A window is serialized as a flat list of the first id and the
length of each run.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from context_lab.core import Block, Json, Message, Window, hash_texts
from context_lab.core.history import EMPTY_HISTORY, History


@dataclass
class _IndexedHistory:
    """The block ids of one agent's latest messages, which its next window usually extends."""

    messages: History = EMPTY_HISTORY
    block_ids: list[int] = field(default_factory=list)
    # The offset in `block_ids` of each message, followed by the length of `block_ids`.
    message_offsets: list[int] = field(default_factory=lambda: [0])
    run_offsets: list[int] = field(default_factory=list)  # where each run starts in `block_ids`
    count_by_hash: Counter[str] = field(default_factory=Counter)

    def push_block(self, block_id: int, block_hash: str) -> None:
        if not self.block_ids or self.block_ids[-1] + 1 != block_id:
            self.run_offsets.append(len(self.block_ids))
        self.block_ids.append(block_id)
        self.count_by_hash[block_hash] += 1

    def truncate_messages(self, message_count: int) -> None:
        """Remove the blocks of all but the first `message_count` messages."""
        for message in self.messages[message_count:]:
            self.count_by_hash.subtract(block.hash for block in message.blocks)
        block_count = self.message_offsets[message_count]
        del self.message_offsets[message_count + 1 :]
        del self.block_ids[block_count:]
        del self.run_offsets[bisect_right(self.run_offsets, block_count - 1) :]

    def encode_runs(self, start: int, end: int) -> list[int]:
        """Return the runs of `block_ids[start:end]`, in time linear in their number."""
        runs: list[int] = []
        while start < end:
            next_run = bisect_right(self.run_offsets, start)
            is_last_run = next_run == len(self.run_offsets)
            run_end = end if is_last_run else min(end, self.run_offsets[next_run])
            runs += (self.block_ids[start], run_end - start)
            start = run_end
        return runs


class BlockIndex:
    """The distinct blocks of a trace, by id. Equal blocks within a window have different ids."""

    def __init__(self) -> None:
        self.blocks: list[Block] = []
        self.first_id_by_hash: dict[str, int] = {}
        # By hash, segment, tokens and occurrence.
        self._ids: dict[tuple[str, str, int, int], int] = {}
        self._history_by_agent: dict[str | None, _IndexedHistory] = {}

    def add_block(self, block: Block, occurrence: int = 0) -> int:
        """Return the id of `block`, which follows `occurrence` equal blocks in its window."""
        key = (block.hash, block.segment, block.tokens, occurrence)
        if key not in self._ids:
            self._ids[key] = len(self.blocks)
            self.first_id_by_hash.setdefault(block.hash, len(self.blocks))
            self.blocks.append(block)
        return self._ids[key]

    def add_text(self, text: str) -> int:
        """Return an id for `text`, such as an error, so that it is treated as message text."""
        block = Block("history", "system", "other", text, 0, hash_texts("aside", text))
        return self.add_block(block)

    def add_windows(self, windows: Sequence[Window]) -> list[Json]:
        """Return the payload fields from which the front end rebuilds each window's blocks."""
        # Indexing each agent's last window first gives its messages consecutive ids. Otherwise the
        # blocks that only one step has would split them into one run per step.
        for last_window in {window.agent: window for window in windows}.values():
            self._add_messages(last_window)
        return [self._add_window(window) for window in windows]

    def serialize_blocks(self) -> list[list[str | int | None]]:
        """Return a row per block. A repeated text ends its row with the id of its first block."""
        rows = []
        for block_id, block in enumerate(self.blocks):
            row: list[str | int | None] = [
                block.segment,
                block.role,
                block.kind,
                block.tool,
                block.tokens,
            ]
            if (text_id := self.first_id_by_hash[block.hash]) != block_id:
                row.append(text_id)
            rows.append(row)
        return rows

    def _add_window(self, window: Window) -> Json:
        header_runs = self._add_header(window)
        history = self._add_messages(window)
        header_offset = history.message_offsets[min(window.header_index, len(window.messages))]
        runs = [
            *history.encode_runs(0, header_offset),
            *header_runs,
            *history.encode_runs(header_offset, len(history.block_ids)),
        ]
        reply_ids = [
            self.add_block(block, history.count_by_hash[block.hash])
            for message in window.reply
            for block in message.blocks
        ]
        return {"runs": runs, "reply": reply_ids, **self._serialize_input(window, history)}

    def _add_header(self, window: Window) -> list[int]:
        """Add the header blocks of `window`, and return their runs."""
        header = _IndexedHistory()
        for block in window.header_blocks:
            header.push_block(self.add_block(block), block.hash)
        return header.encode_runs(0, len(header.block_ids))

    def _add_messages(self, window: Window) -> _IndexedHistory:
        """Update the agent's indexed history to `window`, visiting only changed messages."""
        history = self._history_by_agent.setdefault(window.agent, _IndexedHistory())
        shared_count = window.messages.common_prefix(history.messages, _has_same_blocks)
        history.truncate_messages(shared_count)
        for message in window.messages[shared_count:]:
            for block in message.blocks:
                block_id = self.add_block(block, history.count_by_hash[block.hash])
                history.push_block(block_id, block.hash)
            history.message_offsets.append(len(history.block_ids))
        history.messages = window.messages
        return history

    def _serialize_input(self, window: Window, history: _IndexedHistory) -> Json:
        """Return the ids of the current input, and the block that the reply prefix is added to."""
        if not window.messages:
            return {}
        has_input = window.input_index is not None
        index = len(window.messages) - 1 if window.input_index is None else window.input_index
        start, end = history.message_offsets[index : index + 2]
        message_ids = history.block_ids[start:end]
        input_ids = [
            block_id
            for block_id in message_ids
            if has_input and self.blocks[block_id].segment == "history"
        ]
        if not message_ids:
            return {}
        last_id = (input_ids or message_ids)[-1]
        return {"input": input_ids, "primer": [last_id, window.reply_prefix_tokens]}


def _has_same_blocks(first: Message, second: Message) -> bool:
    """Compare hashes and token counts: reasoning drops to zero tokens after its turn."""
    return (first.hash, first.tokens) == (second.hash, second.tokens)
