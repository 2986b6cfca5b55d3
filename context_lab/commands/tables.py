"""Prepare a query's DataFrame for output: mask its secrets, and escape its control characters."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from context_lab.core.redaction.masking import SecretMasker
from context_lab.storage.secret_scanning import GENERATED_COLUMNS, scan_stored_traces
from context_lab.views.escaping import escape_unprintable
from context_lab.views.secret_scanning import is_key_like_name

if TYPE_CHECKING:
    from pandas import DataFrame

_NAME_COLUMNS = frozenset({"agent", "agents", "cell", "name", "source", "thread", "tool", "user"})
_IMPORTED_THREAD_ID = re.compile(r"[0-9a-f]{24}")  # the digest that an importer assigns


def mask_frame(frame: DataFrame, lab_path: Path) -> DataFrame:
    """Return `frame` without its own secrets and those of the lab at `lab_path`."""
    masker = SecretMasker()
    needs_lab_scan = False
    for name, cell in _iterate_text_cells(frame):
        masker.scan_value(_map_strings(cell, str))
        needs_lab_scan = needs_lab_scan or _may_hold_secret(name, cell)
    if needs_lab_scan:  # a query can select a secret, or part of one, without its label
        scan_stored_traces(masker, lab_path)
    return _map_frame(frame, masker.mask_text) if masker.secrets else frame


def escape_frame(frame: DataFrame) -> DataFrame:
    """Return `frame` with control characters escaped, in nested values too."""
    return _map_frame(frame, escape_unprintable)


def _may_hold_secret(column: str, cell: Any) -> bool:
    """Return whether `cell` may contain user text, and not only a generated id or a plain name."""
    if column in GENERATED_COLUMNS or (
        column == "thread" and _IMPORTED_THREAD_ID.fullmatch(str(cell))
    ):
        return False
    return column not in _NAME_COLUMNS or is_key_like_name(str(cell))


def _get_text_column_indexes(frame: DataFrame) -> list[int]:
    return [index for index, dtype in enumerate(frame.dtypes) if dtype.kind == "O"]


def _iterate_text_cells(frame: DataFrame) -> Iterator[tuple[str, Any]]:
    for index in _get_text_column_indexes(frame):
        yield from ((frame.columns[index], cell) for cell in frame.iloc[:, index].dropna())


def _map_frame(frame: DataFrame, transform: Callable[[str], str]) -> DataFrame:
    mapped = frame.rename(columns=transform)
    for index in _get_text_column_indexes(frame):
        cells = frame.iloc[:, index].map(lambda cell: _map_strings(cell, transform))
        mapped.isetitem(index, cells)
    return mapped


def _map_strings(cell: Any, transform: Callable[[str], str]) -> Any:
    """Apply `transform` within DuckDB's strings, blobs, lists, structs and maps."""
    from numpy import ndarray

    match cell:
        case str():
            return transform(cell)
        case bytes() | bytearray():
            return transform(cell.decode("latin-1")).encode("latin-1")
        case dict():
            return {
                _map_strings(key, transform): _map_strings(value, transform)
                for key, value in cell.items()
            }
        case list() | tuple():
            return [_map_strings(item, transform) for item in cell]
        case ndarray():
            return _map_strings(cell.tolist(), transform)
    return cell
