"""Summarize the inspector as static parts, for the text and HTML renderers."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from heapq import nlargest

from context_lab.analysis.attention import attention
from context_lab.core import Window
from context_lab.formatting import format_dollars, format_percent, format_utilization, pluralize
from context_lab.lab import Lab
from context_lab.views.page import (
    Gauge,
    Heading,
    Inspector,
    Page,
    PagePart,
    Paragraph,
    Quote,
    Table,
    TableCell,
    Timeline,
)
from context_lab.views.theme import (
    SEGMENT_STYLES,
    STATUS_LABELS,
    get_block_label,
    get_trace_title,
    is_cost_estimated,
)
from context_lab.views.trace_analysis import StepChanges, TraceAnalysis, get_trace_analysis

MAX_ROWS = 5  # per summary table
MAX_DIFF_ROWS = 20
MAX_LISTED_COMPACTIONS = 12
NO_CALLS_MESSAGE = Paragraph(
    "No model calls yet. Run your own code as it is, or try `%context sample`. "
    "`%context traces` lists earlier runs.",
    "plain",
)


def iterate_static_parts(page: Page, lab: Lab | None = None) -> Iterator[PagePart]:
    """Yield the flattened parts of `page`, with each inspector replaced by its summary."""
    if page.title:
        yield Heading(page.title)
    for part in page.iterate_parts() if page.parts else (NO_CALLS_MESSAGE,):
        if not isinstance(part, Inspector):
            yield part
        elif part.has_static_summary:
            yield from _summarize_inspector(part, get_trace_analysis(part, lab))


def describe_utilization(window: Window) -> str:
    """Return the token count of `window` relative to its budget, with its level and status."""
    tokens = f"~{window.tokens:,}" if window.estimated else f"{window.tokens:,}"
    if budget := window.budget:
        utilization = format_utilization(window.tokens, budget)
        description = f"{utilization} full, {window.level}: {tokens} of {budget:,} tokens"
    else:
        description = f"{tokens} tokens, level unknown: set budget or context_window"
    if window.estimated:
        description += " (estimated)"
    if status_label := STATUS_LABELS.get(window.status):
        description += f" ({status_label})"
    return description


def _summarize_inspector(inspector: Inspector, analysis: TraceAnalysis) -> Iterator[PagePart]:
    window = analysis.windows[inspector.step_index]
    is_diff = inspector.diffs is not None
    yield Heading(_format_title(inspector, window))
    yield Gauge(window)
    yield from _iterate_warnings(window, inspector.step_index, analysis)
    if not is_diff and len(analysis.windows) > 1:
        yield Timeline("Tokens by step", analysis.windows)
        if steps := analysis.compaction_steps:
            yield _describe_compactions(steps)
    if changes := analysis.changes_by_step.get(inspector.step_index):
        yield from _summarize_changes(changes, window, MAX_DIFF_ROWS if is_diff else MAX_ROWS)
    elif is_diff:
        yield Paragraph("Nothing was added or cut.")
    if not is_diff:
        yield _build_block_table(window, inspector)
        yield _build_tool_table(window)


def _describe_compactions(steps: list[int]) -> Paragraph:
    listing = ", ".join(map(str, steps[:MAX_LISTED_COMPACTIONS]))
    if len(steps) > MAX_LISTED_COMPACTIONS:
        listing += f" and {len(steps) - MAX_LISTED_COMPACTIONS:,} more"
    return Paragraph(f"Cut at {'steps' if len(steps) > 1 else 'step'} {listing}.")


def _format_title(inspector: Inspector, window: Window) -> str:
    if inspector.step_names:
        return " → ".join(inspector.step_names)
    trace = inspector.trace
    details = [get_trace_title(trace), window.model]
    if len(trace) > 1:
        details.append(pluralize(len(trace), "step"))
    if cost := trace.cost:
        approximation = "~" if any(map(is_cost_estimated, trace)) else ""
        details.append(approximation + format_dollars(cost))
    if window.step is not None:
        details.append(f"step {window.step}")
    return " · ".join(filter(None, [*details, window.agent]))


def _iterate_warnings(window: Window, index: int, analysis: TraceAnalysis) -> Iterator[Paragraph]:
    for segment, limit in analysis.get_config(window).segment_limits.items():
        if (used_tokens := window.segments.get(segment, 0)) > limit:
            yield Paragraph(
                f"{SEGMENT_STYLES[segment].label}: {used_tokens:,} tokens of {limit:,} allowed.",
                "warn",
            )
    if lost_count := sum(
        not fact.kept for facts in analysis.facts_by_step.values() for fact in facts
    ):
        yield Paragraph(f"{pluralize(lost_count, 'needed fact')} lost in this trace.", "bad")
    if analysis.cache_steps and (cache := analysis.cache_steps[index]).cause:
        price = f" That cost {format_dollars(cache.wasted)}." if cache.wasted else ""
        yield Paragraph(f"The cache was missed here: {cache.detail}.{price}", "warn")
    fact_blocks = [fact.block for fact in analysis.facts_by_step.get(index, ()) if fact.block]
    risk = attention(
        window, analysis.get_attention_curve(window), analysis.get_config(window), fact_blocks
    )
    if reason_counts := Counter(key_block.reason for key_block in risk.at_risk):
        description = ", ".join(f"{reason} ({count})" for reason, count in reason_counts.items())
        basis = "measured" if risk.curve.measured else "not measured"
        yield Paragraph(f"In the attention trough ({basis} for this model): {description}.", "warn")


def _summarize_changes(changes: StepChanges, window: Window, max_rows: int) -> Iterator[PagePart]:
    tokens_saved = round(sum(row.tokens_saved for row in changes.rows) * window.ratio)
    counts = Counter(row.action for row in changes.rows).items()
    actions = ", ".join(f"{count:,} {action}" for action, count in counts)
    if not actions:
        yield Paragraph("Nothing was added or cut.")
        return
    direction = "saved" if tokens_saved > 0 else "added"
    yield Paragraph(f"{pluralize(abs(tokens_saved), 'token')} {direction}: {actions}.")
    rows: list[tuple[TableCell, ...]] = [
        (
            get_block_label(row.block),
            row.action,
            row.reason,
            round(row.before.tokens * window.ratio) if row.before else 0,
            round(row.after.tokens * window.ratio) if row.after else 0,
            Quote(row.block.text),
        )
        for row in nlargest(max_rows, changes.rows, key=lambda row: abs(row.tokens_saved))
    ]
    yield Table(("Block", "Change", "Reason", "Before", "After", "Text"), rows)


def _build_block_table(window: Window, inspector: Inspector) -> Table:
    blocks = window.blocks
    heat = [weight or 0.0 for weight in inspector.heat or ()]
    weights = heat or [block.tokens / (window.tokens or 1) for block in blocks]
    rows = [
        (
            get_block_label(block),
            index,
            block.tokens,
            format_percent(weights[index]),
            Quote(block.text),
        )
        for index, block in nlargest(MAX_ROWS, enumerate(blocks), key=lambda pair: weights[pair[0]])
    ]
    label_column, weight_column = (
        ("Block", "Influence") if inspector.heat else ("Largest blocks", "Share")
    )
    return Table((label_column, "Index", "Tokens", weight_column, "Text"), rows)


def _build_tool_table(window: Window) -> Table:
    tokens_by_tool: dict[str, Counter[str]] = defaultdict(Counter)
    for block in window.blocks:
        if block.tool:
            kind = block.kind if block.kind in ("tool", "call") else "result"
            tokens_by_tool[block.tool][kind] += block.tokens
    rows = [
        (
            tool,
            tokens["tool"],
            tokens["call"],
            tokens["result"],
            format_percent(tokens.total(), window.tokens),
        )
        for tool, tokens in nlargest(
            MAX_ROWS, tokens_by_tool.items(), key=lambda pair: pair[1].total()
        )
    ]
    return Table(("Largest tools", "Schema", "Calls", "Results", "Share"), rows)
