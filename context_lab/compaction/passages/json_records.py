"""Render structured data as one line per record, with field names and no other syntax."""

from collections.abc import Callable, Iterator
from itertools import starmap
from typing import Any

from context_lab.compaction.passages.passage import MAX_PASSAGE_CHARACTERS, Passage
from context_lab.text.identifiers import extract_weighted_terms

Prose = Callable[[str], list[Passage]]
WIDEST = 16  # fields on one line
DEEPEST = 12
SCALARS = frozenset({str, int, float, bool, type(None)})


def split_records(value: Any, prose: Prose, path: str = "", depth: int = 0) -> Iterator[Passage]:
    """The records in a JSON value. `prose` splits the strings that are too long for a field."""
    if isinstance(value, dict) and depth < DEEPEST:
        if _is_keyed_table(value):
            rows = [v if k in v.values() else {"key": k, **v} for k, v in value.items()]
            yield from _table(rows, prose, path, depth)
        else:
            yield from _record(value, prose, path, depth)
    elif isinstance(value, list) and depth < DEEPEST:
        yield from _items(value, prose, path, depth)
    else:
        head = f"{path}:" if path else ""
        yield from (passage._replace(head=passage.head or head) for passage in prose(str(value)))


def format_inline(value: Any) -> str:
    """A value on one line. Quotes appear only where a space or nothing would be ambiguous."""
    if isinstance(value, str):
        return value if value and " " not in value else f'"{value}"'
    if type(value) in (int, float):
        return str(value)
    if isinstance(value, dict):
        return "(" + " ".join([f"{key}={format_inline(item)}" for key, item in value.items()]) + ")"
    if isinstance(value, list):
        return "[" + " ".join(map(format_inline, value)) + "]"
    return "null" if value is None else str(value).lower()


def _is_short(value: Any) -> bool:
    if isinstance(value, str):
        return len(value) <= MAX_PASSAGE_CHARACTERS and "\n" not in value
    return not isinstance(value, dict | list) or not value


def _is_field(value: Any, nested: bool) -> bool:
    """Whether it goes on its record's line: a scalar, or a few of them together."""
    if _is_short(value):
        return True
    if isinstance(value, dict):
        return nested and len(value) <= WIDEST // 2 and all(map(_is_short, value.values()))
    return isinstance(value, list) and len(value) <= WIDEST and all(map(_is_short, value))


def _is_keyed_table(value: dict[str, Any]) -> bool:
    """Records filed under their ids, as opposed to the named parts of one record."""
    rows = list(value.values())
    if not rows or not all(isinstance(row, dict) and row for row in rows):
        return False
    return all(key in row.values() for key, row in value.items()) or (
        len(rows) > 1 and all(row.keys() == rows[0].keys() for row in rows)
    )


def _record(value: dict[str, Any], prose: Prose, path: str, depth: int) -> Iterator[Passage]:
    fields = {key: item for key, item in value.items() if _is_field(item, bool(path))}
    pairs = list(fields.items())
    for start in range(0, len(pairs), WIDEST):
        part = dict(pairs[:1] + pairs[start : start + WIDEST])
        text = format_inline(part)[1:-1]
        terms = extract_weighted_terms(" ".join(map(_cell, part.values())))
        yield Passage("record", f"{path}: {text}" if path else text, terms, "", tuple(part))
    yield from _children(value, fields, prose, path, depth)


def _children(
    value: dict[str, Any], fields: dict[str, Any], prose: Prose, path: str, depth: int
) -> Iterator[Passage]:
    """The parts that did not go on the record's line, under a path that says whose they are."""
    if len(fields) < len(value):
        if depth and fields:
            key = next((k for k in fields if str(k).lower().endswith("id")), next(iter(fields)))
            path += f"[{key}={format_inline(fields[key])[:60]}]"
        for key, item in value.items():
            if key not in fields:
                yield from split_records(item, prose, f"{path}.{key}" if path else key, depth + 1)


def _items(items: list[Any], prose: Prose, path: str, depth: int) -> Iterator[Passage]:
    if all(isinstance(item, dict) for item in items):
        yield from _table(items, prose, path, depth)
    elif all(map(_is_short, items)):
        size = WIDEST if all(len(str(item)) < 24 for item in items) else 1
        for start in range(0, len(items), size):
            text = " ".join(map(format_inline, items[start : start + size]))
            yield Passage(
                "row", text, extract_weighted_terms(text), f"{path}:" if path else "", (path,)
            )
    elif all(isinstance(g, list) and all(isinstance(r, dict) for r in g) for g in items):
        rows = [{"group": n, **row} for n, group in enumerate(items, 1) for row in group]
        yield from _table(rows, prose, path, depth)
    else:
        for index, item in enumerate(items):
            yield from split_records(item, prose, f"{path}[{index}]", depth + 1)


def _table(rows: list[dict[str, Any]], prose: Prose, path: str, depth: int) -> Iterator[Passage]:
    """Records that share their fields name them once, in a line above."""
    shapes: dict[tuple[Any, ...], tuple[str, tuple[str, ...]]] = {}
    for row in rows:
        flat = SCALARS.issuperset(map(type, row.values()))
        text = " ".join(map(format_inline, row.values())) if flat else ""
        fields = row
        if not flat or len(text) > MAX_PASSAGE_CHARACTERS or "\n" in text:
            fields = {key: item for key, item in row.items() if _is_field(item, True)}
            text, flat = " ".join(map(_cell, fields.values())), False
        if len(rows) == 1 or not 0 < len(fields) <= WIDEST:
            yield from _record(row, prose, path or "item", depth + 1)
            continue
        names = tuple(fields if flat else starmap(_column, fields.items()))
        if names not in shapes:
            shapes[names] = f"{path} [{' '.join(map(str, names))}]:".lstrip(), tuple(fields)
        yield Passage("row", text, extract_weighted_terms(text), *shapes[names])
        if not flat:
            yield from _children(row, fields, prose, path, depth + 1)


def _column(key: str, value: Any) -> str:
    return f"{key}({' '.join(map(str, value))})" if isinstance(value, dict) else str(key)


def _cell(value: Any) -> str:
    if isinstance(value, dict):
        return "(" + " ".join(map(format_inline, value.values())) + ")"
    return format_inline(value)
