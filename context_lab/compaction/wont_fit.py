"""Raise `WontFit` with the parts that exceed the budget and the remedy."""

import math

from context_lab.compaction.context import CompactionContext
from context_lab.compaction.limits import Limits
from context_lab.core.turns import is_tool_output
from context_lab.errors import WontFit
from context_lab.formatting import pluralize

SUGGESTED_MARGIN = 1.05  # the suggested budget, as a multiple of the required tokens
_ADVICE_BY_PART = {
    "tools": "remove tools: `%context doctor` lists the unused ones",
    "pinned": "pin less",
    "input": "shorten the input; if it is a tool's output, mark it with segment_rules",
}


def check_protected_tokens_fit(context: CompactionContext, limits: Limits) -> None:
    """Raise `WontFit` before any work if the parts that are always sent exceed the budget."""
    protected, ratio = context.protected, context.window.ratio
    part_tokens = protected.system_tokens, protected.pinned_tokens, _count_input_tokens(context)
    required_tokens = context.to_window_tokens(0) + sum(
        round(tokens * ratio) for tokens in part_tokens
    )
    if required_tokens > limits.budget:
        raise build_wont_fit_error(context, limits, required_tokens)


def _count_input_tokens(context: CompactionContext) -> int:
    index = context.history.input_index
    if index is None or index in context.protected.pinned_indexes:
        return 0
    blocks = context.history[index].blocks
    return sum([block.tokens for block in blocks if not is_tool_output(block)])


def build_wont_fit_error(
    context: CompactionContext, limits: Limits, required_tokens: int
) -> WontFit:
    """Return an error that lists the parts that must be sent, and suggests a budget."""
    window = context.window
    parts = {name: window.segments.get(name, 0) for name in ("instructions", "tools", "unseen")}
    parts["pinned"] = round(context.protected.pinned_tokens * window.ratio)
    parts["input"] = round(_count_input_tokens(context) * window.ratio)
    parts = {name: tokens for name, tokens in parts.items() if tokens}
    largest_part = max(parts, key=parts.__getitem__, default="")
    advice = _ADVICE_BY_PART.get(largest_part, "shorten the instructions")
    suggested_budget = math.ceil(int(required_tokens * SUGGESTED_MARGIN) / 100) * 100
    is_model_limit = limits.budget < (context.config.budget or suggested_budget)
    remedy = "Use a model with room for" if is_model_limit else "Raise budget to"
    return WontFit(
        f"The window cannot fit {limits.budget:,} tokens: {_format_parts(context, parts)} must be "
        f"sent. {remedy} {suggested_budget:,} or more, or {advice}.",
        limits.budget,
        parts,
    )


def _format_parts(context: CompactionContext, parts: dict[str, int]) -> str:
    if not parts:
        return "its framing"
    tool_count = sum(block.kind == "tool" for block in context.window.header_blocks)
    labels = {
        "instructions": "instructions",
        "tools": pluralize(tool_count, "tool"),
        "unseen": "unseen tokens",
        "pinned": "pinned messages",
        "input": "the current input",
    }
    *others, last = [f"{labels[name]} ({tokens:,})" for name, tokens in parts.items()]
    return f"{', '.join(others)} and {last}" if others else last
