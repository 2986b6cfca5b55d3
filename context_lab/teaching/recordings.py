"""Save traces and the results of experiments as JSON that opens without a lab or a model."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any

from pydantic import TypeAdapter

from context_lab.core import Json, Trace, Window
from context_lab.experiments.fork import Fork
from context_lab.experiments.probe import Probe
from context_lab.experiments.recorded_tools import ToolUse
from context_lab.experiments.spend_limit import Spending
from context_lab.experiments.why import Influence, Why
from context_lab.providers import build_trace
from context_lab.storage.plain_calls import deserialize_plain_call, serialize_plain_call

_SCALAR_FIELDS = ("original", "answer", "model", "method", "noise", "stopped")
_SPENDING_FIELDS = ("estimate", "spent")


@dataclass(frozen=True, repr=False)
class Recording:
    """Traces by name, and the experiments that were run on them."""

    traces: dict[str, Trace]
    fork: Fork | None = None
    why: Why | None = None
    probe: Probe | None = None

    def __getitem__(self, name: str) -> Trace:
        return self.traces[name]

    def __repr__(self) -> str:
        return f"<Recording: {', '.join(self.traces) or 'no traces'}>"


def dump_recording(
    traces: Iterable[Trace],
    fork: Fork | None = None,
    why: Why | None = None,
    probe: Probe | None = None,
) -> str:
    """Return a recording as JSON. `why` must explain the last step of `fork`."""
    names, calls_by_name = {}, {}
    for trace in traces:
        names[trace.id] = trace.label
        calls_by_name[trace.label] = [
            serialize_plain_call(window.call, thread=trace.label, forked_from=None)
            for window in trace
        ]
    record: Json = {"traces": calls_by_name, "probe": probe and asdict(probe)}
    if fork:
        record["fork"] = _serialize_result(fork) | {
            "parent": names[fork.parent.trace or ""],
            "step": fork.parent.step,
            "trace": fork.trace.label,
            "tools": [asdict(tool_use) for tool_use in fork.tools],
        }
    if why:
        influences = [(item.index, item.effect, item.group) for item in why.influences]
        record["why"] = _serialize_result(why) | {"influences": influences}
    return json.dumps(record)


def parse_recording(text: str | bytes) -> Recording:
    """Return the recording that `dump_recording` wrote."""
    record = json.loads(text)
    traces = {
        name: build_trace(map(deserialize_plain_call, calls), id=name, name=name)
        for name, calls in record["traces"].items()
    }
    fork = _parse_fork(record["fork"], traces) if "fork" in record else None
    why = _parse_why(record["why"], fork.trace[-1]) if fork and "why" in record else None
    probe = TypeAdapter(Probe).validate_python(record["probe"]) if record["probe"] else None
    return Recording(traces, fork, why, probe)


def _serialize_result(result: Fork | Why) -> Json:
    scalars = {name: getattr(result, name) for name in _SCALAR_FIELDS if hasattr(result, name)}
    return scalars | {name: asdict(getattr(result, name)) for name in _SPENDING_FIELDS}


def _parse_result_fields(record: Json) -> dict[str, Any]:
    scalars = {name: record[name] for name in _SCALAR_FIELDS if name in record}
    return scalars | {name: Spending(**record[name]) for name in _SPENDING_FIELDS}


def _parse_fork(record: Json, traces: dict[str, Trace]) -> Fork:
    trace = traces[record["trace"]]
    return Fork(
        parent=traces[record["parent"]][record["step"]],
        edited=trace[0].replace(call=trace[0].call.replace(outcome="unanswered"), reply=()),
        trace=trace,
        tools=tuple(ToolUse(**tool_use) for tool_use in record["tools"]),
        **_parse_result_fields(record),
    )


def _parse_why(record: Json, window: Window) -> Why:
    influences = tuple(
        Influence(index, window.blocks[index], effect, group)
        for index, effect, group in record["influences"]
    )
    return Why(window, influences=influences, **_parse_result_fields(record))
