"""Track the background jobs that write notes, so that reads and erasures can wait for them."""

import math
import time
from collections.abc import Iterator
from concurrent import futures
from contextlib import contextmanager
from typing import TYPE_CHECKING

from context_lab.errors import BadInput
from context_lab.storage.registry import REGISTRY

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

POLL_INTERVAL_SECONDS = 0.05


def track_job(job: futures.Future[None]) -> None:
    """Make `wait_for_background_writes` wait for `job`."""
    REGISTRY.background_jobs.add(job)
    job.add_done_callback(REGISTRY.background_jobs.discard)


@contextmanager
def track_side_call(loop: AbstractEventLoop) -> Iterator[None]:
    """Record that this thread is blocked on a side call that runs on `loop`."""
    REGISTRY.side_call_loops.append(loop)
    try:
        yield
    finally:
        REGISTRY.side_call_loops.remove(loop)


def wait_for_background_writes(timeout: float | None = None) -> None:
    """Wait up to `timeout` seconds for the memory updates that this process has started.

    Without a `timeout`, raises BadInput if an update needs the event loop that this call blocks.
    """
    deadline = math.inf if timeout is None else time.monotonic() + timeout
    for _ in range(2):  # a job that processes a reply starts the jobs that write
        running_jobs = REGISTRY.background_jobs.copy()
        while futures.wait(running_jobs, POLL_INTERVAL_SECONDS).not_done:
            if time.monotonic() >= deadline:
                return
            if timeout is None and _is_blocking_side_call():
                raise BadInput(
                    "A memory update of a managed async client needs the event loop that this "
                    "call blocks. Use `await asyncio.to_thread(...)`, as in "
                    '`await asyncio.to_thread(lab.forget, user="…")`.'
                )


def _is_blocking_side_call() -> bool:
    import asyncio

    try:
        return asyncio.get_running_loop() in REGISTRY.side_call_loops
    except RuntimeError:  # this thread runs no event loop
        return False
