"""Run a strategy, then reduce its result to the segment limits and the window's token limit."""

from collections.abc import Callable, Iterator, Sequence

from context_lab.compaction.context import BlockRef, CompactionContext, ItemEdit
from context_lab.compaction.items import HistoryItem
from context_lab.compaction.limits import CONVERSATION_SEGMENTS
from context_lab.compaction.rounds import (
    Protection,
    Round,
    drop_oldest_rounds,
    group_into_rounds,
    list_items,
    sum_tokens,
)
from context_lab.compaction.strategies import get_strategy
from context_lab.compaction.tool_outputs import (
    apply_output_limits,
    clear_outputs,
    deduplicate_rounds,
    shrink_output,
)
from context_lab.compaction.tool_pairs import repair_tool_pairs
from context_lab.core.turns import is_tool_output
from context_lab.text.truncation import truncate_content, truncate_text

FRAMING_TOKENS = 8  # an allowance for the tokens of a block besides its text
MIN_CLIPPED_TOKENS = 12  # little more than the truncation marker


def compact_items(context: CompactionContext, items: Sequence[HistoryItem]) -> list[HistoryItem]:
    """Return a valid history within the limit, or the smallest valid one if none fits."""
    rounds = _apply_segment_limits(context, run_strategy(context, items))
    rounds = _enforce_limit(context, rounds)
    return apply_output_limits(context, list_items(rounds), on_arrival=False)


def run_strategy(context: CompactionContext, items: Sequence[HistoryItem]) -> list[Round]:
    """Group `items` into rounds and apply the strategy. The result may exceed the limit."""
    rounds = group_into_rounds(repair_tool_pairs(context, items), context.protected.pinned_indexes)
    if "deduplicate" in context.config.explicit_settings:
        rounds = deduplicate_rounds(context, rounds)
    return get_strategy(context.config.strategy)(context, rounds)


def _apply_segment_limits(context: CompactionContext, rounds: list[Round]) -> list[Round]:
    for segment, max_tokens in context.config.segment_limits.items():
        if segment not in (*CONVERSATION_SEGMENTS, "knowledge", "memory"):
            continue
        if segment == "tool_results":
            rounds = _shrink_outputs_to_limit(context, rounds, max_tokens)
        rounds = list(_drop_rounds_over_segment_limit(segment, max_tokens, rounds))
    return rounds


def _shrink_outputs_to_limit(
    context: CompactionContext, rounds: list[Round], max_tokens: int
) -> list[Round]:
    """Shrink or clear outputs, oldest first, until the `tool_results` segment fits `max_tokens`."""
    excess = sum(_count_segment_tokens("tool_results", round_) for round_ in rounds) - max_tokens
    for ref in context.find_outputs(rounds):
        if excess <= 0:
            break
        text_tokens = ref.tokens - FRAMING_TOKENS
        if text_tokens - excess > 4 * MIN_CLIPPED_TOKENS:
            edits = [shrink_output(context, ref, text_tokens - excess, "segment_limits")]
        else:
            edits = list(clear_outputs(context, [ref], "segment_limits"))
        rounds = context.apply_edits(rounds, edits)
        excess -= sum(text_tokens - context.count_tokens(edit.text) for _, edit in edits)
    return rounds


def _drop_rounds_over_segment_limit(
    segment: str, max_tokens: int, rounds: list[Round]
) -> Iterator[Round]:
    excess = sum(_count_segment_tokens(segment, round_) for round_ in rounds) - max_tokens
    for round_ in rounds:
        if (
            excess > 0
            and round_.protection <= Protection.SUMMARY
            and (tokens := _count_segment_tokens(segment, round_))
        ):
            excess -= tokens
        else:
            yield round_


def _count_segment_tokens(segment: str, round_: Round) -> int:
    return sum(
        block.tokens
        for item in round_.items
        for block in item.message.blocks
        if block.segment == segment
    )


def _enforce_limit(context: CompactionContext, rounds: list[Round]) -> list[Round]:
    """Apply reductions in order of least loss, and stop as soon as the window fits."""
    key_messages = context.key_messages

    def clip_texts(rounds: list[Round], has_origin: Callable[[int | None], bool]) -> list[Round]:
        items = [item for item in list_items(rounds) if has_origin(item.origin)]
        items = [item for item in items if item.origin != key_messages.input]
        refs = context.find_editable_blocks(items, lambda block: not is_tool_output(block))
        return _clip_to_limit(context, rounds, list(refs))

    reductions: list[Callable[[list[Round]], list[Round]]] = [
        lambda rounds: drop_oldest_rounds(rounds, context.target),
        lambda rounds: drop_oldest_rounds(rounds, context.limit, Protection.SUMMARY),
        lambda rounds: _clip_to_limit(context, rounds, context.find_outputs(rounds)),
        lambda rounds: clip_texts(rounds, lambda origin: origin not in key_messages),
        lambda rounds: clip_texts(rounds, lambda origin: origin == key_messages.answered),
        lambda rounds: clip_texts(rounds, lambda origin: origin == key_messages.task),
        lambda rounds: drop_oldest_rounds(rounds, context.limit, Protection.ANSWERED),
        lambda rounds: drop_oldest_rounds(rounds, context.limit, Protection.UNREAD),
        lambda rounds: drop_oldest_rounds(rounds, context.limit, Protection.TASK),
    ]
    for reduce in reductions:
        if sum_tokens(rounds) <= context.limit:
            break
        rounds = reduce(rounds)
    return rounds


def _clip_to_limit(
    context: CompactionContext, rounds: list[Round], refs: list[BlockRef]
) -> list[Round]:
    """Clip the longest of `refs` to one common length, so that the window fits."""
    total_tokens = sum(ref.tokens for ref in refs)
    available_tokens = context.limit - sum_tokens(rounds) + total_tokens
    if (
        refs
        and is_tool_output(refs[0].block)
        and available_tokens > 2 * (context.limit - context.trigger)
    ):
        available_tokens -= context.limit - context.trigger + 1
    while True:
        max_tokens = max(
            MIN_CLIPPED_TOKENS,
            _find_common_cap([ref.tokens for ref in refs], available_tokens) - FRAMING_TOKENS,
        )
        result = context.apply_edits(
            rounds, [edit for ref in refs for edit in _clip_block(context, ref, max_tokens)]
        )
        excess = sum_tokens(result) - context.limit
        if excess <= 0 or max_tokens == MIN_CLIPPED_TOKENS:
            return result
        available_tokens -= excess + FRAMING_TOKENS


def _find_common_cap(sizes: list[int], available_tokens: int) -> int:
    """Return the largest cap on each of `sizes` whose total fits `available_tokens`."""
    for index, size in enumerate(sorted(sizes)):
        if size * (len(sizes) - index) > available_tokens:
            return available_tokens // (len(sizes) - index)
        available_tokens -= size
    return max(sizes, default=0) + FRAMING_TOKENS


def _clip_block(context: CompactionContext, ref: BlockRef, max_tokens: int) -> Iterator[ItemEdit]:
    block = ref.block
    if block.kind in ("image", "audio", "file"):
        if ref.tokens > max_tokens:
            yield ref.create_edit(f"[{block.kind} cut]", "clipped", "budget")
    elif context.count_tokens(ref.text) > max_tokens:
        clip_function = (
            truncate_text
            if block.kind == "text" and not is_tool_output(block)
            else truncate_content
        )
        yield ref.create_edit(
            clip_function(block.text, max_tokens, context.count_tokens), "clipped", "budget"
        )
