"""Fills the available tokens of a window with earlier parts of the conversation."""

from collections.abc import Callable
from typing import NamedTuple

from context_lab.assembly.draft import AssemblyDraft
from context_lab.assembly.selection.follow_up import get_referenced_turns
from context_lab.assembly.selection.ranking import RelevanceRanking
from context_lab.core import Message
from context_lab.core.turns import Turn
from context_lab.text.constraints import (
    extract_all_constraints,
    extract_constraints_and_identifiers,
    extract_strict_constraints,
)

MAX_UNCLIPPED_TOKENS = 50  # a longer message is reduced to its constraints
# Fractions of the capacity.
RECENT_FRACTION = 0.3
CONSTRAINT_FRACTION = 0.5
IDENTIFIER_FRACTION = 0.15


class SelectablePart(NamedTuple):
    """A user message or a round. `input_position` is the position of its turn's first part."""

    turn: Turn
    indexes: list[int]
    tokens: int
    input_position: int


class SelectionResult(NamedTuple):
    complete_indexes: frozenset[int]  # the first index of each part that is retained
    clipped_texts: dict[int, str]  # by index, for messages that are reduced to constraints


def list_selectable_parts(draft: AssemblyDraft) -> list[SelectablePart]:
    parts: list[SelectablePart] = []
    for turn in draft.get_earlier_turns():
        input_position = len(parts)
        for indexes in turn.parts:
            if first := draft.retained.get(indexes[0]):
                parts.append(
                    SelectablePart(
                        turn,
                        indexes,
                        draft.count_tokens(indexes) if indexes[1:] else first.tokens,
                        input_position,
                    )
                )
    return parts


class PartPacker:
    """Fills the available tokens: first the required parts, then the most relevant ones."""

    def __init__(self, draft: AssemblyDraft, parts: list[SelectablePart]) -> None:
        self.draft, self.parts = draft, parts
        self.selected: set[int] = set()
        self.clipped: dict[int, tuple[int, str, int]] = {}  # index, text and tokens, by position
        self.capacity = self.free_tokens = earlier_tokens = sum(part.tokens for part in parts)
        if draft.limits:
            unused_tokens = (draft.limits.target - draft.tokens) / draft.window.ratio
            self.capacity = self.free_tokens = max(0, earlier_tokens + int(unused_tokens))

    def pack_parts(self, ranking: RelevanceRanking) -> SelectionResult:
        draft, parts = self.draft, self.parts
        for position, part in enumerate(parts if draft.pinned_indexes else ()):
            if not draft.pinned_indexes.isdisjoint(part.indexes):
                self._select_part(position, force=True)
        self._select_referenced_turns()
        self._select_sentences(extract_strict_constraints, CONSTRAINT_FRACTION)
        if draft.config.smart_context == "auto":
            self._select_recent_turns()
            self._select_sentences(extract_constraints_and_identifiers, IDENTIFIER_FRACTION)
        for position in ranking.order:
            self._select_part(position)
        for position in ranking.order:  # then the rest of each exchange, its final answer first
            input_position = parts[position].input_position
            if input_position in self.selected:
                for other in reversed(self._get_turn_positions(input_position)):
                    self._select_part(other)
        self._select_sentences(extract_all_constraints, 1)
        for position in list(self.clipped):
            self._select_part(position)
        complete_indexes = frozenset(parts[position].indexes[0] for position in self.selected)
        return SelectionResult(
            complete_indexes, {index: text for index, text, _ in self.clipped.values()}
        )

    def _get_turn_positions(self, input_position: int) -> range:
        end = input_position
        while end < len(self.parts) and self.parts[end].input_position == input_position:
            end += 1
        return range(input_position, end)

    def _select_part(self, position: int, *, force: bool = False, reserve: float = 0) -> bool:
        positions = {position, self.parts[position].input_position} - self.selected
        cost = sum(
            [
                self.parts[required].tokens
                - (self.clipped[required][2] if required in self.clipped else 0)
                for required in positions
            ]
        )
        if cost > self.free_tokens - reserve and not force:
            return False
        self.free_tokens -= cost
        self.selected |= positions
        for required in positions:
            self.clipped.pop(required, None)
        return True

    def _select_referenced_turns(self) -> None:
        """The last turn stays even if it is too large: compaction will then shrink it."""
        for age, turn in enumerate(get_referenced_turns(self.draft)):
            for position, part in reversed(list(enumerate(self.parts))):
                if part.turn is turn:
                    self._select_part(position, force=age == 0, reserve=self.capacity / 2)

    def _select_recent_turns(self) -> None:
        """Selection was not requested explicitly, so recent turns are retained on any topic."""
        reserve = max(0, self.free_tokens - self.capacity * RECENT_FRACTION)
        input_positions = sorted({part.input_position for part in self.parts}, reverse=True)
        for age, input_position in enumerate(
            input_positions[: self.draft.config.keep_recent_turns]
        ):
            for position in reversed(self._get_turn_positions(input_position)):
                self._select_part(position, reserve=reserve if age else 0)

    def _select_sentences(self, extract_text: Callable[[Message], str], fraction: float) -> None:
        """Retain the user's sentences that `extract_text` returns, shortest first."""
        draft, reserve = self.draft, max(0, self.free_tokens - self.capacity * fraction)
        candidates = [
            (len(text), position, part.indexes[-1], text)
            for position, part in enumerate(self.parts)
            if position == part.input_position
            and (text := extract_text(draft.retained[part.indexes[-1]]))
        ]
        for length, position, index, text in sorted(candidates):
            is_longer = position not in self.clipped or length > len(self.clipped[position][1])
            if (
                self.parts[position].tokens <= MAX_UNCLIPPED_TOKENS
                or len(self.parts[position].indexes) > 1
            ):
                self._select_part(position, reserve=reserve)
            elif (
                position not in self.selected
                and length / 8 < self.free_tokens - reserve
                and is_longer
            ):
                tokens = draft.rewrite_message(index, f"[…] {text}").tokens
                cost = tokens - (self.clipped[position][2] if position in self.clipped else 0)
                if cost <= self.free_tokens - reserve:
                    self.clipped[position] = index, f"[…] {text}", tokens
                    self.free_tokens -= cost
