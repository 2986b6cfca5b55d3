"""The `truncate` strategy: drop the oldest unprotected rounds until the rest fit the target."""

from context_lab.compaction.context import CompactionContext
from context_lab.compaction.rounds import Round, drop_oldest_rounds


def shrink_rounds(context: CompactionContext, rounds: list[Round]) -> list[Round]:
    return drop_oldest_rounds(rounds, context.target)
