"""Determine which facts from earlier in the conversation each step of a trace needed."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Literal

from context_lab.core import Block, Window
from context_lab.providers.full_history import FullStep, build_full_history, iter_blocks
from context_lab.scoring.block_index import BlockPositions, ValueIndex
from context_lab.scoring.constraints import SENTENCE_BOUNDARY, find_constraints
from context_lab.scoring.values import (
    WORD_PATTERN,
    SourceRecord,
    contains_value,
    extract_used_values,
    index_records,
    normalize_text,
)

type TextPattern = str | re.Pattern[str]  # a substring or a regular expression
type FactKind = Literal["value", "constraint", "expected"]

MAX_USER_INPUT_TOKENS = 200  # a longer user message may be tool output, which compaction can clip
MIN_CONSTRAINT_OVERLAP = 0.85  # the fraction of its words that a reworded constraint must keep
MAX_SOURCE_BLOCKS = 8
MAX_SOURCE_RECORDS = 4


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class NeededFact:
    """A fact that must be in the window.

    A `value` is needed at `step` only. A `constraint` or `expected` text is needed from `step` on.
    `source_blocks` are blocks of the full history that contain it, newest first.
    """

    kind: FactKind
    text: TextPattern
    step: int
    source_blocks: tuple[Block, ...]
    records: tuple[SourceRecord, ...] = ()  # JSON objects, one of which must surround a `value`

    def is_contained_in(self, block: Block, normalized_text: str) -> bool:
        """Return whether `block`, whose normalized text is `normalized_text`, has the fact."""
        if isinstance(self.text, re.Pattern):
            return self.text.search(block.text) is not None
        if self.kind == "value":
            return contains_value(normalized_text, self.text, self.records)
        if self.kind == "expected":
            return self.text in block.text or self.text in normalized_text
        return _contains_constraint(normalized_text.lower(), self.text.lower())


@dataclass(frozen=True, repr=False)
class NeededFacts:
    """The needed facts of a trace, computed once and scored against any number of replays."""

    by_step: tuple[tuple[NeededFact, ...], ...]
    original_hashes: frozenset[str]  # the hashes of the full history's blocks
    agent_steps: tuple[list[int], ...]  # the step indexes of each agent


def find_needed_facts(windows: Sequence[Window], expect: Iterable[TextPattern] = ()) -> NeededFacts:
    """Return the facts that each step of `windows` needed, including the texts in `expect`."""
    return find_needed_facts_in_history(build_full_history(windows), expect)


def find_needed_facts_in_history(
    steps: Sequence[FullStep], expect: Iterable[TextPattern]
) -> NeededFacts:
    """Like `find_needed_facts`, for a full history that is already built."""
    used_values = [
        {value for block in iter_blocks(step.window.reply) for value in extract_used_values(block)}
        for step in steps
    ]
    value_index = ValueIndex(set[str]().union(*used_values))
    positions_by_agent: dict[str | None, BlockPositions] = defaultdict(BlockPositions)
    steps_by_agent: dict[str | None, list[int]] = defaultdict(list)
    persistent_facts = _PersistentFactFinder(expect)
    facts_by_step: list[tuple[NeededFact, ...]] = []
    for step_index, (step, values) in enumerate(zip(steps, used_values, strict=True)):
        steps_by_agent[step.window.agent].append(step_index)
        value_index.add_blocks(iter_blocks(step.new_messages))
        positions = positions_by_agent[step.window.agent]
        added_blocks = positions.set_messages(step.body).added
        facts = [
            *_find_needed_values(step_index, step, values, value_index, positions),
            *persistent_facts.find_new_facts(step_index, added_blocks),
        ]
        if step_index == len(steps) - 1:  # only the instructions can still contain these
            facts += [
                NeededFact("expected", text, step_index, ())
                for text in persistent_facts.unseen_expected
            ]
        facts_by_step.append(tuple(facts))
    return NeededFacts(
        tuple(facts_by_step), frozenset(value_index.block_hashes), tuple(steps_by_agent.values())
    )


class _PersistentFactFinder:
    """Finds the first occurrence of each constraint and of each expected text."""

    def __init__(self, expect: Iterable[TextPattern]) -> None:
        self.unseen_expected = list(expect)
        self._seen_constraints: set[str] = set()

    def find_new_facts(self, step_index: int, blocks: Iterable[Block]) -> Iterator[NeededFact]:
        for block in blocks:
            for constraint in find_constraints(block):
                if constraint not in self._seen_constraints:
                    self._seen_constraints.add(constraint)
                    yield NeededFact("constraint", constraint, step_index, (block,))
            for text in list(self.unseen_expected):
                fact = NeededFact("expected", text, step_index, (block,))
                if fact.is_contained_in(block, normalize_text(block.text)):
                    self.unseen_expected.remove(text)
                    yield fact


def _find_needed_values(
    step_index: int,
    step: FullStep,
    values: set[str],
    value_index: ValueIndex,
    positions: BlockPositions,
) -> Iterator[NeededFact]:
    """Yield a fact for each of `values` that the step could only copy from earlier messages."""
    current_blocks = [*step.window.header_blocks, *iter_blocks(step.system_prefix)]
    if step.body and step.body[-1].is_user_input and step.body[-1].tokens <= MAX_USER_INPUT_TOKENS:
        current_blocks += step.body[-1].blocks
    for value in sorted(values):
        matches = (
            block
            for block, text in value_index.iter_candidates(value)
            if block.hash in positions and contains_value(text, value)
        )
        source_blocks = tuple(islice(matches, MAX_SOURCE_BLOCKS))
        if source_blocks and not any(contains_value(block.text, value) for block in current_blocks):
            records = _get_source_records(value, source_blocks[:MAX_SOURCE_RECORDS])
            yield NeededFact("value", value, step_index, source_blocks, records)


def _get_source_records(value: str, blocks: Iterable[Block]) -> tuple[SourceRecord, ...]:
    """Return the record of `value` in each of `blocks`, or none if it ever occurs without one."""
    records = []
    for block in blocks:
        record = None if block.role == "assistant" else index_records(block.text).get(value)
        if record is None:
            return ()
        records.append(record)
    return tuple(records)


def _contains_constraint(text: str, constraint: str) -> bool:
    """Return whether one sentence of `text` has nearly all the words of `constraint`."""
    words = set(WORD_PATTERN.findall(constraint))
    min_word_count = MIN_CONSTRAINT_OVERLAP * len(words)
    if sum(word in text for word in words) < min_word_count:
        return False
    return any(
        len(words.intersection(WORD_PATTERN.findall(sentence))) >= min_word_count
        for sentence in SENTENCE_BOUNDARY.split(text)
    )
