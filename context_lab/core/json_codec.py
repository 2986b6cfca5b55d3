"""The compact JSON encoder, and decoders for text that may not be JSON."""

import json
from typing import Any

from context_lab.core.linked_sequence import LinkedSequence


def _to_primitive(value: Any) -> Any:
    """Convert a shared message list, or an SDK object that a request has among its messages."""
    if isinstance(value, LinkedSequence):
        return list(value)
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", exclude_unset=True)
    return dict(value) if hasattr(value, "keys") else str(value)


# Returns one line of JSON, without optional spaces or escapes. Stored hashes depend on its output.
dump_compact_json = json.JSONEncoder(
    ensure_ascii=False, separators=(",", ":"), default=_to_primitive
).encode

# Takes a text and an offset; returns the JSON value that starts there, and its end offset.
parse_json_at = json.JSONDecoder().raw_decode


def try_parse_json(text: str | bytes, default: Any = None, *, strict: bool = True) -> Any:
    """Return the value of `text`, or `default` if it is not JSON or is nested too deeply.

    With `strict=False`, strings may contain unescaped control characters.
    """
    try:
        # Any keyword argument makes `json.loads` construct a new decoder.
        return json.loads(text) if strict else json.loads(text, strict=False)
    except ValueError, RecursionError:
        return default


def try_parse_json_container(text: str, *, strict: bool = True) -> Any:
    """Return the object or array in `text`, or None if `text` is anything else."""
    return try_parse_json(text, strict=strict) if text.lstrip().startswith(("{", "[")) else None
