"""Parse a message into blocks with token counts."""

import json
from collections.abc import Callable, Container, Mapping
from itertools import repeat
from typing import Any

from context_lab.core import Block, Json, Message, Segment, hash_texts
from context_lab.errors import BadInput
from context_lab.providers.parts import MessagePart, dump_strict_json, parse_arguments
from context_lab.providers.segments import Segmenter
from context_lab.providers.tokens import TokenCounter

PARSE_ERRORS = (ValueError, AttributeError, LookupError, TypeError, RecursionError)
MAX_TEXT_LENGTH = 64_000_000  # characters; providers reject a request of this size
_TOOL_NAME_TYPES, _CALL_ID_TYPES = (str, type(None)), (str, int, type(None))
_dump_sorted_json = json.JSONEncoder(
    ensure_ascii=False, sort_keys=True, check_circular=False
).encode

# A function with the signature of `parse_message`, such as a memoizing wrapper of it.
type MessageParser = Callable[
    [Json, TokenCounter, Segmenter, Mapping[str | None, str | None], Container[str | None]], Message
]


def parse_message(
    raw: Json,
    counter: TokenCounter,
    segmenter: Segmenter,
    tool_by_call_id: Mapping[str | None, str | None],
    parallel_call_ids: Container[str | None],
) -> Message:
    """Parse the message `raw` and count its tokens.

    `tool_by_call_id` has the tool of each earlier call, for results that contain only a call id.
    """
    role = counter.api.get_role(raw)
    segments, parts = [], []
    for part in counter.api.parse_message_parts(raw) or [MessagePart("text", "", ("content",))]:
        if part.call_id and not part.tool:
            part.tool = tool_by_call_id.get(part.call_id)
        validate_part(part)
        for segment, segment_part in segmenter.split_part(role, part):
            segments.append(segment)
            parts.append(segment_part)
    token_counts = counter.count_message(role, parts, raw, parallel_call_ids)
    blocks = tuple(map(create_block, segments, repeat(role), parts, token_counts))
    return Message(raw, role, blocks, sum(token_counts), _hash_message(blocks))


def create_unparsed_message(raw: Any, counter: TokenCounter) -> Message:
    """Return a message that shows the JSON of `raw`, which is malformed but was sent."""
    try:
        text = dump_strict_json(raw)[:MAX_TEXT_LENGTH]
    except PARSE_ERRORS:
        text = "[unreadable]"
    block = create_block("history", "user", MessagePart("other", text), counter.count_text(text))
    return Message(raw, "user", (block,), block.tokens, block.hash)


def describe_parse_error(raw: Any, error: Exception) -> str:
    """Return a user-facing description of the `error` that parsing `raw` raised."""
    if isinstance(error, RecursionError):
        return "it is nested too deeply"
    if not isinstance(raw, dict) and not hasattr(raw, "model_dump"):
        return f"it is a {type(raw).__name__}, not an object with a role"
    if isinstance(error, KeyError):
        return f"it lacks the field {error}"
    if isinstance(error, AttributeError) and error.name:
        return f"it has a {type(error.obj).__name__} where the API has an object"
    return str(error).rstrip(".")


def validate_part(part: MessagePart) -> None:
    """Raise BadInput if a field of `part` has the wrong type, or its text is too long."""
    if not isinstance(part.text, str):
        raise BadInput(f"a text is a {type(part.text).__name__}, not a string")
    if len(part.text) > MAX_TEXT_LENGTH:
        raise BadInput(
            f"a text has {len(part.text):,} characters; the limit is {MAX_TEXT_LENGTH:,}"
        )
    if not isinstance(part.tool, _TOOL_NAME_TYPES) or not isinstance(part.call_id, _CALL_ID_TYPES):
        raise BadInput("a tool's name or a call's id is not a string")


def create_block(segment: Segment, role: str, part: MessagePart, tokens: int) -> Block:
    kind, text, tool, data = part.kind, part.text, part.tool, part.data
    if data is None or kind in ("tool", "format"):
        block_hash = hash_texts(role, kind, tool or "", text)
    else:
        block_hash = hash_texts(role, kind, tool or "", text, dump_strict_json(data))
    return Block(segment, role, kind, text, tokens, block_hash, tool, part.call_id, part.path)


def _hash_message(blocks: tuple[Block, ...]) -> str:
    """Return a hash that is equal for a reply and for the copy that a client sends back.

    Clients omit the reasoning, and serialize the arguments of tool calls again.
    """
    if len(blocks) == 1 and blocks[0].kind != "call":
        return blocks[0].hash
    hashes = [
        _hash_tool_call(block) if block.kind == "call" else block.hash
        for block in blocks
        if block.kind != "reasoning" and (block.text or block.kind != "text")
    ]
    if len(hashes) > 1:
        return hash_texts(*hashes)
    return hashes[0] if hashes else blocks[0].hash


def _hash_tool_call(block: Block) -> str:
    arguments = parse_arguments(block.text or "{}")
    text = block.text if arguments is None else _dump_sorted_json(arguments)
    return hash_texts(block.role, block.kind, block.tool or "", text)
