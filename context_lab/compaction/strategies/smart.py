"""The `smart` strategy: deduplicate, then shorten old tool outputs or summarize old rounds."""

from context_lab.compaction.budget_allocation import choose_goal, select_old_rounds
from context_lab.compaction.context import CompactionContext
from context_lab.compaction.rounds import Round, sum_tokens
from context_lab.compaction.summarizer.extractive import STUB_TOKENS, summarize_extractively
from context_lab.compaction.summarizer.summary import summarize_rounds
from context_lab.compaction.tool_outputs import deduplicate_rounds

# Old messages are retained if their shortened outputs get this fraction of the available tokens.
MIN_OUTPUT_FRACTION = 0.6


def shrink_rounds(context: CompactionContext, rounds: list[Round]) -> list[Round]:
    """Return `rounds` reduced by the least lossy method that is sufficient.

    Duplicates are replaced first. If that does not reach `context.target`, the tool outputs of old
    rounds are shortened; if too little of them would remain, those rounds are replaced by a
    summary. Both aim for `goal_tokens`, which is the target unless the protected rounds need more
    (see `choose_goal`).
    """
    rounds = deduplicate_rounds(context, rounds)
    # If `scan_start` is not 0, `rounds` omit removed messages that still need a summary.
    if sum_tokens(rounds) <= context.target and not context.scan_start:
        return rounds
    goal_tokens, protected_outputs = choose_goal(context, rounds)
    old_indexes = select_old_rounds(context, rounds, goal_tokens, keep_older=True)
    old_outputs = context.find_outputs(rounds[index] for index in old_indexes)
    excess_tokens = sum_tokens(rounds) - goal_tokens
    # The tokens that the old rounds may keep, in total and in their outputs beyond a placeholder.
    available_tokens = sum_tokens(rounds[index] for index in old_indexes) - excess_tokens
    output_tokens = (
        sum(max(0, output.tokens - STUB_TOKENS) for output in old_outputs) - excess_tokens
    )
    if available_tokens > 0 and output_tokens >= MIN_OUTPUT_FRACTION * available_tokens:
        return summarize_extractively(
            context, rounds, (), [*old_outputs, *protected_outputs], goal_tokens
        )
    return summarize_rounds(
        context, rounds, set(old_indexes), goal_tokens, protected_outputs, include_extract=True
    )
