"""Write edited blocks back into a message's JSON, leaving its other fields unchanged."""

import json
from collections.abc import Sequence
from typing import Any

from context_lab.core.block import Block, Json, JsonPath, Message
from context_lab.errors import BadInput
from context_lab.providers.api import Api

MAX_NESTING_DEPTH = 100


def copy_json(value: Any, depth: int = 0) -> Any:
    """Return a deep copy of `value`, isolated from the caller's later mutations.

    Strings are immutable, so they are shared.
    """
    if depth > MAX_NESTING_DEPTH:
        raise BadInput(f"it is nested more than {MAX_NESTING_DEPTH} levels deep")
    if value is None:
        return None
    if isinstance(value, dict):
        copy = {**value}
        for key, item in copy.items():
            if type(item) is not str:
                copy[key] = copy_json(item, depth + 1)
        return copy
    if isinstance(value, (list, tuple)):
        return [copy_json(item, depth + 1) for item in value]
    if hasattr(value, "model_dump") and not isinstance(value, type):
        # An SDK's response object, appended to the history without conversion.
        return value.model_dump(mode="json", exclude_unset=True, by_alias=True)
    return value


def rewrite_message(api: Api, message: Message, blocks: Sequence[Block]) -> Json:
    """Return the JSON of `message` with the texts of `blocks`, and without other blocks."""
    raw: Json = copy_json(message.raw)
    old_texts, new_texts = _join_texts_by_path(message.blocks), _join_texts_by_path(blocks)
    kinds = {block.path: block.kind for block in message.blocks}
    for path in reversed(old_texts):
        if not path:  # the whole item is opaque
            continue
        if path not in new_texts:
            _remove_path(raw, path)
        elif new_texts[path] != old_texts[path]:
            _set_text(api, raw, path, kinds[path], new_texts[path])
    return raw


def _join_texts_by_path(blocks: Sequence[Block]) -> dict[JsonPath, str]:
    texts: dict[JsonPath, str] = {}
    for block in blocks:
        texts[block.path] = texts.get(block.path, "") + block.text
    return texts


def _get_container(raw: Json, path: JsonPath) -> Any:
    container: Any = raw
    for key in path[:-1]:
        container = container[key]
    return container


def _set_text(api: Api, raw: Json, path: JsonPath, kind: str, text: str) -> None:
    container, key = _get_container(raw, path), path[-1]
    if isinstance(key, int):
        container[key] = text if isinstance(container[key], str) else api.create_text_part(text)
    elif kind == "call" and isinstance(container.get(key), dict):
        container[key] = json.loads(text)
    else:
        container[key] = text


def _remove_path(raw: Json, path: JsonPath) -> None:
    """Remove the innermost list item on `path`, or else its top-level field, from `raw`."""
    depth = max((index for index, key in enumerate(path) if isinstance(key, int)), default=0)
    container = _get_container(raw, path[: depth + 1])
    if path[depth] == "content":
        container["content"] = ""
    else:
        del container[path[depth]]
    if depth and not container:  # providers reject an empty list of calls or of content parts
        if depth == 1:
            _remove_path(raw, path[:depth])
        else:
            _get_container(raw, path[:depth])[path[depth - 1]] = ""
