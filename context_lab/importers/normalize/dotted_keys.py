"""Converts between nested JSON values and flat attributes with dotted keys."""

from typing import Any

from context_lab.core import Json
from context_lab.importers.normalize.values import decode_embedded_json


def flatten_keys(record: Json, prefix: str = "") -> Json:
    """Convert `{"a": {"b": 1}}` to `{"a.b": 1}`."""
    flat = {}
    for key, value in record.items():
        if isinstance(value, dict):
            flat.update(flatten_keys(value, f"{prefix}{key}."))
        else:
            flat[prefix + key] = value
    return flat


def get_unflattened(flat: Json, name: str) -> Any:
    """Return the value of `name` in `flat`, rebuilding it from keys such as `name.0.role`."""
    tree: Json = {}
    prefix = name + "."
    for key, value in flat.items():
        if key.startswith(prefix):
            *path, leaf_key = key[len(prefix) :].split(".", 12)  # limits the nesting depth
            node = tree
            for component in path:
                if not isinstance(node.get(component), dict):
                    node[component] = {}
                node = node[component]
            node.setdefault(leaf_key, value)
    return _convert_indexed_dicts(tree) if tree else decode_embedded_json(flat.get(name))


def unflatten_keys(value: Any) -> Any:
    """Expand dotted keys. Phoenix exports a message list as `[{"message.role": ...}]`."""
    if isinstance(value, list):
        return [unflatten_keys(item) for item in value]
    if not isinstance(value, dict) or not value or not all("." in key for key in value):
        return value
    return get_unflattened({f"_.{key}": unflatten_keys(item) for key, item in value.items()}, "_")


def _convert_indexed_dicts(node: Any) -> Any:
    """Convert each dict that has decimal keys to a list."""
    if not isinstance(node, dict):
        return node
    if indexes := sorted((key for key in node if key.isdecimal()), key=int):
        return [_convert_indexed_dicts(node[index]) for index in indexes]
    return {key: _convert_indexed_dicts(value) for key, value in node.items()}
