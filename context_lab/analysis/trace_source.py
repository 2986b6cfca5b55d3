"""Resolve the `traces` argument of the functions that analyse several traces."""

from collections.abc import Iterable
from typing import Any

from context_lab.core import Trace
from context_lab.errors import BadInput


def list_traces(source: Any) -> list[Trace]:
    """Return `source`, which is a trace, an iterable of traces or a lab, as a list."""
    source = getattr(source, "traces", source)
    is_collection = isinstance(source, Iterable) and not isinstance(source, Trace | str)
    traces = list(source) if is_collection else [source]
    for trace in traces:
        if not isinstance(trace, Trace):
            raise BadInput(f"Expected traces, such as lab.traces, not a {type(trace).__name__}.")
    return traces
