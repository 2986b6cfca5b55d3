"""The page of `why`: the blocks whose removal changed the answer, ranked and as a heat map."""

from context_lab.core import Trace
from context_lab.experiments.why import Influence, Why
from context_lab.views.page import Code, Inspector, Page, PagePart, Paragraph, Quote, Table
from context_lab.views.results.experiment import (
    describe_dry_run,
    describe_spending,
    describe_stop_reason,
)
from context_lab.views.theme import get_block_label

MIN_ROWS = 6
EFFECT_DESCRIPTIONS = {
    "log-probability": "the fall in the answer's log-probability without the block, in nats",
    "answer change": "how much the answer changes without the block, from 0 to 1",
}


def build_page(why: Why) -> Page:
    window = why.window
    title = "Why this answer" if window.step is None else f"Why this answer at step {window.step}"
    if why.stopped == "dry_run":
        return Page(title, [describe_dry_run(why.estimate)])
    rows = [
        (
            get_block_label(influence.block),
            influence.index,
            f"{influence.effect:.2f}",
            _describe_significance(influence, why),
            Quote(influence.block.text),
        )
        for influence in why.influences[: max(MIN_ROWS, len(why.causes))]
    ]
    meaning = f"The effect is {EFFECT_DESCRIPTIONS.get(why.method, why.method)}"
    parts: list[PagePart] = [
        *describe_stop_reason(why.stopped),
        Code("Answer", Quote(why.answer)),
        _describe_top_influence(why),
        Table(("Block", "Index", "Effect", "Finding", "Text"), rows),
        Paragraph(f"{meaning}; up to {why.noise:.2f} is taken for chance."),
        describe_spending(why.spent, why.model),
        Inspector(Trace(window.trace or "", (window,)), 0, heat=why.heat, has_static_summary=False),
    ]
    return Page(title, parts)


def _describe_top_influence(why: Why) -> Paragraph:
    if top := why.top:
        return Paragraph(
            f"It depended most on block {top.index}, {get_block_label(top.block)}.", "good"
        )
    if why.stopped:
        return Paragraph("No block was shown to matter before it stopped.", "plain")
    return Paragraph(
        "No one block decided it: several may say the same, or the model knew it.", "plain"
    )


def _describe_significance(influence: Influence, why: Why) -> str:
    if influence.group > 1:
        return f"tested in a group of {influence.group:,}"
    return "matters" if influence.effect > why.noise else "within chance"
