"""The `prune_tools` strategy: replace old tool outputs with placeholders, and keep the calls."""

from context_lab.compaction.context import CompactionContext
from context_lab.compaction.rounds import Protection, Round, sum_tokens
from context_lab.compaction.tool_outputs import clear_outputs, deduplicate_rounds


def shrink_rounds(context: CompactionContext, rounds: list[Round]) -> list[Round]:
    """Clear tool outputs, oldest first, until `rounds` fit `context.target`.

    An output outside the recent rounds is also cleared if it and the later outputs total more than
    `prune_after_tokens`. Outputs that the model has not read are retained.
    """
    rounds = deduplicate_rounds(context, rounds)
    excess_tokens = sum_tokens(rounds) - context.target
    outputs = context.find_outputs(
        round_
        for round_ in rounds
        if round_.protection is not Protection.UNREAD and round_ is not rounds[-1]
    )
    recent_items = {item for round_ in rounds if context.is_recent(round_) for item in round_.items}
    newer_tokens = sum(output.tokens for output in context.find_outputs(rounds))
    edits = []
    for output in outputs:
        is_expired = (
            newer_tokens > context.config.prune_after_tokens and output.item not in recent_items
        )
        if is_expired or excess_tokens > 0:
            for item, edit in clear_outputs(
                context, [output], "prune_after_tokens" if is_expired else "strategy"
            ):
                edits.append((item, edit))
                old_tokens = (
                    context.count_tokens(output.text)
                    if output.block.kind == "result"
                    else output.tokens
                )
                excess_tokens -= old_tokens - context.count_tokens(edit.text)
        newer_tokens -= output.tokens
    return context.apply_edits(rounds, edits)
