"""Personalization: store a user's personal statements, and retrieve them by topic."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from context_lab.core import Json
from context_lab.memory.embeddings import Embeddings
from context_lab.memory.statements import (
    PersonalStatement,
    classify_clause,
    extract_statements,
    hash_subject,
)
from context_lab.memory.worker import ModelCaller, run_side_call
from context_lab.text.sentences import split_sentences
from context_lab.text.terms import extract_stems

if TYPE_CHECKING:
    from context_lab.storage import KeyValueEntry, KeyValueStore

KIND = "personalization"
# A search returns at most `MAX_RESULTS` entries. One that shares no term with the query needs a
# cosine similarity of `MIN_TOPIC_COSINE`, and of `MIN_FRACTION_OF_BEST` times the highest.
MAX_RESULTS, MIN_TOPIC_COSINE, MIN_FRACTION_OF_BEST = 20, 0.17, 0.5
SAME_SUBJECT_COSINE = 0.6  # from this similarity, a stated change replaces an earlier entry
MAX_CHARACTERS = 6000  # read from a user message
MAX_RELATED_ENTRIES = 5  # shown to the model that extracts facts
MIN_GROUNDED_FRACTION = 0.7  # of a fact's terms must occur in the user's message
REPLACES_PREFIX = "replaces "
EXTRACTION_PROMPT = """\
You keep notes on a user. Copy from the message above the lasting facts that the user \
states about who they are, what they own and what they prefer. Write one line per fact, in the \
user's own words, with its topic in front, like this: `hobby: I keep bees.` If a \
fact makes a known note untrue, write `replaces topic: fact` with that note's topic. If there are \
no such facts, write `none`."""
_FACT_LINE = re.compile(r"^[-*\d. `]*([^:\n]{1,40}?)[*`]*: *([^\n]+?)`?$", re.M)
_PERSONAL_CLAUSE = re.compile(r",|\b(?:[Mm]y|[Oo]ur|as an?)\b")
_CHANGE_MARKER = re.compile(
    r"\b(?:now|instead|any ?more|no longer|these days|switched|changed)\b", re.I
)


class UserProfile:
    """One agent's personalization entries for one user."""

    def __init__(self, notes: KeyValueStore, scope: str, embeddings: Embeddings) -> None:
        self._notes, self._scope, self._embeddings = notes, scope, embeddings
        self._all_embedded = False

    def search_entries(self, query: str) -> list[Json]:
        """Return the entries on the topic of `query`, best first."""
        nearest = self._find_nearest(query)
        min_cosine = max(MIN_TOPIC_COSINE, MIN_FRACTION_OF_BEST * nearest[0][1]) if nearest else 0
        query_terms = set(extract_stems(query))
        return [
            note.value
            for note, cosine in nearest
            if cosine >= min_cosine or query_terms.intersection(extract_stems(note.value["text"]))
        ]

    def update_from_message(
        self, user_text: str, time: float, call_model: ModelCaller | None, model: str | None
    ) -> None:
        """Store the facts in `user_text`. Patterns find those that the model misses."""
        user_text = user_text[:MAX_CHARACTERS]
        if not _get_stated_terms(user_text):
            return
        nearest = self._find_nearest(user_text)[:MAX_RELATED_ENTRIES] if call_model else []
        related = [note for note, cosine in nearest if cosine >= MIN_TOPIC_COSINE]
        related_lines = "".join(f"Known note, {_format_entry(note.value)}\n" for note in related)
        # The model copies the facts, so its reply is no longer than the message.
        max_tokens = min(300, 30 + len(user_text.encode(errors="replace")) // 3)
        reply = run_side_call(
            call_model,
            KIND,
            model,
            EXTRACTION_PROMPT,
            f"{related_lines}Message: {user_text}",
            max_tokens,
        )
        values: dict[str, Json] = {}
        for statement in _merge_statements(
            extract_statements(user_text), _parse_grounded_facts(reply, user_text)
        ):
            key = (
                _find_key_replaced_by_model(statement, related)
                or self._find_superseded_key(statement, values)
                or statement.key
            )
            values[key] = {
                "topic": statement.topic.removeprefix(REPLACES_PREFIX),
                "text": statement.text,
                "time": time,
            }
        if values and not store_entries(self._notes, self._scope, self._embeddings, values):
            self._all_embedded = False

    def _find_superseded_key(
        self, statement: PersonalStatement, updated: Mapping[str, Json]
    ) -> str | None:
        """Return the key of the entry that a change such as "I prefer tea now" supersedes."""
        if statement.is_single_valued or not _CHANGE_MARKER.search(statement.text):
            return None
        if self._notes.get(KIND, self._scope, statement.key):
            return statement.key
        if statement.topic.startswith("allerg"):  # similarity alone must not remove an allergy
            return None
        for note, cosine in self._find_nearest(f"{statement.topic}: {statement.text}")[:1]:
            is_same_topic = note.value["topic"] == statement.topic
            if is_same_topic and cosine >= SAME_SUBJECT_COSINE and note.key not in updated:
                return note.key
        return None

    def _find_nearest(self, query: str) -> list[tuple[KeyValueEntry, float]]:
        if not self._all_embedded and not self._embed_stale_entries():
            return self._search_by_keyword(query)
        vector = self._embeddings.embed_query(query)
        if vector is None:
            return self._search_by_keyword(query)
        return self._notes.nearest(KIND, self._scope, vector, MAX_RESULTS)

    def _embed_stale_entries(self) -> bool:
        """Embed entries stored under another embedder or none; return whether all have vectors."""
        stored = self._notes.list(KIND, self._scope)
        embedder_id = [self._embeddings.model, self._embeddings.url]
        stale = {note.key: note.value for note in stored if note.value["embedder"] != embedder_id}
        texts = [_format_entry(value) for value in stale.values()]
        can_embed = bool(texts) and self._embeddings.embed_texts(texts) is not None
        if can_embed and store_entries(self._notes, self._scope, self._embeddings, stale):
            stale = {}
        self._all_embedded = bool(stored) and not stale
        return self._all_embedded

    def _search_by_keyword(self, query: str) -> list[tuple[KeyValueEntry, float]]:
        query_terms = set(extract_stems(query))
        stored = self._notes.list(KIND, self._scope)
        overlap = np.array(
            [
                len(query_terms.intersection(extract_stems(_format_entry(note.value))))
                for note in stored
            ]
        )
        best = np.argsort(-overlap, kind="stable")[:MAX_RESULTS]
        return [(stored[index], MIN_TOPIC_COSINE) for index in best if overlap[index]]


def store_entries(
    notes: KeyValueStore, scope: str, embeddings: Embeddings, values: Mapping[str, Json]
) -> bool:
    """Write `values` by key, and return whether they were embedded."""
    vectors = embeddings.embed_texts([_format_entry(value) for value in values.values()])
    embedder_id = None if vectors is None else [embeddings.model, embeddings.url]
    rows = [
        (key, {**value, "embedder": embedder_id}, None if vectors is None else vectors[index])
        for index, (key, value) in enumerate(values.items())
    ]
    notes.put_many(KIND, scope, rows)
    return vectors is not None


def _find_key_replaced_by_model(
    statement: PersonalStatement, related: list[KeyValueEntry]
) -> str | None:
    return next(
        (
            note.key
            for note in related
            if statement.topic == REPLACES_PREFIX + note.value["topic"].lower()
        ),
        None,
    )


def _format_entry(value: Json) -> str:
    return f"{value['topic']}: {value['text']}"


def _get_stated_terms(user_text: str) -> set[str]:
    """Return the terms of `user_text`, excluding questions that state nothing personal."""
    declarative = (
        sentence
        for sentence in split_sentences(user_text)
        if not sentence.endswith(("?", "？")) or _PERSONAL_CLAUSE.search(sentence)
    )
    return {term for sentence in declarative for term in extract_stems(sentence)}


def _parse_grounded_facts(reply: str, user_text: str) -> list[PersonalStatement]:
    """Return the facts in `reply`, excluding those whose terms the user did not state."""
    stated_terms = _get_stated_terms(user_text)
    facts = [
        (topic.lower(), text)
        for topic, text in _FACT_LINE.findall(reply)
        if (words := set(extract_stems(text)))
        and len(words & stated_terms) >= MIN_GROUNDED_FRACTION * len(words)
    ]
    return [
        classify_clause(text) or PersonalStatement(hash_subject(text), topic, text)
        for topic, text in facts
    ]


def _merge_statements(
    by_rule: list[PersonalStatement], by_model: list[PersonalStatement]
) -> list[PersonalStatement]:
    """Return both lists without duplicates, preferring the user's own wording."""
    covered = {term for statement in by_rule for term in extract_stems(statement.text)}
    keys = {statement.key for statement in by_rule}
    return by_rule + [
        statement
        for statement in by_model
        if statement.key not in keys and len(set(extract_stems(statement.text)) - covered) > 1
    ]
