"""A DuckDB connection with bulk reads and writes."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import batched
from pathlib import Path
from typing import Any

from context_lab.core.json_codec import dump_compact_json
from context_lab.storage import schema

SqlRow = tuple[Any, ...]
MAX_INSERT_ROWS = 5_000  # DuckDB needs many times the size of an insert in memory

_column_types_by_table: dict[str, list[str]] = {}


class Database:
    """A connection to a lab's database, or to a copy of it."""

    def __init__(self, connection: Any) -> None:
        self.connection = connection
        self.rules_version = schema.RULES_VERSION  # the `RULES_VERSION` of the derived rows

    def execute(self, query: str, *parameters: Any) -> list[SqlRow]:
        """Execute `query` and return all of its rows."""
        rows: list[SqlRow] = self.connection.execute(query, parameters or None).fetchall()
        return rows

    def execute_for_values(
        self, query: str, values: Iterable[Any], sql_type: str = "varchar"
    ) -> list[SqlRow]:
        """Execute `query`, in which `?` stands for the set `values`, and return its rows."""
        value_list = list(values)
        if not value_list:
            return []
        if len(value_list) == 1:  # a constant lets DuckDB skip whole row groups
            return self.execute(query.replace("?", f"($1::{sql_type})"), value_list[0])
        subquery = f"""(select unnest(from_json($1, '["{sql_type}"]')))"""
        return self.execute(query.replace("?", subquery), _encode_column(value_list))

    def insert_rows(self, table: str, rows: Sequence[SqlRow]) -> None:
        """Append `rows` to `table`.

        Each column is bound as one JSON text: binding Python values is about 30 times slower.
        """
        if not rows:
            return
        structures = (json.dumps([_to_json_structure(name)]) for name in self._get_types(table))
        expressions = ", ".join(
            f"unnest(from_json(${position}, '{structure}'))"
            for position, structure in enumerate(structures, 1)
        )
        for chunk in batched(rows, MAX_INSERT_ROWS, strict=False):
            columns = list(map(_encode_column, zip(*chunk, strict=True)))
            self.connection.execute(f"insert into {table} select {expressions}", columns)

    def _get_types(self, table: str) -> list[str]:
        if table not in _column_types_by_table:
            _column_types_by_table[table] = [row[1] for row in self.execute(f"describe {table}")]
        return _column_types_by_table[table]

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Commit when the block ends, or roll back if it raises."""
        self.connection.execute("begin transaction")
        try:
            yield
        except BaseException:
            with suppress(Exception):
                self.connection.execute("rollback")
            raise
        self.connection.execute("commit")

    def close(self) -> None:
        self.connection.close()


def _encode_column(values: Sequence[Any]) -> str:
    return replace_lone_surrogates(dump_compact_json(values))


def _to_json_structure(sql_type: str) -> Any:
    return [sql_type[:-2]] if sql_type.endswith("[]") else sql_type


def replace_lone_surrogates(text: str) -> str:
    """Replace each lone surrogate with `?`, because DuckDB stores only valid Unicode.

    Stored calls escape their surrogates instead, so they lose nothing.
    """
    return text if text.isascii() else text.encode("utf-8", "replace").decode()


def quote_path(path: Path) -> str:
    """Return `path` as a SQL string literal."""
    return "'" + str(path).replace("'", "''") + "'"
