"""Rate-limit view updates, so that they do not slow the program being recorded."""

import threading
import time
from collections.abc import Callable


class Throttle:
    """Runs `job` on a background thread after `schedule_run`, at a duty cycle of at most 20%."""

    def __init__(self, job: Callable[[], None]) -> None:
        self._job, self._lock = job, threading.Lock()
        self._is_scheduled = self._is_running = False
        self._previous_cpu_time = 0.0

    def schedule_run(self) -> None:
        with self._lock:
            self._is_scheduled = True
            if not self._is_running:
                self._is_running = True
                threading.Thread(
                    target=self._run_scheduled_jobs, name="context-lab-view", daemon=True
                ).start()

    def _run_scheduled_jobs(self) -> None:
        while self._claim_scheduled_run():
            start_time = time.thread_time()
            self._job()
            cpu_time = time.thread_time() - start_time
            # Sleeping 4 times the CPU time gives the 20% duty cycle. Use the faster of the last two
            # runs, because a single slow one (an import or a first read) does not predict the next.
            time.sleep(max(0.1, 4 * min(cpu_time, self._previous_cpu_time)))
            self._previous_cpu_time = cpu_time

    def _claim_scheduled_run(self) -> bool:
        with self._lock:
            self._is_running, self._is_scheduled = self._is_scheduled, False
            return self._is_running
