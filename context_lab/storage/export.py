"""Export a lab's calls, or one of its views, as Parquet, CSV or JSON Lines."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from context_lab.errors import BadInput
from context_lab.storage.columns import VIEW_DESCRIPTIONS
from context_lab.storage.database import Database, quote_path
from context_lab.storage.export_calls import stage_calls
from context_lab.storage.export_query import build_export_query
from context_lab.storage.export_reader import FORMATS_BY_SUFFIX
from context_lab.storage.paths import replace_private_file
from context_lab.storage.queries import rederive_stale_traces
from context_lab.storage.store import Store

_COPY_OPTIONS = {
    "parquet": "parquet, compression zstd, compression_level 1",
    "csv": "csv, header",
    "jsonl": "json",
}
_TEMPORARY_TABLES = ("_export_traces", "_export_lines", "_export_masks")


@dataclass(frozen=True)
class ExportRequest:
    """The arguments of `Lab.export`. A `path` without a suffix gets one file for each view."""

    path: Path
    format: str | None
    view: str | None
    text: bool
    mask: bool

    def write_files(self, store: Store, trace_ids: Sequence[str], settings: str) -> Path:
        """Export the traces of `trace_ids`, counted under `settings`, and return `path`."""
        file_format, views_by_file = self._resolve_files(store.path)

        def write_views(db: Database) -> None:
            rederive_stale_traces(db, store, settings)
            with db.transaction():
                db.execute("create temp table _export_traces (trace varchar)")
                db.insert_rows("_export_traces", [(trace_id,) for trace_id in trace_ids])
                include_lines = self.text and None in views_by_file.values()
                secrets = stage_calls(db, trace_ids, mask=self.mask, include_lines=include_lines)
                for file, view in views_by_file.items():
                    query = build_export_query(
                        db, view, secrets, include_text=self.text, is_csv=file_format == "csv"
                    )
                    _write_query_result(db, query, file, file_format)
                db.execute("; ".join(f"drop table {table}" for table in _TEMPORARY_TABLES))

        store.read_database(write_views)
        return self.path

    def _resolve_files(self, lab_path: Path) -> tuple[str, dict[Path, str | None]]:
        """Return the file format, and the view of each file; None is the loadable calls."""
        suffix = self.path.suffix.lower()
        is_directory = self.path.is_dir() or not (suffix or self.view)
        file_format = FORMATS_BY_SUFFIX.get(f".{self.format}".lower() if self.format else suffix)
        if file_format is None and (self.format or not is_directory):
            raise BadInput(
                f"Cannot export as {self.format or self.path.name}: use .parquet, .csv or .jsonl."
            )
        if self.view is not None and self.view not in VIEW_DESCRIPTIONS:
            raise BadInput(
                f"There is no view {self.view!r}. The views are {', '.join(VIEW_DESCRIPTIONS)}."
            )
        if self.path.resolve() == lab_path:
            raise BadInput(f"{self.path} is the lab itself: export to another file.")
        file_format = file_format or "parquet"
        if not is_directory:
            return file_format, {self.path: self.view}
        views = [self.view] if self.view else VIEW_DESCRIPTIONS
        return file_format, {
            self.path / f"{view}.{file_format}": None if view == "calls" else view for view in views
        }


def _write_query_result(db: Database, query: str, file: Path, file_format: str) -> None:
    """Replace `file` atomically with the rows of `query`."""
    import duckdb

    try:
        with replace_private_file(file) as temporary_path:
            options = _COPY_OPTIONS[file_format]
            db.execute(f"copy ({query}) to {quote_path(temporary_path)} (format {options})")
    except (OSError, duckdb.IOException) as error:
        raise BadInput(f"Cannot write {file}: {getattr(error, 'strerror', error)}.") from None
