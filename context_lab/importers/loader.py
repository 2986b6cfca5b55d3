"""Reads a file or a directory, and dispatches each record to the importer of its format."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from context_lab.core import Call, Json
from context_lab.errors import BadInput
from context_lab.importers import files
from context_lab.importers.base import MALFORMED_RECORD_ERRORS, Importer
from context_lab.importers.context import CallIdsByThread, ImportContext, replace_unprintable
from context_lab.importers.formats import FORMATS, IMPORTERS
from context_lab.importers.json_stream import END_OF_LIST, INVALID_VALUE, JsonStreamReader

MAX_LEADING_UNKNOWN_RECORDS = 1000  # a file that starts with more is treated as unsupported
MAX_CONSECUTIVE_UNKNOWN_RECORDS = 50_000
MIN_PROGRESS_BAR_BYTES = 5_000_000
# Keys under which a file of any format may nest its records.
GENERIC_CONTAINER_KEYS = ("data", "result", "results", "items", "records", "rows", "traces")

type _Handler = Callable[[Importer], Iterable[Call]]  # calls one method of the importer


def read_calls(
    path: str | os.PathLike[str],
    problems: list[str] | None = None,
    stored_call_ids: CallIdsByThread | None = None,
) -> Iterator[Call]:
    """Yield the calls in the log file or directory `path`.

    A description of each skipped record is appended to `problems`. `stored_call_ids` maps each
    previously imported thread to its call ids, so that a message list that has grown continues its
    trace.
    """
    root = Path(path).expanduser()
    paths = files.find_files(root)
    directory = root if root.is_dir() else root.parent
    if directory != root:
        paths += [file for importer in IMPORTERS for file in importer.find_related_files(root)]
    context = ImportContext([] if problems is None else problems)
    if stored_call_ids is not None:
        context.stored_call_ids = stored_call_ids
    loader = _LogLoader(context)
    with _show_progress(sum(file.stat().st_size for file in paths)) as on_bytes_read:
        for file in paths:
            source = file.relative_to(directory).as_posix()
            yield from loader.read_file(file, source, on_bytes_read, is_required=file == root)
        yield from loader.finish_import(root.name)


@contextmanager
def _show_progress(total_bytes: int) -> Iterator[Callable[[int], object]]:
    if total_bytes <= MIN_PROGRESS_BAR_BYTES:
        yield lambda size: None
        return
    from tqdm.auto import tqdm

    with tqdm(total=total_bytes, desc="Importing", unit="B", unit_scale=True, delay=1) as bar:
        yield bar.update


class _LogLoader:
    """Dispatches the records of one import, and removes duplicate calls."""

    def __init__(self, context: ImportContext):
        self.context = context
        self.importers = [importer(context) for importer in IMPORTERS]
        self.container_keys = {
            *GENERIC_CONTAINER_KEYS,
            *(key for importer in self.importers for key in importer.container_keys),
        }
        self.active_importers: dict[Importer, None] = {}  # an ordered set
        self.record_count = self.unknown_record_count = 0
        self.call_ids: set[str] = set()  # forked sessions and copied files repeat calls

    def read_file(
        self, path: Path, source: str, on_bytes_read: Callable[[int], object], *, is_required: bool
    ) -> Iterator[Call]:
        """Yield the calls in one file. With `is_required`, an unsupported file is an error."""
        self.context.start_file(source)
        initial_record_count, error_message = self.record_count, None
        try:
            for stream in files.open_text_streams(path, self.context, on_bytes_read):
                yield from self._read_stream(stream)
        except (BadInput, OSError) as error:
            error_message = replace_unprintable(f"{source} cannot be read: {error}.")
            yield from self._run_on_importers(lambda importer: importer.finish_file())
        problems = self.context.pop_problems()
        if self.record_count > initial_record_count:
            self.context.problems += [*problems, error_message] if error_message else problems
        elif is_required:
            raise BadInput(error_message or _format_unsupported_error(source, problems))
        else:
            self.context.problems.append(
                error_message or replace_unprintable(f"{source}: not in a supported format")
            )

    def finish_import(self, name: str) -> Iterator[Call]:
        """Yield the calls that importers deferred until every file was read."""
        if not self.record_count:
            raise BadInput(_format_unsupported_error(name, self.context.problems[-1:]))
        yield from self._run_on_importers(lambda importer: importer.finish_import())
        self.context.start_file(name)
        if not self.call_ids:
            self.context.report_problem("it holds no model call with messages or usage")
        self.context.problems += self.context.pop_problems()

    def _read_stream(self, stream: IO[str]) -> Iterator[Call]:
        initial_record_count, self.unknown_record_count = self.record_count, 0
        for value in JsonStreamReader(stream, self.context, self._is_container):
            self.unknown_record_count += 1
            if value is END_OF_LIST:
                yield from self._run_on_importers(lambda importer: importer.finish_list())
            elif value is not INVALID_VALUE:
                yield from self._dispatch_value(value)
            has_records = self.record_count > initial_record_count
            if not has_records and self.unknown_record_count > MAX_LEADING_UNKNOWN_RECORDS:
                break
            if self.unknown_record_count > (limit := MAX_CONSECUTIVE_UNKNOWN_RECORDS):
                raise BadInput(f"over {limit:,} records in a row are unknown, the limit")
        yield from self._run_on_importers(lambda importer: importer.finish_file())

    def _dispatch_value(self, value: Any) -> Iterator[Call]:
        if isinstance(value, list):
            for item in value:
                yield from self._dispatch_value(item)
            yield from self._run_on_importers(lambda importer: importer.finish_list())
        elif not isinstance(value, dict):
            self.context.report_problem("skipped a record that is not a JSON object")
        elif importer := self._find_importer(value):
            self.record_count, self.unknown_record_count = self.record_count + 1, 0
            self.active_importers[importer] = None
            yield from self._run_handler(importer, lambda importer: importer.import_record(value))
        else:
            yield from self._dispatch_nested_records(value)

    def _find_importer(self, record: Json) -> Importer | None:
        return next(
            (importer for importer in self.importers if _can_import(importer, record)), None
        )

    def _is_container(self, members: Json, key: str) -> bool:
        """Return whether `key` nests records, and is not a field of a record with `members`."""
        return key in self.container_keys and not self._find_importer({**members, key: [{}]})

    def _dispatch_nested_records(self, record: Json) -> Iterator[Call]:
        keys = [
            key
            for key in record
            if key in self.container_keys and isinstance(record[key], list | dict)
        ]
        for key in keys:
            yield from self._dispatch_value(record[key])
        if not keys:
            record_type = record.get("type")
            type_description = f" {record_type[:40]!r}" if isinstance(record_type, str) else ""
            self.context.report_problem(f"skipped a record of unknown type{type_description}")

    def _run_on_importers(self, handler: _Handler) -> Iterator[Call]:
        for importer in self.active_importers:
            yield from self._run_handler(importer, handler)

    def _run_handler(self, importer: Importer, handler: _Handler) -> Iterator[Call]:
        """Yield the new calls of `handler(importer)`, and report a malformed record."""
        try:
            for call in handler(importer):
                if call.id not in self.call_ids:
                    self.call_ids.add(call.id)
                    yield call
        except MALFORMED_RECORD_ERRORS as error:
            self.context.report_malformed_record(importer.name, error)


def _can_import(importer: Importer, record: Json) -> bool:
    try:
        return importer.can_import(record)
    except MALFORMED_RECORD_ERRORS:
        return False


def _format_unsupported_error(name: str, problems: list[str]) -> str:
    cause = f" ({problems[0]})" if problems else ""
    return (
        f"{replace_unprintable(name)} holds nothing in a supported format{cause}. "
        f"Supported, as JSON or JSON Lines in UTF-8: {'; '.join(FORMATS)}."
    )
