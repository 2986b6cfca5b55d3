"""Slow tools that run in the background, and their progress."""

import uuid
from collections.abc import Callable
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field
from threading import Event, Thread
from typing import Any

from context_lab.agent.effects import Effects, call_blocking
from context_lab.agent.tool_execution import call_catching_errors, replace_surrogates
from context_lab.agent.tools import Tool

_POLL_SECONDS = 0.2  # a wait without a timeout could not be interrupted
_MAX_PROGRESS_CHARACTERS = 200


@dataclass(eq=False)
class BackgroundOperation:
    """One call of a background tool."""

    name: str  # the tool's name and a sequence number, such as "search#2"
    call_id: str = field(default_factory=lambda: f"call_{uuid.uuid4().hex[:24]}", repr=False)
    progress: str = field(default="", repr=False)
    result: Any = field(default=None, repr=False)  # the return value or the exception
    finished: Event = field(default_factory=Event, repr=False)

    def describe_status(self) -> str:
        status = f"{self.name} is still running"
        return f"{status}: {self.progress}" if self.progress else status


_current_operation: ContextVar[BackgroundOperation | None] = ContextVar(
    "context_lab_operation", default=None
)


def progress(report: str | float) -> None:
    """Report the progress of the calling background tool: a short text or a fraction."""
    if operation := _current_operation.get():
        text = f"{report:.0%}" if isinstance(report, float) else str(report)
        operation.progress = replace_surrogates(" ".join(text.split())[:_MAX_PROGRESS_CHARACTERS])


class BackgroundOperations:
    """The background operations whose results the model has not received yet."""

    def __init__(self) -> None:
        self.pending: dict[str, BackgroundOperation] = {}
        self.tool = Tool(
            self._wait_for_operation, "wait_for", yields_effects=True, reason="background"
        )
        self._started_count = 0

    def start_operation(self, tool_name: str, function: Callable[[], Any]) -> str:
        """Run `function` on a new thread, and return the tool result that announces it."""
        self._started_count += 1
        operation = BackgroundOperation(f"{tool_name}#{self._started_count}")
        self.pending[operation.name] = operation
        Thread(
            target=copy_context().run, args=(_run_operation, operation, function), daemon=True
        ).start()
        return f"Started in the background as {operation.name}. Its result will follow."

    def describe_running(self) -> list[str]:
        """Return one status line for each operation that is still running."""
        return [
            operation.describe_status()
            for operation in list(self.pending.values())
            if not operation.finished.is_set()
        ]

    def get_finished(self) -> list[BackgroundOperation]:
        return [
            operation for operation in list(self.pending.values()) if operation.finished.is_set()
        ]

    def _wait_for_operation(self, operation: str) -> Effects[Any]:
        """Wait for a background operation to end, and get its result."""
        if (match := self.pending.get(operation)) is None:
            return f"{operation} is not running. Running: {', '.join(self.pending) or 'nothing'}."
        while not (yield from call_blocking(match.finished.wait, _POLL_SECONDS)):
            pass
        self.pending.pop(operation, None)
        return match.result


def _run_operation(operation: BackgroundOperation, function: Callable[[], Any]) -> None:
    _current_operation.set(operation)
    operation.result = RuntimeError("it exited without a result")
    try:
        operation.result = call_catching_errors(function)
    finally:
        operation.finished.set()
