"""Ranks the earlier parts of a conversation by their relevance to the current input."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from context_lab.memory.search import MIN_RELATED_SCORE, Scores, SearchIndex

MIN_FRACTION_OF_BEST_MATCH = 0.75
# In a history of at least MIN_LONG_HISTORY_PARTS, the top-ranked parts need only a weak match.
MIN_LONG_HISTORY_PARTS = 12
TOP_FRACTION, MIN_WEAK_MATCH = 0.3, 0.15
UNPENALIZED_TOKENS = 80
LENGTH_PENALTY = 0.2  # subtracted from the rank for each factor of e above UNPENALIZED_TOKENS
BRIEF_TOKENS, NEIGHBOUR_WEIGHT = 40, 0.6
SHORT_CHARACTERS = 400
# Questions with the same opening have similar embeddings, whatever their subjects.
_QUESTION_OPENING = re.compile(
    r"\bhow (?:long|soon|often|far|much|many) (?:(?:do|does|did|will|would|is|are) )?(?:it \w+ )?",
    re.I,
)


@dataclass(frozen=True, slots=True)
class RelevanceRanking:
    order: list[int]  # the positions of the parts that are relevant to the input, best first
    match: Scores


def create_index_entry(text: str, *, from_user: bool) -> tuple[str, bool]:
    """Return `text`, and whether to index it by sentence. A long answer has only one subject."""
    return text, from_user or len(text) <= SHORT_CHARACTERS


def rank_by_relevance(
    index: SearchIndex, query: str, entries: Sequence[tuple[str, bool]], tokens: Sequence[int]
) -> RelevanceRanking:
    scores, sizes = (
        index.score_texts(_QUESTION_OPENING.sub("", query) or query, entries),
        np.array(tokens),
    )
    rank = (
        _blend_with_neighbours(scores.rank, sizes)
        if len(sizes) >= MIN_LONG_HISTORY_PARTS
        else scores.rank
    )
    is_relevant = scores.match >= max(
        MIN_RELATED_SCORE, MIN_FRACTION_OF_BEST_MATCH * scores.match.max()
    )
    if len(sizes) >= MIN_LONG_HISTORY_PARTS:
        is_relevant |= (rank > np.quantile(rank, 1 - TOP_FRACTION)) & (
            scores.match >= MIN_WEAK_MATCH
        )
    penalized_rank = rank - LENGTH_PENALTY * np.log(np.maximum(sizes / UNPENALIZED_TOKENS, 1))
    order = np.argsort(penalized_rank, kind="stable")[::-1]  # of equals, the newer comes first
    return RelevanceRanking(order[is_relevant[order]].tolist(), scores.match)


def _blend_with_neighbours(rank: Scores, sizes: Scores) -> Scores:
    """A brief message, such as "Last May.", takes its subject from those beside it."""
    padded = np.pad(rank, 1, mode="edge")
    neighbour_rank = np.maximum(padded[:-2], padded[2:])
    weight = NEIGHBOUR_WEIGHT * np.clip(1 - sizes / BRIEF_TOKENS, 0, 1)
    blended: Scores = rank + weight * np.maximum(neighbour_rank - rank, 0)
    return blended
