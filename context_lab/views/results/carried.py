"""The page of the blocks with the highest cumulative cost over all steps."""

from context_lab.analysis.cost import CarriedBlocks
from context_lab.core.pricing import sum_costs
from context_lab.formatting import create_cost_formatter, format_dollars, format_percent
from context_lab.views.page import Chart, Page, PagePart, Paragraph, Quote, StatsRow, Table
from context_lab.views.results.charts import build_bar_figure
from context_lab.views.theme import SEGMENT_STYLES, get_block_label

MAX_ROWS = 25


def build_page(blocks: CarriedBlocks) -> Page:
    tokens, costliest = sum(item.tokens for item in blocks), blocks[:MAX_ROWS]
    totals = {"Blocks": len(blocks), "Input tokens": tokens}
    format_cost = create_cost_formatter(item.cost for item in costliest)
    rows = [
        (
            get_block_label(item.block),
            item.first,
            item.steps,
            item.tokens,
            format_percent(item.tokens, tokens),
            format_cost(item.cost),
            Quote(item.block.text),
        )
        for item in costliest
    ]
    sizes = (
        [item.tokens for item in costliest],
        [SEGMENT_STYLES[item.block.segment].color for item in costliest],
    )
    parts: list[PagePart] = [
        StatsRow({**totals, "Input cost": format_dollars(sum_costs(item.cost for item in blocks))}),
        Chart(
            "The most expensive blocks",
            build_bar_figure(
                [get_block_label(item.block) for item in costliest], {"tokens": sizes}
            ),
        ),
        Table(("Block", "First step", "Times sent", "Tokens", "Share", "Cost", "Text"), rows),
    ]
    if len(blocks) > MAX_ROWS:
        parts.append(Paragraph(f"and {len(blocks) - MAX_ROWS:,} cheaper blocks."))
    return Page("Carried cost", parts)
