"""One lab's journal and database. Every read first ingests all journal segments."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from context_lab.capture import get_kernel_id
from context_lab.capture.warnings import WarningEmitter
from context_lab.errors import StoreError
from context_lab.storage import database_file, journal, schema
from context_lab.storage.database import Database
from context_lab.storage.database_errors import (
    DatabaseUnavailableError,
    UnavailableReason,
    translate_errors,
)
from context_lab.storage.journal_format import (
    IngestEntry,
    SegmentContents,
    SegmentDecoder,
    get_ingest_order,
)
from context_lab.storage.key_value_table import write_note_rows
from context_lab.storage.paths import get_journal_directory
from context_lab.storage.repository import (
    TRACE_CACHE_SIZE,
    TraceCache,
    read_new_trace_ids,
    read_write_counter,
)
from context_lab.storage.snapshot import DatabaseSnapshot

if TYPE_CHECKING:
    from context_lab.storage.ingest import Ingestor

LOCK_TIMEOUT_SECONDS = 0.25  # another process has usually disconnected by then
MAX_BATCH_BYTES = 2_000_000  # of journal segments in one transaction
MAX_SNAPSHOT_ATTEMPTS = 20


class Store:
    """The journal and database of one lab. `REGISTRY.get_store` returns the one for a path."""

    def __init__(self, path: Path) -> None:
        self.path, self.journal_directory = path, get_journal_directory(path)
        self.warnings = WarningEmitter()
        self.journal = journal.JournalWriter(self.journal_directory, self.warnings)
        self.lock = threading.RLock()
        self.recorder_count = 0
        # segments that this process cannot ingest or delete
        self.skipped_segments: set[str] = set()
        self._snapshot: DatabaseSnapshot | None = None
        # the file version when this process last disconnected
        self._released_version: object = None
        self._external_change_count = 0
        self._read_cache: dict[object, Any] = {}  # valid while the file has that version
        self._ingestor: Ingestor | None
        self._reset_ingest_state()

    @property
    def ingestor(self) -> Ingestor:
        """Imported on first use, so that starting to record does not load the token counters."""
        from context_lab.storage.ingest import Ingestor

        self._ingestor = self._ingestor or Ingestor(self.trace_cache)
        return self._ingestor

    @property
    def is_incomplete(self) -> bool:
        """Whether reads see only the journals, because the file cannot be read or copied."""
        return self._snapshot is not None and not self._snapshot.is_complete

    def list_pending_segments(self) -> list[str]:
        """Return the names of the segments that may hold data which is not in the database."""
        on_disk = filter(self.journal.has_new_data, journal.list_segments(self.journal_directory))
        return [
            name
            for name in (*on_disk, *self.journal.buffered_segments)
            if name not in self.skipped_segments
        ]

    def is_empty(self) -> bool:
        """Return whether nothing has been stored or journaled."""
        return not self.path.exists() and not self.list_pending_segments()

    def get_external_version(self) -> object:
        """Return a value that changes when another process may have written. Takes microseconds."""
        external_segments = [
            name
            for name in journal.list_segments(self.journal_directory)
            if get_kernel_id() not in name
        ]
        file_version = database_file.get_file_version(self.path)
        return (
            self._external_change_count,
            external_segments,
            None if file_version == self._released_version else file_version,
        )

    def clear_caches(self) -> None:
        """Drop all cached data, after some of it was erased."""
        self._reset_ingest_state()
        self._read_cache = {}
        self._external_change_count += 1

    def read_database[T](self, reader: Callable[[Database], T]) -> T:
        """Return `reader(db)` on all recorded data, using a snapshot if the file is unavailable."""
        with self.lock:
            try:
                with self.lock_database(0 if self._snapshot else LOCK_TIMEOUT_SECONDS) as db:
                    return reader(db)
            except DatabaseUnavailableError as error:
                self._warn_unavailable(error)
                return reader(self._get_snapshot_database(error.reason))

    def read_cached[T](self, cache_key: object, reader: Callable[[Database], T]) -> T:
        """Like `read_database`, but reuse the result for `cache_key` while nothing has changed."""
        with self.lock:
            # In this order: a segment is deleted only after the file has changed.
            is_unchanged = (
                not self.list_pending_segments()
                and database_file.get_file_version(self.path) == self._released_version
            )
            if is_unchanged and cache_key in self._read_cache:
                result: T = self._read_cache[cache_key]
                return result
            result = self.read_database(reader)
            if len(self._read_cache) >= TRACE_CACHE_SIZE or self._snapshot:
                self._read_cache.clear()
            if self._snapshot is None:
                self._read_cache[cache_key] = result
            return result

    def flush_journal(self, timeout: float = LOCK_TIMEOUT_SECONDS) -> bool:
        """Ingest the journal if the file can be locked within `timeout`; return whether it was."""
        try:
            if self.list_pending_segments():
                with self.lock_database(0 if self._snapshot else timeout):
                    pass
        except StoreError as error:
            self._warn_unavailable(error)
            self.journal.persist_buffered()
            return False
        return True

    def add_entries(self, entries: Sequence[IngestEntry]) -> list[str]:
        """Store `entries`, via the journal if the file is locked. Return the new traces' ids."""
        with self.lock:
            try:
                with self.lock_database(0 if self._snapshot else LOCK_TIMEOUT_SECONDS) as db:
                    write_counter = read_write_counter(db)
                    self._write_entries(db, entries)
                    return read_new_trace_ids(db, write_counter)
            except DatabaseUnavailableError:
                write_counter = self.read_database(read_write_counter)
                for entry in entries:
                    self.journal.append_entry(entry)
                return self.read_database(lambda db: read_new_trace_ids(db, write_counter))
            finally:
                self.ingestor.clear_identity_caches()

    @contextmanager
    def lock_database(self, timeout: float) -> Iterator[Database]:
        """Yield the database with the journal ingested.

        Raises DatabaseUnavailableError if the file cannot be locked within `timeout` seconds.
        """
        with self.lock:
            db = self._connect_with_retry(timeout)
            try:
                with translate_errors(self.path):
                    self._rebuild_if_outdated(db)
                    self._ingest_segments(db)
                    self._close_snapshot()
                    yield db
            finally:
                self._release_database(db)

    def _reset_ingest_state(self) -> None:
        self.trace_cache = TraceCache()
        self._ingestor = None
        self._segment_decoder = SegmentDecoder()

    def _release_database(self, db: Database) -> None:
        """Close `db`, recording the file version first, while no other process can write."""
        with suppress(Exception):  # committed data is safe in DuckDB's WAL
            if database_file.get_file_version(self.path)[1]:
                db.execute("checkpoint")
        file_version = database_file.get_file_version(self.path)
        if file_version != self._released_version:
            self._released_version, self._read_cache = file_version, {}
        with suppress(Exception):
            db.close()

    def _connect_with_retry(self, timeout: float) -> Database:
        def open_database() -> Database:
            has_changed = database_file.get_file_version(self.path) != self._released_version
            db = database_file.connect_to_file(self.path)
            self._external_change_count += has_changed
            return db

        return database_file.retry_while_busy(open_database, timeout)

    def _rebuild_if_outdated(self, db: Database) -> None:
        if db.rules_version < schema.RULES_VERSION:
            from context_lab.storage.rebuild import rebuild_database

            rebuild_database(db)
            self._reset_ingest_state()

    def _ingest_segments(self, db: Database, ingested_segments: set[str] | None = None) -> None:
        """Ingest every segment. Add it to `ingested_segments` if supplied, or else delete it."""
        if not self.list_pending_segments():
            return
        skipped_names = self.skipped_segments | (ingested_segments or set())
        for batch in self._read_segment_batches(skipped_names):
            self._segment_decoder.start_batch()
            contents = list(map(self._decode_segment, batch.values()))
            entries = [entry for segment in contents for entry in segment.entries]
            if not self._write_entries(db, sorted(entries, key=get_ingest_order)):
                self.skipped_segments.update(batch)
            if notes := [note for segment in contents for note in segment.notes]:
                with db.transaction():
                    write_note_rows(db, notes)
            self._external_change_count += any(get_kernel_id() not in name for name in batch)
            if ingested_segments is None:
                self.skipped_segments |= self.journal.delete_segments(
                    batch.keys() - self.skipped_segments
                )
            else:
                ingested_segments.update(batch)
        if self.recorder_count:
            self.journal.preload_segment()

    def _write_entries(self, db: Database, entries: Sequence[IngestEntry]) -> bool:
        """Store `entries`, and return whether all were stored.

        A failing batch is bisected, so that one invalid call does not block the others.
        """
        try:
            with translate_errors(self.path), db.transaction():
                self.ingestor.write_entries(db, entries)
        except StoreError, MemoryError, ImportError:
            raise
        except Exception as error:
            if (midpoint := len(entries) // 2) > 0:
                halves = entries[:midpoint], entries[midpoint:]
                results = [self._write_entries(db, half) for half in halves]
                return all(results)
            db.execute("select 1")  # if the connection itself is broken, no call is at fault
            cause = type(error).__name__
            self.warnings.warn_once("call", f"A call cannot be stored ({cause}), and is left out.")
            return False
        return True

    def _read_segment_batches(self, skipped_names: set[str]) -> Iterator[dict[str, bytes]]:
        batch: dict[str, bytes] = {}
        for name, data in self.journal.seal_segments(skipped_names):
            batch[name] = data
            if sum(map(len, batch.values())) > MAX_BATCH_BYTES:
                yield batch
                batch = {}
        if batch:
            yield batch

    def _decode_segment(self, data: bytes) -> SegmentContents:
        contents = self._segment_decoder.decode_segment(data)
        if contents.corrupt_line_count:
            self.warnings.warn_once(
                "torn",
                f"A journal of {self.path} is torn, as a crash in mid-write leaves it: "
                f"{contents.corrupt_line_count} of its lines could not be read, and the rest "
                "are kept.",
            )
        return contents

    def _get_snapshot_database(self, reason: UnavailableReason) -> Database:
        allow_temporary_file = True
        for remaining_attempts in reversed(range(MAX_SNAPSHOT_ATTEMPTS)):
            try:
                with translate_errors(self.path):
                    snapshot = self._refresh_snapshot(reason, allow_temporary_file)
                    self._ingest_segments(snapshot.db, snapshot.ingested_segments)
            except Exception as error:  # a copy made during a write can fail in any way
                self._close_snapshot()
                if not remaining_attempts:
                    raise
                if isinstance(error, DatabaseUnavailableError):
                    allow_temporary_file &= error.reason != UnavailableReason.UNWRITABLE
                continue
            # A process that wrote meanwhile may have ingested segments that the copy lacks.
            if snapshot.file_version == database_file.get_file_version(self.path):
                break
        return snapshot.db

    def _refresh_snapshot(
        self, reason: UnavailableReason, allow_temporary_file: bool
    ) -> DatabaseSnapshot:
        """Return the current snapshot, replacing it if it is stale or can now be complete."""
        if self._snapshot and self._snapshot.file_version != database_file.get_file_version(
            self.path
        ):
            self._close_snapshot()
        if self._snapshot and self._snapshot.is_complete:
            return self._snapshot
        snapshot = DatabaseSnapshot(self.path, reason, allow_temporary_file=allow_temporary_file)
        if self._snapshot and not snapshot.is_complete:
            snapshot.close()
            return self._snapshot
        self._close_snapshot()
        self._snapshot = snapshot
        self._external_change_count += 1
        self._rebuild_if_outdated(snapshot.db)
        if not snapshot.is_complete:
            self._restore_cached_traces(snapshot.db)
        return snapshot

    def _restore_cached_traces(self, db: Database) -> None:
        from context_lab.storage.ingest import Ingestor

        cached_traces = list(self.trace_cache.traces.values())
        entries = [
            IngestEntry(call, stored.row.settings, call.labels.kernel, stored.row.trace)
            for stored in cached_traces
            for call in stored.calls
        ]
        with db.transaction():
            Ingestor().write_entries(db, entries)
        if self.path.exists():
            message = f"{self.path} cannot be read just now, so only the latest traces are shown."
            self.warnings.warn_once("incomplete", message)

    def _close_snapshot(self) -> None:
        if self._snapshot:
            self._snapshot.close()
            self._snapshot = None

    def _warn_unavailable(self, error: StoreError) -> None:
        """Warn unless `error` is a lock, which is expected and temporary."""
        reason = error.reason if isinstance(error, DatabaseUnavailableError) else None
        message = f"{error} New calls are kept until it can be written."
        if reason is None:
            self.warnings.warn_once("refused", message)
        elif reason == UnavailableReason.UNWRITABLE:
            self.warnings.warn_once("disk", message)
        elif reason == UnavailableReason.NO_FILE_LOCKS:
            self.warnings.warn_once(
                "locks",
                f"File locks do not work in {self.path.parent}, so calls are kept in "
                f"{self.journal_directory.name}. Move it and the lab to a local disk, and set "
                "CONTEXT_LAB_DB.",
            )

    def reset_after_fork(self) -> None:
        self.lock, self.recorder_count, self._snapshot = threading.RLock(), 0, None
        self.journal.reset_state()
