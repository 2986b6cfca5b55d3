"""Split a history into turns and rounds.

A turn is a user message with the rounds that answer it. A round is a reply with the results of
its tool calls.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from context_lab.core.block import Block, Message
from context_lab.core.history import EMPTY_HISTORY, History

_MAX_INPUT_MESSAGES = 8  # a user message and the retrieved text before it


def is_tool_result(block: Block) -> bool:
    """Return whether `block` answers a tool call, as a text or as an image."""
    return block.kind == "result" or (block.call_id is not None and block.kind != "call")


def is_tool_output(block: Block) -> bool:
    """Return whether `block` is a tool result, or text that a segment rule marks as one."""
    return block.segment == "tool_results" or is_tool_result(block)


class Turn(NamedTuple):
    """The message indexes of one turn, without system messages."""

    input_indexes: list[int]
    rounds: list[list[int]]

    @property
    def parts(self) -> list[list[int]]:
        return [self.input_indexes, *self.rounds] if self.input_indexes else self.rounds

    @property
    def first_index(self) -> int:
        """The index of a message that is retained as long as any part of the turn is."""
        return self.input_indexes[0] if self.input_indexes else self.rounds[0][0]

    @property
    def indexes(self) -> list[int]:
        return [index for part in self.parts for index in part]


class TurnSplitter:
    """Splits a growing history into turns, recomputing only the last few."""

    def __init__(self) -> None:
        self._messages = EMPTY_HISTORY
        self._turns: list[Turn] = []

    def split(self, messages: History) -> list[Turn]:
        shared_count = messages.common_prefix(self._messages)
        started_count = bisect_left(self._turns, shared_count, key=lambda turn: turn.first_index)
        complete_turns = self._turns[: max(0, started_count - 2)]
        start = self._turns[len(complete_turns)].first_index if complete_turns else 0
        self._messages, self._turns = messages, complete_turns + split_turns(messages, start)
        return self._turns


def split_turns(messages: Sequence[Message], start: int = 0) -> list[Turn]:
    """Return the turns from `start`. Messages before the first input form a turn with no input."""
    turns: list[Turn] = []
    previous_kind = ""
    for index, message in enumerate(messages[start:], start):
        if message.role == "system":
            continue
        if message.role == "user" and _is_turn_start(messages, index):
            if previous_kind == "retrieved":
                turns[-1].input_indexes.append(index)
            else:
                turns.append(Turn([index], []))
            previous_kind = "user" if message.is_user_input else "retrieved"
            continue
        if not turns:
            turns.append(Turn([], []))
        rounds = turns[-1].rounds
        if rounds and (message.role != "assistant" or previous_kind == "assistant"):
            rounds[-1].append(index)
        elif message.role == "user" and turns[-1].input_indexes:
            turns[-1].input_indexes.append(index)
        else:
            rounds.append([index])
        previous_kind = message.role
    return turns


def _is_turn_start(messages: Sequence[Message], index: int) -> bool:
    """Return whether a user message, or the retrieved text before it, starts at `index`."""
    for message in messages[index : index + _MAX_INPUT_MESSAGES]:
        if message.role != "user" or any(map(is_tool_result, message.blocks)):
            return False
        if message.is_user_input:
            return index + 1 == len(messages) or messages[index + 1].role != "tool"
        if message.blocks[0].segment == "tool_results":
            return False
    return False


def has_tool_blocks(messages: Sequence[Message], indexes: Sequence[int]) -> bool:
    blocks = (block for index in indexes for block in messages[index].blocks)
    return any(block.segment in ("tool_calls", "tool_results") for block in blocks)


class RoundSpan(NamedTuple):
    """The messages from `start` to `end`, which a provider accepts only together."""

    start: int
    end: int
    has_calls: bool


def split_rounds(messages: Sequence[Message]) -> Iterator[RoundSpan]:
    """Yield the smallest spans that can be removed without invalidating the other messages.

    Unlike the rounds of a `Turn`, they cover every message: a system message, a user message
    and a reply without tool calls are each a span.
    """
    start, has_calls, previous_reply_kind = 0, False, ""
    pending_call_ids: set[str | None] = set()
    for index, message in enumerate(messages):
        first = message.blocks[0]
        # One reply may be several messages: reasoning, text, calls.
        continues_reply = message.role == "assistant" and (
            previous_reply_kind == "reasoning"
            or (previous_reply_kind == "text" and first.kind == "call")
        )
        if index > start and not (pending_call_ids or continues_reply or is_tool_result(first)):
            yield RoundSpan(start, index, has_calls)
            start, has_calls = index, False
        for block in message.blocks:
            if block.kind == "call":
                pending_call_ids.add(block.call_id)
                has_calls = True
            elif pending_call_ids and is_tool_result(block):
                pending_call_ids.discard(block.call_id)
        previous_reply_kind = message.blocks[-1].kind if message.role == "assistant" else ""
    if messages:
        yield RoundSpan(start, len(messages), has_calls)


def continues_round(previous: Message, message: Message) -> bool:
    """Return whether `message` may belong to the same round as `previous`, which precedes it."""
    if message.role == "assistant":
        return previous.role == "assistant"
    return message.role == "tool" or any(map(is_tool_result, message.blocks))


def find_round_start(messages: Sequence[Message], index: int) -> int:
    """Return the last index up to `index` at which a split separates no reply from its results."""
    while index > 0 and continues_round(messages[index - 1], messages[index]):
        index -= 1
    return index


def get_round_ages(messages: Sequence[Message], spans: Sequence[RoundSpan]) -> list[int]:
    """Return, for each of `spans`, the number of turns that began after its own.

    Each round of tool calls after the first of a turn counts as a turn. An input that the model
    has not answered does not count yet.
    """
    last_reply_index = find_last_reply(messages)
    turn_numbers, turn_count, turn_has_calls = [], 0, False
    for start, end, has_calls in spans:
        if has_calls:
            turn_count += turn_has_calls
            turn_has_calls = True
        elif messages[start].is_user_input:
            turn_count += start < last_reply_index
            turn_has_calls = False
        turn_numbers.append(turn_count)
        if has_calls and messages[end - 1].is_user_input:  # results and an input in one message
            turn_count += end <= last_reply_index
            turn_has_calls = False
    return [turn_count - number for number in turn_numbers]


def find_last_reply(messages: Sequence[Message]) -> int:
    """Return the index of the last assistant message, or `len(messages)` if there is none."""
    for distance, message in enumerate(reversed(messages), 1):
        if message.role == "assistant":
            return len(messages) - distance
    return len(messages)


class KeyMessages(NamedTuple):
    """The indexes of the first input, the reply that the last input answers, and the last input."""

    task: int | None
    answered: int | None
    input: int | None


def find_key_messages(messages: Sequence[Message]) -> KeyMessages:
    """Return the indexes of the key messages. A `History` is searched, and not scanned."""
    input_index: int | None
    if isinstance(messages, History):
        input_index = messages.input_index
        task_index = bisect_left(
            range(len(messages)), True, key=lambda end: messages[: end + 1].input_index is not None
        )
    else:
        indexes = range(len(messages))
        input_index = next((i for i in reversed(indexes) if messages[i].is_user_input), None)
        task_index = next((i for i in indexes if messages[i].is_user_input), 0)
    if input_index is None:
        return KeyMessages(None, None, None)
    reply_index = find_last_reply(messages[:input_index])
    return KeyMessages(task_index, reply_index if reply_index < input_index else None, input_index)
