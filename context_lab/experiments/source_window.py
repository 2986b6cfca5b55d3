"""The window that an experiment starts from, and the trace and lab that it belongs to."""

from dataclasses import dataclass
from typing import Any

from context_lab.config import Config
from context_lab.core import Trace, Window
from context_lab.errors import BadInput, NotFound
from context_lab.lab import Lab
from context_lab.providers import measure
from context_lab.providers.scope import get_scope


@dataclass(frozen=True)
class ExperimentSource:
    """The source window of an experiment, with its trace and lab if they are known."""

    window: Window
    trace: Trace | None
    lab: Lab | None

    @property
    def config(self) -> Config:
        return Config.from_source(
            self.lab.config if self.lab else None, **self.window.labels.settings
        )

    @property
    def user(self) -> str | None:
        """The user of the source window, whose text the calls of an experiment contain."""
        return get_scope(self.window.api, self.window.call.body, self.window.labels).user

    @property
    def parent_step(self) -> tuple[str, int] | None:
        """The trace id and step that the experiment's calls are linked to."""
        trace, step = self.window.trace, self.window.step
        return (trace, step) if trace and step is not None else None


def resolve_source(
    target: Any, trace: Trace | None = None, lab: Lab | None = None
) -> ExperimentSource:
    """Resolve a window, a request, or the last step of a trace or of an agent's result."""
    if not isinstance(target, Window) and isinstance(getattr(target, "trace", None), Trace):
        target = target.trace
    if isinstance(target, Trace):
        target, trace = target[-1], target
    if isinstance(target, dict):
        target = measure(target)
    if not isinstance(target, Window):
        raise BadInput(f"Expected a window, such as trace[3], not a {type(target).__name__}.")
    candidate_labs = Lab.list_open() if lab is None else [lab]
    for candidate in candidate_labs if target.trace else ():
        try:
            stored_trace = candidate.trace(str(target.trace))
        except NotFound:
            continue
        return ExperimentSource(target, stored_trace if trace is None else trace, candidate)
    return ExperimentSource(target, trace, Lab.get_active() if lab is None else lab)
