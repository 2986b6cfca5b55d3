"""Distinguishes a task, which reuses values from earlier turns, from a chat."""

from collections.abc import Iterable
from functools import lru_cache

from context_lab.assembly.draft import AssemblyDraft
from context_lab.text.identifiers import NUMBER, TERM_WEIGHTS, extract_weighted_terms

MAX_TURNS = 100  # only the latest turns are examined
# A task reuses values in this fraction of its turns, or else in this number of them.
MIN_REUSE_FRACTION, SUFFICIENT_REUSE_COUNT = 0.15, 10


def is_task(draft: AssemblyDraft) -> bool:
    """Return whether the model has tools, or keeps reusing paths, codes and amounts.

    The second test detects agents that return a tool's output as a user message.
    """
    segments = draft.window.counted_segments
    if any(segments.get(segment) for segment in ("tools", "tool_calls", "tool_results")):
        return True
    earlier_values: set[str] = set()
    turns, reuse_count = draft.turns[-MAX_TURNS:], 0
    for turn in turns:
        reply_indexes = (index for indexes in turn.rounds for index in indexes)
        if not earlier_values.isdisjoint(_collect_values(draft, reply_indexes)):
            reuse_count += 1
        earlier_values |= _collect_values(draft, turn.input_indexes)
    return reuse_count >= min(SUFFICIENT_REUSE_COUNT, MIN_REUSE_FRACTION * len(turns))


def _collect_values(draft: AssemblyDraft, indexes: Iterable[int]) -> set[str]:
    blocks = (block for index in indexes for block in draft.messages[index].blocks)
    return {
        value for block in blocks if block.kind == "text" for value in _extract_values(block.text)
    }


@lru_cache(maxsize=1024)
def _extract_values(text: str) -> tuple[str, ...]:
    """Return the identifiers, paths, program names and numbers in `text`."""
    return tuple(term for term in extract_weighted_terms(text) if TERM_WEIGHTS[term] >= NUMBER)
