"""Follow a text through a trace: its source, its position at each step, and its removal."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from context_lab.analysis.attention import PUBLISHED, AttentionCurve
from context_lab.analysis.diff import Diff, diff, find_compactions
from context_lab.core import EMPTY_HISTORY, Block, History, Message, Trace, Window
from context_lab.core.window import add_reply_prefix
from context_lab.errors import BadInput
from context_lab.providers.full_history import find_parent_index, has_same_content, iter_blocks
from context_lab.scoring.values import normalize_text

SUMMARY_PREFIX_LENGTH = 200  # characters of a side call's answer that identify it in a window


@dataclass(frozen=True, slots=True)
class TextOccurrence:
    """The first occurrence of the text in one step's window."""

    step: int
    block: Block
    position: float
    risk: float


@dataclass(frozen=True, eq=False, repr=False)
class Blame:
    """The history of a text in a trace.

    `entered` is the first step that contains the text, and `left` the first later step that does
    not.
    """

    trace: Trace
    text: str
    sightings: tuple[TextOccurrence, ...] = ()
    entered: int | None = None
    left: int | None = None
    source: str | None = None  # the role or tool that introduced the text
    action: str | None = None  # the action applied to its block, such as clipped or dropped
    reason: str | None = None  # the setting that caused the action, or "framework"
    cut_at: int | None = None  # `left`, or the step that removed it before it was sent
    summariser: Window | None = None  # the side call whose summary omitted the text

    def __repr__(self) -> str:
        return f"<Blame: {self.verdict}>"

    @property
    def verdict(self) -> str:
        """The result as one sentence."""
        removal = f"{self.action} at step {self.cut_at} by {self.reason}"
        if self.summariser:
            removal += f" (the summariser's call {self.summariser.call.id})"
        if self.entered is None and self.action:
            return f"it was never sent: {removal}"
        if self.entered is None:
            return "no window of this trace has it"
        outcome, return_clause = "is still in the last window", ""
        if self.left is not None:
            outcome = f"was {removal}"
            later_steps = [
                sighting.step for sighting in self.sightings if sighting.step > self.left
            ]
            return_clause = f"; it is back at step {later_steps[0]}" if later_steps else ""
        return f"it entered at step {self.entered} from {self.source}, and {outcome}{return_clause}"


def blame(
    trace: Trace, text: str | int | re.Pattern[str], curve: AttentionCurve = PUBLISHED
) -> Blame:
    """Follow `text`, a string or a compiled pattern, through `trace`.

    If a string has no exact match, the search is repeated ignoring case and whitespace differences.
    """
    if not isinstance(trace, Trace):
        raise BadInput('blame takes one trace and a text, as in blame(lab.traces[-1], "#12345").')
    if isinstance(text, re.Pattern):
        return _trace_pattern(trace, text.pattern, text, curve)
    if isinstance(text, int):
        text = str(text)
    if not isinstance(text, str) or not text.strip():
        raise BadInput("blame needs a text to look for, such as an order number.")
    result = _trace_pattern(trace, text, re.compile(re.escape(text)), curve)
    if result.sightings or result.action:
        return result
    relaxed_pattern = re.compile(r"\s+".join(map(re.escape, text.split())), re.IGNORECASE)
    return _trace_pattern(trace, text, relaxed_pattern, curve)


class _WindowMatch(NamedTuple):
    block: Block
    token_offset: float  # from the start of the window, by the local count


class _PatternSearcher:
    """Searches blocks for a pattern, and caches the result by block hash."""

    def __init__(self, pattern: re.Pattern[str]) -> None:
        self._pattern = pattern
        self._offsets_by_hash: dict[str, float | None] = {}

    def find_offset(self, block: Block) -> float | None:
        """Return the offset of the first match as a fraction of the block's length, or None."""
        if block.hash not in self._offsets_by_hash:
            match = self._pattern.search(block.text)
            if not match and "\\" in block.text:
                match = self._pattern.search(normalize_text(block.text))
            offset = match.start() / max(len(match.string), 1) if match else None
            self._offsets_by_hash[block.hash] = offset
        return self._offsets_by_hash[block.hash]

    def has_match(self, messages: Iterable[Message]) -> bool:
        return any(self.find_offset(block) is not None for block in iter_blocks(messages))

    def find_message_index(self, history: History, start: int) -> int | None:
        """Return the index of the first message from `start` that has a match, or None."""
        messages = enumerate(history[start:], start)
        return next((index for index, message in messages if self.has_match([message])), None)

    def find_first_match(self, window: Window, message_index: int | None) -> _WindowMatch | None:
        """Return the first match in the header or the message at `message_index` of `window`."""
        for token_offset, blocks in _iter_candidate_blocks(window, message_index):
            for block in blocks:
                if (fraction := self.find_offset(block)) is not None:
                    return _WindowMatch(block, token_offset + fraction * block.tokens)
                token_offset += block.tokens
        return None


