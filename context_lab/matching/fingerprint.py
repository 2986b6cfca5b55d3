"""Reduce a call to the hashes by which it is matched with earlier and later calls."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from context_lab.core import EMPTY_HISTORY, Call, History, Json, Message, hash_texts
from context_lab.matching import summary_detection
from context_lab.matching.message_cache import ParsedMessageCache
from context_lab.matching.prefix_cache import PrefixCache
from context_lab.providers.apis import APIS
from context_lab.providers.message_parser import PARSE_ERRORS, create_unparsed_message
from context_lab.providers.scope import Scope, get_scope
from context_lab.providers.segments import DEFAULT_SEGMENTER
from context_lab.providers.tokens import TokenCounter, create_token_counter

TAIL_LENGTH = 12  # messages over which two calls are compared
MAX_REPLY_TURNS = 3  # latest assistant turns of a request that may be the reply to a known call
OPENING_LENGTH = 4  # leading messages that are searched for instructions or a summary
HASH_LENGTH = 12


class SplitPoint(NamedTuple):
    """An index at which an earlier request may have ended, and the reply that follows it."""

    prefix_hash: str  # of all the messages before the index
    tail_hashes: list[str]  # of each of the last `TAIL_LENGTH` of them
    reply_hash: str | None
    reply_tokens: int
    last_message_tokens: int
    call_ids_hash: str  # of the latest tool calls; it separates conversations with equal texts


@dataclass(repr=False)
class Fingerprint:
    """The dialogue of a call. It omits instructions, which many conversations may share."""

    call: Call
    scope: Scope
    history: History
    reply: list[Message]
    instructions: str
    _hasher: ContentHasher

    @property
    def user(self) -> str:
        """The end user, or "" for an anonymous call."""
        return self.scope.user or ""

    @property
    def process(self) -> str:
        """The process that recorded the call, or the file that it was imported from."""
        return self.call.labels.kernel or self.call.labels.source or ""

    @property
    def reply_text(self) -> str:
        blocks = (block for message in self.reply for block in message.blocks)
        return "".join(block.text for block in blocks if block.kind == "text").strip()

    @cached_property
    def end(self) -> SplitPoint:
        """The split point between this request and its own reply."""
        return self._create_split_point(self.history, self.reply)

    @cached_property
    def split_points(self) -> list[SplitPoint]:
        """The points before the latest assistant turns, latest first.

        The final one is before the last message, for a caller that appends one without the reply.
        """
        points = []
        turn: list[Message] = []
        for node in _iter_dialogue_nodes(self.history):
            if node[-1].role == "assistant":
                turn.append(node[-1])
            elif turn:
                points.append(self._create_split_point(node, turn[::-1]))
                turn = []
                if len(points) == MAX_REPLY_TURNS:
                    break
        if turn:
            points.append(self._create_split_point(EMPTY_HISTORY, turn[::-1]))
        for node in islice(_iter_dialogue_nodes(self.history), 1, 2):
            points.append(self._create_split_point(node, []))
        return points

    @cached_property
    def requests_summary(self) -> bool:
        """Whether the last message, or the instructions of a call with no tools, asks for one."""
        last_message = next(self.iter_dialogue_reversed(), None)
        if last_message is None or last_message.role != "user":
            return False
        instructions = "" if self.call.body.get("tools") else self.instructions
        return summary_detection.is_summary_request(last_message.text, instructions)

    @cached_property
    def quoted_phrase_keys(self) -> set[int]:
        """The keys of the phrases that this call may be quoting to a summarizer."""
        may_summarize = self.call.labels.side or self.requests_summary
        if not may_summarize or any(item.role != "user" for item in self.iter_dialogue_reversed()):
            return set()
        texts = [message.text for message in self.history if message.is_dialogue]
        return summary_detection.get_all_phrase_keys("\n".join([self.instructions, *texts]))

    def iter_phrase_keys(self) -> Iterator[int]:
        """Yield the keys by which a quote of the last message, or of the reply, is detected."""
        for message in (*islice(self.iter_dialogue_reversed(), 1), *self.reply[-1:]):
            if (key := summary_detection.get_phrase_key(message.blocks[0].text)) is not None:
                yield key

    def iter_dialogue_reversed(self) -> Iterator[Message]:
        return (message for message in reversed(self.history) if message.is_dialogue)

    def has_message(self, content_hash: str) -> bool:
        return content_hash in map(self._hasher.hash_message, self.iter_dialogue_reversed())

    def list_opening_texts(self) -> list[str]:
        """Return the instructions and the texts of the first messages, except tool results."""
        dialogue = (message for message in self.history if message.is_dialogue)
        opening = islice(dialogue, OPENING_LENGTH)
        return [self.instructions, *(message.text for message in opening if message.role != "tool")]

    def _create_split_point(self, prefix: History, reply: Sequence[Message]) -> SplitPoint:
        dialogue = (message for message in reversed(prefix) if message.is_dialogue)
        tail = list(islice(dialogue, TAIL_LENGTH))[::-1]
        call_ids = [
            str(block.call_id or "")
            for message in (*tail[-2:], *reply)
            for block in message.blocks
            if block.kind in ("call", "result")
        ]
        # Equal messages after different provider-side histories are different prefixes.
        prefix_hash = hash_texts(self.scope.chain_id or "", prefix.prefix_hash)
        return SplitPoint(
            prefix_hash=prefix_hash[:HASH_LENGTH],
            tail_hashes=list(map(self._hasher.hash_message, tail)),
            reply_hash=self._hasher.hash_message(reply[-1]) if reply else None,
            reply_tokens=reply[-1].tokens if reply else 0,
            last_message_tokens=tail[-1].tokens if tail else 0,
            call_ids_hash=hash_texts(*call_ids)[:HASH_LENGTH],
        )


def _iter_dialogue_nodes(history: History) -> Iterator[History]:
    """Yield each prefix of `history` that ends at a dialogue message, longest first."""
    while history:
        if history[-1].is_dialogue:
            yield history
        history = history.parent


class ContentHasher:
    """Hashes a message without the tool names of its results, and memoizes that.

    A result takes that name from its call, which a trimmed history may omit.
    """

    def __init__(self) -> None:
        self._hashes: dict[Message, str] = {}

    def hash_message(self, message: Message) -> str:
        if (content_hash := self._hashes.get(message)) is None:
            content_hash = message.hash
            if message.role != "assistant" and any(block.call_id for block in message.blocks):
                contents = (
                    block.text if block.kind == "result" else block.hash for block in message.blocks
                )
                content_hash = hash_texts(message.role, *contents)
            content_hash = self._hashes[message] = content_hash[:HASH_LENGTH]
        return content_hash


class FingerprintBuilder:
    """Builds fingerprints, parsing only the messages that a call adds to a recent one."""

    def __init__(self, message_cache: ParsedMessageCache) -> None:
        self._message_cache = message_cache
        self._models: dict[tuple[str, str | None], tuple[TokenCounter, PrefixCache[History]]] = {}

    def build_fingerprints(self, calls: Sequence[Call]) -> list[Fingerprint]:
        """Return a fingerprint for each of `calls`. A malformed part of a call is skipped."""
        hasher = ContentHasher()
        return [self._build_fingerprint(call, hasher) for call in calls]

    def _build_fingerprint(self, call: Call, hasher: ContentHasher) -> Fingerprint:
        api, model = APIS[call.api], call.body.get("model")
        key = call.api, model if isinstance(model, str) else None
        if key not in self._models:
            self._models[key] = create_token_counter(api, key[1]), PrefixCache()
        counter, histories = self._models[key]
        history, instructions = EMPTY_HISTORY, ""
        reply: list[Message] = []
        with suppress(*PARSE_ERRORS):
            history = self._parse_history(api.get_messages(call.body), counter, histories)
            instructions = _join_instructions(api.get_instruction_fields(call.body), history)
            if call.response and call.outcome != "error":
                raw_reply = api.get_reply_messages(call.response)
                parsed = (self._parse_message(raw, counter, EMPTY_HISTORY) for raw in raw_reply)
                reply = [message for message in parsed if message.is_dialogue]
        scope = get_scope(call.api, call.body, call.labels)
        return Fingerprint(call, scope, history, reply, instructions, hasher)

    def _parse_history(
        self, raw_messages: Sequence[Json], counter: TokenCounter, histories: PrefixCache[History]
    ) -> History:
        def extend_history(cached: History | None, shared_count: int) -> History:
            history = EMPTY_HISTORY if cached is None else cached[:shared_count]
            for raw in raw_messages[shared_count:]:
                history = history.append(self._parse_message(raw, counter, history))
            return history

        return histories.compute_result(raw_messages, extend_history)

    def _parse_message(self, raw: Json, counter: TokenCounter, history: History) -> Message:
        """Parse `raw`, which follows `history`, with the arguments that a window builder uses."""
        tool_by_call_id: dict[str | None, str | None] = {}
        parallel_call_ids: set[str | None] = set()
        try:
            if counter.api.get_role(raw) != "assistant":
                for message in _iter_calling_messages(history):
                    calls = [block for block in message.blocks if block.kind == "call"]
                    tool_by_call_id.update((call.call_id, call.tool) for call in calls)
                    if len(calls) > 1:
                        parallel_call_ids.update(call.call_id for call in calls)
            return self._message_cache.parse_message(
                raw, counter, DEFAULT_SEGMENTER, tool_by_call_id, parallel_call_ids, is_shared=True
            )
        except PARSE_ERRORS:
            return create_unparsed_message(raw, counter)


def _iter_calling_messages(history: History) -> Iterator[Message]:
    """Yield the messages of the last assistant turn, if only tool results follow it."""
    is_in_turn = False
    for message in reversed(history):
        if message.role == "assistant":
            is_in_turn = True
            yield message
        elif is_in_turn or not message.blocks[0].call_id:
            return


def _join_instructions(instruction_fields: Json, history: History) -> str:
    texts = [
        "\n".join(part.get("text", "") for part in value) if isinstance(value, list) else str(value)
        for value in instruction_fields.values()
        if value
    ]
    texts += (message.text for message in history[:OPENING_LENGTH] if message.role == "system")
    return "\n".join(texts).strip()
