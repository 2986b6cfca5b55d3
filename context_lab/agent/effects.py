"""One implementation for sync and async code: generators yield effects to a driver.

The agent loop never blocks. It yields an `Effect` and receives its result, or yields a chunk of the
answer. `drive_sync` performs effects on the caller's thread, and `drive_async` awaits them.
"""

import asyncio
import inspect
import os
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from threading import Event, Lock, Thread
from typing import Any


@dataclass(frozen=True, slots=True)
class Effect:
    """A slow operation, in its blocking form and its awaitable form."""

    run: Callable[[], Any]
    arun: Callable[[], Awaitable[Any]]


class Signal:
    """A point at which `run_until` suspends a generator. A driver just calls `run`."""

    def run(self) -> Any:
        return None

    async def arun(self) -> Any:
        return self.run()


YieldedItem = Effect | Signal | str  # a string is a chunk of the streamed answer
type Effects[T] = Generator[YieldedItem, Any, T]  # an operation that a driver runs to get a `T`


@dataclass(frozen=True, slots=True)
class Completed[T]:
    """The return value as a driver's last item, since an async generator cannot return."""

    value: T


class RunAbandoned(BaseException):
    """Thrown into a generator that has no consumer. Unlike GeneratorExit, it permits yields."""


def call_blocking[T](function: Callable[..., T], *args: Any) -> Effects[T]:
    """Call `function`, on a worker thread if the driver is asynchronous."""
    bound_function = partial(function, *args)
    result: T = yield Effect(bound_function, lambda: asyncio.to_thread(bound_function))
    return result


def drive_sync[T](effects: Effects[T]) -> Generator[str | Completed[T]]:
    """Perform `effects` on this thread. Yield their text chunks, then their return value."""
    resume: Callable[[Any], YieldedItem] = effects.send
    result: Any = None
    with suppress(RunAbandoned):
        while not isinstance(item := _advance_generator(resume, result), Completed):
            try:
                resume, result = effects.send, (yield item) if isinstance(item, str) else item.run()
            except BaseException as error:
                resume, result = effects.throw, _convert_generator_exit(error)
        yield item


async def drive_async[T](effects: Effects[T]) -> AsyncGenerator[str | Completed[T]]:
    """Await `effects`. Yield their text chunks, then their return value."""
    resume: Callable[[Any], YieldedItem] = effects.send
    result: Any = None
    with suppress(RunAbandoned):
        while not isinstance(item := _advance_generator(resume, result), Completed):
            try:
                result = (yield item) if isinstance(item, str) else await item.arun()
                resume = effects.send
            except BaseException as error:
                resume, result = effects.throw, _convert_generator_exit(error)
        yield item


def run_until[S: Signal, T](
    signal_type: type[S], effects: Effects[T], result: Any = None
) -> Effects[S | Completed[T]]:
    """Send `result` to `effects` and run them to their next `signal_type` or their end."""
    resume: Callable[[Any], YieldedItem] = effects.send
    while not isinstance(item := _advance_generator(resume, result), (signal_type, Completed)):
        try:
            resume, result = effects.send, (yield item)
        except GeneratorExit:
            effects.close()
            raise
        except BaseException as error:
            resume, result = effects.throw, error
    return item


def make_cancellable[T](cancelled: Event, effects: Effects[T]) -> Effects[T]:
    """Run `effects`, and abandon them at their first effect after `cancelled` is set.

    Cancellation is cooperative because a thread cannot be killed.
    """
    resume: Callable[[Any], YieldedItem] = effects.send
    result: Any = None
    while not isinstance(item := _advance_generator(resume, result), Completed):
        try:
            if cancelled.is_set():
                raise RunAbandoned
            resume, result = effects.send, (yield item)
        except BaseException as error:
            resume, result = effects.throw, _convert_generator_exit(error)
    value: T = item.value
    return value


def _advance_generator(
    resume: Callable[[Any], YieldedItem], result: Any
) -> YieldedItem | Completed[Any]:
    try:
        return resume(result)
    except StopIteration as stop:
        return Completed(stop.value)


def _convert_generator_exit(error: BaseException) -> BaseException:
    return RunAbandoned() if isinstance(error, GeneratorExit) else error


def run_sync[T](effects: Effects[T]) -> T:
    """Perform `effects` on this thread and return their value."""
    [value] = [item.value for item in drive_sync(effects) if isinstance(item, Completed)]
    return value


async def run_async[T](effects: Effects[T]) -> T:
    """Await `effects` and return their value."""
    [value] = [item.value async for item in drive_async(effects) if isinstance(item, Completed)]
    return value


def await_from_sync[T](awaitable: Awaitable[T]) -> T:
    """Block until `awaitable` completes on the event loop of a background thread.

    The loop of a notebook cannot be used, because it is running the cell.
    """
    with _background_loop_lock:
        loop = _start_background_loop(os.getpid())
    future = asyncio.run_coroutine_threadsafe(_wrap_awaitable(awaitable), loop)
    try:
        return future.result()
    finally:
        future.cancel()


def resolve_awaitable(result: Any) -> Any:
    """Return `result`, or its value if it is awaitable."""
    return await_from_sync(result) if inspect.isawaitable(result) else result


async def _wrap_awaitable[T](awaitable: Awaitable[T]) -> T:
    return await awaitable


_background_loop_lock = Lock()


@cache
def _start_background_loop(process_id: int) -> asyncio.AbstractEventLoop:
    """Start one loop for each `process_id`, because a fork does not copy the loop's thread."""
    loop = asyncio.new_event_loop()
    Thread(target=_run_forever, args=(loop,), name="context-lab", daemon=True).start()
    return loop


def _run_forever(loop: asyncio.AbstractEventLoop) -> None:
    """Run `loop`, and restart it if a task's SystemExit or KeyboardInterrupt stops it."""
    while True:
        with suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()
