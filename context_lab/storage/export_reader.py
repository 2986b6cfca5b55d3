"""Read an export of calls, so that labs can be merged."""

import csv
import json
from collections.abc import Iterator
from pathlib import Path

from context_lab.capture import get_kernel_id
from context_lab.errors import BadInput
from context_lab.storage.database import quote_path
from context_lab.storage.journal_format import IngestEntry, LineDecoder

CALL_COLUMN = "context_lab_call"
FORMATS_BY_SUFFIX = {".parquet": "parquet", ".csv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl"}
MAX_CSV_FIELD_SIZE = 2**31 - 1
_FORMATS_BY_SIGNATURE = {
    b"PAR1": "parquet",
    b"trace,": "csv",
    b'"trace",': "csv",
    b'{"trace":"': "jsonl",
}


def find_export_file(path: Path) -> Path | None:
    """Return the file of calls if `path` is an export file or directory, or else None."""
    files = [path / f"calls{suffix}" for suffix in FORMATS_BY_SUFFIX] if path.is_dir() else [path]
    return next((file for file in files if _detect_format(file)), None)


def read_export(file: Path, problems: list[str]) -> Iterator[IngestEntry]:
    """Yield the entries of the export `file`, and report damaged rows in `problems`."""
    decoder, trace_id, row_count, skipped_count = LineDecoder(), None, 0, 0
    read_cells = _READERS_BY_FORMAT[_detect_format(file) or ""]
    for cell in read_cells(file):
        try:
            line = json.loads(cell or "")
            # message numbering restarts with each trace
            if line[1]["entry"][2] != trace_id:
                decoder, trace_id = LineDecoder(), line[1]["entry"][2]
            entry = decoder.decode_line(line)
        except ValueError, LookupError, TypeError, AttributeError:
            entry = None
        row_count, skipped_count = row_count + 1, skipped_count + (entry is None)
        if entry:
            yield entry._replace(kernel=get_kernel_id())
    if row_count and skipped_count == row_count:
        raise BadInput(
            f"{file.name} holds no calls to load: only an export of whole calls, "
            "with their text and with no view named, can be read back."
        )
    if skipped_count:
        problems.append(
            f"{file.name}: skipped {skipped_count:,} rows that are damaged, or follow a missing row"
        )


def _detect_format(file: Path) -> str | None:
    try:
        with file.open("rb") as stream:
            header = stream.read(200).removeprefix(b"\xef\xbb\xbf")
    except OSError:
        return None  # the importers report the error
    for signature, file_format in _FORMATS_BY_SIGNATURE.items():
        if header.startswith(signature):
            is_export = file_format != "jsonl" or b'"step":' in header or b'"name":' in header
            return file_format if is_export else None
    return None


def _read_parquet_cells(file: Path) -> Iterator[str | None]:
    import duckdb

    with duckdb.connect() as connection:
        try:
            column = (
                CALL_COLUMN if CALL_COLUMN in connection.read_parquet(str(file)).columns else "null"
            )
            cells = connection.execute(f"select {column} from read_parquet({quote_path(file)})")
            while rows := cells.fetchmany(500):
                yield from (cell for (cell,) in rows)
        except duckdb.Error as error:
            raise BadInput(f"{file.name} cannot be read: {str(error).splitlines()[0]}") from None


def _read_csv_cells(file: Path) -> Iterator[str | None]:
    previous_limit = csv.field_size_limit(MAX_CSV_FIELD_SIZE)
    try:
        with file.open(encoding="utf-8-sig", errors="replace", newline="") as lines:
            yield from (row.get(CALL_COLUMN) for row in csv.DictReader(lines))
    finally:
        csv.field_size_limit(previous_limit)


def _read_jsonl_cells(file: Path) -> Iterator[str | None]:
    with file.open(encoding="utf-8-sig", errors="replace") as lines:
        for line in filter(str.strip, lines):
            try:
                yield json.loads(line)[CALL_COLUMN]
            except ValueError, LookupError, TypeError:
                yield None


_READERS_BY_FORMAT = {
    "parquet": _read_parquet_cells,
    "csv": _read_csv_cells,
    "jsonl": _read_jsonl_cells,
}
