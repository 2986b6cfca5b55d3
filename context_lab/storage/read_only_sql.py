"""Execute one SQL query so that it changes neither the database nor any file.

A read-only transaction protects the tables. It does not prevent `COPY ... TO`, which a SELECT can
contain as a CTE, or a table function such as `enable_logging`, so those are rejected beforehand.
The checks use DuckDB's tokens because it cannot serialize the syntax tree of a PIVOT or EXPLAIN.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import duckdb

from context_lab.errors import BadInput

if TYPE_CHECKING:
    import pandas

type DuckDBConnection = duckdb.DuckDBPyConnection

# An allowlist, so that a table function of a later DuckDB release is rejected by default.
_READ_ONLY_PREFIXES = ("duckdb_", "parquet_", "pragma_", "read_")
_READ_ONLY_TABLE_FUNCTIONS = {
    "generate_series",
    "glob",
    "icu_calendar_names",
    "json_each",
    "json_tree",
    "pg_timezone_names",
    "query_table",
    "range",
    "repeat",
    "repeat_row",
    "sniff_csv",
    "summary",
    "unnest",
}
_EXTENSION_SETTINGS = ("autoinstall_known_extensions", "autoload_known_extensions")


class SqlToken(NamedTuple):
    """One token of a SQL statement."""

    offset: int  # in the UTF-8 encoding of the statement
    text: str  # in lower case


def execute_read_only(connection: DuckDBConnection, query: str, params: Any) -> pandas.DataFrame:
    """Return the result of `query`. Raises BadInput unless it is one read-only query."""
    # Closing the cursor ends the transaction and drops the temporary types of a PIVOT.
    with connection.cursor() as cursor:
        statements = cursor.extract_statements(query)
        if len(statements) != 1:
            raise BadInput(f"sql runs exactly one query, but got {len(statements)} statements.")
        _validate_statement(cursor, statements[0])
        with _disable_extension_loading(connection):
            cursor.execute("begin transaction read only")
            return cursor.execute(statements[0].query, params).df()


def _validate_statement(cursor: DuckDBConnection, statement: duckdb.Statement) -> None:
    source = statement.query.encode()
    tokens = _tokenize(source)
    if tokens[0].text == "explain":
        # EXPLAIN ANALYZE executes its operand, which is the longest suffix that parses.
        operands = (_try_parse(cursor, source[token.offset :]) for token in tokens[1:])
        _validate_statement(cursor, next(filter(None, operands)))
    elif statement.type.name != "SELECT" and not _is_pivot(cursor, statement, tokens):
        kind = tokens[0].text.upper()
        if kind == "WITH":
            kind += f" ... {statement.type.name}"
        raise BadInput(
            f"sql is read-only and cannot run {kind}. "
            "Use a SELECT query, or `export` to write a file."
        )
    elif _contains_copy_statement(cursor, source, tokens):
        raise BadInput("sql is read-only and cannot run COPY. Use `export` to write a file.")
    elif name := _find_unsafe_function(tokens):
        raise BadInput(f"sql is read-only and cannot call {name}(), which can have side effects.")


def _tokenize(source: bytes) -> list[SqlToken]:
    starts = [*duckdb.tokenize(source.decode()), (len(source), None)]
    return [
        SqlToken(start, source[start:end].decode().strip().lower())
        for (start, kind), (end, _) in pairwise(starts)
        if kind != duckdb.token_type.comment
    ]


def _try_parse(cursor: DuckDBConnection, source: bytes) -> duckdb.Statement | None:
    try:
        return cursor.extract_statements(source.decode())[0]
    except duckdb.ParserException:
        return None


def _is_pivot(
    cursor: DuckDBConnection, statement: duckdb.Statement, tokens: list[SqlToken]
) -> bool:
    """Return whether `statement` is a query with a PIVOT. Some writes also have the type MULTI."""
    end = next((token.offset for token in tokens if token.text == ";"), None)
    as_subquery = b"from (%s\n)" % statement.query.encode()[:end]
    return statement.type.name == "MULTI" and _try_parse(cursor, as_subquery) is not None


def _contains_copy_statement(
    cursor: DuckDBConnection, source: bytes, tokens: list[SqlToken]
) -> bool:
    """Return whether any `copy` is a keyword. An identifier would still parse in quotes."""
    quoted_sources = (
        b'%s"copy"%s' % (source[: token.offset], source[token.offset + len("copy") :])
        for token in tokens
        if token.text == "copy"
    )
    return any(_try_parse(cursor, quoted) is None for quoted in quoted_sources)


def _find_unsafe_function(tokens: list[SqlToken]) -> str | None:
    names = (name.text.strip('"') for name, following in pairwise(tokens) if following.text == "(")
    return next((name for name in names if name in _list_unsafe_functions()), None)


@cache
def _list_unsafe_functions() -> frozenset[str]:
    with duckdb.connect() as connection:
        query = "select function_name from duckdb_functions() where function_type = 'table'"
        names = {name for (name,) in connection.execute(query).fetchall()}
    names -= _READ_ONLY_TABLE_FUNCTIONS
    return frozenset(name for name in names if not name.startswith(_READ_ONLY_PREFIXES))


@contextmanager
def _disable_extension_loading(connection: DuckDBConnection) -> Iterator[None]:
    """Prevent extension downloads, then restore the settings, which all connections share."""
    query = f"select {', '.join(f"current_setting('{name}')" for name in _EXTENSION_SETTINGS)}"
    [previous_values] = connection.execute(query).fetchall()
    try:
        for name in _EXTENSION_SETTINGS:
            connection.execute(f"set {name} = false")
        yield
    finally:
        for name, value in zip(_EXTENSION_SETTINGS, previous_values, strict=True):
            connection.execute(f"set {name} = {value}")
