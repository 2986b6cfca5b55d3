"""Track the blocks of successive windows, visiting only the messages that changed."""

from context_lab.core import EMPTY_HISTORY, Block, Window


class BlockPrefix:
    """The blocks of the latest window in reading order, with local token counts."""

    def __init__(self) -> None:
        self.blocks: list[Block] = []
        self.cumulative_tokens = [0]  # the tokens before each block, then the total
        self._header_blocks: tuple[Block, ...] = ()
        self._header_index = 0
        self._history = EMPTY_HISTORY
        # The index in `blocks` of each message after the header, then the length of `blocks`.
        self._block_offsets = [0]

    def update_window(self, window: Window) -> tuple[int, list[Block]]:
        """Switch to `window`. Return the number of unchanged leading blocks, and those removed."""
        start, new_blocks = self._collect_unshared_blocks(window)
        old_blocks = self.blocks[start:]
        equal_count = 0
        for old, new in zip(old_blocks, new_blocks, strict=False):
            if old is not new and (old.hash, old.tokens) != (new.hash, new.tokens):
                break
            equal_count += 1
        unchanged_count = start + equal_count
        del self.blocks[unchanged_count:], self.cumulative_tokens[unchanged_count + 1 :]
        total = self.cumulative_tokens[-1]
        for block in new_blocks[equal_count:]:
            total += block.tokens
            self.blocks.append(block)
            self.cumulative_tokens.append(total)
        return unchanged_count, old_blocks[equal_count:]

    def _collect_unshared_blocks(self, window: Window) -> tuple[int, list[Block]]:
        """Return the blocks after the messages shared with the last window, and their offset."""
        history, header_index = window.messages, window.header_index
        shared_count = history.common_prefix(self._history)
        blocks: list[Block] = []
        if (
            self._header_index == header_index <= shared_count
            and window.header_blocks == self._header_blocks
        ):
            del self._block_offsets[shared_count - header_index + 1 :]
            start = self._block_offsets[-1]
        else:
            for message in history[:header_index]:
                blocks += message.blocks
            blocks += window.header_blocks
            start, shared_count, self._block_offsets = 0, header_index, [len(blocks)]
        for message in history[shared_count:]:
            blocks += message.blocks
            self._block_offsets.append(start + len(blocks))
        self._history = history
        self._header_blocks, self._header_index = window.header_blocks, header_index
        return start, blocks
