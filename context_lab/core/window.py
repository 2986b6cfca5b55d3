"""The blocks of one model call, in reading order, reconciled with the reported usage."""

from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self

from context_lab.core.block import FIXED_SEGMENTS, SEGMENTS, Block, Json, Message, hash_texts
from context_lab.core.call import Call, Change, Labels, Outcome, Usage
from context_lab.core.history import History
from context_lab.core.levels import get_overflow_level
from context_lab.core.pricing import Pricing

# "overflow" was rejected as too long, "cut" means that the provider read far less than was sent,
# and "wont_fit" occurs only in a replay.
Status = Outcome | Literal["overflow", "cut", "wont_fit"]

UNSEEN_HASH = hash_texts("unseen")
FRAMING_TOLERANCE = 8  # tokens by which reported usage may exceed the count with nothing unseen


def scale_to_total(sizes: Iterable[int], total: int, target: int) -> Iterator[int]:
    """Scale `sizes`, whose sum is `total`, to integers whose sum is exactly `target`."""
    cumulative = allocated = 0
    for size in sizes:
        cumulative += size
        scaled = cumulative * target // total - allocated if total else 0
        allocated += scaled
        yield scaled


@dataclass(frozen=True, eq=False, repr=False)
class Window:
    """What the model read in one call.

    `header_blocks`, `messages` and `counted_segments` have local counts, and the first two are
    shared between windows. `blocks` and `segments` are scaled to the reported usage on first use.
    """

    call: Call
    header_blocks: tuple[Block, ...]  # instructions, tools and output schema
    header_index: int  # the number of messages before the header
    messages: History
    input_index: int | None  # the index of the current input
    reply_prefix_tokens: int  # counted with the current input
    counted_segments: Mapping[str, int]  # includes the reply prefix
    model: str | None = None
    provider: str | None = None
    budget: int | None = None
    context_window: int | None = None
    is_exact: bool = True  # counted with the model's tokenizer and known rules
    has_exact_tokenizer: bool = True  # if set, `ratio` is not calibrated
    ratio: float = 1.0  # reported tokens per counted token
    # Unseen tokens inferred from other steps, for a window with no reported usage.
    hidden_tokens: int = 0
    # The fraction by which the local count may be too low with nothing unseen.
    tolerance: float = 0.01
    # Tokens that the provider cleared or summarised. Their blocks have zero tokens.
    removed_tokens: int = 0
    provider_changes: tuple[Change, ...] = ()  # those first made at this step
    reply: tuple[Message, ...] = ()
    usage: Usage = Usage()
    status: Status = "ok"
    # US dollars, from local counts if there is no usage. None if the price is unknown.
    cost: float | None = None
    pricing: Pricing | None = None
    trace: str | None = None  # the trace's id
    step: int | None = None  # None for a side call or a lone request
    parent: int | None = None  # the step that this one continues; not step - 1 on a branch
    attempts: tuple[Call, ...] = ()  # earlier, failed attempts of this step

    def __repr__(self) -> str:
        step = "" if self.step is None else f" step {self.step}"
        approximation = "~" if self.estimated else ""
        budget = f" of {self.budget:,}" if self.budget else ""
        return f"<Window{step}: {approximation}{self.tokens:,}{budget} tokens, {self.level}>"

    def replace(self, **changes: Any) -> Self:
        """Like `dataclasses.replace`, which would be half the cost of a step of a replay."""
        field_names = self.__dataclass_fields__.keys()
        if not changes.keys() <= field_names:
            raise TypeError(f"Window has no field {min(changes.keys() - field_names)!r}.")
        window = object.__new__(type(self))
        fields = vars(window)
        fields.update(vars(self), **changes)
        for cached_name in fields.keys() - field_names:
            del fields[cached_name]
        return window

    @property
    def api(self) -> str:
        return self.call.api

    @property
    def request(self) -> Json:
        """A copy of the request that the caller may change."""
        return deepcopy(self.call.request)

    @property
    def response(self) -> Json | None:
        return deepcopy(self.call.response)

    @property
    def labels(self) -> Labels:
        return self.call.labels

    @property
    def agent(self) -> str | None:
        return self.call.labels.agent

    @property
    def changes(self) -> tuple[Change, ...]:
        return self.call.labels.changes + self.provider_changes

    @property
    def answer(self) -> str:
        """The text of the reply."""
        return "".join(
            block.text for message in self.reply for block in message.blocks if block.kind == "text"
        )

    @property
    def counted_tokens(self) -> int:
        """The local count of all that was sent."""
        return round((sum(self.counted_segments.values()) + self.removed_tokens) * self.ratio)

    @property
    def reported_tokens(self) -> int | None:
        return self.usage.input

    @property
    def tokens(self) -> int:
        reported = self.usage.input
        return self.counted_tokens + self.hidden_tokens if reported is None else reported

    @property
    def estimated(self) -> bool:
        """Whether `tokens` is neither reported nor counted by the model's own rules."""
        return self.usage.input is None and not self.is_exact

    @property
    def level(self) -> str:
        return get_overflow_level(self.tokens, self.budget)

    @property
    def fixed_tokens(self) -> int:
        """The tokens that every window of the conversation has: instructions, tools and unseen."""
        return sum(self.segments.get(segment, 0) for segment in FIXED_SEGMENTS)

    def count_unseen_tokens(self, visible_tokens: int) -> int:
        """Return how many of `tokens` the `visible_tokens` do not account for."""
        gap = self.tokens - visible_tokens
        is_within_tolerance = (
            visible_tokens
            and self.usage.input
            and gap <= max(FRAMING_TOLERANCE, visible_tokens * self.tolerance)
        )
        return 0 if is_within_tolerance else max(0, gap)

    @cached_property
    def segments(self) -> dict[str, int]:
        """Tokens per segment, adding up to `tokens`."""
        names = [name for name in SEGMENTS if self.counted_segments.get(name)]
        sizes = [self.counted_segments[name] for name in names]
        tokens = self.tokens
        visible_tokens = tokens - self.count_unseen_tokens(round(sum(sizes) * self.ratio))
        segments: dict[str, int] = dict(
            zip(names, scale_to_total(sizes, sum(sizes), visible_tokens), strict=True)
        )
        if tokens > visible_tokens:
            segments["unseen"] = tokens - visible_tokens
        return segments

    @cached_property
    def blocks(self) -> tuple[Block, ...]:
        """The blocks in reading order, adding up to `tokens`. The unseen block comes first."""
        blocks = [block for _, block in self.iter_indexed_blocks()]
        for name, counted_tokens in self.counted_segments.items():
            if self.segments.get(name, 0) != counted_tokens:
                indexes = [index for index, block in enumerate(blocks) if block.segment == name]
                sizes = [blocks[index].tokens for index in indexes]
                for index, tokens in zip(
                    indexes, scale_to_total(sizes, counted_tokens, self.segments[name]), strict=True
                ):
                    blocks[index] = blocks[index].with_count(blocks[index].segment, tokens)
        if unseen := self.segments.get("unseen"):
            blocks.insert(0, Block("unseen", "system", "unseen", "", unseen, UNSEEN_HASH))
        return tuple(blocks)

    def iter_indexed_blocks(self) -> Iterator[tuple[int | None, Block]]:
        """Yield each visible block with its local count, and its message index or None."""
        prefix_message_index = (
            len(self.messages) - 1 if self.input_index is None else self.input_index
        )
        for index, message in enumerate(self.messages):
            if index == self.header_index:
                yield from ((None, block) for block in self.header_blocks)
            blocks = message.blocks
            if index == prefix_message_index:
                blocks = add_reply_prefix(
                    message, self.reply_prefix_tokens, is_input=index == self.input_index
                )
            for block in blocks:
                yield index, block
        if self.header_index >= len(self.messages):
            yield from ((None, block) for block in self.header_blocks)


def add_reply_prefix(
    message: Message, reply_prefix_tokens: int, *, is_input: bool
) -> tuple[Block, ...]:
    """Return the blocks of `message` with `reply_prefix_tokens` added to the last one.

    If `is_input` is set, its history blocks move to the input segment.
    """
    blocks = [
        block.with_count("input", block.tokens)
        if is_input and block.segment == "history"
        else block
        for block in message.blocks
    ]
    last_index = max(
        (index for index, block in enumerate(blocks) if block.segment == "input"), default=-1
    )
    blocks[last_index] = blocks[last_index].with_count(
        blocks[last_index].segment, blocks[last_index].tokens + reply_prefix_tokens
    )
    return tuple(blocks)