def _iter_candidate_blocks(
    window: Window, message_index: int | None
) -> Iterator[tuple[int, Sequence[Block]]]:
    """Yield the token offset and blocks of the header and of one message, in window order."""
    history, prefix_tokens = window.messages, window.reply_prefix_tokens
    carrier_index = len(history) - 1 if window.input_index is None else window.input_index

    def count_tokens_before(index: int) -> int:
        message_tokens = sum(history[:index].segment_tokens.values())
        return message_tokens + (prefix_tokens if carrier_index < index else 0)

    header_tokens = 0
    if message_index is None or window.header_index <= message_index:
        yield count_tokens_before(window.header_index), window.header_blocks
        header_tokens = sum(block.tokens for block in window.header_blocks)
    if message_index is not None:
        message = history[message_index]
        blocks = message.blocks
        if message_index == carrier_index:
            blocks = add_reply_prefix(
                message, prefix_tokens, is_input=window.input_index is not None
            )
        yield header_tokens + count_tokens_before(message_index), blocks


def _trace_pattern(
    trace: Trace, text: str, pattern: re.Pattern[str], curve: AttentionCurve
) -> Blame:
    searcher = _PatternSearcher(pattern)
    occurrences = tuple(_iter_occurrences(trace, searcher, curve))
    result = Blame(trace, text, occurrences)
    if not occurrences:
        for step, step_diff in find_compactions(trace).items():
            if searcher.has_match(step_diff.new_messages or step_diff.before.messages):
                return _attribute_removal(result, step, step_diff, searcher)
        return result
    first, matching_steps = occurrences[0], {occurrence.step for occurrence in occurrences}
    agents = {trace[step].agent for step in matching_steps}  # other agents never had the text
    later_steps = (step for step in range(first.step, len(trace)) if trace[step].agent in agents)
    left = next((step for step in later_steps if step not in matching_steps), None)
    result = replace(result, entered=first.step, left=left, source=_describe_source(first.block))
    if left is None:
        return result
    parent = find_parent_index(trace, left)
    if parent is None or parent not in matching_steps:
        return replace(result, cut_at=left, action="left behind", reason="a branch")
    return _attribute_removal(result, left, diff(trace[parent], trace[left]), searcher)


def _iter_occurrences(
    trace: Sequence[Window], searcher: _PatternSearcher, curve: AttentionCurve
) -> Iterator[TextOccurrence]:
    previous: Window | None = None
    match: _WindowMatch | None = None
    message_index: int | None = None  # of the first message that has a match
    for step, window in enumerate(trace):
        previous_history = EMPTY_HISTORY if previous is None else previous.messages
        shared_count = window.messages.common_prefix(previous_history, has_same_content)
        if message_index is None or message_index >= shared_count:
            message_index = searcher.find_message_index(window.messages, shared_count)
        is_extension = (
            previous is not None
            and previous.header_blocks == window.header_blocks
            and shared_count == len(previous_history)
        )
        if match is None or not is_extension:
            match = searcher.find_first_match(window, message_index)
        if match:
            unseen_tokens = window.segments.get("unseen", 0)
            fraction = match.token_offset / max(sum(window.counted_segments.values()), 1)
            token_offset = unseen_tokens + fraction * (window.tokens - unseen_tokens)
            position = token_offset / max(window.tokens, 1)
            yield TextOccurrence(step, match.block, position, curve.risk(position, window.tokens))
        previous = window


def _describe_source(block: Block) -> str:
    if block.tool:
        prefix = {"call": "a call to", "tool": "the schema of"}.get(block.kind, "the result of")
        return f"{prefix} {block.tool}"
    if block.segment in ("history", "input"):
        return "the user" if block.role == "user" else "the model's answer"
    return "a tool's result" if block.segment == "tool_results" else f"the {block.segment}"


def _attribute_removal(
    result: Blame, step: int, step_diff: Diff, searcher: _PatternSearcher
) -> Blame:
    """Return `result` with the change in `step_diff` that removed the text."""
    removals = [
        row
        for row in step_diff.rows
        if row.before and row.reason and searcher.find_offset(row.before) is not None
    ]
    if not removals:
        return result
    removal = removals[-1]
    summariser = _find_summariser_call(result.trace, step, step_diff)
    action = "summarised" if summariser and removal.action == "dropped" else removal.action
    return replace(result, cut_at=step, action=action, reason=removal.reason, summariser=summariser)


def _find_summariser_call(trace: Trace, step: int, step_diff: Diff) -> Window | None:
    """Return the side call before `step` whose answer is in a block that the step changed."""
    parent = find_parent_index(trace, step)
    new_texts = [row.after.text for row in step_diff.rows if row.after and row.action != "kept"]
    for side_call in trace.side_calls:
        prefix = side_call.answer.strip()[:SUMMARY_PREFIX_LENGTH]
        if side_call.parent == parent and prefix and any(prefix in text for text in new_texts):
            return side_call
    return None
