"""Collects the calls of an agent or a team, and builds their trace on demand."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from context_lab import capture
from context_lab.capture.labels import use_labels
from context_lab.core import Call, Trace, Window
from context_lab.errors import NotFound
from context_lab.lab import Lab
from context_lab.providers import build_trace
from context_lab.storage import get_trace_id


class ConversationCallLog:
    """The calls of one conversation, as collected by the capture hook."""

    def __init__(self) -> None:
        self._batches: list[list[Call]] = []  # a streamed call is appended when it ends
        self._lab: Lab | None = None

    @contextmanager
    def record_calls(self, **labels: Any) -> Iterator[None]:
        """Apply `labels` to the calls made in this context, and add them to the log."""
        self._lab = Lab.get_active()
        with use_labels(**labels), capture.collect_calls() as calls:
            self._batches.append(calls)
            yield

    @contextmanager
    def record_request(self, window: Window, **labels: Any) -> Iterator[None]:
        """Like `record_calls`, and attach the settings and changes of `window` to its call."""
        with self.record_calls(
            settings=window.labels.settings,
            before=window.labels.before_body,
            changes=window.labels.changes,
            **labels,
        ):
            yield

    def get_trace_loader(self) -> Callable[[], Trace]:
        """Return a function that builds the trace of the calls logged so far."""
        batch_count, lab = len(self._batches), self._lab
        return lambda: _build_trace_of_calls(
            [call for batch in self._batches[:batch_count] for call in batch], lab
        )


def _build_trace_of_calls(calls: list[Call], lab: Lab | None) -> Trace:
    calls.sort(key=lambda call: call.time or 0.0)
    if not (steps := [call for call in calls if not call.labels.side]):
        return build_trace(calls)
    trace_id = get_trace_id(steps[-1])
    if lab and (stored_trace := _load_stored_trace(lab, trace_id, steps[-1])):
        return stored_trace
    trace_calls = [call for call in calls if get_trace_id(call) == trace_id]
    return build_trace(trace_calls, id=trace_id, name=steps[-1].labels.trace)


def _load_stored_trace(lab: Lab, trace_id: str, last_call: Call) -> Trace | None:
    """Return the stored trace up to `last_call`, or None if `lab` does not have it.

    The stored trace includes the steps of earlier processes, so step numbers match everywhere.
    """
    try:
        trace = lab.trace(trace_id)
    except NotFound:  # it continues a trace of an earlier process, or was deleted
        trace_ids = lab.sql("select trace from steps where call = ?", [last_call.id])["trace"]
        if trace_ids.empty:
            return None
        trace = lab.trace(trace_ids[0])
    for end in range(len(trace), 0, -1):
        if trace[end - 1].call.id == last_call.id:
            side_calls = tuple(window for window in trace.side_calls if (window.parent or 0) < end)
            return Trace(trace.id, tuple(trace[:end]), trace.name, side_calls, trace.forked_from)
    return None
