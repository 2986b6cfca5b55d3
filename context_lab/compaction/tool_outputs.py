"""Strategy-independent edits to tool outputs: limits, clearing and deduplication."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from operator import is_

from context_lab.compaction.context import BlockRef, CompactionContext, ItemEdit
from context_lab.compaction.items import HistoryItem, ItemSequence, replace_suffix
from context_lab.compaction.passages.rendering import format_cleared_output
from context_lab.compaction.passages.splitting import parse_structured_data
from context_lab.compaction.rounds import Round, sum_tokens
from context_lab.compaction.summarizer.extractive import summarize_output
from context_lab.compaction.summarizer.llm import request_model_summary
from context_lab.config import Config
from context_lab.core import Block
from context_lab.core.turns import is_tool_output
from context_lab.text.truncation import truncate_content

ANY_TOOL = "*"
MIN_DUPLICATE_TOKENS = 40  # a shorter duplicate costs no more than its reference


def apply_output_limits(
    context: CompactionContext, items: Sequence[HistoryItem], *, on_arrival: bool
) -> list[HistoryItem]:
    """Return `items` with each output within its limit.

    With `on_arrival`, only `tool_limits` applies.
    """
    edits = []
    for ref in context.find_editable_blocks(items, is_tool_output):
        limit = _get_output_limit(context.config, ref.block.tool or "", on_arrival=on_arrival)
        if limit is None or ref.block.kind not in ("result", "text"):
            continue
        max_tokens, setting = limit
        if ref.tokens > max_tokens and context.count_tokens(ref.text) > max_tokens:
            edits.append(shrink_output(context, ref, max_tokens, setting))
    replacements = context.build_edited_items(edits)
    return [replacements.get(item, item) for item in items]


def _get_output_limit(config: Config, tool: str, *, on_arrival: bool) -> tuple[int, str] | None:
    """Return the lowest token limit on the outputs of `tool`, and the name of its setting."""
    tool_limit = config.tool_limits.get(tool, config.tool_limits.get(ANY_TOOL))
    limit = (tool_limit, "tool_limits") if tool_limit else None
    if on_arrival:
        return limit
    limit = limit or (config.tool_output_max, "tool_output_max")
    if config.smart_tool_summarize and tool in config.tool_summarize_limits:
        return min(limit, (config.tool_summarize_limits[tool], "tool_summarize_limits"))
    return limit


def shrink_output(
    context: CompactionContext, ref: BlockRef, max_tokens: int, reason: str
) -> ItemEdit:
    """Return an edit that fits the output in `max_tokens`.

    The output is summarized if `smart_tool_summarize` is on and succeeds, and clipped otherwise.
    """
    text, note = ref.block.text, ""
    if context.config.smart_tool_summarize:
        summary, note = request_model_summary(context, text, max_tokens, subject="tool output")
        labelled_summary = f"[Summary of a longer output]\n{summary}"
        if summary and context.count_tokens(labelled_summary) <= max_tokens:
            return ref.create_edit(labelled_summary, "summarised", reason, note)
        if ref.is_original and (summary := summarize_output(context, ref, max_tokens)):
            return ref.create_edit(summary, "summarised", reason, note)
    return ref.create_edit(
        truncate_content(text, max_tokens, context.count_tokens), "clipped", reason, note
    )


def clear_outputs(
    context: CompactionContext, refs: Iterable[BlockRef], reason: str
) -> Iterator[ItemEdit]:
    """Yield edits that replace each output with a stub stating its size."""
    for ref in refs:
        text = ref.block.text
        is_json = text.lstrip()[:1] in ("{", "[") and parse_structured_data(text) is not None
        stub = format_cleared_output(ref.block.tokens, as_json=is_json)
        if ref.text != stub and (
            ref.block.kind not in ("result", "text")
            or context.count_tokens(stub) < context.count_tokens(ref.text)
        ):
            yield ref.create_edit(stub, "hidden", reason)


def clear_old_outputs(context: CompactionContext, items: ItemSequence) -> ItemSequence:
    """Return `items` with every output cleared except the latest `keep_tool_outputs`."""
    if not context.history.segment_tokens.keys() & {"tool_calls", "tool_results"}:
        return items
    cleared = items  # the outputs before the last cleared one were handled at a previous step
    while cleared and not any(edit.reason == "clear_tools_at" for edit in cleared[-1].edits):
        cleared = cleared.parent
    start = len(cleared.parent)
    suffix = items[start:]
    refs = list(context.find_editable_blocks(suffix, is_tool_output))
    results = list(dict.fromkeys((ref.item, ref.block.call_id) for ref in refs))
    old_results = set(results[: max(0, len(results) - context.config.keep_tool_outputs)])
    old_refs = (ref for ref in refs if (ref.item, ref.block.call_id) in old_results)
    replacements = context.build_edited_items(clear_outputs(context, old_refs, "clear_tools_at"))
    return replace_suffix(items, start, [replacements.get(item, item) for item in suffix])


def deduplicate_rounds(context: CompactionContext, rounds: list[Round]) -> list[Round]:
    """Replace duplicate blocks with a reference to the latest copy, which is removed last."""
    if not context.config.deduplicate:
        return rounds
    # Recent rounds are exempt, unless they alone exceed the target.
    include_recent = sum_tokens(filter(context.is_recent, rounds)) > context.target
    return context.accept_if_beneficial(
        rounds, context.apply_edits(rounds, _replace_duplicates(context, rounds, include_recent))
    )


def _replace_duplicates(
    context: CompactionContext, rounds: list[Round], include_recent: bool
) -> Iterator[ItemEdit]:
    unedited = [(round_, item) for round_ in rounds for item in round_.items if not item.edits]
    copies: dict[str, list[tuple[Round, HistoryItem, Block]]] = defaultdict(list)
    for round_, item in unedited:
        for block in item.source.blocks:
            if block.tokens >= MIN_DUPLICATE_TOKENS and block.kind in ("text", "result"):
                copies[block.text].append((round_, item, block))
    for *earlier, (_, _, last) in copies.values():
        description = f"{last.tool} result" if last.tool else f"{last.role} message"
        for round_, item, block in earlier:
            if not include_recent and context.is_recent(round_):
                continue
            if is_tool_output(block) or not round_.protection:
                for ref in context.find_editable_blocks([item], partial(is_, block)):
                    text = f"[Same as a later {description}.]"
                    yield ref.create_edit(text, "deduplicated", "deduplicate")
