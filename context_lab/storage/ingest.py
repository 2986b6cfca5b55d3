"""Write batches of calls to the database: match them to traces, store them and derive rows."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from context_lab.matching.fingerprint import FingerprintBuilder
from context_lab.matching.message_cache import ParsedMessageCache
from context_lab.matching.trace_ids import TraceIdAllocator
from context_lab.matching.trace_matcher import TraceMatcher
from context_lab.storage.database import Database
from context_lab.storage.incremental_trace import IncrementalTraceBuilder
from context_lab.storage.journal_format import IngestEntry
from context_lab.storage.link_table import load_links, read_trace_users, save_new_links
from context_lab.storage.repository import TRACE_CACHE_SIZE, StoredTrace, TraceCache, TraceRow
from context_lab.storage.write_batch import WriteBatch


class Ingestor:
    """Writes calls, and retains the state of recent traces. Each write needs a transaction."""

    def __init__(self, trace_cache: TraceCache | None = None) -> None:
        self._trace_cache = trace_cache or TraceCache()
        self._message_cache = ParsedMessageCache()
        self._fingerprint_builder = FingerprintBuilder(self._message_cache)
        self._trace_builders: dict[str, IncrementalTraceBuilder] = {}

    def write_entries(
        self,
        db: Database,
        entries: Sequence[IngestEntry],
        reserved_ids: Mapping[str, str | None] | None = None,
    ) -> None:
        """Store the calls that are new or more complete than their stored form.

        `reserved_ids` maps trace ids to the only users that may have them.
        """
        if not entries:
            return
        try:
            batch = WriteBatch(db, entries)
            entries_by_trace, summary_call_ids = self._assign_traces(db, batch, reserved_ids or {})
            stored_traces = self._trace_cache.load_traces(db, entries_by_trace)
            builders = []
            for counter, trace_id in enumerate(entries_by_trace, batch.first_counter):
                new_trace = StoredTrace(TraceRow(trace_id, created=counter))
                builder = self._pop_builder(stored_traces.get(trace_id, new_trace))
                batch.add_entries(builder, entries_by_trace[trace_id], summary_call_ids[trace_id])
                builders.append(builder)
            self._save_batch(batch, builders, stored_traces, "{}")
        finally:
            self._message_cache.clear()

    def rederive_traces(self, db: Database, trace_ids: Iterable[str], settings: str) -> None:
        """Derive the rows of `trace_ids` again, under the reading lab's `settings`."""
        stored_traces = self._trace_cache.load_traces(db, trace_ids)
        builders = [
            IncrementalTraceBuilder(replace(stored), self._message_cache)
            for stored in stored_traces.values()
        ]
        try:
            self._save_batch(WriteBatch(db, ()), builders, stored_traces, settings)
        finally:
            self._message_cache.clear()

    def clear_identity_caches(self) -> None:
        """Stop identifying earlier messages by identity, because their owner may mutate them."""
        self._fingerprint_builder = FingerprintBuilder(self._message_cache)
        for builder in self._trace_builders.values():
            builder.pool.clear_list_cache()

    def _assign_traces(
        self, db: Database, batch: WriteBatch, reserved_ids: Mapping[str, str | None]
    ) -> tuple[dict[str, list[IngestEntry]], Mapping[str, list[str]]]:
        """Return the entries of `batch`, and the ids of the summarizer calls, by trace id."""
        calls = [entry.call for entry in batch.entries]
        supplied_ids = {entry.call.id: entry.trace for entry in batch.entries if entry.trace}
        allocator = TraceIdAllocator(
            calls, supplied_ids | batch.replaced_calls, reserved_ids, partial(read_trace_users, db)
        )
        matcher = TraceMatcher(calls, self._fingerprint_builder, allocator, partial(load_links, db))
        entries_by_trace: dict[str, list[IngestEntry]] = {}
        for entry in batch.entries:
            trace_id = batch.replaced_calls.get(entry.call.id)
            if entry.trace and not trace_id:
                trace_id = allocator.assign_id(entry.call, entry.trace)
            trace_id = matcher.assign_trace(entry.call, trace_id)
            entries_by_trace.setdefault(trace_id, []).append(entry)
        save_new_links(db, matcher.links)
        return entries_by_trace, matcher.summary_call_ids

    def _pop_builder(self, stored: StoredTrace) -> IncrementalTraceBuilder:
        """Remove the builder from the cache, so that a failed write leaves no partial state."""
        builder = self._trace_builders.pop(stored.row.trace, None)
        if builder and builder.stored.row.version == stored.row.version:
            return builder
        return IncrementalTraceBuilder(stored, self._message_cache)

    def _save_batch(
        self,
        batch: WriteBatch,
        builders: list[IncrementalTraceBuilder],
        existing_trace_ids: Iterable[str],
        settings: str,
    ) -> None:
        if not builders:
            return
        traces = {builder: builder.build_trace(settings) for builder in builders}
        self._message_cache.clear()  # before the rows, which need as much memory
        batch.save_traces(traces, existing_trace_ids, settings)
        for builder in builders[-TRACE_CACHE_SIZE:]:
            self._trace_cache.add_trace(builder.stored)
            self._trace_builders[builder.stored.row.trace] = builder
        for trace_id in self._trace_builders.keys() - self._trace_cache.traces.keys():
            del self._trace_builders[trace_id]
