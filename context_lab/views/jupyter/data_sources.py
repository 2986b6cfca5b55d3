"""Data sources of a view: a fixed result, a recording lab, or a paused run."""

from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from context_lab.core import Json, Trace
from context_lab.errors import BadInput, NotFound
from context_lab.lab import Lab
from context_lab.views.page import Controls, Page
from context_lab.views.registry import PAUSED_TYPE, build_result_page, get_result_type
from context_lab.views.theme import get_trace_title

if TYPE_CHECKING:
    from context_lab.agent.debugger import Paused

MAX_LISTED_TRACES = 50
EMPTY_PAGE = Page()


class PageSource:
    """A page that changes only through its controls."""

    def __init__(self, page: Page, lab: Lab | None) -> None:
        self.page, self.lab = page, lab
        self.extras: Json = {}  # payload fields in addition to the page

    @property
    def is_live(self) -> bool:
        """Whether the page can change after it is displayed."""
        return bool(self._control_panels)

    @property
    def request_handlers(self) -> dict[str, Callable[..., Any]]:
        """The methods that the front end may call, by their name in a request."""
        return {"adjust": self.set_control_values}

    def subscribe(self, on_change: Callable[[], None]) -> Callable[[], None]:
        """Call `on_change` when the page may be stale. Return a function that unsubscribes."""
        return lambda: None

    def depends_on_trace(self, trace_id: str) -> bool:
        """Return whether a change to trace `trace_id` may change this view."""
        return False

    def refresh(self) -> None:
        """Update `page` and `extras`. An unchanged page remains the same object."""

    def list_traces(self) -> Json:
        """Return the payload fields that list the selectable traces. They are never saved."""
        return {}

    def set_control_values(self, values: Json) -> None:
        """Replace the page by the result of setting the controls named in `values`."""
        for panel in self._control_panels:
            current = {control.name: control.value for control in panel.controls}
            if values.keys() <= current.keys():
                self.page = replace(panel.on_change(current | values), result=self.page.result)
                return
        raise BadInput(f"This view has no control named {', '.join(values)}.")

    @property
    def _control_panels(self) -> list[Controls]:
        return [part for part in self.page.iterate_parts() if isinstance(part, Controls)]


class LabSource(PageSource):
    """Follows the trace `selected_trace` of a lab, or by default this kernel's latest trace.

    With `all_processes`, it follows the calls of every process that records to the lab.
    """

    lab: Lab
    is_live = True

    def __init__(
        self, lab: Lab, selected_trace: str | None = None, *, all_processes: bool = False
    ) -> None:
        super().__init__(EMPTY_PAGE, lab)
        self.selected_trace = selected_trace
        self._all_processes = all_processes
        self._lists_traces = selected_trace is None
        self._trace: Trace | None = None
        self._last_changed_id: str | None = None
        self._cached_listing: tuple[object, list[list[str]]] = (None, [])

    @property
    def request_handlers(self) -> dict[str, Callable[..., Any]]:
        return super().request_handlers | {"choose": self.select_trace}

    def subscribe(self, on_change: Callable[[], None]) -> Callable[[], None]:
        def handle_change(trace_id: str) -> None:
            self._last_changed_id = trace_id
            if self.depends_on_trace(trace_id):
                on_change()

        subscribe = self.lab.watch if self._all_processes else self.lab.subscribe
        return subscribe(handle_change)

    def refresh(self) -> None:
        self._trace = trace = self._find_trace()
        self.page = _get_shared_page(trace, get_trace_revision(trace)) if trace else EMPTY_PAGE
        self.extras = {"live": True, "chosen": self.selected_trace and trace and trace.id}

    def list_traces(self) -> Json:
        cache_key = (self._last_changed_id, self._trace and self._trace.id)
        if self._lists_traces and cache_key != self._cached_listing[0]:
            traces = self.lab.traces if self._all_processes else self.lab.own_traces()
            newest_first = reversed(traces[-MAX_LISTED_TRACES:])
            listing = [[trace.id, get_trace_title(trace)] for trace in newest_first]
            self._cached_listing = cache_key, listing
        return {"traces": self._cached_listing[1]} if self._lists_traces else {}

    def depends_on_trace(self, trace_id: str) -> bool:
        is_pinned = self._trace and self.selected_trace == self._trace.id and not self._lists_traces
        return not is_pinned or self.selected_trace == trace_id

    def select_trace(self, trace: str) -> None:
        """Follow the trace with the id `trace`, or the latest trace if it is empty."""
        self.selected_trace = trace or None

    def pin_trace(self) -> None:
        """Stop following the latest trace, because a newer view follows it."""
        self._lists_traces = False
        if self._trace:
            self.selected_trace = self._trace.id

    def _find_trace(self) -> Trace | None:
        with suppress(NotFound):
            if self.selected_trace or self._all_processes:
                return self.lab.trace(self.selected_trace or self._last_changed_id or -1)
            return self.lab.latest()
        return None


