"""Copy selected context variables into new threads and thread pool tasks."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import Context, ContextVar
from functools import partial, wraps
from typing import Any

from context_lab.capture.patching import MethodPatcher

_POOL_MODULES = ("concurrent.futures.thread", "concurrent.futures.process", "multiprocessing.pool")
_THREAD_POOL_METHODS = (
    "apply_async",
    "map",
    "map_async",
    "starmap",
    "starmap_async",
    "imap",
    "imap_unordered",
)


class ContextPropagator:
    """Propagates `variables`, which must have defaults. The program's own are not copied."""

    def __init__(self, *variables: ContextVar[Any]) -> None:
        self._variables = variables
        self._lock = threading.RLock()
        self._enable_count = 0
        self._patches = MethodPatcher(
            {
                "threading": {"Thread.__init__": self._wrap_init, "Thread.start": self._wrap_start},
                "concurrent.futures.thread": {"ThreadPoolExecutor.submit": self._wrap_submit},
                "multiprocessing.pool": {
                    f"ThreadPool.{name}": self._wrap_pool_method for name in _THREAD_POOL_METHODS
                },
            },
            on_missing=lambda description: None,  # reported only for a module being imported
        )

    def add_variable(self, variable: ContextVar[Any]) -> None:
        self._variables += (variable,)

    def enable(self) -> None:
        """Patch the standard library until each call has a matching `disable`."""
        with self._lock:
            self._enable_count += 1
            self._patches.apply_patches()

    def disable(self) -> None:
        with self._lock:
            self._enable_count -= 1
            if not self._enable_count:
                self._patches.remove_patches()

    @contextmanager
    def keep_enabled(self) -> Iterator[None]:
        self.enable()
        try:
            yield
        finally:
            self.disable()

    def _bind_task(self, function: Any) -> Any:
        if not self._enable_count:  # another library's wrapper prevented the removal of ours
            return function
        values = [(variable, variable.get()) for variable in self._variables]
        return partial(_run_task, values, function)

    def _set_thread_context(self, thread: Any) -> None:
        """Set the context that `Thread(context=...)` would, unless the thread has one."""
        if not self._enable_count or sys.flags.thread_inherit_context:
            return
        if getattr(thread, "_context", True) is not None or _is_pool_thread(thread):
            return
        context = Context()
        for variable in self._variables:
            if (value := variable.get()) is not context.run(variable.get):
                context.run(variable.set, value)
        if context:
            thread._context = context

    def _wrap_init(self, initialize: Any) -> Any:
        @wraps(initialize)
        def initialize_thread(thread: Any, /, *args: Any, **kwargs: Any) -> None:
            initialize(thread, *args, **kwargs)
            self._set_thread_context(thread)

        return initialize_thread

    def _wrap_start(self, start: Any) -> Any:
        @wraps(start)
        def start_thread(thread: Any) -> Any:
            self._set_thread_context(thread)
            return start(thread)

        return start_thread

    def _wrap_submit(self, submit: Any) -> Any:
        @wraps(submit)
        def submit_task(executor: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
            # This subclass pickles its tasks, and a ContextVar cannot be pickled.
            module = sys.modules.get("concurrent.futures.interpreter")
            if not isinstance(executor, getattr(module, "InterpreterPoolExecutor", ())):
                function = self._bind_task(function)
            return submit(executor, function, *args, **kwargs)

        return submit_task

    def _wrap_pool_method(self, method: Any) -> Any:
        @wraps(method)
        def submit_tasks(pool: Any, func: Any, *args: Any, **kwargs: Any) -> Any:
            return method(pool, self._bind_task(func), *args, **kwargs)

        return submit_tasks


def _run_task(
    values: list[tuple[ContextVar[Any], Any]],
    function: Callable[..., Any],
    /,
    *args: Any,
    **kwargs: Any,
) -> Any:
    with ExitStack() as stack:
        for variable, value in values:
            stack.enter_context(variable.set(value))
        return function(*args, **kwargs)


def _is_pool_thread(thread: Any) -> bool:
    """A pool's own threads serve every submitter, so they inherit from none."""
    target = getattr(thread, "_target", None) or type(thread)
    return getattr(target, "__module__", None) in _POOL_MODULES
