"""Render a page as HTML with no script or style sheet, for converted and untrusted notebooks."""

from collections.abc import Iterable
from html import escape

from context_lab.core import Json, Window
from context_lab.views.page import Controls, Gauge, PagePart, StatsRow, TextPart, Timeline
from context_lab.views.renderers.static_parts import describe_utilization
from context_lab.views.renderers.svg import render_gauge_image, render_timeline_image
from context_lab.views.text_policy import TextPolicy, serialize_text_part
from context_lab.views.theme import SEGMENT_STYLES

_TONE_COLORS = {"good": "#2f9e5f", "warn": "#e09b00", "bad": "#e5484d", "plain": "#8b8d98"}


def render_html(parts: Iterable[PagePart], policy: TextPolicy) -> str:
    body = "".join(_render_part(part, policy) for part in parts)
    # These classes stop MathJax from parsing two prices as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore" style="max-width:760px">{body}</div>'


def _render_part(part: PagePart, policy: TextPolicy) -> str:
    if isinstance(part, Controls):
        part = StatsRow({control.label: control.value for control in part.controls})
    if isinstance(part, Gauge):
        return _render_gauge(part.window)
    if isinstance(part, Timeline) and part.windows:
        label = _escape_text(policy.sanitize_text(part.label))
        return _render_paragraph(label) + _render_image(render_timeline_image(part), label)
    serialized = (serialize_text_part(part, policy) if isinstance(part, TextPart) else None) or {}
    match serialized:
        case {"type": "heading", "text": text}:
            return _render_paragraph(f"<b>{_escape_text(text)}</b>")
        case {"type": "note", "text": text, "tone": tone}:
            border = f";padding-left:8px;border-left:3px solid {_TONE_COLORS[tone]}" if tone else ""
            return _render_paragraph(_escape_text(text), border)
        case {"type": "code", "label": label, "text": text}:
            return (
                _render_paragraph(_escape_text(label))
                + f'<pre style="white-space:pre-wrap">{escape(text)}</pre>'
            )
        case {"type": "stats", "items": items}:
            return _render_paragraph(
                " · ".join(
                    f"{_escape_text(name)} <b>{_escape_text(value)}</b>" for name, value in items
                )
            )
        case {"type": "table"}:
            return _render_table(serialized)
    return ""


def _escape_text(text: str) -> str:
    """Escape `text`, and put each dollar sign in its own element.

    MathJax pairs dollar signs only within one element, and some hosts disregard its ignore classes.
    """
    return escape(text).replace("$", "<span>$</span>")


def _render_paragraph(content: str, style: str = "") -> str:
    return f'<p style="margin:6px 0{style}">{content}</p>'


def _render_image(url: str, label: str) -> str:
    return f'<img src="{url}" alt="{label.replace("<span>$</span>", "$")}" style="width:100%">'


def _render_gauge(window: Window) -> str:
    legend_entries = (_render_legend_entry(*item) for item in window.segments.items())
    summary = _render_paragraph(
        f"<b>{_escape_text(describe_utilization(window))}</b>", ";font-size:18px"
    )
    return (
        summary
        + _render_image(render_gauge_image(window), "The window's segments")
        + _render_paragraph("&emsp;".join(legend_entries))
    )


def _render_legend_entry(segment: str, tokens: int) -> str:
    style = SEGMENT_STYLES[segment]
    swatch = f'<span style="color:{style.color}">■</span>'
    return f'<span style="white-space:nowrap">{swatch} {style.label} <b>{tokens:,}</b></span>'


def _render_table(table: Json) -> str:
    alignments = ["right" if numeric else "left" for numeric in table["numeric"]]

    def render_row(cells: list[str], tag: str) -> str:
        pairs = zip(cells, alignments, strict=True)
        elements = (
            f'<{tag} style="text-align:{alignment}">{_escape_text(cell)}</{tag}>'
            for cell, alignment in pairs
        )
        return f"<tr>{''.join(elements)}</tr>"

    header = render_row(table["columns"], "th")
    body = "".join(render_row(cells, "td") for cells in table["rows"])
    footer = _render_paragraph(f"and {table['more']:,} more") if table["more"] else ""
    return (
        f'<table style="margin:8px 0"><thead>{header}</thead><tbody>{body}</tbody></table>{footer}'
    )
