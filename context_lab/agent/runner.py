"""Runs an agent or a team synchronously, asynchronously, streamed or in the debugger."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self

from context_lab.agent.breakpoints import Breakpoint
from context_lab.agent.debugger import Paused
from context_lab.agent.effects import (
    Completed,
    Effects,
    drive_async,
    drive_sync,
    run_async,
    run_sync,
)
from context_lab.agent.result import Approval, Result
from context_lab.agent.run_context import RunOptions
from context_lab.core import Json, Window
from context_lab.errors import BadInput

# text, content parts, or a decision on a pending call
UserInput = str | list[Json] | Approval


class Runner(ABC):
    """The base class of agents and teams. Every run mode drives `generate_effects`."""

    name: str | None
    user: str | None
    description: str | None

    @abstractmethod
    def generate_effects(self, user_input: UserInput, options: RunOptions) -> Effects[Result]:
        """Yield the effects of one run, and return its result."""

    def run(self, text: UserInput) -> Result:
        """Answer `text`, which may also be a list of content parts or an `Approval`."""
        return run_sync(self.generate_effects(text, RunOptions()))

    async def arun(self, text: UserInput) -> Result:
        return await run_async(self.generate_effects(text, RunOptions()))

    def stream(self, text: UserInput) -> Stream:
        """Yield the reply in text chunks. The exhausted stream has a `result`."""
        return Stream(self.generate_effects(text, RunOptions(stream=True)))

    def astream(self, text: UserInput) -> AsyncStream:
        return AsyncStream(self.generate_effects(text, RunOptions(stream=True)))

    def approve(self) -> Result:
        """Run the pending tool call and continue."""
        return self.run(Approval())

    def deny(self, note: str = "") -> Result:
        """Tell the model that the pending tool call was refused, and continue."""
        return self.run(Approval(granted=False, note=note))

    def debug(
        self,
        text: UserInput,
        *breakpoints: Breakpoint | Callable[[Window], bool],
        **conditions: Any,
    ) -> Paused:
        """Return a run paused before its first call. `conditions` are `Breakpoint` fields."""
        parsed = Breakpoint.parse_arguments(breakpoints, conditions)
        return Paused(self.generate_effects(text, RunOptions(debug=True)), parsed)


class _StreamBase:
    _result: Result | None = None

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self._result or 'not read to its end'!r}>"

    @property
    def result(self) -> Result:
        if self._result is None:
            raise BadInput("A stream has a result only once it has been read to its end.")
        return self._result


class Stream(_StreamBase):
    """An iterator over the text chunks of a reply."""

    def __init__(self, effects: Effects[Result]) -> None:
        self._items = drive_sync(effects)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> str:
        if isinstance(item := next(self._items), Completed):
            self._result = item.value
            raise StopIteration
        return item

    def close(self) -> None:
        """Close the connection. The text received so far stays in the conversation."""
        self._items.close()


class AsyncStream(_StreamBase):
    """An asynchronous iterator over the text chunks of a reply."""

    def __init__(self, effects: Effects[Result]) -> None:
        self._items = drive_async(effects)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> str:
        if isinstance(item := await anext(self._items), Completed):
            self._result = item.value
            raise StopAsyncIteration
        return item

    async def aclose(self) -> None:
        await self._items.aclose()
