"""Compute which blocks were kept, clipped, summarised, dropped or added between windows."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from context_lab.analysis.block_matching import match_blocks
from context_lab.analysis.word_diff import diff_words
from context_lab.core import Action, Block, Change, Json, Message, Window
from context_lab.core.memoization import memoize_per_trace
from context_lab.errors import BadInput
from context_lab.providers import WindowBuilder, measure
from context_lab.providers.full_history import (
    build_full_history,
    build_original_window,
    is_continuation,
    is_summary_text,
    iter_blocks,
)

REMOVING_ACTIONS = ("clipped", "summarised", "deduplicated", "hidden", "dropped")
_HEADER_SEGMENTS = ("instructions", "tools")


@dataclass(frozen=True, slots=True)
class DiffRow:
    """The change to one block. `action` and `reason` are as in `Change`.

    A block that the conversation merely appended has an empty `reason`.
    """

    action: Action
    before: Block | None  # None if the block was added
    after: Block | None  # None if the block was removed
    reason: str = ""
    note: str = ""

    @property
    def block(self) -> Block:
        block = self.before or self.after
        assert block is not None
        return block

    @property
    def tokens_saved(self) -> int:
        return (self.before.tokens if self.before else 0) - (self.after.tokens if self.after else 0)

    def diff_words(self) -> list[tuple[str, str]]:
        """Return the text as (kind, text) runs, where kind is `same`, `removed` or `added`."""
        return diff_words(
            self.before.text if self.before else "", self.after.text if self.after else ""
        )


@dataclass(frozen=True, eq=False, repr=False)
class Diff:
    """The block-level difference between two windows.

    `changes` are those that Context Lab's settings or the provider are known to have made.
    `new_messages` are the messages appended after `before`, prior to any compaction.
    """

    before: Window
    after: Window
    changes: tuple[Change, ...] = ()
    new_messages: tuple[Message, ...] = ()

    def __repr__(self) -> str:
        counts = ", ".join(f"{count} {action}" for action, count in self.counts.items())
        return f"<Diff: {counts}; {self.tokens_saved:,} tokens saved>"

    @cached_property
    def rows(self) -> tuple[DiffRow, ...]:
        """A row for every block of either window, in reading order."""
        old_blocks = [*_list_blocks(self.before), *iter_blocks(self.new_messages)]
        return tuple(
            _build_rows(old_blocks, _list_blocks(self.after), self.changes, self._default_reason)
        )

    @property
    def _default_reason(self) -> str:
        """The reason for the removals that `changes` does not explain."""
        is_managed = self.after.labels.before_body or any(
            change.reason != "provider" for change in self.changes
        )
        return "earlier step" if is_managed else "framework"

    @property
    def counts(self) -> dict[str, int]:
        """The number of rows for each action."""
        return dict(Counter(row.action for row in self.rows))

    @property
    def reasons(self) -> tuple[str, ...]:
        """The settings that removed content, or the default reason if none did."""
        reasons = [change.reason for change in self.changes if change.action in REMOVING_ACTIONS]
        return tuple(dict.fromkeys(reasons)) or (self._default_reason,)

    @property
    def tokens_saved(self) -> int:
        """The tokens removed, minus those of their replacements. New messages do not count."""
        provider_tokens = sum(
            change.tokens_before - change.tokens_after
            for change in self.changes
            if change.reason == "provider"
        )
        counted_tokens = sum(row.tokens_saved for row in self.rows if row.reason)
        return round(counted_tokens * self.after.ratio) + provider_tokens


def diff(a: Any, b: Window | Json | None = None) -> Diff:
    """Compare windows or requests `a` and `b`.

    Without `b`, compare the step or `Compaction` `a` before and after its own compaction.
    """
    a, b = (measure(value) if isinstance(value, dict) else value for value in (a, b))
    if b is None and hasattr(a, "before") and hasattr(a, "after"):
        return Diff(a.before, a.after, tuple(a.changes))
    if not isinstance(a, Window) or not isinstance(b, Window | None):
        raise BadInput("diff compares windows, such as diff(trace[3], trace[4]).")
    if b is not None:
        return Diff(a, b, b.changes)
    original = a if a.labels.before_body is None else build_original_window(a, WindowBuilder())
    return Diff(original, a, a.changes)


@memoize_per_trace
def find_compactions(windows: Iterable[Window]) -> dict[int, Diff]:
    """Return the diff of each step at which content was removed, by step index.

    The removal may be Context Lab's, a framework's or the provider's.
    """
    diffs = {}
    steps = build_full_history(windows)
    for index, step in enumerate(steps):
        window = step.window
        has_removals = any(change.action in REMOVING_ACTIONS for change in window.changes)
        if step.parent is None:
            if has_removals:
                diffs[index] = diff(window)
            continue
        parent = steps[step.parent].window
        inherited = parent.messages[: len(parent.messages) - step.retracted_count]
        is_managed = bool(window.labels.before_body)
        if has_removals or not (is_managed or is_continuation(window.messages, inherited)):
            diffs[index] = Diff(parent, window, window.changes, step.new_messages)
    return diffs


def _list_blocks(window: Window) -> list[Block]:
    """Return the blocks in reading order, excluding the reply prefix's tokens.

    Those tokens move from one input message to the next, which is not a change.
    """
    return [
        *iter_blocks(window.messages[: window.header_index]),
        *window.header_blocks,
        *iter_blocks(window.messages[window.header_index :]),
    ]


def _build_rows(
    old_blocks: list[Block], new_blocks: list[Block], changes: Sequence[Change], default_reason: str
) -> Iterator[DiffRow]:
    matches = match_blocks(old_blocks, new_blocks, changes)
    matched_indexes = set(matches.values())
    changes_by_old_hash = {
        change.before: change for change in changes if change.before and change.action != "kept"
    }
    changes_by_new_hash = {
        change.after: change for change in changes if change.after and change.action != "kept"
    }
    summary_indexes = (
        _find_summaries(new_blocks, matched_indexes) if len(matches) < len(old_blocks) else set()
    )
    next_index = 0

    def build_added_rows(end_index: int) -> Iterator[DiffRow]:
        for new_index in range(next_index, end_index):
            if new_index in matched_indexes:
                continue
            block = new_blocks[new_index]
            if change := changes_by_new_hash.get(block.hash):
                yield DiffRow("added", None, block, change.reason, change.note)
            elif new_index in summary_indexes:
                yield DiffRow("added", None, block, default_reason, "summary")
            else:
                yield DiffRow("added", None, block)

    for old_index, block in enumerate(old_blocks):
        after = new_blocks[matches[old_index]] if old_index in matches else None
        if after is not None and matches[old_index] >= next_index:
            yield from build_added_rows(matches[old_index])
            next_index = matches[old_index] + 1
        if after is not None and after.hash == block.hash:
            yield DiffRow("kept", block, after)
        elif change := changes_by_old_hash.get(block.hash):
            yield DiffRow(change.action, block, after, change.reason, change.note)
        else:
            action = _infer_action(block, after, has_summary=bool(summary_indexes))
            yield DiffRow(action, block, after, default_reason)
    yield from build_added_rows(len(new_blocks))


def _find_summaries(new_blocks: list[Block], matched_indexes: set[int]) -> set[int]:
    """Return the indexes of the new text blocks that summarise removed content.

    Such a block precedes a retained message, or is worded like a summary.
    """
    last_matched_index = max(
        (index for index in matched_indexes if new_blocks[index].segment not in _HEADER_SEGMENTS),
        default=-1,
    )
    return {
        index
        for index, block in enumerate(new_blocks)
        if index not in matched_indexes
        and block.kind == "text"
        and block.segment != "knowledge"
        and (
            index < last_matched_index
            or (block.role != "assistant" and is_summary_text(block.text))
        )
    }


def _infer_action(before: Block, after: Block | None, *, has_summary: bool) -> Action:
    if after is None:
        return "summarised" if has_summary and before.segment != "tools" else "dropped"
    is_fixed = before.segment in _HEADER_SEGMENTS
    return "clipped" if after.tokens < before.tokens and not is_fixed else "rewritten"
