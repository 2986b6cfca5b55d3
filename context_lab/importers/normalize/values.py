"""Coerces loosely typed log values: JSON in strings, counts and timestamps."""

import json
import math
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from context_lab.core import Json, hash_texts
from context_lab.core.json_codec import dump_compact_json, try_parse_json

MAX_DEPTH = 100  # nesting levels of a JSON value

# Stored call ids depend on this encoder's output.
_encode_canonical = json.JSONEncoder(sort_keys=True, check_circular=False).encode


def exceeds_max_depth(value: Any) -> bool:
    """Return whether `value` is nested more than `MAX_DEPTH` levels deep."""
    level = [value] if type(value) in (dict, list) else []
    for _ in range(MAX_DEPTH):
        if not level:
            break
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) is dict or type(child) is list
        ]
    return bool(level)


def hash_json(*values: Any) -> str:
    """Return a hash of JSON `values` that is independent of key order and formatting."""
    return hash_texts(_encode_canonical(values))


def decode_embedded_json(value: Any) -> Any:
    """Return the array or object that the string `value` encodes, else `value` unchanged."""
    if not isinstance(value, str) or not value.lstrip().startswith(("{", "[", '"{', '"[')):
        return value
    parsed = try_parse_json(value)
    return value if parsed is None or exceeds_max_depth(parsed) else decode_embedded_json(parsed)


def as_dict(value: Any) -> Json:
    """Return `value` as a dict, decoding embedded JSON; return `{}` if it is not an object."""
    value = decode_embedded_json(value)
    return value if isinstance(value, dict) else {}


def as_dict_list(value: Any) -> list[Json]:
    """Return the objects in the array `value`, or `[value]` if it is an object."""
    value = decode_embedded_json(value)
    items = map(decode_embedded_json, value) if isinstance(value, list) else [value]
    return [item for item in items if isinstance(item, dict)]


def get_first_value(record: Mapping[str, Any], *keys: str) -> Any:
    """Return the first non-empty value among the synonymous `keys`. Zero is not empty."""
    for key in keys:
        value = record.get(key)
        if value or value == 0:
            return value
    return None


def get_first_string(record: Mapping[str, Any], *keys: str) -> str | None:
    """Return the first non-empty string or integer among `keys`, as a string."""
    names = (record.get(key) for key in keys)
    return next((str(name) for name in names if type(name) in (str, int) and name != ""), None)


def as_text(value: Any) -> str:
    """Return a string unchanged, "" for None, and compact JSON for any other value."""
    if isinstance(value, str):
        return value
    return "" if value is None else dump_compact_json(value)


def parse_number(value: Any) -> float | None:
    """Return `value` as a finite, non-negative float, or None."""
    try:
        parsed = float(value)
    except TypeError, ValueError, OverflowError:
        return None
    return parsed if math.isfinite(parsed) and parsed >= 0 else None


def parse_count(value: Any) -> int | None:
    """Return `value` as a non-negative 32-bit integer, or None."""
    parsed = parse_number(value)
    return None if parsed is None or parsed >= 2**31 else int(parsed)


def parse_timestamp(value: Any) -> float | None:
    """Return seconds since the epoch, from ISO 8601, `[s, ns]`, or a count of s, ms, µs or ns."""
    if isinstance(value, list) and len(value) == 2:
        return parse_timestamp((parse_number(value[0]) or 0) + (parse_number(value[1]) or 0) / 1e9)
    if (ticks := parse_number(value)) is not None:
        # Use the first unit that gives less than 1e11 seconds, which is about the year 5100.
        return next((ticks / unit for unit in (1, 1e3, 1e6, 1e9) if 0 < ticks < 1e11 * unit), None)
    try:
        parsed = datetime.fromisoformat(value)
    except TypeError, ValueError:
        return None
    return (parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)).timestamp()


def compute_duration(start: float | None, end: float | None) -> float | None:
    """Return `end - start`, or None if either is unknown or the difference is negative."""
    return None if start is None or end is None or end < start else end - start
