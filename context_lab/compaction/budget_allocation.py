"""Allocate a compaction's tokens among protected rounds, recent turns and the summary."""

from context_lab.compaction.context import BlockRef, CompactionContext
from context_lab.compaction.passages.splitting import split_passages
from context_lab.compaction.rounds import Round, sum_tokens
from context_lab.core.turns import is_tool_output

# Fractions of the tokens that the target leaves for the conversation.
MIN_SUMMARY_FRACTION = 0.25  # if a summary would get less, the target is unreachable
FALLBACK_SUMMARY_FRACTION = 0.6  # the summary's fraction in that case, up to the trigger
# Fractions of the unprotected tokens reserved for a summary before recent turns are retained.
NORMAL_SUMMARY_FRACTION, EMERGENCY_SUMMARY_FRACTION = 0.1, 0.4
LARGE_JSON_FRACTION = 0.15  # of the available tokens; larger protected JSON is rewritten as rows
RECORD_SUMMARY_TOKENS = 800  # enough for a summary of a few records
MAX_SUMMARY_TOKENS = 8_000  # beyond this, older turns may use two thirds of the available tokens


def choose_goal(context: CompactionContext, rounds: list[Round]) -> tuple[int, list[BlockRef]]:
    """Return the token count that a strategy aims for, and the protected outputs to shorten.

    It is `context.target`, or more if the protected rounds leave too little for a summary. An
    unread output stays complete as long as the window stays under the trigger.
    """
    protected = [round_ for round_ in rounds if round_.protection]
    protected_tokens = sum_tokens(protected)
    old_tokens = sum_tokens(rounds) - protected_tokens
    system_rounds = [round_ for round_ in protected if round_.items[0].source.role == "system"]
    available_tokens = max(0, context.target - sum_tokens(system_rounds))
    outputs = context.find_outputs(protected)
    record_tokens = _get_record_allowance(context, rounds, old_tokens)

    min_summary_tokens = max(
        min(old_tokens, MIN_SUMMARY_FRACTION * available_tokens),
        min(record_tokens, (1 - MIN_SUMMARY_FRACTION) * available_tokens),
    )
    if protected_tokens + min_summary_tokens <= context.target:
        if protected_tokens + record_tokens <= context.target:
            return context.target, []
        return context.target, _select_large_json_outputs(outputs, available_tokens)

    fallback_tokens = min(old_tokens, int(FALLBACK_SUMMARY_FRACTION * available_tokens))
    summary_tokens = max(record_tokens, fallback_tokens)
    below_trigger = context.trigger - 1
    if protected_tokens + summary_tokens <= below_trigger:
        return protected_tokens + summary_tokens, []
    if protected_tokens + max(record_tokens, summary_tokens // 3) <= below_trigger:
        return below_trigger, []
    if record_tokens and protected_tokens + record_tokens <= context.limit:
        return max(protected_tokens + record_tokens, below_trigger), []

    output_tokens = sum(ref.tokens for ref in outputs)
    shrunk_tokens = protected_tokens - output_tokens + min(output_tokens, summary_tokens) // 2
    required_tokens = shrunk_tokens + summary_tokens // 2 + record_tokens // 2
    return min(context.limit, max(below_trigger, required_tokens)), outputs


def _get_record_allowance(context: CompactionContext, rounds: list[Round], old_tokens: int) -> int:
    """Return the tokens reserved for a summary of old JSON outputs.

    It is 0 unless the fixed part is over half the budget, in which case the target may be only a
    few hundred tokens. Losing the JSON records would fail the task, while resending so short a
    conversation is cheap, so their summary may exceed the trigger.
    """
    if not context.is_mostly_fixed:
        return 0
    outputs = context.find_outputs(round_ for round_ in rounds if not round_.protection)
    return min(old_tokens, RECORD_SUMMARY_TOKENS) if any(map(_is_json, outputs)) else 0


def _is_json(ref: BlockRef) -> bool:
    return split_passages(ref.block.text, "output").is_json


def _select_large_json_outputs(outputs: list[BlockRef], available_tokens: int) -> list[BlockRef]:
    """Return the JSON outputs if they are large. As rows they need about half the tokens."""
    json_outputs = list(filter(_is_json, outputs))
    json_tokens = sum(ref.tokens for ref in json_outputs)
    return json_outputs if json_tokens > LARGE_JSON_FRACTION * available_tokens else []


def select_old_rounds(
    context: CompactionContext, rounds: list[Round], goal_tokens: int, *, keep_older: bool = False
) -> list[int]:
    """Return the indexes of the rounds to summarize or hide.

    With `keep_older`, turns before the recent ones are also retained if they fit.
    """
    unprotected = [index for index, round_ in enumerate(rounds) if not round_.protection]
    old_tokens = sum_tokens(rounds[index] for index in unprotected)
    available_tokens = goal_tokens - (sum_tokens(rounds) - old_tokens)
    recent_tokens = sum_tokens(
        rounds[index] for index in unprotected if context.is_recent(rounds[index])
    )
    is_emergency = context.level in ("emergency", "overflow") or goal_tokens > context.target
    summary_fraction = EMERGENCY_SUMMARY_FRACTION if is_emergency else NORMAL_SUMMARY_FRACTION
    min_summary_tokens = min(old_tokens - recent_tokens, available_tokens * summary_fraction)
    recent_rounds_fit = recent_tokens + min_summary_tokens <= available_tokens
    max_summary_tokens = max(available_tokens // 3, min(available_tokens, MAX_SUMMARY_TOKENS))
    spare_tokens, output_tokens = available_tokens - max_summary_tokens, 0
    while unprotected:
        round_ = rounds[unprotected[-1]]
        output_tokens += sum(
            block.tokens
            for item in round_.items
            for block in item.message.blocks
            if is_tool_output(block)
        )
        if context.is_recent(round_):
            is_retained = recent_rounds_fit or round_.tokens <= spare_tokens
        else:
            is_retained = (
                keep_older
                and round_.tokens <= spare_tokens
                and output_tokens <= context.config.prune_after_tokens
            )
        if not is_retained:
            break
        spare_tokens -= round_.tokens
        unprotected.pop()
    return unprotected
