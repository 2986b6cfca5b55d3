"""Builds the placeholder that the model reads instead of a large JSON result."""

from itertools import islice
from typing import Any

from context_lab.agent.tool_execution import format_tool_result

_MIN_SECTION_CHARACTERS = 120
_MAX_SECTION_CHARACTERS = 1200
_MAX_STRING_CHARACTERS = 80
_MAX_FIELDS = 40
_MAX_RECORD_KEYS = 200  # an object with more keys is a lookup table, and not a record
_INSPECTED_ROWS = 200  # the list items from which field types are inferred
_SAMPLE_SIZES = ((3, 4), (1, 4), (1, 2))  # (rows, depth), largest first


def build_placeholder(name: str, data: Any, max_tokens: int) -> str:
    """Return the usage, structure and a sample of the variable `name`, in about `max_tokens`."""
    max_characters = min(_MAX_SECTION_CHARACTERS, max(_MIN_SECTION_CHARACTERS, max_tokens))
    for row_count, depth in _SAMPLE_SIZES:
        sample = format_tool_result(_sample_data(data, row_count, depth))
        if len(sample) <= max_characters:
            break
    structure = _describe_structure(data, depth=3)
    return (
        f"Stored as variable ${name}, too large to show. Read it with query_variable, or pass "
        f'"${name}" as an argument to a tool.\n'
        f"Shape: {_truncate_string(structure, max_characters)}\n"
        f"Preview: {_truncate_string(sample, max_characters)}"
    )


def _describe_structure(data: Any, depth: int) -> str:
    """Return the type of `data`, such as `list[900] of {id: int, city: str}`."""
    if isinstance(data, list):
        if not data or not depth:
            return f"list[{len(data)}]"
        rows = [row for row in data[:_INSPECTED_ROWS] if isinstance(row, dict)]
        merged_row = {key: value for row in rows for key, value in row.items() if value is not None}
        return f"list[{len(data)}] of {_describe_structure(merged_row or data[0], depth - 1)}"
    if isinstance(data, dict):
        if not depth:
            return "object"
        field_count = _MAX_FIELDS if len(data) <= _MAX_RECORD_KEYS else 2
        fields = [
            f"{key}: {_describe_structure(value, depth - 1)}"
            for key, value in islice(data.items(), field_count)
        ]
        if len(data) > field_count:
            fields.append(f"… {len(data):,} keys in all")
        return "{" + ", ".join(fields) + "}"
    return "null" if data is None else type(data).__name__


def _sample_data(data: Any, row_count: int, depth: int) -> Any:
    """Return `data` with at most `row_count` items in each list and `depth` levels of nesting."""
    if isinstance(data, list | dict) and not depth:
        return "…"
    if isinstance(data, list):
        rows = [_sample_data(item, row_count, depth - 1) for item in data[:row_count]]
        return [*rows, "…"] if len(data) > row_count else rows
    if isinstance(data, dict):
        items = data.items() if len(data) <= _MAX_FIELDS else islice(data.items(), row_count)
        return {key: _sample_data(value, row_count, depth - 1) for key, value in items}
    return _truncate_string(data, _MAX_STRING_CHARACTERS) if isinstance(data, str) else data


def _truncate_string(text: str, max_characters: int) -> str:
    return text if len(text) <= max_characters else f"{text[:max_characters]}…"
