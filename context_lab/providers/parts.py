"""Message parts, and the functions that create them from the JSON of any API."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from context_lab.core import BlockKind, Json, LinkedSequence
from context_lab.core.block import JsonPath
from context_lab.core.json_codec import try_parse_json

MEDIA_KIND_BY_TYPE: dict[str, BlockKind] = {
    "image": "image",
    "image_url": "image",
    "input_image": "image",
    "computer_screenshot": "image",
    "input_audio": "audio",
    "audio_url": "audio",
    "video_url": "file",
    "file": "file",
    "input_file": "file",
    "document": "file",
}
PROVIDER_COMPACTION = "compaction"  # the `tool` of a summary that the provider wrote
CACHE_MARKER_KEYS = ("cache_control", "prompt_cache_breakpoint")

# Unlike `dump_compact_json`, this raises TypeError for a value that an SDK could not send.
dump_strict_json = json.JSONEncoder(
    ensure_ascii=False, check_circular=False, separators=(",", ":")
).encode


@dataclass(slots=True)  # a frozen dataclass or a named tuple is slower to construct
class MessagePart:
    """A block whose tokens are not counted yet. `data` is the source JSON of a non-text part."""

    kind: BlockKind  # as in `Block.kind`
    text: str
    path: JsonPath = ()  # the location of the part in the message's JSON
    tool: str | None = None
    call_id: str | None = None
    data: Any = None


def create_tool_part(tool: Json, schema: Json) -> MessagePart:
    """Return the part for the definition `tool`. `schema` is the object that has its name."""
    schema = remove_cache_markers(schema)
    name = schema.get("name") or schema.get("server_label") or tool.get("type")
    return MessagePart("tool", dump_strict_json(schema), (), name, data=schema)


def create_format_part(output_format: Json) -> MessagePart:
    return MessagePart("format", dump_strict_json(output_format), data=output_format)


def create_opaque_part(
    item: Json, path: JsonPath = (), tool: str | None = None, call_id: str | None = None
) -> MessagePart:
    """Return a part for an item of unknown type, such as a call to a provider-hosted tool."""
    item = remove_cache_markers(item)
    text = dump_strict_json(_remove_encrypted_fields(item))
    return MessagePart("other", text, path, tool, call_id, item)


def remove_cache_markers(item: Json) -> Json:
    """Return `item` without its cache markers, which move between steps and are not tokens."""
    return {key: value for key, value in item.items() if key not in CACHE_MARKER_KEYS}


def _remove_encrypted_fields(value: Any) -> Any:
    if isinstance(value, dict):
        return {
            key: _remove_encrypted_fields(item)
            for key, item in value.items()
            if not key.startswith("encrypted_")
        }
    if isinstance(value, list):
        return [_remove_encrypted_fields(item) for item in value]
    return value


def serialize_arguments(arguments: Any) -> str:
    return arguments if isinstance(arguments, str) else dump_strict_json(arguments or {})


@lru_cache(maxsize=16)  # a call is counted and then hashed
def parse_arguments(text: str) -> Any:
    """Return a tool call's arguments, which must not be mutated, or None if they are not JSON."""
    return try_parse_json(text)


def is_list(value: Any) -> bool:
    """Return whether `value` is a JSON array or a shared message list."""
    return isinstance(value, list) or type(value) is LinkedSequence


def iter_objects(value: Any) -> Iterator[Json]:
    """Yield the dicts in `value`, or nothing if `value` is not a list."""
    if is_list(value):
        for item in value:
            if isinstance(item, dict):
                yield item


def has_roles(messages: Any) -> bool:
    """Return whether `messages` is a list whose first element has a role."""
    first = messages[0] if is_list(messages) and messages else None
    return isinstance(first, dict) and "role" in first
