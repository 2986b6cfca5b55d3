"""A block is one part of a request, and a message is the blocks of one message list entry."""

from dataclasses import dataclass
from hashlib import blake2b
from operator import attrgetter
from typing import Any, Literal, get_args

Json = dict[str, Any]
JsonPath = tuple[str | int, ...]

Segment = Literal[
    "instructions",
    "tools",
    "knowledge",
    "memory",
    "history",
    "tool_calls",
    "tool_results",
    "reasoning",
    "input",
    "unseen",
]
BlockKind = Literal[
    "text",
    "call",
    "result",
    "reasoning",
    "image",
    "audio",
    "file",
    "tool",  # a tool's schema
    "format",  # an output schema
    "framing",
    "unseen",
    "other",
]

SEGMENTS: tuple[Segment, ...] = get_args(Segment)  # the stored rows depend on this order
FIXED_SEGMENTS: tuple[Segment, ...] = ("instructions", "tools", "unseen")
_EMPTY_HASHER = blake2b(digest_size=12)  # copying it is faster than constructing another
_get_segment = attrgetter("segment")


def hash_texts(*texts: str) -> str:
    """Return a hash of `texts` that is the same in every process and release."""
    hasher = _EMPTY_HASHER.copy()
    hasher.update("\x1f".join(texts).encode("utf-8", "surrogatepass"))
    return hasher.hexdigest()


@dataclass(frozen=True, slots=True, repr=False)
class Block:
    """A tool schema, a message part, a tool call or a tool result.

    `kind` is its type in the request, and `segment` is its purpose. A call's `text` is its
    arguments. `path` locates the text within its message.
    """

    segment: Segment
    role: str
    kind: BlockKind
    text: str
    tokens: int
    hash: str
    tool: str | None = None
    call_id: str | None = None
    path: JsonPath = ()

    def __repr__(self) -> str:
        tool = f" {self.tool}" if self.tool else ""
        return f"<Block {self.segment} {self.role}{tool}: {self.tokens:,} tokens>"

    def with_count(self, segment: Segment, tokens: int) -> Block:
        """Return the same content with another `segment` or `tokens`."""
        if (segment, tokens) == (self.segment, self.tokens):
            return self
        return Block(
            segment,
            self.role,
            self.kind,
            self.text,
            tokens,
            self.hash,
            self.tool,
            self.call_id,
            self.path,
        )


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Message:
    """One entry of a request's message list, shared by all the windows that send it.

    `role` is system, user, assistant or tool, under every API. `hash` covers what the model reads,
    so a reply and its copy in the next request are equal. `raw` must not be changed.
    """

    raw: Json
    role: str
    blocks: tuple[Block, ...]
    tokens: int
    hash: str

    def __repr__(self) -> str:
        return f"<Message {self.role}: {self.tokens:,} tokens>"

    @property
    def text(self) -> str:
        return "\n".join(block.text for block in self.blocks if block.text)

    @property
    def is_dialogue(self) -> bool:
        """Whether this is neither instructions nor reasoning, which vary between requests."""
        return self.role != "system" and self.blocks[-1].kind != "reasoning"

    @property
    def is_user_input(self) -> bool:
        """Whether a person wrote part of this message, and not only a tool or a retriever."""
        return self.role == "user" and "history" in map(_get_segment, self.blocks)
