"""Render a page as plain text, for terminals and an output's text/plain form."""

import math
import textwrap
from collections.abc import Iterable

from context_lab.core import Json, Window
from context_lab.formatting import format_percent
from context_lab.views.page import Controls, Gauge, PagePart, StatsRow, TextPart, Timeline
from context_lab.views.renderers.static_parts import describe_utilization
from context_lab.views.text_policy import TextPolicy, serialize_text_part
from context_lab.views.theme import SEGMENT_STYLES

LINE_WIDTH = 100
BAR_WIDTH = 40
MAX_SPARKLINE_WIDTH = 60
SPARKLINE_CHARACTERS = "▁▂▃▄▅▆▇█"


def render_text(parts: Iterable[PagePart], policy: TextPolicy) -> str:
    return "\n\n".join(filter(None, (_render_part(part, policy) for part in parts)))


def _render_part(part: PagePart, policy: TextPolicy) -> str:
    if isinstance(part, Controls):
        part = StatsRow({control.label: control.value for control in part.controls})
    if isinstance(part, Gauge):
        return _render_gauge(part.window)
    if isinstance(part, Timeline):
        return _render_timeline(part, policy)
    serialized = (serialize_text_part(part, policy) if isinstance(part, TextPart) else None) or {}
    match serialized:
        case {"type": "heading", "text": text}:
            return " ".join(text.split())
        case {"type": "note", "text": text}:
            return textwrap.fill(text, LINE_WIDTH, break_long_words=False, break_on_hyphens=False)
        case {"type": "code", "label": label, "text": text}:
            return f"{label}:\n{textwrap.indent(text.rstrip(), '  ')}"
        case {"type": "stats", "items": items}:
            return "\n".join(_align_columns(items, [False, False]))
        case {"type": "table"}:
            return _render_table(serialized)
    return ""


def _render_gauge(window: Window) -> str:
    rows = [
        [
            SEGMENT_STYLES[segment].label,
            f"{tokens:,}",
            format_percent(tokens, window.tokens),
            _render_bar(tokens, window),
        ]
        for segment, tokens in window.segments.items()
    ]
    lines = (f"  {line}" for line in _align_columns(rows, [False, True, True, False]))
    return "\n".join((describe_utilization(window), *lines))


def _render_bar(tokens: int, window: Window) -> str:
    return "█" * round(BAR_WIDTH * tokens / max(window.tokens, 1)) or "▏"


def _render_timeline(timeline: Timeline, policy: TextPolicy) -> str:
    """Return a sparkline in which each character is the largest window of a range of steps."""
    tokens = [window.tokens for window in timeline.windows]
    if not tokens:
        return ""
    stride = math.ceil(len(tokens) / MAX_SPARKLINE_WIDTH)
    peaks = [max(tokens[index : index + stride]) for index in range(0, len(tokens), stride)]
    sparkline = "".join(
        SPARKLINE_CHARACTERS[min(7, peak * 8 // ((timeline.y_max or max(peaks)) + 1))]
        for peak in peaks
    )
    return f"{policy.sanitize_text(timeline.label)}  {sparkline}  peak {max(peaks):,}"


def _render_table(table: Json) -> str:
    lines = _align_columns([table["columns"], *table["rows"]], table["numeric"])
    if table["more"]:
        lines.append(f"and {table['more']:,} more")
    return "\n".join(lines)


def _align_columns(rows: list[list[str]], numeric: list[bool]) -> list[str]:
    """Return `rows` as aligned lines. A non-numeric last column wraps if it is wide enough."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    indent = sum(widths[:-1]) + 2 * len(widths[:-1])
    should_wrap = not numeric[-1] and LINE_WIDTH - indent >= 30
    lines: list[str] = []
    for row in rows:
        last_cell_lines = textwrap.wrap(row[-1], LINE_WIDTH - indent) if should_wrap else []
        first_line, *wrapped_lines = last_cell_lines or [row[-1]]
        cells = zip([*row[:-1], first_line], widths, numeric, strict=True)
        line = "  ".join(
            cell.rjust(width) if is_numeric else cell.ljust(width)
            for cell, width, is_numeric in cells
        )
        lines += (line.rstrip(), *(" " * indent + text for text in wrapped_lines))
    return lines