class DebuggerSource(PageSource):
    """A paused run: its completed steps, and the window that it is about to send."""

    is_live = True

    def __init__(self, paused: Paused, lab: Lab | None) -> None:
        super().__init__(EMPTY_PAGE, lab)
        self._paused = paused
        self._displayed_window: object = object()  # not None, which a finished run's window is

    @property
    def request_handlers(self) -> dict[str, Callable[..., Any]]:
        handlers = super().request_handlers
        return handlers | {"command": self.run_command, "source": self.get_block_text}

    def subscribe(self, on_change: Callable[[], None]) -> Callable[[], None]:
        return self._paused.subscribe(lambda _: on_change())

    def refresh(self) -> None:
        paused = self._paused
        state, window, error = paused.state, paused.window, paused.error
        if window is not self._displayed_window:
            self.page, self._displayed_window = build_result_page(paused), window
        self.extras = {"debugging": {"state": state, "reason": self._describe_state(state)}}
        if error and not isinstance(error, BadInput | NotFound):
            self.extras["problem"] = f"{type(error).__name__}: {error}"

    def run_command(self, name: str, args: list[Any]) -> None:
        """Run the debugger command `name`. `step` and `resume` run on a background thread."""
        match name:
            case "step" | "resume":
                self._paused.start(name)
            case "configure":
                self._paused.configure(**_parse_assignment(*args))
            case "stop" | "undo" | "drop" | "pin" | "move" | "rewrite":
                getattr(self._paused, name)(*args)
            case _:
                raise BadInput(f"A paused run has no command {name!r}.")

    def get_block_text(self, index: int) -> str:
        """Return the unescaped text of block `index` of the pending window, for editing."""
        if (window := self._paused.window) is None:
            raise BadInput("The run is not paused, so it has no window to edit.")
        return window.blocks[index].text

    def _describe_state(self, state: str) -> str:
        paused = self._paused
        if state == "paused":
            position = f"before step {len(paused.trace)}"
            return f"{position}: {paused.reason}" if paused.reason else position
        if state == "done" and paused.result and paused.result.stopped:
            return f"early: stopped by {paused.result.stopped}"
        return ""


def create_source(
    result: Any,
    default_lab: Lab | None = None,
    *,
    step: int | None = None,
    trace: str | None = None,
    watch: bool = False,
) -> PageSource:
    """Return the source for the arguments of `show`. A `Lab` result overrides `default_lab`."""
    if isinstance(result, Lab):
        if step is None:
            return LabSource(result, trace, all_processes=watch)
        return PageSource(build_result_page(result.trace(trace) if trace else result, step), result)
    if trace is not None:
        raise BadInput("`trace` selects a trace of a Lab, as in show(lab, trace='name').")
    if get_result_type(result) == PAUSED_TYPE:
        return DebuggerSource(result, default_lab)
    return PageSource(build_result_page(result, step), default_lab)


def get_trace_revision(trace: Trace) -> Hashable:
    """Return a key that changes whenever a view of `trace` would."""
    last_window = trace[-1]
    return (
        trace.id,
        trace.name,
        len(trace),
        len(trace.side_calls),
        last_window.call.id,
        last_window.status,
        last_window.budget,
    )


@lru_cache(maxsize=8)
def _get_shared_page(trace: Trace, revision: Hashable) -> Page:
    """Return one page per trace revision, so that all views of it share the analyses."""
    return Page.from_trace(replace(trace, windows=tuple(trace)))


def _parse_assignment(assignment: str) -> Json:
    from context_lab.config.yaml_format import parse_settings

    name, equals, value = assignment.partition("=")
    if not equals:
        raise BadInput("Write a setting as name=value, such as budget=2000.")
    return parse_settings(f"{name.strip()}: {value}")
