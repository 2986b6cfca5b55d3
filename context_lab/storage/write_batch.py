"""Collect the rows of one transaction, and write each table with one bulk insert."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from context_lab.core import Call, Trace, hash_texts
from context_lab.core.json_codec import dump_compact_json
from context_lab.storage.database import Database, SqlRow
from context_lab.storage.derived_tables import DerivedTableWriter
from context_lab.storage.incremental_trace import IncrementalTraceBuilder
from context_lab.storage.journal_format import IngestEntry
from context_lab.storage.repository import merge_settings, read_write_counter
from context_lab.storage.text_store import TextWriter, find_text_keys
from context_lab.storage.totals_table import write_totals

_OUTCOME_RANKS = {"unanswered": 0, "incomplete": 1}
_FINAL_OUTCOME_RANK = 2
_RANK_WEIGHT = 1 << 40  # exceeds the length of any response


class WriteBatch:
    """The rows for those of `entries` that are new, or more complete than their stored form.

    Attributes:
        entries: Those entries, in order.
        replaced_calls: The trace id of each stored call that an entry replaces, by call id.
        first_counter: The value of the lab's write counter for the first entry.
    """

    def __init__(self, db: Database, entries: Sequence[IngestEntry]) -> None:
        self._db, self._texts = db, TextWriter()
        self._call_rows: list[SqlRow] = []
        self._value_rows: list[SqlRow] = []
        query = "select id, trace, progress from _calls where id in ?"
        stored_rows = db.execute_for_values(query, {entry.call.id for entry in entries})
        self._progress = {call_id: progress for call_id, _, progress in stored_rows}
        new_entries = self._select_new_entries(entries)
        self.entries = list(new_entries.values())
        self.replaced_calls = {
            call_id: trace_id for call_id, trace_id, _ in stored_rows if call_id in new_entries
        }
        self.first_counter = read_write_counter(db) + 1
        self._counters = {
            call_id: counter for counter, call_id in enumerate(new_entries, self.first_counter)
        }

    def add_entries(
        self,
        builder: IncrementalTraceBuilder,
        entries: list[IngestEntry],
        summary_call_ids: Iterable[str],
    ) -> None:
        """Add `entries` to the trace of `builder`, and queue their calls and new values."""
        row, value_count = builder.stored.row, len(builder.stored.encoded_values)
        calls = [entry.call for entry in entries]
        indexed_records = builder.add_calls(calls, self._texts)
        for call, (index, record) in zip(calls, indexed_records, strict=True):
            imported_thread = call.labels.source and call.labels.thread
            self._call_rows.append(
                (row.trace, index, call.id, self._progress[call.id], imported_thread, record)
            )
        new_values = enumerate(builder.stored.encoded_values[value_count:], value_count)
        self._value_rows += ((row.trace, index, encoded) for index, encoded in new_values)
        steps = [entry for entry in entries if not entry.call.labels.side]
        kernels = {*row.kernels, *(entry.kernel for entry in steps if entry.kernel)}
        builder.stored.row = row._replace(
            name=row.name or next(filter(None, (call.labels.trace for call in calls)), None),
            calls=len(builder.stored.calls),
            kernels=tuple(sorted(kernels)),
            summaries=(*row.summaries, *summary_call_ids),
            settings=merge_settings(row.settings, entries[-1].settings),
            revision=hash_texts(row.revision, *(record for _, record in indexed_records)),
            changed=self._counters[calls[-1].id],
            stepped=self._counters[steps[-1].call.id] if steps else row.stepped,
        )

    def save_traces(
        self,
        traces: Mapping[IncrementalTraceBuilder, Trace],
        existing_trace_ids: Iterable[str],
        settings: str,
    ) -> None:
        """Write the queued rows, and those of `traces`, which were built under `settings`."""
        db, derived_tables = self._db, DerivedTableWriter(self._texts)
        new_call_counts, updates = Counter(row[0] for row in self._call_rows), []
        for builder, trace in traces.items():
            row = builder.stored.row
            derived_tables.update_trace(builder.derived_rows, trace)
            source_trace_id, source_step = trace.forked_from or (None, None)
            builder.stored.row = row._replace(
                steps=len(trace),
                forked_from=source_trace_id,
                forked_at=source_step,
                derived_under=row.get_effective_settings(settings),
            )
            updates.append((builder.stored.row, trace, new_call_counts[row.trace]))
        encodings = (row[-1] for row in (*self._call_rows, *self._value_rows))
        self._texts.save_texts(db, derived_tables.save_rows(db) | find_text_keys(encodings))
        db.execute_for_values("delete from _calls where id in ?", self.replaced_calls)
        db.execute_for_values("delete from _traces where trace in ?", existing_trace_ids)
        db.insert_rows("_calls", self._call_rows)
        db.insert_rows("_values", self._value_rows)
        db.insert_rows("_traces", [builder.stored.row for builder in traces])
        write_totals(db, updates, set(existing_trace_ids))

    def _select_new_entries(self, entries: Sequence[IngestEntry]) -> dict[str, IngestEntry]:
        new_entries: dict[str, IngestEntry] = {}
        for entry in entries:
            call_id, progress = entry.call.id, _get_progress(entry.call)
            # An export may be masked, so it replaces no call whose response merely is shorter.
            margin = _RANK_WEIGHT // 2 if entry.trace and call_id in self._progress else 0
            if progress > self._progress.get(call_id, -1) + margin:
                new_entries[call_id], self._progress[call_id] = entry, progress
        return new_entries


def _get_progress(call: Call) -> int:
    """Return a value that grows when more of a stream was read, or a log of the call has grown."""
    rank = _OUTCOME_RANKS.get(call.outcome, _FINAL_OUTCOME_RANK)
    return rank * _RANK_WEIGHT + len(dump_compact_json(call.response))
