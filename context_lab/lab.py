"""`Lab`: the public interface to one DuckDB file of traces, and to recording into it."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from context_lab import capture
from context_lab.config import Config
from context_lab.config.model import ConfigLike
from context_lab.core import Call, Trace
from context_lab.errors import BadInput, NotFound
from context_lab.storage.journal_format import IngestEntry
from context_lab.storage.key_value import KeyValueStore
from context_lab.storage.paths import resolve_lab_path
from context_lab.storage.recorder import Recorder, Unsubscribe
from context_lab.storage.registry import REGISTRY
from context_lab.storage.store import Store
from context_lab.storage.traces import (
    AddedTraces,
    TraceSequence,
    count_users_of_name,
    find_latest_trace,
    find_trace,
    list_traces,
)

if TYPE_CHECKING:
    import pandas

    from context_lab.storage.deletion import DeletionResult

StrPath = str | os.PathLike[str]
TraceSelector = Trace | str | int


class Lab:
    """The traces stored in `path`.

    `path` defaults to CONTEXT_LAB_DB, or else `.context_lab/lab.duckdb`.
    """

    def __init__(self, path: StrPath | None = None, config: ConfigLike = None, **settings: Any):
        self.path = resolve_lab_path(path)
        self._store = REGISTRY.get_store(self.path)
        self._notes = REGISTRY.get_key_value_store(self.path)
        self._recorder = Recorder(self._store, Config.from_source(config, **settings))
        REGISTRY.add_lab(self)

    def __repr__(self) -> str:
        return f"<Lab {self.path}, recording>" if self.recording else f"<Lab {self.path}>"

    @classmethod
    def get_active(cls) -> Lab | None:
        """Return the recording lab that started last, or None."""
        return cast("Lab | None", REGISTRY.get_active_lab())

    @classmethod
    def list_open(cls) -> list[Lab]:
        """Return the labs of this process: the recording ones, then the rest, newest first."""
        return cast("list[Lab]", REGISTRY.list_labs())

    @property
    def config(self) -> Config:
        return self._recorder.config

    @config.setter
    def config(self, config: ConfigLike) -> None:
        self._recorder.set_config(Config.from_source(config))

    @property
    def recording(self) -> bool:
        return self._recorder.is_recording

    @property
    def notes(self) -> KeyValueStore:
        """The key-value store of memories and saved conversations."""
        return self._notes.add_redact_patterns(REGISTRY.list_redact_patterns(self.config))

    @contextmanager
    def record(self) -> Iterator[Lab]:
        """Record the model calls of every thread. On exit, all of them are on disk."""
        self._recorder.start_recording()
        REGISTRY.add_recording(self)
        try:
            yield self
        finally:
            try:
                self._recorder.stop_recording()
            finally:  # last, so that `redact` applies to the streams that stopping records
                REGISTRY.remove_recording(self)

    def start(self) -> Lab:
        """Record until `stop` is called. Has no effect if the lab is already recording."""
        if not self.recording:
            self._recorder.start_recording()
            REGISTRY.add_recording(self)
        return self

    def stop(self) -> None:
        """Stop recording, also inside a `record` block."""
        try:
            self._recorder.stop_recording(force=True)
        finally:
            REGISTRY.remove_recording(self, force=True)

    def subscribe(self, callback: Callable[[str], object]) -> Unsubscribe:
        """Call `callback(trace_id)` on a background thread soon after each call of this process.

        Returns a function that cancels the subscription.
        """
        return self._recorder.add_subscriber(callback, include_other_processes=False)

    def watch(self, callback: Callable[[str], object]) -> Unsubscribe:
        """Like `subscribe`, for the calls of every process that records into this lab."""
        return self._recorder.add_subscriber(callback, include_other_processes=True)

    @property
    def traces(self) -> TraceSequence:
        """Every trace, oldest first."""
        return list_traces(self._get_current_store(), "true", self._recorder.settings)

    def own_traces(self) -> TraceSequence:
        """Return the traces that this process recorded or imported, oldest first."""
        return list_traces(
            self._get_current_store(), _get_process_condition(), self._recorder.settings
        )

    def latest(self) -> Trace | None:
        """Return the trace to which this process last added a step, or None."""
        return find_latest_trace(
            self._get_current_store(), _get_process_condition(), self._recorder.settings
        )

    def trace(self, selector: TraceSelector, *, user: str | None = None) -> Trace:
        """Return a trace by its index, its name (the latest with that name) or an id prefix.

        `user` selects among the traces of users who share a name.
        """
        if isinstance(selector, int):
            if user is None:
                return self.traces[selector]
            selector = self.traces[selector]
        name = selector.id if isinstance(selector, Trace) else selector
        user = None if user is None else str(user)
        return find_trace(self._get_current_store(), name, self._recorder.settings, user)

    def add(self, calls: Iterable[Call]) -> AddedTraces:
        """Store `calls` and return the new traces. A call that is already stored is skipped."""
        from context_lab.storage.bulk_import import create_entries

        return self._import_entries(create_entries(calls, self._recorder))

    def load(self, path: StrPath) -> AddedTraces:
        """Import the log, directory of logs or export at `path`, and return the new traces."""
        from context_lab.storage.bulk_import import read_entries

        if not isinstance(path, str | os.PathLike):
            raise BadInput(
                "load takes the path of one file or folder. cl.measure takes a request in memory."
            )
        problems: list[str] = []
        added = self._import_entries(
            read_entries(Path(path).expanduser(), self._store, self._recorder, problems)
        )
        added.problems = problems
        return added

    def sql(self, query: str, params: Any = None) -> pandas.DataFrame:
        """Run a query on the views traces, steps, calls, segments, blocks, replies and changes."""
        from context_lab.storage.queries import execute_user_query

        return execute_user_query(self._get_current_store(), query, params, self._recorder.settings)

    def forget(
        self,
        *traces: TraceSelector | Sequence[TraceSelector],
        before: date | datetime | str | None = None,
        user: str | None = None,
        text: str | None = None,
        everything: bool = False,
    ) -> DeletionResult:
        """Erase from the disk the traces that satisfy every supplied condition."""
        from context_lab.storage.deletion import erase_matching

        user = None if user is None else str(user)
        for name in traces if user is None else ():
            if (
                isinstance(name, str)
                and (count := count_users_of_name(self._get_current_store(), name)) > 1
            ):
                raise BadInput(
                    f"{count} users have a trace named {name!r}, so nothing was erased. "
                    "Give the user or the trace's id: `%context traces` lists both."
                )
        trace_ids = self._resolve_trace_ids(traces, user) if traces else None
        return erase_matching(self._get_current_store(), trace_ids, before, user, text, everything)

    def export(
        self,
        path: StrPath,
        traces: TraceSelector | Sequence[TraceSelector] | None = None,
        *,
        format: str | None = None,
        view: str | None = None,
        text: bool = True,
        mask: bool = True,
    ) -> Path:
        """Write `traces`, or all traces, as Parquet, CSV or JSON Lines.

        The file has one row per call, which `load` reads back, or the rows of `view`.
        """
        from context_lab.storage.export import ExportRequest

        trace_ids = self.traces.ids if traces is None else self._resolve_trace_ids([traces])
        export = ExportRequest(Path(path).expanduser(), format, view, text=text, mask=mask)
        return export.write_files(self._store, trace_ids, self._recorder.settings)

    def _get_current_store(self) -> Store:
        """Return the store, after recording the streams that this thread has partly read."""
        capture.report_open_streams()
        return self._store

    def _resolve_trace_ids(
        self, selectors: Iterable[TraceSelector | Sequence[TraceSelector]], user: str | None = None
    ) -> list[str]:
        trace_ids: list[str] = []
        for item in selectors:
            group = [item] if isinstance(item, Trace | str | int) else item
            trace_ids += (self._resolve_trace(selector, user).id for selector in group)
        return trace_ids

    def _resolve_trace(self, selector: TraceSelector, user: str | None) -> Trace:
        """Return the trace that `selector` identifies, preferring that of `user`."""
        if user is not None and isinstance(selector, str):
            with suppress(NotFound):
                return self.trace(selector, user=user)
        return selector if isinstance(selector, Trace) else self.trace(selector)

    def _import_entries(self, entries: Iterable[IngestEntry]) -> AddedTraces:
        from context_lab.storage.bulk_import import import_entries

        try:
            trace_ids = import_entries(self._store, entries)
        finally:
            self._recorder.notify_changed()
        return AddedTraces(TraceSequence(self._store, trace_ids, self._recorder.settings))


def _get_process_condition() -> str:
    """Return the SQL condition for traces that this process recorded or imported."""
    return f"list_contains(kernels, '{capture.get_kernel_id()}')"
