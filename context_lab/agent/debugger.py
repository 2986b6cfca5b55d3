"""The debugger: inspect and edit the window of a paused run, then continue the run."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import copy_context
from dataclasses import dataclass
from threading import Lock, Thread
from typing import Any, Literal, Self

from context_lab.agent import edits
from context_lab.agent.breakpoints import Breakpoint
from context_lab.agent.edits import Target
from context_lab.agent.edits.locations import find_blocks, find_single_block
from context_lab.agent.effects import (
    Completed,
    Effects,
    Signal,
    call_blocking,
    run_async,
    run_sync,
    run_until,
)
from context_lab.agent.result import Result
from context_lab.config import Config
from context_lab.core import Block, Trace, Window
from context_lab.errors import BadInput, NotFound
from context_lab.providers import measure

type WindowEdit = Callable[[Window], Window]
type AgentEdits = tuple[tuple[str | None, WindowEdit], ...]  # each with its agent's name
type RunState = Literal["paused", "running", "done"]


@dataclass(frozen=True, eq=False, repr=False)
class DebugCheckpoint(Signal):
    """Signals that `window` is about to be sent. Resume with a window, or None to stop."""

    window: Window
    config: Config
    reassemble: Callable[[Config], Window]  # rebuilds `window` under another config
    load_trace: Callable[[], Trace]
    error: Exception | None = None  # the error of the previous attempt at this call

    def run(self) -> Window:
        """Continue unchanged without a debugger, as when `run` resumes a team's debug run."""
        if self.error:
            raise self.error
        return self.window


@dataclass(frozen=True, eq=False, repr=False)
class _UndoState:
    """One entry of the undo stack. `window` is `assembled` with `edits` applied."""

    assembled: Window
    config: Config
    edits: AgentEdits
    window: Window


