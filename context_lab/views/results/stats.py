"""The page of stats: tokens and cost by segment, tool and agent."""

from context_lab.analysis.stats import Stats
from context_lab.formatting import create_cost_formatter, format_dollars, format_percent
from context_lab.views.page import Chart, Columns, Page, PagePart, Paragraph, StatsRow, Table
from context_lab.views.renderers.static_parts import NO_CALLS_MESSAGE
from context_lab.views.results.charts import BLUE, ORANGE, build_bar_figure
from context_lab.views.results.text_formats import format_counts, join_with_and
from context_lab.views.theme import SEGMENT_STYLES

# By column label: the field of `ToolStats`, and the segment that supplies its color.
TOOL_COLUMNS = {
    "Schema": ("schema_tokens", "tools"),
    "Calls": ("call_tokens", "tool_calls"),
    "Results": ("result_tokens", "tool_results"),
}


def build_page(stats: Stats) -> Page:
    if not stats.steps:
        return Page("Stats", [NO_CALLS_MESSAGE])
    levels = join_with_and([f"{count:,} {level}" for level, count in stats.levels.items()])
    parts: list[PagePart] = [
        _build_summary_row(stats),
        Columns([_build_segment_chart(stats), _build_segment_table(stats)]),
    ]
    if stats.tools:
        parts += (_build_tool_chart(stats), _build_tool_table(stats))
    if any(row.agent for row in stats.agents):
        parts += (_build_agent_chart(stats), _build_agent_table(stats))
    parts.append(
        Paragraph(f"Steps by level: {levels}. Tokens are counted at every step that sent them.")
    )
    return Page(f"Stats of {format_counts(trace=stats.traces, step=stats.steps)}", parts)


def _build_summary_row(stats: Stats) -> StatsRow:
    return StatsRow(
        {
            "Input tokens": stats.tokens,
            "Output tokens": stats.output_tokens,
            "Cost": format_dollars(stats.cost),
            "Cached": format_percent(stats.cached_tokens, stats.tokens)
            if stats.cached_tokens
            else None,
            "Largest window": stats.peak_tokens,
            "Duplicates": stats.duplicates,
            "Wasted": f"{stats.wasted:,} ({format_percent(stats.wasted, stats.tokens)})",
        }
    )


def _build_segment_chart(stats: Stats) -> Chart:
    segments = sorted(stats.segments, key=lambda row: -row.tokens)
    styles = [SEGMENT_STYLES[row.segment] for row in segments]
    tokens = [row.tokens for row in segments], [style.color for style in styles]
    return Chart(
        "By segment", build_bar_figure([style.label for style in styles], {"tokens": tokens})
    )


def _build_tool_chart(stats: Stats) -> Chart:
    layers = {
        name: ([getattr(row, field) for row in stats.tools], SEGMENT_STYLES[segment].color)
        for name, (field, segment) in TOOL_COLUMNS.items()
    }
    return Chart("By tool", build_bar_figure([row.tool for row in stats.tools], layers))


def _build_agent_chart(stats: Stats) -> Chart:
    agents = sorted(stats.agents, key=lambda row: -row.tokens)
    layers = {
        "Used": ([row.tokens - row.wasted for row in agents], BLUE),
        "Wasted": ([row.wasted for row in agents], ORANGE),
    }
    return Chart("By agent", build_bar_figure([row.agent or "unnamed" for row in agents], layers))


def _build_segment_table(stats: Stats) -> Table:
    format_cost = create_cost_formatter(row.cost for row in stats.segments)
    rows = [
        (
            SEGMENT_STYLES[row.segment].label,
            row.tokens,
            format_percent(row.tokens, stats.tokens),
            format_cost(row.cost),
        )
        for row in sorted(stats.segments, key=lambda row: -row.tokens)
    ]
    return Table(("Segment", "Tokens", "Share", "Cost"), rows)


def _build_tool_table(stats: Stats) -> Table:
    format_cost = create_cost_formatter(row.cost for row in stats.tools)
    rows = [
        (
            row.tool,
            row.calls,
            row.schema_tokens,
            row.call_tokens,
            row.result_tokens,
            row.largest_result,
            format_cost(row.cost),
        )
        for row in stats.tools
    ]
    return Table(("Tool", "Called", *TOOL_COLUMNS, "Largest result", "Cost"), rows)


def _build_agent_table(stats: Stats) -> Table:
    format_cost = create_cost_formatter(row.cost for row in stats.agents)
    rows = [
        (
            row.agent or "unnamed",
            row.steps,
            row.tokens,
            row.output_tokens,
            row.duplicates,
            row.wasted,
            format_cost(row.cost),
        )
        for row in stats.agents
    ]
    return Table(("Agent", "Steps", "Tokens", "Output", "Duplicates", "Wasted", "Cost"), rows)
