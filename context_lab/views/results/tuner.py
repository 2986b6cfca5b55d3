"""The page of a tuner: controls above a replay that is recomputed after each change."""

from typing import Any

from context_lab.tuning.replay import replay
from context_lab.tuning.tuner import Tuner
from context_lab.views.page import Controls, Page, PagePart, Paragraph
from context_lab.views.results.config import build_config_snippets
from context_lab.views.results.replay import (
    build_inspector,
    build_loss_table,
    build_summary_row,
    build_timelines,
    describe_outcome,
)
from context_lab.views.results.text_formats import FACT_RECALL_CAVEAT
from context_lab.views.results.tuner_controls import TunerControls


def build_page(tuner: Tuner) -> Page:
    return _build_tuner_page(tuner, TunerControls(tuner.replay))


def _build_tuner_page(tuner: Tuner, tuner_controls: TunerControls) -> Page:
    result, controls = tuner.replay, tuner_controls.build_controls(tuner.config)

    def handle_change(values: dict[str, Any]) -> Page:
        changed_values = {
            control.name: values[control.name]
            for control in controls
            if values[control.name] != control.value
        }
        tuner.replay = replay(
            tuner.trace, tuner_controls.apply_values(tuner.config, changed_values)
        )
        return _build_tuner_page(tuner, tuner_controls)

    parts: list[PagePart] = [
        Controls(controls, handle_change),
        build_summary_row(result),
        build_timelines(result),
        build_config_snippets(result.config),
        *describe_outcome(result),
        build_loss_table(result),
        Paragraph(f"{result.caveat} {FACT_RECALL_CAVEAT}"),
    ]
    if result.facts.lost:
        parts.append(build_inspector(result))
    return Page("Tuner", parts)
