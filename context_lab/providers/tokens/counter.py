"""The base class of the model families' token counters.

Framing is the tokens that a provider adds around the content, such as role markers.
"""

from abc import ABC, abstractmethod
from collections.abc import Container, Sequence

from context_lab.core import Json
from context_lab.providers.api import Api
from context_lab.providers.parts import MessagePart, dump_strict_json
from context_lab.providers.tokens import media
from context_lab.providers.tokens.families import Framing
from context_lab.providers.tokens.tokenizer import get_encoding_name, get_text_counter

CountedParts = list[tuple[MessagePart, int]]  # each part with its token count
ENCRYPTED_CHARACTERS_PER_TOKEN = 5.8  # from OpenAI's counts of reasoning items


class TokenCounter(ABC):
    """The token counting rules of one model under one API."""

    is_exact: bool  # whether the tokenizer is the model's own
    tolerance: float  # the maximum relative error of a count

    def __init__(self, api: Api, model: str | None, family: str, framing: Framing) -> None:
        self.api, self.model, self.family, self.framing = api, model, family, framing
        self.encoding = family if family.startswith("claude") else get_encoding_name(model)
        self.count_text = get_text_counter(self.encoding)
        self.reply_prefix_tokens = framing.primer

    @abstractmethod
    def count_message(
        self,
        role: str,
        parts: Sequence[MessagePart],
        raw: Json,
        parallel_call_ids: Container[str | None],
    ) -> list[int]:
        """Return the tokens of each of `parts`, including framing.

        `parallel_call_ids` contains the ids of tool calls that share a message with another call.
        """

    @abstractmethod
    def count_header(
        self, parts: Sequence[MessagePart], request: Json, system_suffix: str | None
    ) -> CountedParts:
        """Return the parts outside the message list with their tokens, and any shared framing.

        `system_suffix` is the last characters of the system message that precedes the header, or
        None if there is none. Its last token can merge with the start of the header.
        """

    @abstractmethod
    def keeps_reasoning(self, request: Json) -> bool:
        """Return whether the model still reads its reasoning after the next user message."""

    @abstractmethod
    def count_reasoning(self, text: str, encrypted: str) -> int:
        """Return the tokens of reasoning with the visible `text` and the `encrypted` content."""

    def count_content(self, part: MessagePart) -> int:
        """Return the tokens of `part`, without framing."""
        match part.kind:
            case "text" | "result":
                return self.count_text(part.text)
            case "image" | "audio" | "file":
                return media.count_media_tokens(part, self.model, self.family, self.count_text)
            case "reasoning":
                # "sealed" is the encrypted reasoning or its signature.
                return self.count_reasoning(part.text, part.data["sealed"] if part.data else "")
            case "other" if part.data is not None:
                encrypted_length = len(dump_strict_json(part.data)) - len(part.text)
                encrypted_tokens = round(encrypted_length / ENCRYPTED_CHARACTERS_PER_TOKEN)
                return self.count_text(part.text) + encrypted_tokens
        return self.count_text(part.text)


def create_framing_part(label: str) -> MessagePart:
    return MessagePart("framing", f"[{label}]")
