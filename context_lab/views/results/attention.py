"""The page of a window's attention curve, with the positions of its key blocks."""

from context_lab.analysis.attention import Attention
from context_lab.core import Json
from context_lab.formatting import format_percent
from context_lab.views.page import Chart, Page, Paragraph, Quote, StatsRow, Table
from context_lab.views.theme import get_block_label


def build_page(attention: Attention) -> Page:
    stats = StatsRow(
        {
            "Tokens": attention.tokens,
            "Blocks that matter": len(attention.key_blocks),
            "In the trough": len(attention.at_risk),
        }
    )
    rows = [
        (
            key_block.reason,
            get_block_label(key_block.block),
            Quote(key_block.block.text),
            format_percent(key_block.position),
            round(key_block.risk, 2),
            "in the trough" if key_block.in_trough else "in view",
        )
        for key_block in attention.key_blocks
    ]
    table = Table(("What matters", "Block", "Text", "Depth", "Risk", "State"), rows)
    chart = Chart("Risk of being missed, by depth", _build_figure(attention))
    return Page("Attention", (stats, chart, table, Paragraph(attention.curve.source, "plain")))


def _build_figure(attention: Attention) -> Json:
    curve, key_blocks = attention.curve, attention.key_blocks
    line = {"x": curve.positions, "y": curve.at(attention.tokens), "mode": "lines", "name": "curve"}
    points = {
        "x": [key_block.position for key_block in key_blocks],
        "y": [key_block.risk for key_block in key_blocks],
        "text": [key_block.reason for key_block in key_blocks],
        "mode": "markers",
        "marker": {"size": 10},
        "name": "blocks that matter",
    }
    axes = {"xaxis": {"tickformat": ".0%"}, "yaxis": {"rangemode": "tozero"}}
    return {"data": [line, points], "layout": {"height": 220, **axes}}
