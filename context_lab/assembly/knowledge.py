"""An organisation's documents, entities and terms, and their retrieval by name or topic."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from context_lab.assembly.citations import Reference
from context_lab.core import hash_texts
from context_lab.errors import BadInput
from context_lab.text.sentences import split_sentences

if TYPE_CHECKING:
    from context_lab.memory.search import SearchIndex

MAX_PASSAGE_CHARACTERS = 800  # about the input limit of the local embedder
# A search returns at most `MAX_PASSAGES`, each with this fraction of the best score or more.
MIN_FRACTION_OF_BEST_MATCH, MAX_PASSAGES = 0.62, 12
TEXT_FILE_SUFFIXES = (".md", ".markdown", ".txt", ".rst")


@dataclass(frozen=True, slots=True, repr=False)
class Document:
    """A text that is searched by passage. `source` is its path or URL."""

    text: str
    title: str = ""
    source: str | None = None


@dataclass(frozen=True, slots=True, repr=False)
class Entity:
    """A person, product or other object, sent whenever the input names it or is about it."""

    name: str
    facts: str | Mapping[str, Any] = field(default_factory=dict)
    aliases: Sequence[str] = ()


@dataclass(frozen=True, slots=True, repr=False)
class Term:
    """An organisation-specific term, sent whenever the input uses it or is about it."""

    name: str
    meaning: str
    aliases: Sequence[str] = ()


KnowledgeItem = str | os.PathLike[str] | Document | Entity | Term
# A user's search function, from a query to the matching texts.
Retriever = Callable[[str], str | Document | Iterable[str | Document] | None]


class KnowledgeBase:
    """The searchable passages of a set of documents, entities and terms."""

    def __init__(self, items: KnowledgeItem | Mapping[str, str] | Iterable[KnowledgeItem]) -> None:
        self.passages: list[Reference] = []
        self._name_patterns: list[tuple[re.Pattern[str], int]] = []
        for item in _flatten_items(items):
            if isinstance(item, Document):
                self.passages += _split_passages(item)
            else:
                self._name_patterns.append((_compile_name_pattern(item), len(self.passages)))
                self.passages.append(_build_definition(item))
        self._index_entries = [(_get_search_text(passage), False) for passage in self.passages]

    def search_passages(
        self, query: str, index: SearchIndex
    ) -> tuple[list[Reference], list[Reference]]:
        """Return the entities and terms that `query` names, and the other passages on its topic."""
        from context_lab.memory.search import MIN_RELATED_SCORE

        if not self.passages:
            return [], []
        named_positions = [
            position for pattern, position in self._name_patterns if pattern.search(query)
        ]
        scores = index.score_texts(query, self._index_entries)
        min_match = max(MIN_RELATED_SCORE, MIN_FRACTION_OF_BEST_MATCH * scores.match.max())
        ranked_positions = (-scores.match).argsort(kind="stable")[:MAX_PASSAGES]
        related_positions = [
            position
            for position in ranked_positions
            if scores.match[position] >= min_match and position not in named_positions
        ]
        return [self.passages[position] for position in named_positions], [
            self.passages[position] for position in related_positions
        ]


def run_retriever(retriever: Retriever, query: str) -> list[Reference]:
    """Call `retriever`, which may return texts, Documents, or objects with a `page_content`."""
    result = retriever(query) or ()
    items: list[Any] = [result] if isinstance(result, str | Document) else list(result)
    texts = [getattr(item, "page_content", item) for item in items]
    documents = [text if isinstance(text, Document) else Document(str(text)) for text in texts]
    return [
        _create_reference("document", document.title, document.text.strip(), document.source)
        for document in documents
        if document.text
    ]


def _flatten_items(value: Any) -> Iterator[Document | Entity | Term]:
    if isinstance(value, Document | Entity | Term):
        yield value
    elif isinstance(value, str):
        yield Document(value)
    elif isinstance(value, os.PathLike):
        yield from _read_documents(Path(value).expanduser())
    elif isinstance(value, Mapping):
        yield from (Document(str(text), str(title)) for title, text in value.items())
    elif isinstance(value, Iterable) and not isinstance(value, bytes):
        yield from (item for element in value for item in _flatten_items(element))
    else:
        accepted_types = "a text, Path, Document, Entity or Term"
        raise BadInput(f"Knowledge must be {accepted_types}, not a {type(value).__name__}.")


def _read_documents(path: Path) -> Iterator[Document]:
    text_files = sorted(
        child for child in path.rglob("*") if child.suffix.lower() in TEXT_FILE_SUFFIXES
    )
    for file in text_files if path.is_dir() else [path]:
        try:
            yield Document(file.read_text(encoding="utf-8-sig"), file.stem, str(file))
        except (OSError, UnicodeError) as error:
            raise BadInput(f"Cannot read {file} as UTF-8 text: {error}.") from None


def _split_passages(document: Document) -> Iterator[Reference]:
    """Yield verbatim spans of `document` that end between sentences and before headings."""
    text, start, end, is_heading = document.text, 0, 0, False
    for sentence in split_sentences(text):
        offset = text.index(sentence, end)
        is_full = offset + len(sentence) - start > MAX_PASSAGE_CHARACTERS
        is_heading, follows_heading = sentence.startswith("#"), is_heading
        if end > start and not follows_heading and (is_full or is_heading):
            yield _create_reference(
                "document", document.title, text[start:end].strip(), document.source
            )
            start = offset
        end = offset + len(sentence)
    if end > start:
        yield _create_reference(
            "document", document.title, text[start:end].strip(), document.source
        )


def _build_definition(item: Entity | Term) -> Reference:
    description = item.meaning if isinstance(item, Term) else item.facts
    if not isinstance(description, str):
        description = "; ".join(f"{name}: {value}" for name, value in description.items())
    alias_text = f" (also called {', '.join(_get_aliases(item))})" if item.aliases else ""
    return _create_reference(type(item).__name__.lower(), item.name, description + alias_text, None)


def _get_aliases(item: Entity | Term) -> Sequence[str]:
    return [item.aliases] if isinstance(item.aliases, str) else item.aliases


def _compile_name_pattern(item: Entity | Term) -> re.Pattern[str]:
    """Match the names of `item`. An acronym is case-sensitive, so that "it" does not match IT."""
    names = (item.name, *_get_aliases(item))
    alternatives = "|".join(
        re.escape(name) if name.isupper() else f"(?i:{re.escape(name)})" for name in names
    )
    return re.compile(rf"(?<![A-Za-z0-9])(?:{alternatives})s?(?![A-Za-z0-9])")


def _create_reference(kind: str, title: str, text: str, source: str | None) -> Reference:
    return Reference(f"{kind[0]}{hash_texts(title, text)[:6]}", kind, title, text, source)


def _get_search_text(passage: Reference) -> str:
    return f"{passage.title}: {passage.text}" if passage.title else passage.text
