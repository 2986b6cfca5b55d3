"""Import calls in batches, so that a log of any size fits in memory."""

import gc
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from copy import deepcopy
from pathlib import Path

from context_lab.capture import get_kernel_id
from context_lab.capture.request_parser import RequestParser
from context_lab.core import Call, Json, hash_texts
from context_lab.core.json_codec import dump_compact_json
from context_lab.storage.journal_format import IngestEntry
from context_lab.storage.recorder import Recorder
from context_lab.storage.store import Store

MAX_BATCH_CALLS = 10_000
MAX_BATCH_READ_SECONDS = 0.5  # CPU time; bounds the size of a batch whatever its calls contain


def create_entries(calls: Iterable[Call], recorder: Recorder) -> Iterator[IngestEntry]:
    """Yield a sanitized entry for a copy of each of `calls`, which the caller may mutate later."""
    return _sanitize_calls(_copy_calls(calls), recorder)


def _copy_calls(calls: Iterable[Call]) -> Iterator[Call]:
    """Yield a copy of each of `calls`. The copies share their equal messages."""
    parser = RequestParser()
    request: Json = {}
    before: Json = {}
    for index, call in enumerate(calls):
        if index % MAX_BATCH_CALLS == 0:
            parser.clear_cache()
        request, labels = parser.copy_request(call.body, request), call.labels
        if labels.before_body:
            before = parser.copy_request(labels.before_body, before)
            labels = labels.replace(before=before)
        yield call.replace(request=request, response=deepcopy(call.response), labels=labels)


def _sanitize_calls(calls: Iterable[Call], recorder: Recorder) -> Iterator[IngestEntry]:
    """Yield a sanitized entry for each of `calls`. A call with no id gets a content hash."""
    for call in calls:
        if not call.id:
            labels = call.labels
            content = [call.time, labels.trace, labels.thread, call.body, call.response]
            if labels.user:
                content.append(labels.user)
            call = call.replace(id=hash_texts(dump_compact_json(content)))
        sanitized = recorder.get_sanitizer(call.labels.settings).sanitize_call(call)
        yield IngestEntry(sanitized, recorder.settings, get_kernel_id())


def read_entries(
    path: Path, store: Store, recorder: Recorder, problems: list[str]
) -> Iterator[IngestEntry]:
    """Yield the entries of the export or log at `path`, appending errors to `problems`."""
    from context_lab import importers
    from context_lab.storage.export_reader import find_export_file, read_export

    if export_file := find_export_file(path):
        entries = read_export(export_file, problems)
        return (
            entry._replace(call=recorder.get_sanitizer().sanitize_call(entry.call))
            for entry in entries
        )
    return _sanitize_calls(importers.read_calls(path, problems, _ImportedCallIds(store)), recorder)


def import_entries(store: Store, entries: Iterable[IngestEntry]) -> list[str]:
    """Store `entries` in batches, and return the ids of the new traces.

    Entries that were read before an interrupt or an error are stored.
    """
    new_trace_ids: list[str] = []
    batch: list[IngestEntry] = []
    start_time = time.thread_time()
    try:
        for entry in entries:
            is_full = (
                len(batch) >= MAX_BATCH_CALLS
                or time.thread_time() - start_time > MAX_BATCH_READ_SECONDS
            )
            if is_full and batch and not _is_same_trace(batch[-1], entry):
                batch, full_batch = [], batch
                new_trace_ids += _write_batch(store, full_batch)
                start_time = time.thread_time()
            batch.append(entry)
    finally:
        if batch:
            new_trace_ids += _write_batch(store, batch)
    return new_trace_ids


def _write_batch(store: Store, batch: list[IngestEntry]) -> list[str]:
    """Store `batch` with the garbage collector disabled.

    A batch allocates up to a million objects and no cycles, which the collector would rescan.
    """
    was_gc_enabled = gc.isenabled()
    gc.disable()
    try:
        return store.add_entries(batch)
    finally:
        if was_gc_enabled:
            gc.enable()


def _is_same_trace(previous: IngestEntry, current: IngestEntry) -> bool:
    """Return whether both entries are known to belong to one trace.

    A batch ends only between traces, because each write derives its traces in full.
    """
    first, second = (entry.trace or entry.call.labels.thread for entry in (previous, current))
    return first is not None and first == second


class _ImportedCallIds(Mapping[str, Collection[str]]):
    """Maps the id of each previously imported thread to the ids of its calls."""

    def __init__(self, store: Store) -> None:
        query = "select distinct thread from _calls where thread is not null"
        rows = [] if store.is_empty() else store.read_database(lambda db: db.execute(query))
        self._store, self._threads = store, {thread for (thread,) in rows}
        self._joined_call_ids: dict[str, str] | None = None

    def __len__(self) -> int:
        return len(self._threads)

    def __iter__(self) -> Iterator[str]:
        return iter(self._threads)

    def __contains__(self, thread: object) -> bool:
        return thread in self._threads

    def __getitem__(self, thread: str) -> Collection[str]:
        if thread not in self._threads:
            raise KeyError(thread)
        if self._joined_call_ids is None:
            query = "select thread, string_agg(id, chr(31)) from _calls group by thread"
            self._joined_call_ids = dict(self._store.read_database(lambda db: db.execute(query)))
        return set(self._joined_call_ids[thread].split("\x1f"))
