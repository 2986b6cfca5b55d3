"""Decide from its messages which conversation of a scope a request continues."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress, count, dropwhile
from operator import ne
from typing import Any, Literal, NamedTuple

from context_lab.core import Json
from context_lab.errors import BadInput
from context_lab.providers.message_editor import copy_json


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class ConversationCheckpoint:
    """The last request of a conversation. Message lists omit the leading instructions.

    `result_messages` is the compacted list, if the caller may send it back with new messages.
    `previous_length` is the message count of the request before, or 0 for a first request.
    The first `opening_length` messages may be a few-shot prefix that other conversations share.
    """

    messages: Sequence[Json]
    result_messages: Sequence[Json]
    previous_length: int
    opening_length: int


class CheckpointMatch(NamedTuple):
    """How a request relates to a checkpoint. The match with the highest `rank` is used.

    An `overlap` has most of the checkpoint's messages, but none after its opening.
    """

    kind: Literal["extension", "repeat", "edit", "overlap"]
    rank: tuple[int, ...]
    shared_count: int
    removed_count: int = 0


def find_best_match[Key](
    checkpoints: Mapping[Key, ConversationCheckpoint], messages: Sequence[Json]
) -> tuple[Key, CheckpointMatch] | None:
    """Return the key of the best checkpoint with its match. Of equal ranks, the first is used."""
    matches = [
        (key, match)
        for key, checkpoint in checkpoints.items()
        for match in (_match_request(checkpoint, messages), _match_result(checkpoint, messages))
        if match
    ]
    return max(matches, key=lambda pair: pair[1].rank, default=None)


def _match_request(
    checkpoint: ConversationCheckpoint, messages: Sequence[Json]
) -> CheckpointMatch | None:
    length = len(checkpoint.messages)
    shared_count = count_shared_messages(checkpoint.messages, messages)
    if 2 * shared_count <= length:
        return None
    if shared_count == length < len(messages):
        return CheckpointMatch("extension", (2, length, 2), shared_count)
    if shared_count == length:
        # A second conversation with the same messages extends its own checkpoint, which has
        # `previous_length` messages and must rank higher than this one.
        return CheckpointMatch("repeat", (2, checkpoint.previous_length, 0), shared_count)
    if shared_count > checkpoint.opening_length:
        return CheckpointMatch("edit", (1, shared_count), shared_count, length - shared_count)
    return CheckpointMatch("overlap", (0, shared_count), shared_count)


def _match_result(
    checkpoint: ConversationCheckpoint, messages: Sequence[Json]
) -> CheckpointMatch | None:
    length = len(checkpoint.result_messages)
    if length and count_shared_messages(checkpoint.result_messages, messages) == length:
        return CheckpointMatch("extension", (2, length, 1), length)
    return None


def strip_instructions(messages: Sequence[Json]) -> list[Json]:
    """Return `messages` without the leading instructions, which may change between requests."""
    return list(dropwhile(_is_instruction, messages))


def _is_instruction(message: Any) -> bool:
    return isinstance(message, dict) and message.get("role") in ("system", "developer")


def count_shared_messages(stored: Sequence[Json], messages: Sequence[Json]) -> int:
    """Return the length of the common prefix, ignoring cache markers."""
    for index in compress(count(), map(ne, stored, messages, strict=False)):
        try:
            if _strip_cache_markers(stored[index]) != _strip_cache_markers(
                copy_json(messages[index])
            ):
                return index
        except BadInput:  # the pipeline reports the malformed message with its index
            return index
    return min(len(stored), len(messages))


def _strip_cache_markers(value: Any) -> Any:
    """Remove `cache_control`, and unwrap a single text part that only existed to carry it."""
    if isinstance(value, dict):
        return {
            key: _strip_cache_markers(item) for key, item in value.items() if key != "cache_control"
        }
    if not isinstance(value, list):
        return value
    parts = [_strip_cache_markers(item) for item in value]
    if len(parts) == 1 and isinstance(parts[0], dict) and parts[0].keys() == {"type", "text"}:
        return parts[0]["text"]
    return parts
