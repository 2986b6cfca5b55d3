"""Journal each call on the caller's thread, and ingest it on a background thread."""

import atexit
import math
import threading
import time
from collections.abc import Callable, Mapping
from functools import partial
from importlib import import_module
from typing import Any

from context_lab import capture
from context_lab.capture import CapturedCall, get_kernel_id
from context_lab.config import Config
from context_lab.errors import StoreError
from context_lab.storage.database import Database
from context_lab.storage.database_file import get_file_version
from context_lab.storage.registry import REGISTRY
from context_lab.storage.repository import read_write_counter, serialize_counting_settings
from context_lab.storage.sanitize import CallSanitizer, create_redactor
from context_lab.storage.store import Store

# An ingest costs as much CPU as journaling hundreds of calls, so calls are ingested in batches.
IDLE_SECONDS = 1.0  # time without a call after which an ingest delays no caller
IDLE_SECONDS_AFTER_INGEST = 5.0  # replaces it within `MAX_INGEST_DELAY_SECONDS` of an ingest
MAX_INGEST_DELAY_SECONDS = 20.0  # the limit when calls arrive without an idle period
BATCH_CHECK_INTERVAL_SECONDS = 0.25
MAX_NOTIFY_DELAY_SECONDS = 0.25
NOTIFY_DELAY_SECONDS = 0.05  # time between a call and the notification of subscribers
POLL_INTERVAL_SECONDS = 0.5  # time between checks for the calls of other processes

Unsubscribe = Callable[[], None]


