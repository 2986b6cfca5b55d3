"""Build the query that selects an export's rows, with masked and escaped text cells."""

from context_lab.core.redaction.masking import SecretMasker
from context_lab.storage.database import Database
from context_lab.storage.export_calls import SecretsByTrace
from context_lab.storage.export_reader import CALL_COLUMN
from context_lab.storage.secret_scanning import GENERATED_COLUMNS

_MESSAGE_TEXT_COLUMNS = ("text", "note")
_LIST_TYPE = "VARCHAR[]"
_NAMED_CALLS = "(select calls.*, name from calls join _traces using (trace) order by created, time)"
_LOOK_UP_MASKED = """coalesce(
    (select _masked from _export_masks where _trace = _rows.trace and _original = {0}), {0})"""
# A spreadsheet runs a cell that starts like a formula, and a terminal obeys control characters.
_ESCAPE_CSV_CELL = r"""regexp_replace(
    regexp_replace({}, '[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]', '�', 'g'),
    '^(\s*[=+\-@]|[\t\r])', '''\1')"""


def build_export_query(
    db: Database, view: str | None, secrets: SecretsByTrace, *, include_text: bool, is_csv: bool
) -> str:
    """Return the query for `view`, or for the loadable calls if it is None.

    It selects the traces in `_export_traces`, and reads `_export_masks`, which this replaces.
    """
    source = f"(from {view or _NAMED_CALLS} where trace in (from _export_traces))"
    column_types = {
        name: sql_type
        for name, sql_type, *_ in db.execute(f"describe from {source}")
        if include_text or name not in _MESSAGE_TEXT_COLUMNS
    }
    masked_columns = _stage_masked_texts(db, source, column_types, secrets)
    cells = ", ".join(
        _build_cell_expression(name, sql_type, is_masked=name in masked_columns, is_csv=is_csv)
        for name, sql_type in column_types.items()
    )
    if view is None and include_text:
        rows = f"{source} as _rows join _export_lines using (trace, call)"
        return f"select {cells}, {CALL_COLUMN} from {rows} order by _position"
    rows = f"(select *, row_number() over () as _position from {source}) as _rows"
    return f"select {cells} from {rows} order by _position"


def _stage_masked_texts(
    db: Database, source: str, column_types: dict[str, str], secrets: SecretsByTrace
) -> set[str]:
    """Fill `_export_masks` with each text that masking changes, and return the columns of those."""
    db.execute(
        "create or replace temp table _export_masks "
        "(_trace varchar, _original varchar, _masked varchar)"
    )
    masked_texts: dict[tuple[str, str], str] = {}
    masked_columns = set()
    for name, sql_type in column_types.items():
        if not secrets or name in GENERATED_COLUMNS or not sql_type.startswith("VARCHAR"):
            continue
        cell = f'unnest("{name}")' if sql_type == _LIST_TYPE else f'"{name}"'
        distinct_texts = f"select distinct trace, {cell} as _text from {source} where trace in ?"
        query = f"select trace, list(_text) from ({distinct_texts}) group by trace"
        for trace_id, texts in db.execute_for_values(query, secrets):
            masker = SecretMasker()
            masker.add_secrets(set(secrets[trace_id]))
            for text in filter(None, texts):
                if (masked := masker.mask_text(text)) != text:
                    masked_texts[trace_id, text] = masked
                    masked_columns.add(name)
    db.insert_rows("_export_masks", [(*key, masked) for key, masked in masked_texts.items()])
    return masked_columns


def _build_cell_expression(name: str, sql_type: str, *, is_masked: bool, is_csv: bool) -> str:
    cell = f'_rows."{name}"'  # in a subquery, an unqualified "user" is DuckDB's current user
    if is_masked and sql_type == _LIST_TYPE:
        items = f"unnest({cell}) with ordinality as _items(_item, _index)"
        cell = f"array(select {_LOOK_UP_MASKED.format('_item')} from {items} order by _index)"
    elif is_masked:
        cell = _LOOK_UP_MASKED.format(cell)
    if is_csv and sql_type.startswith("VARCHAR"):
        cell = _ESCAPE_CSV_CELL.format(f"{cell}::varchar")
    return f'{cell} as "{name}"'
