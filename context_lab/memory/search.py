"""Score texts against a query by embedding similarity and BM25."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from context_lab.local.embedder import Vectors
from context_lab.memory.embeddings import Embeddings
from context_lab.text.bm25 import Bm25Index
from context_lab.text.sentences import split_sentences

Scores = NDArray[np.float64]

KEYWORD_WEIGHT = 0.25  # of the BM25 score, relative to the cosine similarity
# Pseudo-relevance feedback: the weight of the similarity to the best passages, and their count.
FEEDBACK_WEIGHT, FEEDBACK_PASSAGES = 0.3, 4
MAX_SENTENCES = 12  # embedded separately, per text
MIN_RELATED_SCORE = 0.25  # texts with a lower `match` are unrelated


@dataclass(frozen=True, slots=True)
class SearchScores:
    """Two scores for each text that was searched."""

    match: Scores  # on the scale of a cosine similarity, for comparison with a threshold
    rank: Scores  # higher is better; only for ordering the texts of one search


def split_for_embedding(text: str, *, by_sentence: bool) -> list[str]:
    """Return `text` and, with `by_sentence`, its sentences, since one vector dilutes details."""
    parts = split_sentences(text)[:MAX_SENTENCES] if by_sentence else []
    return [text, *parts] if len(parts) > 1 else [text]


class SearchIndex:
    """Indexes every text that it has scored, so that a search embeds only new texts."""

    def __init__(self, embeddings: Embeddings) -> None:
        self.embeddings = embeddings
        self._ids: dict[tuple[str, bool], int] = {}
        self._bm25 = Bm25Index()
        self._pending: list[tuple[int, str]] = []  # passages with no vector yet
        self._row_text_ids: list[int] = []
        self._matrix: Vectors = np.zeros((0, 0), dtype=np.float32)

    def score_texts(self, query: str, texts: Sequence[tuple[str, bool]]) -> SearchScores:
        """Score each `(text, by_sentence)` pair of `texts` against `query`."""
        text_ids = np.array([self._get_or_add_id(entry) for entry in texts], dtype=np.intp)
        keyword_scores = self._bm25.score_texts(query, text_ids)
        relative_scores = keyword_scores / (keyword_scores.max() or 1.0)
        vector = self.embeddings.embed_query(query) if self._embed_pending() else None
        if vector is None:
            return SearchScores(
                np.where(keyword_scores > 0, MIN_RELATED_SCORE + relative_scores / 2, 0.0),
                relative_scores,
            )
        similarity, feedback = self._score_by_similarity(vector, text_ids)
        match = similarity + KEYWORD_WEIGHT * np.minimum(keyword_scores, 1.0)
        return SearchScores(
            match, similarity + KEYWORD_WEIGHT * relative_scores + FEEDBACK_WEIGHT * feedback
        )

    def precompute_embeddings(self, texts: Sequence[tuple[str, bool]]) -> None:
        """Embed `texts` for a later search. Thread-safe."""
        parts = [
            part
            for text, by_sentence in texts
            for part in split_for_embedding(text, by_sentence=by_sentence)
        ]
        self.embeddings.embed_texts(parts, persist=True)

    def _get_or_add_id(self, entry: tuple[str, bool]) -> int:
        text_id = self._ids.get(entry)
        if text_id is None:
            text_id = self._ids[entry] = len(self._ids)
            self._bm25.add_text(entry[0])
            self._pending += [
                (text_id, part) for part in split_for_embedding(entry[0], by_sentence=entry[1])
            ]
        return text_id

    def _embed_pending(self) -> bool:
        """Embed the passages that have no vector. Return False if the embedder is unavailable."""
        if not self._pending:
            return True
        vectors = self.embeddings.embed_texts([part for _, part in self._pending], persist=True)
        if vectors is None:
            return False
        start, end = len(self._row_text_ids), len(self._row_text_ids) + len(vectors)
        if end > len(self._matrix):
            self._matrix = np.resize(self._matrix, (2 * end, vectors.shape[1]))
        self._matrix[start:end] = vectors
        self._row_text_ids += [text_id for text_id, _ in self._pending]
        self._pending = []
        return True

    def _score_by_similarity(
        self, query: Vectors, text_ids: NDArray[np.intp]
    ) -> tuple[Scores, Scores]:
        """Return each text's best cosine with `query`, and with the best passages' centroid."""
        matrix, row_text_ids = self._matrix[: len(self._row_text_ids)], np.array(self._row_text_ids)
        starts = np.searchsorted(row_text_ids, np.arange(len(self._ids)))
        cosines = np.einsum("ij,j->i", matrix, query)  # too small to be worth BLAS's threads
        rows = np.flatnonzero(np.isin(row_text_ids, text_ids))
        centroid = matrix[rows[np.argsort(-cosines[rows])[:FEEDBACK_PASSAGES]]].sum(axis=0)
        centroid_cosines = np.einsum(
            "ij,j->i", matrix, centroid / (np.linalg.norm(centroid) or 1.0)
        )
        best = np.maximum.reduceat([cosines, centroid_cosines], starts, axis=1)[:, text_ids].astype(
            np.float64
        )
        return best[0], best[1]
