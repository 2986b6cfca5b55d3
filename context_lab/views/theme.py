"""The label and color of each segment, level and status."""

from dataclasses import dataclass

from context_lab.core import LEVELS, Block, Json, Trace, Window


@dataclass(frozen=True)
class SegmentStyle:
    """A segment's label and colors. The field names are keys of the view payload."""

    label: str
    color: str
    ink: str = "#000"  # the color of text drawn over `color`


# The Okabe-Ito color-blind-safe palette, extended with violet, mint and gray.
SEGMENT_STYLES = {
    "instructions": SegmentStyle("Instructions", "#0072b2", "#fff"),
    "tools": SegmentStyle("Tool schemas", "#56b4e9"),
    "knowledge": SegmentStyle("Knowledge", "#6f5bc4", "#fff"),
    "memory": SegmentStyle("Memory", "#a5dfcb"),
    "history": SegmentStyle("History", "#009e73"),
    "tool_calls": SegmentStyle("Tool calls", "#ecd94f"),
    "tool_results": SegmentStyle("Tool results", "#e69f00"),
    "reasoning": SegmentStyle("Reasoning", "#cc79a7"),
    "input": SegmentStyle("Input", "#d55e00"),
    "unseen": SegmentStyle("Unseen", "#9a9ea6"),
}
LEVEL_COLORS = {
    "normal": "#2f9e5f",
    "warning": "#e3b505",
    "critical": "#f07f13",
    "emergency": "#e5484d",
    "overflow": "#b5309b",
    "unknown": "#8b8d98",
}
STATUS_LABELS = {
    "error": "call failed",
    "incomplete": "reply cut short",
    "unanswered": "no reply yet",
    "overflow": "refused as too long",
    "cut": "cut by the provider",
    "wont_fit": "cannot fit",
}
THEME: Json = {
    "segments": {name: vars(style) for name, style in SEGMENT_STYLES.items()},
    "levels": {
        name: {"from": LEVELS.get(name), "color": color} for name, color in LEVEL_COLORS.items()
    },
    "statuses": STATUS_LABELS,
}


def is_cost_estimated(window: Window) -> bool:
    """Return whether the cost is based on local token counts rather than reported usage."""
    return bool(window.cost) and (window.usage.input is None or window.usage.output_estimated)


def get_trace_title(trace: Trace) -> str:
    return trace.name or (f"Trace {trace.id}" if trace.id else "Context window")


def get_block_label(block: Block) -> str:
    """Return a label for `block` that contains none of its text."""
    if block.kind in ("tool", "call", "result"):
        return f"{block.tool or 'tool'} {'schema' if block.kind == 'tool' else block.kind}"
    if block.segment == "input" and block.kind == "text":
        return "current input"
    if block.segment in ("knowledge", "memory"):
        return block.segment
    labels_by_kind = {
        "unseen": "billed, not shown",
        "format": "output schema",
        "framing": "framing",
    }
    return labels_by_kind.get(block.kind, f"{block.role} {block.kind.replace('text', 'message')}")
