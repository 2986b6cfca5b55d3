"""The result of a run, and the approval that resumes one."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from context_lab.agent.tools import ToolCall
from context_lab.core import Trace

if TYPE_CHECKING:
    from context_lab.assembly import Reference

type RunStopReason = Literal[
    "max_steps", "question", "approval", "length", "content_filter", "output", "user"
]


@dataclass(frozen=True, slots=True)
class Approval:
    """The user's decision on a pending tool call. On a refusal, the model reads `note`."""

    granted: bool = True
    note: str = field(default="", repr=False)


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """The answer to one input.

    `stopped` is None if the agent finished. Otherwise it is the reason: max_steps, question,
    approval, length, content_filter, output (no answer matched the schema) or user (stopped in the
    debugger).
    """

    text: str
    stopped: RunStopReason | None
    load_trace: Callable[[], Trace]
    output: Any = None  # the answer as an instance of the agent's `output`
    pending: ToolCall | None = None  # the call that waits for approval
    # the documents and tool results that it cites
    references: tuple[Reference, ...] = ()
    agent: str | None = None

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        state = f"stopped: {self.stopped}" if self.stopped else "answered"
        call = f" of {self.pending.name}" if self.pending else ""
        return f"<Result {state}{call}, {len(self.text):,} characters in .text>"

    @cached_property
    def trace(self) -> Trace:
        """The conversation's steps up to this answer."""
        return self.load_trace()

    @property
    def waiting(self) -> bool:
        """Whether the run continues after the user replies or approves."""
        return self.stopped in ("question", "approval")
