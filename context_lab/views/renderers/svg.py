"""Render the gauge and the timeline as SVG data URLs, which HTML sanitizers retain."""

import math
from base64 import b64encode
from collections.abc import Iterator, Sequence

from context_lab.core import LEVELS, Window
from context_lab.views.page import Timeline
from context_lab.views.renderers.plotly import compute_y_max, iterate_level_bands
from context_lab.views.theme import LEVEL_COLORS, SEGMENT_STYLES

WIDTH, HEIGHT, LEFT_MARGIN = 760, 130, 56  # SVG user units
MAX_BARS = 88


def render_gauge_image(window: Window) -> str:
    """Return a bar of the segments of `window`, with the overflow levels marked below it."""
    scale = WIDTH / max(window.budget or 0, window.tokens, 1)
    shapes, x = [_render_rectangle(0, 0, WIDTH, 20, "#8883")], 0.0
    for segment, tokens in window.segments.items():
        shapes.append(_render_rectangle(x, 0, tokens * scale, 20, SEGMENT_STYLES[segment].color))
        x += tokens * scale
    budget_x = (window.budget or 0) * scale
    for level, start_percent in list(LEVELS.items())[1:] if budget_x else ():
        x = budget_x * start_percent / 100
        shapes += (
            _render_rectangle(x, 22, budget_x - x, 3, LEVEL_COLORS[level]),
            _render_label(x, 37, f"{start_percent}%"),
        )
    return _encode_svg(shapes, 40 if budget_x else 20)


def render_timeline_image(timeline: Timeline) -> str:
    """Return the stacked segments of each step, drawn over the overflow level bands."""
    windows, y_max = timeline.windows, timeline.y_max or compute_y_max(timeline.windows)
    bar_width, scale = (WIDTH - LEFT_MARGIN) / max(len(windows), 8), HEIGHT / y_max
    shapes = [
        _render_rectangle(
            LEFT_MARGIN + start * bar_width,
            HEIGHT - high * scale,
            (end - start) * bar_width,
            (high - low) * scale,
            f"{color}33",
        )
        for start, end, low, high, color in iterate_level_bands(windows, y_max)
    ]
    peak, last_step = max(window.tokens for window in windows), len(windows) - 1
    labels = (
        _render_label(LEFT_MARGIN - 6, max(9, HEIGHT - peak * scale + 4), f"{peak:,}", "end"),
        _render_label(LEFT_MARGIN - 6, HEIGHT, "0", "end"),
        _render_label(LEFT_MARGIN, HEIGHT + 14, "step 0"),
        _render_label(
            LEFT_MARGIN + (last_step + 1) * bar_width, HEIGHT + 14, f"{last_step:,}", "end"
        ),
    )
    return _encode_svg(
        [*shapes, *_render_segment_layers(windows, bar_width, scale), *labels], HEIGHT + 18
    )


def _render_segment_layers(
    windows: Sequence[Window], bar_width: float, scale: float
) -> Iterator[str]:
    """Yield one path per segment, topmost first.

    With more than `MAX_BARS` windows, each bar shows the largest window of its range.
    """
    stride = math.ceil(len(windows) / MAX_BARS)
    starts = range(0, len(windows), stride)
    sampled_windows = [
        max(windows[index : index + stride], key=lambda window: window.tokens) for index in starts
    ]
    ends = [round(LEFT_MARGIN + min(index + stride, len(windows)) * bar_width) for index in starts]
    heights = [window.tokens for window in sampled_windows]
    for segment in reversed(SEGMENT_STYLES):
        if any(segment in window.segments for window in sampled_windows):
            corners = zip((round(HEIGHT - height * scale) for height in heights), ends, strict=True)
            outline = "".join(f"V{y}H{x}" for y, x in corners)
            color = SEGMENT_STYLES[segment].color
            yield f'<path d="M{LEFT_MARGIN} {HEIGHT}{outline}V{HEIGHT}" fill="{color}"/>'
            heights = [
                height - window.segments.get(segment, 0)
                for height, window in zip(heights, sampled_windows, strict=True)
            ]


def _render_rectangle(x: float, y: float, width: float, height: float, color: str) -> str:
    return f'<path d="M{x:.1f} {y:.1f}h{width:.1f}v{height:.1f}H{x:.1f}" fill="{color}"/>'


def _render_label(x: float, y: float, text: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{text}</text>'


def _encode_svg(shapes: list[str], height: int) -> str:
    svg = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" fill="#808080" '
        f'font-size="11" font-family="sans-serif">{"".join(shapes)}</svg>'
    )
    return f"data:image/svg+xml;base64,{b64encode(svg.encode()).decode()}"
