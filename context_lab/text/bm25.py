"""Rank texts against a query with Okapi BM25, a keyword relevance score."""

import math
from collections import Counter, defaultdict

import numpy as np
from numpy.typing import NDArray

from context_lab.text.terms import extract_stems

# BM25's k1, which limits the effect of a repeated term, and b, which penalizes long texts.
SATURATION, LENGTH_WEIGHT = 1.2, 0.75


class Bm25Index:
    """An append-only BM25 index. A text's id is its insertion order."""

    def __init__(self) -> None:
        # For each term, its number of occurrences by text id.
        self._postings: defaultdict[str, dict[int, int]] = defaultdict(dict)
        # The number of terms in each text, by text id.
        self._lengths: list[int] = []

    def add_text(self, text: str) -> None:
        text_terms = extract_stems(text)
        for term, count in Counter(text_terms).items():
            self._postings[term][len(self._lengths)] = count
        self._lengths.append(len(text_terms))

    def score_texts(self, query: str, text_ids: NDArray[np.intp]) -> NDArray[np.float64]:
        """Return the relevance to `query` of each text in `text_ids`.

        Term statistics come from those texts only. Scores are normalized so that a text of average
        length that contains each query term once scores 1.
        """
        lengths = np.array(self._lengths)[text_ids]
        length_penalties = SATURATION * (1 + LENGTH_WEIGHT * (lengths / max(lengths.mean(), 1) - 1))
        scores, idf_sum = np.zeros(len(text_ids)), 0.0
        for term in dict.fromkeys(extract_stems(query)):
            term_frequencies = self._get_term_frequencies(term)[text_ids]
            document_frequency = np.count_nonzero(term_frequencies)
            idf = math.log(
                1 + (len(text_ids) - document_frequency + 0.5) / (document_frequency + 0.5)
            )
            idf_sum += idf
            scores += (
                idf * term_frequencies * (SATURATION + 1) / (term_frequencies + length_penalties)
            )
        return scores / (idf_sum or 1.0)

    def _get_term_frequencies(self, term: str) -> NDArray[np.float64]:
        """Return the number of occurrences of `term` in each indexed text."""
        counts = np.zeros(len(self._lengths))
        if postings := self._postings.get(term):
            counts[list(postings)] = list(postings.values())
        return counts
