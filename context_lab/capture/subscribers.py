"""The callbacks that are subscribed to model calls. `listeners` adds and removes them."""

from collections.abc import Callable
from contextvars import ContextVar

from context_lab.capture.captured_call import CapturedCall
from context_lab.core import Json

type Listener = Callable[[CapturedCall], None]
type RequestHook = Callable[[str, Json], object]

REQUEST_HOOKS: list[RequestHook] = []
GLOBAL_LISTENERS: list[Listener] = []
CONTEXT_LISTENERS: ContextVar[tuple[Listener, ...]] = ContextVar(
    "context_lab_listeners", default=()
)


def get_listeners() -> tuple[Listener, ...]:
    """Return the listeners for a call that the current context sends."""
    return (*GLOBAL_LISTENERS, *CONTEXT_LISTENERS.get())
