"""Run the analyses of a trace once, and share the results between renderers."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from weakref import WeakKeyDictionary

from context_lab.analysis.attention import AttentionCurve, classify_key_block, get_attention_curve
from context_lab.analysis.cache import CacheStep, cache_report
from context_lab.analysis.cost import CarriedBlock, carried
from context_lab.analysis.diff import Diff, DiffRow, diff, find_compactions
from context_lab.compaction.limits import get_segment_allowances
from context_lab.config import Config
from context_lab.core import Block, Window
from context_lab.core.window import add_reply_prefix
from context_lab.lab import Lab
from context_lab.scoring.fact_recall import Fact, facts
from context_lab.views.page import Inspector

MAX_CARRIED_BLOCKS = 25


@dataclass(frozen=True)
class StepChanges:
    """The edits to one step's window. `is_compaction` is false if they only added tokens."""

    rows: tuple[DiffRow, ...]
    is_compaction: bool


class TraceAnalysis:
    """Lazily computed analyses of the trace that an `Inspector` shows."""

    def __init__(self, inspector: Inspector, lab: Lab | None = None) -> None:
        self._diffs, self._lab = inspector.diffs, lab
        self.windows = tuple(inspector.trace)
        self._curves: dict[str | None, AttentionCurve] = {}
        self._configs: dict[str, Config] = {}

    @cached_property
    def changes_by_step(self) -> dict[int, StepChanges]:
        if self._diffs is not None:
            return {
                step: _summarize_diff(step_diff, include_new_blocks=True)
                for step, step_diff in self._diffs.items()
            }
        compactions = {
            step: _summarize_diff(step_diff)
            for step, step_diff in find_compactions(self.windows).items()
        }
        other_edits = (
            (step, window)
            for step, window in enumerate(self.windows)
            if window.changes and step not in compactions
        )
        return compactions | {
            step: StepChanges(_build_change_rows(window), is_compaction=False)
            for step, window in other_edits
        }

    @property
    def compaction_steps(self) -> list[int]:
        changes_by_step = self.changes_by_step
        return sorted(step for step, changes in changes_by_step.items() if changes.is_compaction)

    @cached_property
    def facts_by_step(self) -> dict[int, list[Fact]]:
        by_step = defaultdict(list)
        if self._diffs is None:
            for fact in facts(self.windows, self.get_config(self.windows[-1]).expect).all:
                by_step[fact.step].append(fact)
        return dict(by_step)

    @cached_property
    def cache_steps(self) -> tuple[CacheStep, ...]:
        return cache_report(self.windows).steps if self._diffs is None else ()

    @cached_property
    def carried_blocks(self) -> tuple[CarriedBlock, ...]:
        return carried(self.windows)[:MAX_CARRIED_BLOCKS] if self._diffs is None else ()

    def get_config(self, window: Window) -> Config:
        """Return the lab's config, overridden by the settings recorded with `window`."""
        settings = window.labels.settings
        if (key := repr(settings)) not in self._configs:
            self._configs[key] = Config.from_source(
                self._lab.config if self._lab else None, **settings
            )
        return self._configs[key]

    def get_segment_limits(self, window: Window) -> dict[str, int]:
        """Return the token limit per segment. Ratio limits apply only to managed windows."""
        config = self.get_config(window)
        return (
            get_segment_allowances(window, config)
            if window.labels.settings
            else dict(config.segment_limits)
        )

    def get_attention_curve(self, window: Window) -> AttentionCurve:
        if window.model not in self._curves:
            self._curves[window.model] = get_attention_curve(
                window.model, self._lab.notes if self._lab else None
            )
        return self._curves[window.model]

    def get_importance_reason(self, block: Block) -> str | None:
        """Return the reason that `block` is important, or None if it is not."""
        if block.hash in self._task_hashes and block.segment in ("history", "input"):
            return "task"
        return classify_key_block(block, self._last_config)

    @cached_property
    def _last_config(self) -> Config:
        return self.get_config(self.windows[-1])

    @cached_property
    def _task_hashes(self) -> frozenset[str]:
        """Block hashes of each agent's first user message, even if compaction removes it later."""
        first_windows = {window.agent: window for window in reversed(self.windows)}.values()
        tasks = (
            next((message for message in window.messages if message.is_user_input), None)
            for window in first_windows
        )
        return frozenset(block.hash for task in tasks if task for block in task.blocks)


_analyses: WeakKeyDictionary[Inspector, TraceAnalysis] = WeakKeyDictionary()


def get_trace_analysis(inspector: Inspector, lab: Lab | None = None) -> TraceAnalysis:
    """Return the cached analysis for `inspector`."""
    if inspector not in _analyses:
        _analyses[inspector] = TraceAnalysis(inspector, lab)
    return _analyses[inspector]


def _summarize_diff(step_diff: Diff, *, include_new_blocks: bool = False) -> StepChanges:
    rows = [
        row for row in step_diff.rows if row.action != "kept" and (row.reason or include_new_blocks)
    ]
    rows += [
        DiffRow(
            change.action,
            _create_placeholder_block(change.tokens_before),
            _create_placeholder_block(change.tokens_after),
            change.reason,
            change.note,
        )
        for change in step_diff.changes
        if change.reason == "provider"
    ]
    return StepChanges(tuple(rows), any(row.tokens_saved > 0 for row in rows))


def _create_placeholder_block(tokens: int) -> Block | None:
    """Return a block for content that the provider cleared, of which only `tokens` is known."""
    return Block("unseen", "system", "unseen", "", tokens, f"unshown {tokens}") if tokens else None


def _build_change_rows(window: Window) -> tuple[DiffRow, ...]:
    """Return the recorded changes of a step that is not a compaction."""
    if any(change.before not in (None, change.after) for change in window.changes):
        return _summarize_diff(diff(window)).rows
    changes = [change for change in window.changes if change.after and change.action != "kept"]
    blocks = _find_blocks(window, {change.after for change in changes})
    return tuple(
        DiffRow(
            change.action,
            blocks[change.after] if change.before else None,
            blocks[change.after],
            change.reason,
            change.note,
        )
        for change in changes
        if change.after in blocks
    )


def _find_blocks(window: Window, hashes: set[str | None]) -> dict[str, Block]:
    """Return the blocks of `window` that have these `hashes`, with local token counts.

    Messages are searched from the end, where settings add blocks, and only until all are found.
    """
    matches = {block.hash: block for block in window.header_blocks if block.hash in hashes}
    last_index = len(window.messages) - 1
    reply_prefix_index = last_index if window.input_index is None else window.input_index
    for distance, message in enumerate(reversed(window.messages)):
        if len(matches) == len(hashes):
            break
        blocks = message.blocks
        if last_index - distance == reply_prefix_index:
            is_input = window.input_index is not None
            blocks = add_reply_prefix(message, window.reply_prefix_tokens, is_input=is_input)
        matches = {block.hash: block for block in blocks if block.hash in hashes} | matches
    return matches
