"""Subscribes callbacks to model calls. HTTP libraries are patched only while one is subscribed."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from context_lab.capture.captured_call import CapturedCall
from context_lab.capture.labels import PROPAGATOR
from context_lab.capture.subscribers import (
    CONTEXT_LISTENERS,
    GLOBAL_LISTENERS,
    REQUEST_HOOKS,
    Listener,
    RequestHook,
)
from context_lab.capture.transports import TRANSPORT_PATCHER
from context_lab.capture.warnings import CAPTURE_WARNINGS
from context_lab.core import Call

type Unsubscribe = Callable[[], None]

_open_collectors: list[Listener] = []  # of the `collect_calls` blocks in all contexts
_lock = threading.RLock()


def add_listener(listener: Listener) -> Unsubscribe:
    """Pass the calls of all threads to `listener`.

    A streamed call may be passed twice under the same id, the second time with more content.
    """
    return _subscribe(GLOBAL_LISTENERS, listener)


def add_request_hook(hook: RequestHook) -> Unsubscribe:
    """Run `hook(api, request)` before each model request. Its exception aborts the request."""
    return _subscribe(REQUEST_HOOKS, hook)


@contextmanager
def collect_calls(on_call: Callable[[Call], object] | None = None) -> Iterator[list[Call]]:
    """Yield a list of the calls that this context makes inside the block.

    A streamed call is added when its stream ends, which may be after the block. `on_call` runs
    after each addition.
    """
    calls: list[Call] = []
    index_by_id: dict[str, int] = {}

    def add_call(captured: CapturedCall) -> None:
        index = index_by_id.setdefault(captured.unparsed_call.id, len(calls))
        calls[index : index + 1] = [captured.call]
        if on_call:
            on_call(calls[index])

    unsubscribe = _subscribe(_open_collectors, add_call)
    try:
        with CONTEXT_LISTENERS.set((*CONTEXT_LISTENERS.get(), add_call)):
            yield calls
    finally:
        unsubscribe()


def _subscribe[T](callbacks: list[T], callback: T) -> Unsubscribe:
    def unsubscribe() -> None:
        with _lock:
            if callback in callbacks:
                callbacks.remove(callback)
                PROPAGATOR.disable()
            if not (GLOBAL_LISTENERS or REQUEST_HOOKS or _open_collectors):
                TRANSPORT_PATCHER.remove_patches()
                CAPTURE_WARNINGS.emitted_topics.clear()

    with _lock:
        callbacks.append(callback)
        PROPAGATOR.enable()
        TRANSPORT_PATCHER.apply_patches()
    return unsubscribe
