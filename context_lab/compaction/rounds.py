"""Group a history's items into rounds, which are retained or removed as a unit."""

from collections.abc import Collection, Container, Iterable, Sequence
from enum import IntEnum
from typing import NamedTuple

from context_lab.compaction.items import HistoryItem
from context_lab.core.turns import find_key_messages, find_last_reply, get_round_ages, split_rounds


class Protection(IntEnum):
    """The reason to retain a round, from the weakest to the strongest."""

    NONE = 0
    SUMMARY = 1  # it replaces removed rounds
    UNREAD = 2  # the model has not read it yet
    ANSWERED = 3  # the assistant message that the current input replies to
    TASK = 4  # the first user message
    FIXED = 5  # a system message, a pinned message or the current input


class Round(NamedTuple):
    """Messages that a provider accepts only together, such as calls and their results.

    `age` is the number of turns that began after its own.
    """

    items: tuple[HistoryItem, ...]
    tokens: int
    protection: Protection = Protection.NONE  # `NONE` if a strategy may remove it
    age: int = 0

    def with_items(self, items: Iterable[HistoryItem]) -> Round:
        items = tuple(items)
        return Round(items, sum_item_tokens(items), self.protection, self.age)


def sum_item_tokens(items: Iterable[HistoryItem]) -> int:
    return sum([item.message.tokens for item in items])


def sum_tokens(rounds: Iterable[Round]) -> int:
    return sum([round_.tokens for round_ in rounds])


def list_items(rounds: Iterable[Round]) -> list[HistoryItem]:
    return [item for round_ in rounds for item in round_.items]


def drop_oldest_rounds(
    rounds: list[Round], goal_tokens: int, protection: Protection = Protection.NONE
) -> list[Round]:
    """Drop the rounds that have `protection`, oldest first, until the rest fit `goal_tokens`."""
    excess, retained = sum_tokens(rounds) - goal_tokens, []
    for round_ in rounds:
        if excess > 0 and round_.protection is protection:
            excess -= round_.tokens
        else:
            retained.append(round_)
    return retained


def split_at_gaps(rounds: Sequence[Round], removed: Collection[int]) -> list[Round | range]:
    """Return, in order, the retained rounds and the index ranges of the history between them."""
    parts: list[Round | range] = []
    retained_end = end = 0
    for index, round_ in enumerate(rounds):
        origins = [item.origin for item in round_.items if item.origin is not None]
        if origins:
            end = origins[-1] + 1
        if index in removed:
            continue
        if origins:
            if origins[0] > retained_end:
                parts.append(range(retained_end, origins[0]))
            retained_end = end
        parts.append(round_)
    if end > retained_end:
        parts.append(range(retained_end, end))
    return parts


def group_into_rounds(items: Sequence[HistoryItem], pinned_indexes: Container[int]) -> list[Round]:
    """Group `items`, whose calls and results are paired, and set each round's protection."""
    messages = [item.source for item in items]
    protections = _get_protections(items, pinned_indexes)
    spans = list(split_rounds(messages))
    rounds = []
    for (start, end, _), age in zip(spans, get_round_ages(messages, spans), strict=True):
        round_items = tuple(items[start:end])
        tokens = sum_item_tokens(round_items)
        rounds.append(Round(round_items, tokens, max(protections[start:end]), age))
    return rounds


def _get_protections(
    items: Sequence[HistoryItem], pinned_indexes: Container[int]
) -> list[Protection]:
    messages = [item.source for item in items]
    first_unread = min(find_last_reply(messages) + 1, len(items) - 1)
    protections = [
        Protection.FIXED
        if item.source.role == "system" or item.origin in pinned_indexes
        else Protection.UNREAD
        if index >= first_unread
        else Protection.NONE
        for index, item in enumerate(items)
    ]
    key_protections = Protection.TASK, Protection.ANSWERED, Protection.FIXED
    for index, protection in zip(find_key_messages(messages), key_protections, strict=True):
        if index is not None:
            protections[index] = max(protections[index], protection)
    return protections
