"""Share parsed messages between matching and window building, so that each is parsed once."""

from collections.abc import Container, Mapping
from dataclasses import replace

from context_lab.core import Json, Message
from context_lab.core.json_codec import dump_compact_json
from context_lab.providers.message_parser import parse_message
from context_lab.providers.segments import Segmenter
from context_lab.providers.tokens import TokenCounter

type _CallContext = list[tuple[str | None, bool]]


class ParsedMessageCache:
    """Memoizes `parse_message` until `clear` is called.

    The key is the identity of the raw message. For an assistant message it is the JSON text,
    because a reply and its echo in the next request are different objects.
    """

    def __init__(self) -> None:
        # A message retains its raw form, so no other object can take that id.
        self._entries: dict[tuple[object, ...], tuple[Message, _CallContext]] = {}

    def parse_message(
        self,
        raw: Json,
        counter: TokenCounter,
        segmenter: Segmenter,
        tool_by_call_id: Mapping[str | None, str | None],
        parallel_call_ids: Container[str | None],
        *,
        is_shared: bool = False,
    ) -> Message:
        """Like `parse_message`. Messages compare by identity, so a cache hit returns a copy.

        A caller that reads only the content can set `is_shared` to get the cached object.
        """
        is_reply = counter.api.get_role(raw) == "assistant"
        raw_key = dump_compact_json(raw) if is_reply else id(raw)
        key = raw_key, counter.api.name, counter.model, segmenter
        if entry := self._entries.get(key):
            message, context = entry
            if context == _get_call_context(message, tool_by_call_id, parallel_call_ids):
                if is_shared:
                    return message
                blocks = tuple(map(replace, message.blocks))
                return Message(raw, message.role, blocks, message.tokens, message.hash)
        message = parse_message(raw, counter, segmenter, tool_by_call_id, parallel_call_ids)
        self._entries[key] = message, _get_call_context(message, tool_by_call_id, parallel_call_ids)
        return message

    def clear(self) -> None:
        self._entries = {}


def _get_call_context(
    message: Message,
    tool_by_call_id: Mapping[str | None, str | None],
    parallel_call_ids: Container[str | None],
) -> _CallContext:
    """Return the facts about earlier tool calls on which the parsed form of `message` depends."""
    return [
        (tool_by_call_id.get(block.call_id), block.call_id in parallel_call_ids)
        for block in message.blocks
        if block.call_id and block.kind != "call"
    ]
