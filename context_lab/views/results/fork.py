"""The page of a `Fork`: a step's recorded answer beside the answer to its edited window."""

from context_lab.experiments.fork import Fork
from context_lab.formatting import pluralize
from context_lab.views.page import Code, Columns, Inspector, Page, PagePart, Paragraph, Quote, Table
from context_lab.views.results.experiment import (
    describe_dry_run,
    describe_spending,
    describe_stop_reason,
)
from context_lab.views.theme import SEGMENT_STYLES

TOOL_SOURCE_LABELS = {"recorded": "the recording", "run": "running it", "missing": "nowhere"}


def build_page(fork: Fork) -> Page:
    title = "Fork" if fork.parent.step is None else f"Fork of step {fork.parent.step}"
    if fork.stopped == "dry_run":
        return Page(title, [describe_dry_run(fork.estimate), _build_edit_table(fork)])
    parts: list[PagePart] = [*describe_stop_reason(fork.stopped)]
    if fork.trace:
        parts += (_describe_outcome(fork), _build_answer_columns(fork))
    tools = [
        (tool_use.name, TOOL_SOURCE_LABELS.get(tool_use.source, tool_use.source))
        for tool_use in fork.tools
    ]
    parts += (_build_edit_table(fork), Table(("Tool called", "Result from"), tools))
    parts.append(describe_spending(fork.spent, fork.window.model))
    if fork.trace:
        parts.append(Inspector(fork.trace, 0, has_static_summary=False))
    return Page(title, parts)


def _describe_outcome(fork: Fork) -> Paragraph:
    edits = pluralize(len(fork.changes), "edit") if fork.changes else "no edit"
    model = "" if fork.window.model == fork.parent.model else f" and {fork.window.model}"
    outcome = "changed" if fork.changed else "is the same"
    return Paragraph(f"With {edits}{model}, the answer {outcome}.", "plain")


def _build_answer_columns(fork: Fork) -> Columns:
    sides = (("Recorded", fork.parent, fork.original), ("Forked", fork.window, fork.answer))
    return Columns(
        [
            Code(f"{side}, from {pluralize(window.tokens, 'token')}", Quote(text or "(no answer)"))
            for side, window, text in sides
        ]
    )


def _build_edit_table(fork: Fork) -> Table:
    texts = {
        block.hash: block.text for window in (fork.parent, fork.edited) for block in window.blocks
    }
    rows = [
        (
            edit.action,
            edit.tool or SEGMENT_STYLES[edit.segment].label,
            edit.tokens_before,
            edit.tokens_after,
            Quote(texts.get(edit.after or edit.before or "", "")),
        )
        for edit in fork.changes
    ]
    return Table(("Edit", "Block", "Before", "After", "Text"), rows)
