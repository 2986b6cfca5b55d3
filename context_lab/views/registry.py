"""Build the page of any value that can be displayed."""

from dataclasses import replace
from importlib import import_module
from typing import Any

from context_lab.core import Trace, Window
from context_lab.errors import BadInput
from context_lab.lab import Lab
from context_lab.views.page import Inspector, Page

PAUSED_TYPE = "context_lab.agent.debugger.Paused"
TUNER_TYPE = "context_lab.tuning.tuner.Tuner"
# Maps a result's class to the module of `views.results` whose `build_page` displays it. Classes
# are named in strings, so that nothing is imported until such a result is displayed.
PAGE_MODULES = {
    PAUSED_TYPE: "paused",
    TUNER_TYPE: "tuner",
    "context_lab.agent.memories.AgentMemory": "memories",
    "context_lab.agent.result.Result": "answer",
    "context_lab.analysis.attention.Attention": "attention",
    "context_lab.analysis.blame.Blame": "blame",
    "context_lab.analysis.cache.CacheReport": "cache",
    "context_lab.analysis.cost.CarriedBlocks": "carried",
    "context_lab.analysis.diff.Diff": "diff",
    "context_lab.analysis.stats.Stats": "stats",
    "context_lab.compaction.compactor.Compaction": "diff",
    "context_lab.config.model.Config": "config",
    "context_lab.experiments.fork.Fork": "fork",
    "context_lab.experiments.probe.Probe": "probe",
    "context_lab.experiments.why.Why": "why",
    "context_lab.memory.entries.Memories": "memories",
    "context_lab.scoring.fact_recall.Facts": "facts",
    "context_lab.storage.deletion.DeletionResult": "forgotten",
    "context_lab.storage.traces.AddedTraces": "added",
    "context_lab.storage.traces.TraceSequence": "traces",
    "context_lab.tuning.check.Check": "check",
    "context_lab.tuning.doctor.Diagnosis": "diagnosis",
    "context_lab.tuning.replay.Replay": "replay",
    "context_lab.tuning.sweep.Sweep": "sweep",
}
# The types that IPython displays as a cell's value. Creating a `Lab` must not open a view.
DISPLAYED_TYPES = ("context_lab.core.trace.Trace", "context_lab.core.window.Window", *PAGE_MODULES)
MUTABLE_TYPES = (PAUSED_TYPE, TUNER_TYPE)  # their saved output is updated when they change


def get_result_type(value: object) -> str | None:
    """Return the entry of `DISPLAYED_TYPES` that `value` is an instance of, if any."""
    type_names = (f"{cls.__module__}.{cls.__qualname__}" for cls in type(value).__mro__)
    return next((name for name in type_names if name in DISPLAYED_TYPES), None)


def build_result_page(result: Any, step: int | None = None) -> Page:
    """Return the page of the current state of `result`, with its inspector opened at `step`."""
    page = result if isinstance(result, Page) else replace(_build_page(result), result=result)
    if step is None:
        return page
    parts = [
        _select_step(part, step) if isinstance(part, Inspector) else part for part in page.parts
    ]
    return replace(page, parts=parts)


def _build_page(result: Any) -> Page:
    if module_name := PAGE_MODULES.get(get_result_type(result) or ""):
        page: Page = import_module(f"context_lab.views.results.{module_name}").build_page(result)
        return page
    match result:
        case Lab():
            return Page.from_trace(result.latest())
        case Trace():
            return Page.from_trace(result)
        case Window():
            return Page.from_trace(Trace(result.trace or "", (result,)))
        case [*windows] if all(isinstance(window, Window) for window in windows):
            return Page.from_trace(Trace("", tuple(windows)))
        case [Trace() as trace]:
            return Page.from_trace(trace)
        case dict():
            from context_lab.providers import measure

            return _build_page(measure(result))
    raise BadInput(
        f"Cannot show this {type(result).__name__}: pass one trace, such as lab.traces[-1], "
        "a window, a request, a Lab or a result of Context Lab."
    )


def _select_step(inspector: Inspector, step: int) -> Inspector:
    inspector.trace[step]  # raises `NotFound` if `step` is out of range
    return replace(inspector, step=step % len(inspector.trace))
