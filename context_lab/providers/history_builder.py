"""Build a `History` incrementally, by appending messages and truncating the end."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress, count
from operator import eq, ne

from context_lab.core import EMPTY_HISTORY, History, Json, LinkedSequence, Message

_RECENT_MESSAGE_COUNT = 8  # trailing messages that `_count_equal_prefix` compares one by one


@dataclass(slots=True)
class ToolCallInfo:
    """The properties of a tool call on which the token count of its result depends."""

    call_id: str | None
    tool: str | None
    is_parallel: bool  # its message contains more than one call


@dataclass(slots=True)
class ParsedMessage:
    """A message as it was parsed, and the state of the builder after it."""

    message: Message
    answered_calls: list[ToolCallInfo]  # the calls whose results this message contains
    shadowed_calls: list[ToolCallInfo]  # the earlier calls whose ids this message reuses
    history: History  # up to and including `message`
    turn_start: int  # the index of the latest user message


class HistoryBuilder:
    """A `History` with `append` and `truncate`, whose time depends only on the messages changed.

    Unless `keeps_reasoning` is set, reasoning before the latest user message has zero tokens.
    """

    def __init__(self, keeps_reasoning: bool = True) -> None:
        self.keeps_reasoning = keeps_reasoning
        self.history = EMPTY_HISTORY
        self.tool_names: dict[str | None, str | None] = {}  # by call id
        self.parallel_call_ids: set[str | None] = set()
        self._parsed: list[ParsedMessage] = []
        self._raw_messages: list[Json] = []
        self._source: LinkedSequence[Json] | None = None

    def count_unchanged(self, raw_messages: Sequence[Json]) -> int:
        """Return how many leading `raw_messages` equal the current messages."""
        try:
            if type(raw_messages) is LinkedSequence:
                previous = self._raw_messages if self._source is None else self._source
                return raw_messages.common_prefix(previous, eq)
            return _count_equal_prefix(raw_messages, self._raw_messages)
        except RecursionError:
            return 0

    def set_source(self, raw_messages: Sequence[Json]) -> None:
        """Record where the current messages came from, so that shared nodes are not compared."""
        self._source = raw_messages if type(raw_messages) is LinkedSequence else None

    def append(self, message: Message) -> None:
        history = self.history
        turn_start = self._parsed[-1].turn_start if self._parsed else 0
        if message.role == "user":
            if not self.keeps_reasoning and history.estimated_tokens:  # these include reasoning
                turn = history[turn_start:]
                if (cleared := tuple(map(clear_reasoning_tokens, turn))) != turn:
                    history = history[:turn_start].extend(cleared)
            turn_start = len(history)
        self.history = history.append(message)
        answered_calls: list[ToolCallInfo] = []
        shadowed_calls: list[ToolCallInfo] = []
        for block in message.blocks:
            if block.call_id or block.kind == "call":
                answered_calls = self._get_answered_calls(message)
                shadowed_calls = self._register_calls(message)
                break
        self._parsed.append(
            ParsedMessage(message, answered_calls, shadowed_calls, self.history, turn_start)
        )
        self._raw_messages.append(message.raw)

    def truncate(self, length: int) -> list[ParsedMessage]:
        """Keep the first `length` messages, and return the others."""
        removed = self._parsed[length:]
        if length:
            for parsed in reversed(removed):
                for call in reversed(parsed.shadowed_calls):
                    self._set_call(call)
        else:
            self.tool_names.clear()
            self.parallel_call_ids.clear()
        del self._parsed[length:], self._raw_messages[length:]
        self.history = self._parsed[-1].history if self._parsed else EMPTY_HISTORY
        self._source = None
        return removed

    def is_reusable(self, parsed: ParsedMessage) -> bool:
        """Return whether a removed message would have the same counts if it were appended now."""
        return parsed.answered_calls == self._get_answered_calls(parsed.message)

    def _get_answered_calls(self, message: Message) -> list[ToolCallInfo]:
        if message.role == "assistant":
            return []
        return [self._get_call(block.call_id) for block in message.blocks if block.call_id]

    def _register_calls(self, message: Message) -> list[ToolCallInfo]:
        calls = [block for block in message.blocks if block.kind == "call"]
        return [
            self._set_call(ToolCallInfo(block.call_id, block.tool, len(calls) > 1))
            for block in calls
        ]

    def _get_call(self, call_id: str | None) -> ToolCallInfo:
        return ToolCallInfo(
            call_id, self.tool_names.get(call_id), call_id in self.parallel_call_ids
        )

    def _set_call(self, call: ToolCallInfo) -> ToolCallInfo:
        """Register `call` under its id, and return the previous entry."""
        previous = self._get_call(call.call_id)
        self.tool_names[call.call_id] = call.tool
        if call.is_parallel:
            self.parallel_call_ids.add(call.call_id)
        else:
            self.parallel_call_ids.discard(call.call_id)
        return previous


def clear_reasoning_tokens(message: Message) -> Message:
    """Return `message` with zero tokens in its reasoning blocks."""
    if not any(block.kind == "reasoning" and block.tokens for block in message.blocks):
        return message
    blocks = tuple(
        block.with_count(block.segment, 0) if block.kind == "reasoning" else block
        for block in message.blocks
    )
    tokens = sum(block.tokens for block in blocks)
    return Message(message.raw, message.role, blocks, tokens, message.hash)


def _count_equal_prefix(new: Sequence[Json], old: list[Json]) -> int:
    """Return the number of leading messages that are equal in `new` and `old`.

    Older messages are compared as one list slice, which is fastest. The last ones are compared
    individually, because moving a cache marker usually changes one of them.
    """
    length = min(len(new), len(old))
    if not length or new[0] != old[0]:
        return 0
    start = max(0, length - _RECENT_MESSAGE_COUNT)
    if new[:start] != old[:start]:
        start = 0
    differing = compress(count(start), map(ne, new[start:], old[start:], strict=False))
    return next(differing, length)
