"""The `summarize` strategy: replace old messages with a summary."""

from context_lab.compaction.budget_allocation import choose_goal, select_old_rounds
from context_lab.compaction.context import CompactionContext
from context_lab.compaction.rounds import Round, sum_tokens
from context_lab.compaction.summarizer.summary import summarize_rounds
from context_lab.compaction.tool_outputs import deduplicate_rounds


def shrink_rounds(context: CompactionContext, rounds: list[Round]) -> list[Round]:
    """Deduplicate `rounds`, then summarize the old ones if they still exceed the target."""
    rounds = deduplicate_rounds(context, rounds)
    # If `scan_start` is not 0, `rounds` omit removed messages that still need a summary.
    if sum_tokens(rounds) <= context.target and not context.scan_start:
        return rounds
    goal_tokens, protected_outputs = choose_goal(context, rounds)
    return summarize_rounds(
        context,
        rounds,
        set(select_old_rounds(context, rounds, goal_tokens)),
        goal_tokens,
        protected_outputs,
    )