class Recorder:
    """Records captured calls into one store, and notifies subscribers of changed traces."""

    def __init__(self, store: Store, config: Config) -> None:
        self._store, self._lock = store, threading.RLock()
        self._start_count = 0
        self._last_call_time = self._last_ingest_time = -math.inf
        self._remove_listener: Unsubscribe | None = None
        self._subscribers: list[tuple[Callable[[str], object], bool]] = []
        self._thread: threading.Thread | None = None
        self._wake_event, self._stop_event = threading.Event(), threading.Event()
        self._notified_counter: int | None = None  # the write counter at the last notification
        self.set_config(config)

    def set_config(self, config: Config) -> None:
        """Apply `config` to the calls that are recorded from now on."""
        self.config, self.settings = config, serialize_counting_settings(config)
        self._sanitizers: dict[tuple[str, ...], CallSanitizer] = {}

    def get_sanitizer(self, settings: Mapping[str, Any] | None = None) -> CallSanitizer:
        """Return the sanitizer for the `redact` patterns that apply to a call.

        Those are the patterns of this lab, of every lab that is recording, and of the call's
        `settings`.
        """
        call_patterns = (settings or {}).get("redact", ())
        lab_patterns = REGISTRY.list_redact_patterns(self.config)
        patterns = tuple(dict.fromkeys([*lab_patterns, *call_patterns]))
        if patterns not in self._sanitizers:
            self._sanitizers[patterns] = CallSanitizer(create_redactor(patterns))
        return self._sanitizers[patterns]

    @property
    def is_recording(self) -> bool:
        return self._start_count > 0

    def start_recording(self) -> None:
        """Start recording. Calls nest: each needs a matching `stop_recording`."""
        with self._lock:
            self._start_count += 1
            if self._start_count == 1:
                self._store.recorder_count += 1
                self._remove_listener = capture.add_listener(self._record_exchange)
                self._start_thread()

    def stop_recording(self, *, force: bool = False) -> None:
        """Undo one `start_recording`, or all with `force`, and ingest the journal."""
        with self._lock:
            self._start_count = 0 if force else max(0, self._start_count - 1)
            capture.report_open_streams(all_threads=True)
            if not self._start_count and self._remove_listener:
                self._remove_listener()
                self._remove_listener = None
                self._store.recorder_count -= 1
                self._store.journal.close_segment()
                self._stop_thread_if_unused()
        self._store.flush_journal()

    def add_subscriber(
        self, callback: Callable[[str], object], *, include_other_processes: bool
    ) -> Unsubscribe:
        """Call `callback` with the id of each changed trace; return an unsubscribe function."""
        with self._lock:
            if not self._subscribers:
                self._notified_counter = (
                    0 if self._store.is_empty() else self._store.read_database(read_write_counter)
                )
            self._subscribers.append((callback, include_other_processes))
            self._start_thread()
        return partial(self._remove_subscriber, (callback, include_other_processes))

    def notify_changed(self) -> None:
        """Wake the background thread after a write that bypassed this recorder."""
        self._wake_event.set()

    def _remove_subscriber(self, subscriber: tuple[Callable[[str], object], bool]) -> None:
        with self._lock:
            if subscriber in self._subscribers:
                self._subscribers.remove(subscriber)
            self._stop_thread_if_unused()

    def _record_exchange(self, exchange: CapturedCall) -> None:
        labels = exchange.unparsed_call.labels
        sanitized = self.get_sanitizer(labels.settings).sanitize_exchange(exchange)
        self._store.journal.append_line(sanitized, entry=(self.settings, labels.kernel))
        self._last_call_time = time.monotonic()
        if not self._wake_event.is_set():
            self._wake_event.set()

    def _start_thread(self) -> None:
        if self._thread is None:
            # tiktoken needs this, and it cannot be imported once Python has begun to exit.
            import_module("concurrent.futures.thread")
            self._stop_event = threading.Event()
            self._thread = threading.Thread(
                target=self._run_ingest_loop,
                args=(self._stop_event,),
                name="context-lab",
                daemon=True,
            )
            self._thread.start()
            atexit.register(self._stop_at_exit)
        elif self._subscribers:
            self._wake_event.set()

    def _stop_thread_if_unused(self) -> None:
        if self._thread and not (self._start_count or self._subscribers):
            self._stop_event.set()
            self._wake_event.set()
            self._thread = None
            atexit.unregister(self._stop_at_exit)

    def _stop_at_exit(self) -> None:
        self._subscribers.clear()
        self.stop_recording(force=True)
        self._stop_thread_if_unused()
        with self._store.lock:  # the interpreter must not exit while DuckDB is running
            pass

    def _run_ingest_loop(self, stop_event: threading.Event) -> None:
        ingest_seconds, last_state = 0.0, None
        while not stop_event.is_set():
            is_polling = any(
                include_other_processes for _, include_other_processes in self._subscribers
            )
            if not self._wake_event.wait(POLL_INTERVAL_SECONDS if is_polling else None):
                state = get_file_version(self._store.path), self._store.list_pending_segments()
                if state == last_state:
                    continue
            self._wait_for_batch(stop_event, ingest_seconds)
            start_time = time.thread_time()
            with self._store.lock:
                if stop_event.is_set():
                    return
                self._wake_event.clear()
                changes = self._ingest_journal()
                last_state = get_file_version(self._store.path), self._store.list_pending_segments()
            ingest_seconds = time.thread_time() - start_time
            self._notify_subscribers(changes)

    def _wait_for_batch(self, stop_event: threading.Event, ingest_seconds: float) -> None:
        """Wait until the journal should be ingested. The last ingest took `ingest_seconds`."""
        start_time = time.monotonic()
        while not self._subscribers:
            if stop_event.wait(BATCH_CHECK_INTERVAL_SECONDS) or self._is_batch_due(start_time):
                return
        delay = min(max(ingest_seconds, NOTIFY_DELAY_SECONDS), MAX_NOTIFY_DELAY_SECONDS)
        stop_event.wait(delay - (time.monotonic() - start_time))

    def _is_batch_due(self, start_time: float) -> bool:
        now = time.monotonic()
        has_recent_ingest = now - self._last_ingest_time < MAX_INGEST_DELAY_SECONDS
        min_idle_seconds = IDLE_SECONDS_AFTER_INGEST if has_recent_ingest else IDLE_SECONDS
        idle_seconds = now - max(start_time, self._last_call_time)
        return idle_seconds >= min_idle_seconds or now - start_time >= MAX_INGEST_DELAY_SECONDS

    def _ingest_journal(self) -> list[tuple[str, bool]]:
        try:
            if self._subscribers and not self._store.is_empty():
                return self._store.read_database(self._read_changes)
            if self._store.flush_journal(timeout=0):
                self._last_ingest_time = time.monotonic()
            else:
                self._wake_event.set()
        except Exception as error:
            cause = error if isinstance(error, StoreError) else f"{type(error).__name__}: {error}"
            message = f"Calls stay in the journal, as {self._store.path} cannot take them: {cause}"
            self._store.warnings.warn_once("refused", message)
        return []

    def _read_changes(self, db: Database) -> list[tuple[str, bool]]:
        query = "select trace, kernels, changed from _traces where changed > $1 order by changed"
        rows = db.execute(query, self._notified_counter)
        self._notified_counter = rows[-1][2] if rows else read_write_counter(db)
        return [(trace_id, get_kernel_id() in kernels) for trace_id, kernels, _ in rows]

    def _notify_subscribers(self, changes: list[tuple[str, bool]]) -> None:
        for trace_id, is_this_process in changes:
            for callback, include_other_processes in list(self._subscribers):
                try:
                    if is_this_process or include_other_processes:
                        callback(trace_id)
                except Exception as error:
                    message = f"A subscriber of the lab raised {type(error).__name__}: {error}"
                    self._store.warnings.warn_once("subscriber", message)
