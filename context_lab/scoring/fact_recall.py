"""Score which needed facts each window contains. This does not measure task success."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from context_lab.config import Config
from context_lab.core import Block, Window
from context_lab.providers.full_history import iter_blocks
from context_lab.scoring.block_index import BlockPositions, ValueIndex
from context_lab.scoring.removals import RemovalIndex
from context_lab.scoring.required_facts import (
    FactKind,
    NeededFact,
    NeededFacts,
    TextPattern,
    find_needed_facts,
)
from context_lab.scoring.values import normalize_text

__all__ = [
    "Fact",
    "Facts",
    "NeededFacts",
    "RecallCount",
    "facts",
    "find_needed_facts",
    "score_facts",
]


@dataclass(frozen=True, slots=True, repr=False)
class Fact:
    """A needed fact, and the hash of the block that contained it at `step`, or None.

    A constraint or an expected text has one `Fact`: at the first step that lacks it, or else at the
    last step.
    """

    needed_fact: NeededFact
    step: int
    block: str | None

    def __repr__(self) -> str:
        return f"<Fact {self.kind} at step {self.step}: {'kept' if self.kept else 'lost'}>"

    @property
    def kind(self) -> FactKind:
        return self.needed_fact.kind

    @property
    def text(self) -> str:
        text = self.needed_fact.text
        return text if isinstance(text, str) else text.pattern

    @property
    def kept(self) -> bool:
        return self.block is not None


@dataclass(frozen=True, slots=True)
class RecallCount:
    """The number of needed facts that were kept, out of a total."""

    kept: int = 0
    total: int = 0

    def __add__(self, other: RecallCount) -> RecallCount:
        return RecallCount(self.kept + other.kept, self.total + other.total)

    def __str__(self) -> str:
        return f"{self.kept:,} of {self.total:,}" if self.total else "unknown"

    @property
    def lost(self) -> int:
        return self.total - self.kept

    @property
    def kept_fraction(self) -> float | None:
        """The fraction kept, or None if no fact was needed."""
        return self.kept / self.total if self.total else None


@dataclass(frozen=True, eq=False, repr=False)
class Facts:
    """The needed facts of a trace, each scored as kept or lost."""

    all: tuple[Fact, ...]
    windows: Sequence[Window]

    def __repr__(self) -> str:
        return (
            f"<Facts kept: values {self.values}, constraints {self.constraints}, "
            f"expected {self.expected}>"
        )

    def _count_kind(self, kind: FactKind) -> RecallCount:
        kept = [fact.kept for fact in self.all if fact.kind == kind]
        return RecallCount(sum(kept), len(kept))

    @property
    def values(self) -> RecallCount:
        """The recall of the ids, amounts and other values that replies used."""
        return self._count_kind("value")

    @property
    def constraints(self) -> RecallCount:
        """The recall of the rules and preferences that the user stated."""
        return self._count_kind("constraint")

    @property
    def expected(self) -> RecallCount:
        """The recall of the texts in the `expect` setting."""
        return self._count_kind("expected")

    @property
    def lost(self) -> tuple[Fact, ...]:
        return tuple(fact for fact in self.all if not fact.kept)

    @cached_property
    def losses(self) -> dict[int, tuple[Fact, ...]]:
        """The lost facts, by the step whose compaction removed them."""
        if not (lost_facts := self.lost):
            return {}
        removals = RemovalIndex(self.windows, [fact.needed_fact for fact in lost_facts])
        facts_by_step = defaultdict(list)
        for fact in lost_facts:
            facts_by_step[removals.find_removal_step(fact.needed_fact, fact.step)].append(fact)
        return {step: tuple(facts_by_step[step]) for step in sorted(facts_by_step)}


def score_facts(needed_facts: NeededFacts, windows: Sequence[Window]) -> Facts:
    """Search each step's window, recorded or replayed, for the facts that the step needed."""
    scored_facts = [
        fact
        for steps in needed_facts.agent_steps
        for fact in _score_agent_steps(needed_facts, windows, steps)
    ]
    return Facts(tuple(sorted(scored_facts, key=lambda fact: fact.step)), windows)


