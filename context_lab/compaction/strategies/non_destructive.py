"""The `non_destructive` strategy: replace old messages with a stub that lists them.

Each line of a stub previews a range of messages. The model passes that range, its `ref`, to the
`recall` tool to read them.
"""

from bisect import bisect_left
from functools import cache, lru_cache

from context_lab.compaction.budget_allocation import choose_goal, select_old_rounds
from context_lab.compaction.context import CompactionContext
from context_lab.compaction.passages.rendering import wrap_in_memory_tags
from context_lab.compaction.passages.sources import format_call_signature
from context_lab.compaction.rounds import Round, split_at_gaps, sum_tokens
from context_lab.core import Message

STUB_OPENING = (
    "<memory>\nEarlier messages are hidden. To read some, call recall with a ref below.\n"
)
PREVIEW_CHARACTERS = 60
# Estimates of the tokens in one line of a stub.
MIN_LINE_TOKENS, TYPICAL_LINE_TOKENS = 12, 25


def shrink_rounds(context: CompactionContext, rounds: list[Round]) -> list[Round]:
    """Replace each range of old messages with the most detailed stub that fits `goal_tokens`."""
    context.history_array.update(context.history)
    goal_tokens, _ = choose_goal(context, rounds)
    # Each element is a retained round, or the index range of the hidden messages between two.
    rounds_and_gaps = split_at_gaps(rounds, set(select_old_rounds(context, rounds, goal_tokens)))
    hidden_count = sum(len(part) for part in rounds_and_gaps if isinstance(part, range))
    # The candidate numbers of messages per stub line, each about 1.5 times the previous one.
    group_sizes = [max(1, hidden_count * MIN_LINE_TOKENS // max(1, goal_tokens))]
    while group_sizes[-1] < hidden_count:
        group_sizes.append(group_sizes[-1] + max(1, group_sizes[-1] // 2))

    @cache
    def build_rounds(index: int) -> list[Round]:
        return [
            _build_stub(context, part, group_sizes[index]) if isinstance(part, range) else part
            for part in rounds_and_gaps
        ]

    # Search from an estimate for the fewest messages per line with which the stubs fit.
    stub_tokens = goal_tokens - sum_tokens(
        part for part in rounds_and_gaps if isinstance(part, Round)
    )
    estimate = hidden_count * TYPICAL_LINE_TOKENS // max(1, stub_tokens)
    last_index = len(group_sizes) - 1
    index = min(bisect_left(group_sizes, estimate), last_index)
    while index < last_index and sum_tokens(build_rounds(index)) > goal_tokens:
        index += 1
    while index > 0 and sum_tokens(build_rounds(index - 1)) <= goal_tokens:
        index -= 1
    return build_rounds(index)


def _build_stub(context: CompactionContext, hidden: range, messages_per_line: int) -> Round:
    """Return a placeholder for the `hidden` indexes, with a line per `messages_per_line`."""
    messages, tokens_before = context.history_array.messages, context.history_array.tokens_before
    lines, start, stop = [], hidden.start, hidden.stop
    while start < stop:
        end = min(start + messages_per_line, stop)
        while end < stop and messages[end].role == "tool":
            end += 1
        ref = str(start) if end == start + 1 else f"{start}-{end - 1}"
        tokens = tokens_before[end] - tokens_before[start]
        lines.append(f'ref "{ref}": {_format_preview(messages[start])} ({tokens:,} tokens)')
        start = end
    text = wrap_in_memory_tags("\n".join(lines), STUB_OPENING)
    return context.create_placeholder(text, hidden, "hidden")


@lru_cache(maxsize=4096)
def _format_preview(message: Message) -> str:
    call = next((block for block in message.blocks if block.kind == "call"), None)
    if call:
        text = format_call_signature(call.tool, call.text)[0]
    else:
        texts = [block.text for block in message.blocks if block.kind == "text"]
        words = [word for text in texts for word in text[: 2 * PREVIEW_CHARACTERS].split()]
        text = f"{message.role}: {' '.join(words)}"
    return text if len(text) <= PREVIEW_CHARACTERS else text[:PREVIEW_CHARACTERS] + "…"
