"""Encode a lab's calls as the lines of an export, with each trace's secrets masked."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

from context_lab.core.json_codec import dump_compact_json
from context_lab.core.redaction.masking import SecretMasker
from context_lab.storage.database import Database
from context_lab.storage.export_copy import LINE_SUFFIX, ExportLine, StoredRowCopier
from context_lab.storage.export_reader import CALL_COLUMN
from context_lab.storage.journal_format import LineEncoder
from context_lab.storage.repository import (
    StoredTrace,
    load_trace_pages,
    paginate_trace_rows,
    read_trace_rows,
)
from context_lab.storage.sanitize import CallSanitizer
from context_lab.storage.text_store import escape_lone_surrogates

type SecretsByTrace = dict[str, frozenset[str]]  # only the traces that have a secret

# DuckDB joins the values of each line, so one that several traces share is passed to it once.
_INSERT_LINES = f"""
    insert into _export_lines
    select position, trace, call, concat(
        prefix,
        list_aggregate(list_select(from_json($6, '["varchar"]'), value_numbers), 'string_agg', ','),
        '{LINE_SUFFIX}')
    from (
        select unnest(range($1, $1 + json_array_length($2)::bigint)) as position,
            unnest(from_json($2, '["varchar"]')) as trace,
            unnest(from_json($3, '["varchar"]')) as call,
            unnest(from_json($4, '["varchar"]')) as prefix,
            unnest(from_json($5, '[["integer"]]')) as value_numbers)"""


def stage_calls(
    db: Database, trace_ids: Sequence[str], *, mask: bool, include_lines: bool
) -> SecretsByTrace:
    """Create the temporary table `_export_lines`, and return the traces' secrets if `mask` is set.

    The table gets a row for each call only if `include_lines` is set.
    """
    from tqdm.auto import tqdm

    db.execute(
        "create temp table _export_lines "
        f"(_position bigint, trace varchar, call varchar, {CALL_COLUMN} varchar)"
    )
    secrets_by_trace: SecretsByTrace = {}
    if not (mask or include_lines):
        return secrets_by_trace
    rows = sorted(read_trace_rows(db, trace_ids).values(), key=lambda row: row.created)
    line_count = 0
    with tqdm(total=len(rows), desc="Exporting", unit=" traces", delay=1) as progress_bar:
        for page in paginate_trace_rows(rows):
            copier = StoredRowCopier(db, [row.trace for row in page], mask=mask)
            lines_by_trace = {row.trace: copier.copy_trace(row) or [] for row in page}
            sanitizer = _PageSanitizer()
            remaining_ids = [trace_id for trace_id, lines in lines_by_trace.items() if not lines]
            for stored in chain.from_iterable(load_trace_pages(db, remaining_ids)):
                secrets = sanitizer.find_secrets(stored) if mask else frozenset()
                if secrets:
                    secrets_by_trace[stored.row.trace] = secrets
                if include_lines:
                    lines_by_trace[stored.row.trace] += sanitizer.encode_trace(stored, secrets)
            if include_lines:
                line_count += _insert_lines(db, lines_by_trace, start=line_count)
            progress_bar.update(len(page))
    return secrets_by_trace


class _PageSanitizer:
    """Sanitizes the traces of one page. Those with equal secrets mask each distinct text once."""

    def __init__(self) -> None:
        self._secret_cache: dict[str, set[str]] = {}
        self._sanitizers: dict[frozenset[str], CallSanitizer] = {frozenset(): CallSanitizer()}

    def find_secrets(self, stored: StoredTrace) -> frozenset[str]:
        masker = SecretMasker(self._secret_cache)
        masker.scan_calls(stored.calls)
        return frozenset(masker.secrets)

    def encode_trace(self, stored: StoredTrace, secrets: frozenset[str]) -> Iterator[ExportLine]:
        if secrets not in self._sanitizers:
            masker = SecretMasker(self._secret_cache)
            masker.add_secrets(set(secrets))
            self._sanitizers[secrets] = CallSanitizer(masker.mask_text)
        sanitizer, encoder = self._sanitizers[secrets], LineEncoder()
        fields = {"entry": [stored.row.settings, None, stored.row.trace]}
        for call in stored.get_labeled_calls():
            line = encoder.encode_line(sanitizer.sanitize_call(call), fields)
            yield ExportLine(call.id, line.decode().removesuffix(LINE_SUFFIX), [])


def _insert_lines(db: Database, lines_by_trace: Mapping[str, list[ExportLine]], start: int) -> int:
    """Insert the lines at the positions from `start`, and return their number."""
    numbers: dict[str, int] = {}  # of each distinct value, from 1
    rows = [
        (
            trace_id,
            line.call_id,
            escape_lone_surrogates(line.prefix),
            [numbers.setdefault(value, len(numbers) + 1) for value in line.values],
        )
        for trace_id, lines in lines_by_trace.items()
        for line in lines
    ]
    columns = (*zip(*rows, strict=True), list(map(escape_lone_surrogates, numbers)))
    db.execute(_INSERT_LINES, start, *map(dump_compact_json, columns))
    return len(rows)
