"""Detect from reported usage that the provider edited or truncated a request."""

from collections.abc import Sequence
from dataclasses import replace

from context_lab.core import EMPTY_HISTORY, Action, Block, Change, History, Message, Window
from context_lab.providers.api import ProviderEdit
from context_lab.providers.parts import PROVIDER_COMPACTION

MIN_TRUNCATED_TOKENS = 200  # a smaller difference may be framing
# A lower ratio of reported to counted tokens indicates truncation. Tokenizers differ by far less.
EXACT_TRUNCATION_RATIO = 0.7  # if the token counter's tolerance is below 10%
ESTIMATED_TRUNCATION_RATIO = 0.6  # otherwise


class ProviderChangeDetector:
    """Applies the provider's own changes to the successive windows of one conversation."""

    def __init__(self) -> None:
        self._edited_history = EMPTY_HISTORY  # the next edited history shares its nodes
        self._scanned_history = EMPTY_HISTORY
        self._summary_index: int | None = None  # of the first provider summary in that history

    def apply_changes(self, window: Window, edits: Sequence[ProviderEdit]) -> Window:
        """Return `window` with the reported `edits`, or the changes that its usage implies."""
        if window.usage.input is None:
            return window
        missing_tokens = sum(window.counted_segments.values()) - window.usage.input
        if edits:
            return self._apply_edits(window, edits, missing_tokens)
        if missing_tokens < MIN_TRUNCATED_TOKENS:
            return window
        if window.messages.estimated_tokens and self._contains_summary(window.messages):
            return self._apply_edits(window, [ProviderEdit("summarised", None)], missing_tokens)
        return _detect_truncation(window, window.usage.input, missing_tokens)

    def _contains_summary(self, history: History) -> bool:
        shared_count = history.common_prefix(self._scanned_history)
        if self._summary_index is None or self._summary_index >= shared_count:
            new_messages = enumerate(history[shared_count:], shared_count)
            indexes = (index for index, message in new_messages if _is_provider_summary(message))
            self._summary_index = next(indexes, None)
        self._scanned_history = history
        return self._summary_index is not None

    def _apply_edits(
        self, window: Window, edits: Sequence[ProviderEdit], missing_tokens: int
    ) -> Window:
        messages = list(window.messages)
        changes: list[Change] = []
        for edit in edits:
            unexplained_tokens = missing_tokens - sum(change.tokens_before for change in changes)
            tokens = edit.tokens or unexplained_tokens
            changes += _clear_oldest_blocks(messages, edit, tokens, window.input_index)
        for index, previous in enumerate(self._edited_history[: len(messages)]):
            if previous.raw is messages[index].raw and previous.blocks == messages[index].blocks:
                messages[index] = previous
        self._edited_history = self._edited_history.rebuild(messages)
        counted_segments = dict(window.counted_segments)
        for change in changes:
            counted_segments[change.segment] -= change.tokens_before
        return window.replace(
            messages=self._edited_history,
            counted_segments=counted_segments,
            removed_tokens=sum(change.tokens_before for change in changes),
            provider_changes=tuple(changes),
        )


def _detect_truncation(window: Window, reported_tokens: int, missing_tokens: int) -> Window:
    """Return `window` with the status `cut` if far fewer tokens were read than were sent."""
    if window.call.body.get("truncation") == "auto":  # enabled, so a small difference suffices
        max_ratio = 1 - 2 * window.tolerance
    else:
        max_ratio = EXACT_TRUNCATION_RATIO if window.tolerance < 0.1 else ESTIMATED_TRUNCATION_RATIO
    counted_tokens = reported_tokens + missing_tokens
    certain_tokens = counted_tokens - window.messages.estimated_tokens
    if (
        certain_tokens - reported_tokens < MIN_TRUNCATED_TOKENS
        or reported_tokens > certain_tokens * max_ratio
    ):
        return window
    truncation = Change(
        action="dropped",
        reason="provider",
        segment="history",
        role="user",
        tokens_before=missing_tokens,
        note=f"The provider read {reported_tokens:,} of about {counted_tokens:,} tokens.",
    )
    status = "cut" if window.status == "ok" else window.status
    return window.replace(status=status, provider_changes=(truncation,))


def _clear_oldest_blocks(
    messages: list[Message], edit: ProviderEdit, tokens: int, input_index: int | None
) -> list[Change]:
    """Set about `tokens` of the blocks that `edit` affects to zero, in place.

    Providers report how many tokens they removed, not which blocks; they remove the oldest first.
    """
    changes = []
    for index, message in enumerate(messages):
        if tokens <= 0 or _is_provider_summary(message):
            break
        if message.role == "system" or index == input_index:
            continue
        blocks = list(message.blocks)
        for block_index, block in enumerate(blocks):
            if not block.tokens or not _is_affected(block, edit):
                continue
            # Local and reported counts differ slightly, so clear a block only if more than half of
            # it is within the tokens that remain to be cleared.
            if block.tokens < 2 * tokens:
                tokens -= block.tokens
                blocks[block_index] = block.with_count(block.segment, 0)
                changes.append(_create_change(edit.action, block))
            else:
                tokens = 0
        remaining_tokens = sum(block.tokens for block in blocks)
        if remaining_tokens != message.tokens:
            messages[index] = replace(message, blocks=tuple(blocks), tokens=remaining_tokens)
    return changes


def _is_provider_summary(message: Message) -> bool:
    return any(
        block.kind == "other" and block.tool == PROVIDER_COMPACTION for block in message.blocks
    )


def _is_affected(block: Block, edit: ProviderEdit) -> bool:
    if edit.kinds is None:
        return True
    return block.kind in edit.kinds and block.segment in ("tool_results", "reasoning")


def _create_change(action: Action, block: Block) -> Change:
    return Change(
        action=action,
        reason="provider",
        segment=block.segment,
        role=block.role,
        tool=block.tool,
        before=block.hash,
        tokens_before=block.tokens,
    )
