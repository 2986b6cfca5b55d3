"""The state of a trace that is being written, so that its next calls cost only what they add."""

import json

from context_lab.config import Config
from context_lab.core import Call, Trace
from context_lab.matching.message_cache import ParsedMessageCache
from context_lab.providers.trace_builder import TraceBuilder
from context_lab.storage.derived_tables import DerivedTraceRows
from context_lab.storage.repository import StoredTrace
from context_lab.storage.serialization import deserialize_call, serialize_call
from context_lab.storage.text_store import TextWriter
from context_lab.storage.value_pool import PoolDecoder, ValuePool


class IncrementalTraceBuilder:
    """Extends a stored trace with calls, and derives its windows.

    Attributes:
        stored: The latest revision. Earlier revisions are not modified.
        derived_rows: The rows of the windows that `build_trace` returned before.
    """

    def __init__(self, stored: StoredTrace, message_cache: ParsedMessageCache) -> None:
        self.stored = stored
        self.derived_rows = DerivedTraceRows(is_stored=not stored.calls)
        self.pool = ValuePool(
            TextWriter().encode_shared_value, stored.encoded_values, stored.values
        )
        self._decoder = PoolDecoder(self.pool.values)
        self._message_cache = message_cache
        self._indexes_by_call_id = {call.id: index for index, call in enumerate(stored.calls)}
        self._trace_builder: TraceBuilder | None = None
        # What `_trace_builder` has been given.
        self._built_settings = ""
        self._built_call_count = self._built_summary_count = 0

    def add_calls(self, calls: list[Call], texts: TextWriter) -> list[tuple[int, str]]:
        """Add new or more complete `calls`, and return the index and encoded record of each."""
        self.pool.get_key = texts.encode_shared_value
        stored_calls, indexed_records = list(self.stored.calls), []
        for call in calls:
            record = serialize_call(call, self.pool)
            index = self._indexes_by_call_id.setdefault(call.id, len(stored_calls))
            # The deserialized call shares the messages, and the list nodes, of the stored ones.
            stored_call = deserialize_call(record, self._decoder)
            if not call.labels.before_body:  # the calls of an import share one `Labels`
                stored_call = stored_call.replace(labels=call.labels)
            stored_calls[index : index + 1] = [stored_call]
            indexed_records.append((index, texts.encode_value(record)))
            if index < self._built_call_count:
                self._built_settings = ""
        self.pool.clear_object_cache()
        self.stored = StoredTrace(
            self.stored.row, stored_calls, list(self.pool.keys), list(self.pool.values)
        )
        return indexed_records

    def build_trace(self, settings: str) -> Trace:
        """Return the trace of `stored`, counted under the reading lab's `settings`."""
        row = self.stored.row
        effective_settings = row.get_effective_settings(settings)
        has_relabeled_call = any(
            self._indexes_by_call_id[call_id] < self._built_call_count
            for call_id in row.summaries[self._built_summary_count :]
        )
        builder = self._trace_builder
        if builder is None or effective_settings != self._built_settings or has_relabeled_call:
            if builder is not None:
                self.derived_rows = DerivedTraceRows(is_stored=False)
            config = Config(**json.loads(effective_settings))
            builder = TraceBuilder(config, row.trace, parser=self._message_cache.parse_message)
            self._built_call_count = 0
        for call in self.stored.get_labeled_calls(self._built_call_count):
            builder.add_call(call)
        self._trace_builder, self._built_settings = builder, effective_settings
        self._built_call_count = len(self.stored.calls)
        self._built_summary_count = len(row.summaries)
        trace = builder.get_trace(row.name)
        self.stored.cached_trace = effective_settings, trace
        return trace
