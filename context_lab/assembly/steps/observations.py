"""The `long_term_memory` step: replace older messages with notes that a model wrote on them.

A message is observed once a stored note covers it. `memory.observations` has the observer, which
writes the notes, and the reflector, which condenses them.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from context_lab.assembly.draft import AssemblyDraft
from context_lab.core.turns import Turn
from context_lab.memory.extract import extract_notes
from context_lab.memory.observations import ObservationStore
from context_lab.memory.saved_facts import SavedFacts
from context_lab.memory.worker import ModelCaller
from context_lab.providers.tokens.tokenizer import TextCounter
from context_lab.text.truncation import truncate_content

REASON = "long_term_memory"
# Fractions of the tokens available below the compaction trigger.
OBSERVE_FRACTION = 0.5  # limits `observe_after`
REFLECT_FRACTION = 0.25  # limits `reflect_after`
CEILING_FRACTION = 0.62  # limits the unobserved messages in a window
EXTRACT_FRACTION = 0.12  # limits the extract of dropped messages that have no note yet
NOTES_FRACTION = 0.5  # limits the notes in a window
BATCH_FRACTION = 0.9  # limits the input of one observer call

RECENT_FRACTION = 0.25  # of `observe_after`: the latest messages, which are not observed
MAX_EXTRACT_TOKENS = 2000
EXTRACT_FRAMING_TOKENS = 20  # for the extract's heading and tags
MIN_NOTE_TOKENS = 60
MAX_NOTE_TOKENS = 1500


class TurnPart(NamedTuple):
    """The message indexes of the input, or of one round, of `turn`."""

    turn: Turn
    indexes: list[int]


class LongTermMemory:
    """Implements the `long_term_memory` setting for one conversation."""

    def __init__(self, observations: ObservationStore, count_tokens: TextCounter) -> None:
        self._observations, self._count_tokens = observations, count_tokens
        self._cached_extract: tuple[object, str] = (None, "")

    def replace_observed(self, draft: AssemblyDraft) -> list[TurnPart]:
        """Replace the observed messages with their notes. Return the parts not yet observed."""
        parts = _get_thread_parts(draft)
        observed = self._observations.load_for_thread(
            [draft.messages[index] for part in parts for index in part.indexes]
        )
        observed_parts, unobserved_parts = _split_observed(parts, observed.covered_count)
        _drop_parts(draft, observed_parts)
        if observed.text:
            text = truncate_content(
                observed.text,
                draft.get_allowance(NOTES_FRACTION, 2 * draft.config.reflect_after),
                self._count_tokens,
            )
            note = "" if text == observed.text else "clipped to fit"
            draft.add_message(f"Notes on earlier messages:\n{text}", "front", REASON, note)
        _drop_parts(draft, _select_overflow(draft, unobserved_parts))
        dropped_parts = [part for part in unobserved_parts if part.indexes[0] not in draft.retained]
        expired_parts = [
            part
            for part in dropped_parts
            if draft.edits[part.indexes[0]].reason != "keep_tool_results"
        ]
        draft.unobserved_until = expired_parts[-1].indexes[-1] + 1 if expired_parts else 0
        return unobserved_parts

    def add_extract(self, draft: AssemblyDraft, unobserved_parts: Sequence[TurnPart]) -> None:
        """Add an extract of the dropped parts, so that no answer waits for the observer."""
        messages = [
            draft.messages[index]
            for part in unobserved_parts
            for index in part.indexes
            if index not in draft.retained
        ]
        if not messages:
            return
        max_tokens = _get_max_extract_tokens(draft)
        cache_key = (max_tokens, *[message.hash for message in messages])
        if cache_key != self._cached_extract[0]:
            self._cached_extract = (
                cache_key,
                extract_notes(messages, max_tokens, self._count_tokens),
            )
        if text := self._cached_extract[1]:
            note = "an extract, until the observer has run"
            draft.add_message(f"From earlier messages:\n{text}", "front", REASON, note)

    def run_observer(
        self,
        draft: AssemblyDraft,
        end_index: int,
        call_model: ModelCaller | None,
        facts: SavedFacts | None,
    ) -> None:
        """Run the observer on messages before `end_index`, then the reflector, if they are due.

        `draft` must have no edits.
        """
        config, observations, parts = draft.config, self._observations, _get_thread_parts(draft)
        messages = [draft.messages[index] for part in parts for index in part.indexes]
        observer_model, reflector_model = (
            model or config.memory_model or draft.window.model
            for model in (config.observer_model, config.reflector_model)
        )
        observe_after = _scale_to_budget(draft, OBSERVE_FRACTION, config.observe_after)
        reflect_after = _scale_to_budget(draft, REFLECT_FRACTION, config.reflect_after)
        unobserved_parts = _split_observed(
            parts, observations.load_for_thread(messages).covered_count
        )[1]
        due_parts = [
            part
            for part in _select_for_observer(draft, unobserved_parts, observe_after)
            if part.indexes[-1] < end_index
        ]
        for batch in _batch_parts(
            draft, due_parts, _scale_to_budget(draft, BATCH_FRACTION, 2 * config.observe_after)
        ):
            batch_messages = [draft.messages[index] for index in batch]
            batch_time = draft.times[batch[-1]]
            max_tokens = max(
                MIN_NOTE_TOKENS,
                min(MAX_NOTE_TOKENS, draft.count_tokens(batch) // 4, reflect_after // 2),
            )
            observations.observe_messages(
                batch_messages, batch_time, max_tokens, call_model, observer_model
            )
            if facts:
                facts.fill_from_transcript(
                    observations.format_transcript(batch_messages),
                    batch_time,
                    call_model,
                    observer_model,
                )
            observed = observations.load_for_thread(messages)
            if self._count_tokens(observed.text) > reflect_after:
                max_tokens = max(MIN_NOTE_TOKENS, min(2 * MAX_NOTE_TOKENS, reflect_after // 2))
                observations.condense_notes(observed, max_tokens, call_model, reflector_model)


def _get_max_extract_tokens(draft: AssemblyDraft) -> int:
    return _scale_to_budget(draft, EXTRACT_FRACTION, MAX_EXTRACT_TOKENS)


def _scale_to_budget(draft: AssemblyDraft, fraction: float, max_tokens: int) -> int:
    """Return `fraction` of the tokens available below the trigger, up to `max_tokens`."""
    if draft.limits is None:
        return max_tokens
    available_tokens = (draft.limits.trigger - draft.limits.fixed) / draft.window.ratio
    return max(0, min(max_tokens, int(available_tokens * fraction)))


def _get_thread_parts(draft: AssemblyDraft) -> list[TurnPart]:
    start = 0 if draft.config.memory_scope == "user" else draft.thread_start
    return [
        TurnPart(turn, indexes)
        for turn in draft.turns
        for indexes in turn.parts
        if indexes[0] >= start
    ]


def _split_observed(
    parts: list[TurnPart], observed_count: int
) -> tuple[list[TurnPart], list[TurnPart]]:
    """Split `parts` after `observed_count` messages. The last part always counts as unobserved."""
    for position, part in enumerate(parts):
        observed_count -= len(part.indexes)
        if observed_count < 0 or position == len(parts) - 1:
            return parts[:position], parts[position:]
    return [], []


def _drop_parts(draft: AssemblyDraft, parts: Sequence[TurnPart]) -> None:
    for part in reversed(parts):
        draft.drop_turn(part.turn, REASON, [part.indexes])


def _select_overflow(draft: AssemblyDraft, unobserved_parts: list[TurnPart]) -> list[TurnPart]:
    """Return the oldest parts to drop to avoid a compaction, in batches to limit cache misses."""
    if draft.limits is None:
        return []
    ceiling = _scale_to_budget(draft, CEILING_FRACTION, draft.limits.trigger)
    sizes = [draft.count_tokens(part.indexes) for part in unobserved_parts]
    retained_tokens = dropped_count = 0
    for position, size in enumerate(sizes):
        retained_tokens += size
        if retained_tokens > ceiling:
            while retained_tokens > ceiling / 2 and dropped_count < position - 1:
                retained_tokens -= sizes[dropped_count]
                dropped_count += 1
    free_tokens = (draft.limits.trigger - draft.tokens) / draft.window.ratio
    free_tokens += sum(sizes[:dropped_count])
    extract_tokens = _get_max_extract_tokens(draft) + EXTRACT_FRAMING_TOKENS
    while dropped_count < len(sizes) - 2:
        required_tokens = extract_tokens if dropped_count else 0
        if free_tokens > required_tokens:
            break
        free_tokens += sizes[dropped_count]
        dropped_count += 1
    return unobserved_parts[:dropped_count]


def _select_for_observer(
    draft: AssemblyDraft, unobserved_parts: list[TurnPart], threshold: int
) -> list[TurnPart]:
    """Return the dropped parts or, above `threshold` tokens, all parts but the latest."""
    sizes = [draft.count_tokens(part.indexes) for part in unobserved_parts]
    end = sum(part.indexes[0] < draft.unobserved_until for part in unobserved_parts)
    if sum(sizes) > threshold:
        start, recent_tokens = max(0, len(unobserved_parts) - 2), sum(sizes[-2:])
        while start > 0 and recent_tokens + sizes[start - 1] <= threshold * RECENT_FRACTION:
            start, recent_tokens = start - 1, recent_tokens + sizes[start - 1]
        end = max(end, start)
    return unobserved_parts[:end]


def _batch_parts(
    draft: AssemblyDraft, parts: list[TurnPart], max_tokens: int
) -> Iterator[list[int]]:
    """Yield the message indexes of `parts`, in batches of about `max_tokens`."""
    batch: list[int] = []
    batch_tokens = 0
    for part in parts:
        size = draft.count_tokens(part.indexes)
        if batch and batch_tokens + size > max_tokens:
            yield batch
            batch, batch_tokens = [], 0
        batch += part.indexes
        batch_tokens += size
    if batch:
        yield batch