def _score_agent_steps(
    needed_facts: NeededFacts, windows: Sequence[Window], steps: list[int]
) -> list[Fact]:
    """Score the `steps` of one agent. A constraint applies only to the agent that read it."""
    values = (
        str(fact.text)
        for step in steps
        for fact in needed_facts.by_step[step]
        if fact.kind == "value"
    )
    searcher = _WindowSearcher(values, needed_facts.original_hashes)
    persistent_facts: dict[NeededFact, str] = {}  # with the hash of the block that has each
    scored_facts: list[Fact] = []
    for step in steps:
        facts_to_check = []
        if searcher.set_window(windows[step]):
            facts_to_check = [
                fact
                for fact, block_hash in persistent_facts.items()
                if block_hash not in searcher.positions
            ]
        for fact in (*facts_to_check, *needed_facts.by_step[step]):
            block_hash = searcher.find_block_hash(fact)
            if block_hash and fact.kind != "value":
                persistent_facts[fact] = block_hash
            else:
                scored_facts.append(Fact(fact, step, block_hash))
                persistent_facts.pop(fact, None)
    return scored_facts + [
        Fact(fact, steps[-1], block_hash) for fact, block_hash in persistent_facts.items()
    ]


class _WindowSearcher:
    """Searches the successive windows of one agent, indexing only the changed messages."""

    _window: Window

    def __init__(self, values: Iterable[str], original_hashes: frozenset[str]) -> None:
        self.positions = BlockPositions()
        self._original_hashes = original_hashes
        # Blocks that compaction wrote are indexed only once a value is not in its source blocks.
        self._generated_index = ValueIndex(values)
        self._unindexed_blocks: list[Block] = []
        self._match_cache: dict[tuple[NeededFact, str], bool] = {}

    def set_window(self, window: Window) -> bool:
        """Search `window` from now on. Return whether any block was removed or moved."""
        self._window = window
        changes = self.positions.set_messages(window.messages)
        self._unindexed_blocks += (
            block for block in changes.added if block.hash not in self._original_hashes
        )
        return bool(changes.removed)

    def find_block_hash(self, fact: NeededFact) -> str | None:
        """Return the hash of a block of the window that contains `fact`, or None."""
        for block in fact.source_blocks:
            if block.hash in self.positions:
                return block.hash
        if fact.kind == "value":
            return self._search_generated_blocks(fact)
        return self._search_all_blocks(fact)

    def _search_generated_blocks(self, fact: NeededFact) -> str | None:
        self._generated_index.add_blocks(
            block for block in self._unindexed_blocks if block.hash in self.positions
        )
        self._unindexed_blocks.clear()
        matches = (
            block.hash
            for block, text in self._generated_index.iter_candidates(str(fact.text))
            if block.hash in self.positions and fact.is_contained_in(block, text)
        )
        return min(matches, key=self.positions.indexes_by_hash.__getitem__, default=None)

    def _search_all_blocks(self, fact: NeededFact) -> str | None:
        for block in (*self._window.header_blocks, *iter_blocks(self._window.messages)):
            key = fact, block.hash
            if key not in self._match_cache:
                self._match_cache[key] = fact.is_contained_in(block, normalize_text(block.text))
            if self._match_cache[key]:
                return block.hash
        return None


def facts(trace: Sequence[Window], expect: TextPattern | Iterable[TextPattern] = ()) -> Facts:
    """Return the needed facts of `trace`, scored against the windows that it sent."""
    if isinstance(expect, Iterable) and not isinstance(expect, str):
        expect = list(expect)
    return score_facts(find_needed_facts(trace, Config(expect=expect).expect), trace)
