"""The `sliding_window` strategy: keep the latest `keep_recent_turns` turns."""

from context_lab.compaction.context import CompactionContext
from context_lab.compaction.rounds import Round, drop_oldest_rounds


def shrink_rounds(context: CompactionContext, rounds: list[Round]) -> list[Round]:
    """Return the protected rounds, and as many of the recent ones as fit `context.target`."""
    return drop_oldest_rounds(
        [round_ for round_ in rounds if round_.protection or context.is_recent(round_)],
        context.target,
    )
