"""Finds the documents and tool results that an answer is based on."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache

from context_lab.core import Message
from context_lab.text.terms import extract_words

# The words that a source must share with an answer to count as cited: a minimum number, and a
# fraction of the number that the best source shares.
MIN_SHARED_TERMS, MIN_FRACTION_OF_BEST_MATCH = 2, 0.5


@dataclass(frozen=True, slots=True, repr=False)
class Reference:
    """A source that was sent to the model. `kind` is document, entity, term or tool_result."""

    id: str
    kind: str
    title: str
    text: str
    source: str | None = None  # a document's path or URL

    def __repr__(self) -> str:
        return f"<Reference {self.id}: {self.kind}>"


def iter_tool_references(messages: Iterable[Message]) -> Iterator[Reference]:
    """Yield a Reference for each tool result in `messages`."""
    for block in (block for message in messages for block in message.blocks):
        if block.kind == "result":
            yield Reference(
                block.call_id or block.hash, "tool_result", block.tool or "", block.text
            )


@lru_cache(maxsize=1024)
def _get_word_set(text: str) -> frozenset[str]:
    return frozenset(extract_words(text))


def find_cited_sources(
    answer: str, input_text: str, sources: Iterable[Reference]
) -> tuple[Reference, ...]:
    """Return the `sources` that `answer` cites by id, or shares words with beyond `input_text`."""
    new_words = set(extract_words(answer)) - set(extract_words(input_text))
    shared_words = {source: new_words & _get_word_set(source.text) for source in sources}
    min_shared_count = max(
        MIN_SHARED_TERMS,
        MIN_FRACTION_OF_BEST_MATCH * max(map(len, shared_words.values()), default=0),
    )
    return tuple(
        source
        for source, common_words in shared_words.items()
        if f"[{source.id}]" in answer
        or len(common_words) >= min_shared_count
        or (
            common_words
            and (len(new_words) <= MIN_SHARED_TERMS or not all(map(str.isalpha, common_words)))
        )
    )
