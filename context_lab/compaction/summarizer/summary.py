"""Replace rounds with a model's summary, or with the extractive one if that fails."""

from collections.abc import Collection, Sequence

from context_lab.compaction.context import BlockRef, CompactionContext
from context_lab.compaction.passages.rendering import wrap_in_memory_tags
from context_lab.compaction.recall import format_message
from context_lab.compaction.rounds import Round, list_items, split_at_gaps, sum_tokens
from context_lab.compaction.summarizer.extractive import summarize_extractively
from context_lab.compaction.summarizer.llm import request_model_summary

MAX_MODEL_SUMMARY_TOKENS = 4_000


def summarize_rounds(
    context: CompactionContext,
    rounds: list[Round],
    removed: Collection[int],
    goal_tokens: int,
    shrinkable: Sequence[BlockRef] = (),
    *,
    include_extract: bool = False,
) -> list[Round]:
    """Replace the rounds at the indexes `removed` with a summary, within `goal_tokens`.

    With `include_extract`, a model's summary supplements the extractive one.
    """
    if context.summarizer is None or not removed:
        return summarize_extractively(context, rounds, removed, shrinkable, goal_tokens)
    retained = [round_ for index, round_ in enumerate(rounds) if index not in removed]
    available_tokens = (
        goal_tokens
        - sum_tokens(retained)
        - context.builder.create_message("user", wrap_in_memory_tags("notes:\n ")).tokens
    )
    summary, note = _update_model_summary(
        context,
        rounds,
        removed,
        min(MAX_MODEL_SUMMARY_TOKENS, int(available_tokens * (0.4 if include_extract else 0.9))),
    )
    model_notes = "\n ".join(["notes:", *summary.splitlines()]) if summary else ""
    if include_extract or not summary:
        return summarize_extractively(
            context, rounds, removed, shrinkable, goal_tokens, model_notes, note
        )
    parts = split_at_gaps(rounds, removed)
    spans = [part for part in parts if isinstance(part, range)]
    placeholder = context.create_placeholder(
        wrap_in_memory_tags(model_notes), range(spans[0].start, spans[-1].stop), "summarised", note
    )
    return [
        part if isinstance(part, Round) else placeholder
        for part in parts
        if isinstance(part, Round) or part is spans[-1]
    ]


def _update_model_summary(
    context: CompactionContext, rounds: list[Round], removed: Collection[int], max_tokens: int
) -> tuple[str, str]:
    """Send the model its previous summary and only the messages removed since."""
    previous_summary = context.summary_cache.model_summary
    summarized_origins = context.summary_cache.summarized_origins
    items = list_items(rounds[index] for index in sorted(removed))
    new_items = [item for item in items if item.origin not in summarized_origins]
    if not new_items and context.count_tokens(previous_summary) <= max_tokens:
        return previous_summary, "written by a model"
    lines = [f"earlier summary: {previous_summary}"] if previous_summary else []
    text = "\n".join([*lines, *(format_message(item.message) for item in new_items)])
    if context.count_tokens(text) > (context.window.budget or 0) and not previous_summary:
        text = _build_model_input(context, rounds, removed)
    summary, note = request_model_summary(context, text, max_tokens, subject="conversation")
    if summary:
        context.summary_cache = context.summary_cache._replace(
            model_summary=summary,
            summarized_origins=summarized_origins | {item.origin for item in items},
        )
    return summary, note


def _build_model_input(
    context: CompactionContext, rounds: list[Round], removed: Collection[int]
) -> str:
    """Return an extract of a history that is too long for the summarizer's window."""
    old_rounds = [rounds[index] for index in sorted(removed)]
    extracted = summarize_extractively(
        context, old_rounds, range(len(old_rounds)), (), (context.window.budget or 0) - 200
    )
    return "\n".join(item.message.text for round_ in extracted for item in round_.items)
