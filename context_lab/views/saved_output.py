"""Build the size-limited payload that a notebook saves, by default without message text."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from context_lab.core import Json
from context_lab.lab import Lab
from context_lab.views.escaping import encode_payload
from context_lab.views.page import Inspector, Page
from context_lab.views.renderers.json import JsonRenderer, iterate_text_limits
from context_lab.views.secret_scanning import get_page_masker
from context_lab.views.text_policy import TextPolicy
from context_lab.views.theme import THEME
from context_lab.views.trace_payload import omit_empty_fields

# With the plain text and the HTML (repeated in the widget state), an output stays under 100 kB.
MAX_PAYLOAD_BYTES = 50_000
# The fields that a step retains when only its totals are saved.
_OVERVIEW_KEYS = ("number", "tokens", "segments", "budget", "level", "status", "estimated", "curve")
# Replaces the row of an omitted block, so that the other ids remain valid.
_PLACEHOLDER_BLOCK = ["history", "user", "text", None, 0]
_TRIMMED_NOTICE = "This saved copy keeps {}. Run the cell again for the rest."


@dataclass(frozen=True)
class PayloadLimits:
    """The detail of a saved payload. With a `stride`, only every nth step's totals are saved."""

    max_text_length: int = 0  # characters per block
    max_rows: int = 200  # per table
    problems_only: bool = False  # retain only lost facts and cache misses
    stride: int = 0  # 0 saves every step in full
    include_blocks: bool = True  # of the selected step
    include_charts: bool = True


def build_saved_payload(
    page: Page, extras: Json, *, save_text: bool, lab: Lab | None = None
) -> str:
    """Return the most detailed encoded payload of `page` within `MAX_PAYLOAD_BYTES`."""
    for limits in _iterate_payload_limits(page, save_text, lab):
        policy = TextPolicy(save_text, get_page_masker(page), limits.max_rows)
        encoded = encode_payload(_SavedJsonRenderer(limits, policy, lab).render_page(page) | extras)
        if len(encoded) <= MAX_PAYLOAD_BYTES:
            return encoded
    return encode_payload({"look": THEME, "problem": "Run the cell to see this view."})


def _iterate_payload_limits(
    page: Page, save_text: bool, lab: Lab | None
) -> Iterator[PayloadLimits]:
    """Yield the limits to try, from most to least detailed."""
    if save_text:  # text rarely compresses more than sixfold, so skip larger limits
        yield from map(PayloadLimits, iterate_text_limits(page, lab, MAX_PAYLOAD_BYTES * 6))
    yield PayloadLimits()
    yield PayloadLimits(problems_only=True)
    step_count = max((len(inspector.trace) for inspector in page.inspectors), default=0)
    yield PayloadLimits(max_rows=50, stride=1 + step_count // 2_500)
    yield PayloadLimits(max_rows=20, stride=1 + step_count // 500)
    yield PayloadLimits(max_rows=20, stride=1 + step_count // 500, include_blocks=False)
    yield PayloadLimits(
        max_rows=10, stride=1 + step_count // 200, include_blocks=False, include_charts=False
    )


class _SavedJsonRenderer(JsonRenderer):
    """A `JsonRenderer` that applies `PayloadLimits`."""

    def __init__(self, limits: PayloadLimits, policy: TextPolicy, lab: Lab | None) -> None:
        super().__init__(policy, lab, limits.max_text_length)
        self.limits = limits

    def render_inspector(self, inspector: Inspector) -> Json:
        metadata, limits = super().render_inspector(inspector), self.limits
        if limits.problems_only:
            note = _TRIMMED_NOTICE.format(
                "no figures for the cache hits or the facts that were kept"
            )
            metadata |= {"steps": [*map(_retain_problems, metadata["steps"])], "trimmed": note}
        return _sample_steps(metadata, inspector.step_index, limits) if limits.stride else metadata

    def render_chart(self, label: str, figure: Any) -> Json:
        if self.limits.include_charts:
            return super().render_chart(label, figure)
        return {"type": "note", "text": _TRIMMED_NOTICE.format("no chart"), "tone": "plain"}


def _retain_problems(step: Json) -> Json:
    """Return `step` without its retained facts and cache hits."""
    # A retained fact has a "block", and a cache miss has its description in "broke".
    lost_facts = [fact for fact in step.get("facts", ()) if "block" not in fact]
    cache_miss = "broke" in step.get("cache", ()) and step["cache"]
    other_fields = {key: value for key, value in step.items() if key not in ("facts", "cache")}
    return other_fields | omit_empty_fields(facts=lost_facts, cache=cache_miss)


def _sample_steps(metadata: Json, selected_step: int, limits: PayloadLimits) -> Json:
    """Reduce `metadata` to the totals of every nth step, and the blocks of `selected_step`."""
    steps = metadata["steps"]
    sampled_steps = sorted({*range(0, len(steps), limits.stride), selected_step, len(steps) - 1})
    totals: list[Json] = [
        {"runs": []}
        | {key: steps[index][key] for key in (*_OVERVIEW_KEYS, "cut") if key in steps[index]}
        for index in sampled_steps
    ]
    blocks = []
    if limits.include_blocks:
        totals[sampled_steps.index(selected_step)] = steps[selected_step]
        used_ids = _collect_block_ids(steps[selected_step])
        blocks = [
            row if block_id in used_ids else _PLACEHOLDER_BLOCK
            for block_id, row in enumerate(metadata["blocks"])
        ]
    sample = "every step" if limits.stride == 1 else f"1 step in {limits.stride}"
    description = f"the totals of {sample}"
    if limits.include_blocks:
        description += f", and the blocks of step {selected_step}"
    return metadata | {
        "steps": totals,
        "blocks": blocks,
        "carried": [],
        "sideCalls": [],
        "focus": metadata["focus"] | {"step": sampled_steps.index(selected_step)},
        "trimmed": _TRIMMED_NOTICE.format(description),
    }


def _collect_block_ids(step: Json) -> set[int]:
    runs = zip(step["runs"][::2], step["runs"][1::2], strict=True)
    changed_ids = (
        change.get(side) for change in step.get("changes", ()) for side in ("before", "after")
    )
    sent_ids = (
        block_id for first_id, count in runs for block_id in range(first_id, first_id + count)
    )
    return {*sent_ids, *changed_ids, *step.get("reply", ())}