class Paused:
    """A run that is paused before a model call. It occupies no thread while paused.

    Edits apply for the rest of the run, and changed settings stay with the agent.
    """

    def __init__(self, effects: Effects[Result], breakpoints: list[Breakpoint]) -> None:
        self.breakpoints = breakpoints
        self.result: Result | None = None
        self.error: BaseException | None = None
        self.reason: str | None = "the run has not started"
        self.state: RunState = "paused"
        self._effects = effects
        self._undo_stack: list[_UndoState] = []
        self._last_window_by_agent: dict[str | None, Window] = {}
        self._listeners: list[Callable[[Paused], None]] = []
        self._lock = Lock()
        self._is_stop_requested = False
        self._update_position(run_sync(run_until(DebugCheckpoint, effects)))

    def __repr__(self) -> str:
        if self.state == "done":
            return f"<Run ended: {self.result or type(self.error).__name__!r}>"
        reason = f", as {self.reason}" if self.reason else ""
        return f"<Run {self.state}{reason}: {self.window!r}>"

    @property
    def window(self) -> Window | None:
        """The window of the next call, including edits. None once the run has ended."""
        return self._undo_stack[-1].window if self._undo_stack else None

    @property
    def trace(self) -> Trace:
        return self.result.trace if self.result else self._checkpoint.load_trace()

    def break_on(
        self, *breakpoints: Breakpoint | Callable[[Window], Any], **conditions: Any
    ) -> Self:
        """Add breakpoints for `resume`: level=, tokens=, tool=, compaction=, leaves=, when=."""
        self.breakpoints += Breakpoint.parse_arguments(breakpoints, conditions)
        return self

    def step(self) -> Self:
        """Make one call and run its tools."""
        with self._lock_run("running"):
            run_sync(self._run_step())
        return self

    def resume(self) -> Result | Self:
        """Continue the run. Return its `Result`, or this object if a breakpoint triggers."""
        if self.result is None:
            with self._lock_run("running"):
                run_sync(self._run_to_breakpoint())
        return self.result or self

    async def astep(self) -> Self:
        with self._lock_run("running"):
            await run_async(self._run_step())
        return self

    async def aresume(self) -> Result | Self:
        if self.result is None:
            with self._lock_run("running"):
                await run_async(self._run_to_breakpoint())
        return self.result or self

    def stop(self) -> Result | None:
        """End the run. During a step, return None at once and end the run after that step."""
        self._is_stop_requested = True
        if self.state != "done" and not self._lock.locked():
            with self._lock_run("paused"):
                pass  # releasing the lock handles the stop request
        return self.result

    def start(self, action: str = "resume") -> Thread:
        """Step or resume on another thread. An exception is stored in `error`."""

        def run_action() -> None:
            with suppress(Exception):
                if action == "step":
                    self.step()
                else:
                    self.resume()

        thread = Thread(target=copy_context().run, args=(run_action,), daemon=True)
        thread.start()
        return thread

    def subscribe(self, listener: Callable[[Paused], None]) -> Callable[[], None]:
        """Call `listener` after every change, on the thread that made the change.

        Returns a function that unsubscribes it.
        """
        self._listeners.append(listener)
        return lambda: self._listeners.remove(listener) if listener in self._listeners else None

    def drop(self, *targets: Target) -> Self:
        """Remove the blocks that `targets` identify."""
        window = self._require_window()
        blocks = [location.block for target in targets for location in find_blocks(window, target)]

        def drop_later(later_window: Window) -> Window:
            matches = (_find_corresponding_block(later_window, block) for block in blocks)
            return edits.drop(later_window, *filter(None, matches))

        return self._apply_edit(lambda window: edits.drop(window, *targets), drop_later)

    def rewrite(self, target: Target, text: str) -> Self:
        """Replace the text of the block that `target` identifies."""
        block = find_single_block(self._require_window(), target).block

        def rewrite_later(later_window: Window) -> Window:
            match = _find_corresponding_block(later_window, block)
            return edits.rewrite(later_window, match or block, text)

        return self._apply_edit(lambda window: edits.rewrite(window, target, text), rewrite_later)

    def move(self, target: Target, to: Target) -> Self:
        """Move the message of `target` to the position of the block `to`."""
        block = find_single_block(self._require_window(), target).block
        destination = find_single_block(self._require_window(), to).block
        return self._apply_edit(
            lambda window: edits.move(window, target, to),
            lambda window: edits.move(window, block, destination),
        )

    def restore(self, target: Block | str) -> Self:
        """Restore a removed block: `target` itself, or the first block that contained it."""
        window = self._require_window()
        full_window = measure(window.labels.before_body or window.call.body, window.api)
        source = Trace("", (*self.trace, full_window))
        return self._apply_edit(lambda window: edits.restore(window, target, source))

    def pin(self, target: Target) -> Self:
        """Protect a block from compaction. If this step removed it, it is restored."""
        window = self._require_window()
        text = target if isinstance(target, str) else find_single_block(window, target).block.text
        pinned = list(self._undo_stack[-1].config.pinned)
        if text.strip() and text not in pinned:
            pinned.append(text)
        return self.configure(pinned=pinned)

    def configure(self, **settings: Any) -> Self:
        """Change settings, and reassemble the window with them."""
        with self._lock_run("paused"):
            state = self._undo_stack[-1]
            config = state.config.replace(**settings)
            self._undo_stack.append(
                _replay_edits(self._checkpoint.reassemble(config), config, state.edits)
            )
        return self

    def undo(self) -> Self:
        """Revert the latest edit or settings change of this step."""
        with self._lock_run("paused"):
            if len(self._undo_stack) < 2:
                raise BadInput("Nothing has been changed at this step.")
            if self._undo_stack.pop().config is not self._undo_stack[-1].config:
                self._checkpoint.reassemble(self._undo_stack[-1].config)
        return self

    def _require_window(self) -> Window:
        if (window := self.window) is None:
            raise BadInput("The run has ended: start another with debug().")
        return window

    def _apply_edit(self, current_edit: WindowEdit, later_edit: WindowEdit | None = None) -> Self:
        """Apply `current_edit` to this window, and `later_edit` (or the same) to later ones."""
        with self._lock_run("paused"):
            state = self._undo_stack[-1]
            all_edits = (*state.edits, (state.window.agent, later_edit or current_edit))
            self._undo_stack.append(
                _UndoState(state.assembled, state.config, all_edits, current_edit(state.window))
            )
        return self

    def _run_step(self) -> Effects[None]:
        window = self._require_window()
        try:
            self._update_position((yield from run_until(DebugCheckpoint, self._effects, window)))
        except BaseException:
            self._undo_stack = []
            raise
        if self.result is None and self._checkpoint.error:
            self.reason = "the call failed"
            raise self._checkpoint.error
        self._last_window_by_agent[window.agent] = window
        self.reason = self._get_trigger_reason() if self.result is None else None

    def _run_to_breakpoint(self) -> Effects[None]:
        yield from self._run_step()
        while self.result is None and not self.reason and not self._is_stop_requested:
            yield from call_blocking(self._notify_listeners)
            yield from self._run_step()

    def _get_trigger_reason(self) -> str | None:
        window = self._require_window()
        reasons = (
            breakpoint.get_trigger_reason(window, self._last_window_by_agent.get(window.agent))
            for breakpoint in self.breakpoints
        )
        return next(filter(None, reasons), None)

    def _update_position(self, position: DebugCheckpoint | Completed[Result]) -> None:
        if isinstance(position, Completed):
            self.result, self._undo_stack, self.state = position.value, [], "done"
        else:
            active_edits = self._undo_stack[-1].edits if self._undo_stack else ()
            self._checkpoint = position
            if not position.error:
                self._undo_stack = [_replay_edits(position.window, position.config, active_edits)]

    @contextmanager
    def _lock_run(self, state: RunState) -> Iterator[None]:
        """Hold the lock in `state`, then handle a stop request and notify the listeners."""
        self._require_window()
        if not self._lock.acquire(blocking=False):
            raise BadInput("The run is in the middle of a step: wait for it, or stop() it.")
        try:
            self.state, self.error = state, None
            if state == "running":
                self._notify_listeners()
            yield
        except BaseException as error:
            self.error = error
            raise
        finally:
            while self._is_stop_requested and self._undo_stack:
                self._update_position(run_sync(run_until(DebugCheckpoint, self._effects)))
            self.state = "paused" if self._undo_stack else "done"
            self._lock.release()
            self._notify_listeners()

    def _notify_listeners(self) -> None:
        for listener in list(self._listeners):
            try:
                listener(self)
            except Exception as error:
                warnings.warn(f"A listener of the debugger failed: {error!r}", stacklevel=1)


def _replay_edits(assembled: Window, config: Config, active_edits: AgentEdits) -> _UndoState:
    """Return the undo state of `assembled` with its agent's `active_edits` applied."""
    window = assembled
    for agent, edit in active_edits:
        if agent == assembled.agent:
            with suppress(NotFound, BadInput):  # its block was removed, or is already restored
                window = edit(window)
    return _UndoState(assembled, config, active_edits, window)


def _find_corresponding_block(window: Window, block: Block) -> Block | None:
    """Return `block` in a later window, where a call or a result may have been truncated."""
    if not block.call_id:
        return next((other for other in window.blocks if other.hash == block.hash), None)
    same_call = (
        other
        for other in window.blocks
        if other.kind == block.kind and other.call_id == block.call_id
    )
    return max(same_call, key=lambda other: other.hash == block.hash, default=None)
