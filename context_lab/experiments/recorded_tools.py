"""Answers a fork's tool calls from the recording, so that no side effect happens twice."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any, Literal

from context_lab.agent.tool_execution import call_catching_errors, format_tool_result
from context_lab.agent.tools import Tool, ToolCall, index_tools
from context_lab.core import Block, Message, Window
from context_lab.core.turns import find_last_reply, is_tool_result
from context_lab.experiments.source_window import ExperimentSource

ToolCallKey = tuple[str | None, str]  # the tool's name and its normalized arguments


@dataclass(frozen=True, slots=True)
class ToolUse:
    """How a fork answered one call of the tool `name`."""

    name: str
    source: Literal["recorded", "run", "missing"]


def get_reply_calls(window: Window) -> list[Block]:
    """Return the tool call blocks of the reply to `window`."""
    return [block for message in window.reply for block in message.blocks if block.kind == "call"]


def get_recorded_turn(source: ExperimentSource) -> list[Window]:
    """Return the source step and its successors, up to the first reply without tool calls."""
    turn, trace, step = [source.window], source.trace, source.window.step
    if trace is not None and step is not None and step < len(trace):
        turn = [source.window if source.window.reply else trace[step]]
        for later_step in (trace[index] for index in range(step + 1, len(trace))):
            if not get_reply_calls(turn[-1]):
                break
            if later_step.parent == turn[-1].step and later_step.reply:
                turn.append(later_step)
    return turn


class ToolResultProvider:
    """Provides recorded tool results, and runs `tools` only for new calls."""

    def __init__(self, source: ExperimentSource, tools: Iterable[Callable[..., Any]]):
        self._source, self._tools = source, index_tools(tools)
        self.uses: list[ToolUse] = []

    def answer_calls(self, calls: list[Block]) -> list[tuple[Block, str]] | None:
        """Return each call with its result. If any has none, run no tool and return None."""
        if missing := [call for call in calls if not self._can_answer(call)]:
            self.uses += [ToolUse(call.tool or "", "missing") for call in missing]
            return None
        return [(call, self._get_result(call)) for call in calls]

    def _can_answer(self, call: Block) -> bool:
        key = _build_call_key(call)
        if key in self._recorded_results:
            return True
        tool = self._tools.get(call.tool or "")
        if tool is None or key in self._recorded_calls:  # a recorded call is never run again
            return False
        return not tool.approval and tool.is_available_to(self._source.window.labels.user)

    def _get_result(self, call: Block) -> str:
        """Return the call's next recorded result; the last one repeats. A new call runs once."""
        key, name = _build_call_key(call), call.tool or ""
        is_recorded = key in self._recorded_results
        self.uses.append(ToolUse(name, "recorded" if is_recorded else "run"))
        if not is_recorded:
            self._recorded_results[key] = [_run_tool(self._tools[name], call)]
        results = self._recorded_results[key]
        return results.pop(0) if len(results) > 1 else results[0]

    @cached_property
    def _recorded_calls(self) -> set[ToolCallKey]:
        windows = self._source.trace or [self._source.window]
        return {_build_call_key(call) for window in windows for call in get_reply_calls(window)}

    @cached_property
    def _recorded_results(self) -> dict[ToolCallKey, list[str]]:
        """The results of each call from this step on, in order, or else its latest earlier one."""
        window, trace = self._source.window, self._source.trace or ()
        later_results: dict[ToolCallKey, list[str]] = {}
        earlier_results = dict(_iter_call_results(window.messages))
        for step in trace:
            if step.parent is None or not (parent_calls := get_reply_calls(trace[step.parent])):
                continue
            reply_index = find_last_reply(step.messages)
            start = reply_index if reply_index < len(step.messages) else 0
            for key, text in _iter_call_results(step.messages[start:], parent_calls):
                if window.step is not None and step.parent < window.step:
                    earlier_results[key] = text
                else:
                    later_results.setdefault(key, []).append(text)
        return {key: [text] for key, text in earlier_results.items()} | later_results


def _iter_call_results(
    messages: Sequence[Message], earlier_calls: Sequence[Block] = ()
) -> Iterator[tuple[ToolCallKey, str]]:
    """Yield the key and result text of each call in `earlier_calls` or `messages` that has one."""
    calls = {call.call_id: call for call in earlier_calls}
    for message in messages:
        result_blocks = [
            block for block in message.blocks if block.call_id and is_tool_result(block)
        ]
        for call_id, parts in groupby(result_blocks, lambda block: block.call_id):
            if call_id in calls:
                yield _build_call_key(calls[call_id]), "\n".join(part.text for part in parts)
        calls |= {block.call_id: block for block in message.blocks if block.kind == "call"}


def _build_call_key(call: Block) -> ToolCallKey:
    with suppress(ValueError):
        return call.tool, json.dumps(json.loads(call.text or "{}"), sort_keys=True)
    return call.tool, call.text


def _run_tool(tool: Tool, call: Block) -> str:
    def call_tool() -> Any:
        args, kwargs = tool.signature.bind_arguments(
            ToolCall(tool.name, "", call.text or "{}").arguments
        )
        return tool(*args, **kwargs)

    return format_tool_result(call_catching_errors(call_tool))
