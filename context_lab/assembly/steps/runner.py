"""Runs the assembly steps in order. A step that is turned off imports nothing."""

from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import TYPE_CHECKING

from context_lab.assembly.citations import Reference
from context_lab.assembly.dependencies import AssemblyDependencies
from context_lab.assembly.draft import AssemblyDraft, Reminder
from context_lab.assembly.steps import history_limits
from context_lab.config import Config
from context_lab.core import Window
from context_lab.providers import count_text
from context_lab.text.truncation import truncate_content

if TYPE_CHECKING:
    from context_lab.assembly.selection.selector import ContextSelector
    from context_lab.assembly.steps.answer_summaries import AnswerSummarizer
    from context_lab.assembly.steps.observations import LongTermMemory
    from context_lab.assembly.steps.retrieval import RetrievalResult

# Fractions of the tokens that are available for history.
MEMORY_FILE_FRACTION = 0.35
SAVED_FACTS_FRACTION = 0.25
REMINDER_FRACTION = 0.25
MAX_SAVED_FACTS_TOKENS = 4000
MAX_REMINDER_TOKENS = 2000


class AssemblySteps:
    """The assembly steps of one conversation, with the state that they keep between requests."""

    def __init__(self, dependencies: AssemblyDependencies) -> None:
        self.dependencies = dependencies
        self.loaded_selector: ContextSelector | None = None
        self._answer_summarizer: AnswerSummarizer | None = None
        self._long_term_memory: LongTermMemory | None = None
        self._is_task = False
        self._retrieval_by_turn: dict[int, RetrievalResult] = {}  # caches only the last turn

    def apply_steps(
        self, draft: AssemblyDraft, reminders: Iterable[Reminder]
    ) -> tuple[Reference, ...]:
        """Edit `draft` with every enabled step, and return the sources that were added to it."""
        history_limits.drop_previous_days(draft)
        history_limits.apply_lookback(draft)
        history_limits.drop_earlier_tool_rounds(draft)
        history_limits.apply_history_limit(draft)
        if draft.config.summarize_answers:
            self.get_answer_summarizer(draft).summarize_earlier_answers(draft)
        _add_memory_file(draft)
        self._add_saved_facts(draft)
        for reason, text in reminders:
            text = _truncate_to_allowance(draft, text, REMINDER_FRACTION, MAX_REMINDER_TOKENS)
            draft.add_message(text, "last", reason)
        references = self._add_retrieved(draft)
        unobserved_parts = []
        if draft.config.long_term_memory:
            unobserved_parts = self.get_long_term_memory(draft).replace_observed(draft)
        if self._should_select(draft):
            self._get_selector().select_messages(draft)
        if unobserved_parts:
            self.get_long_term_memory(draft).add_extract(draft, unobserved_parts)
        return references

    def quote_removed_messages(self, draft: AssemblyDraft, compacted: Window, reserve: int) -> None:
        """Add the relevant messages that compaction removed, in the tokens that it left free."""
        if not _is_auto_selection(draft.config) or not draft.limits or not draft.input_text:
            return
        if draft.tokens < draft.limits.trigger or self._has_selection(draft):
            return
        free_tokens = int((draft.limits.trigger - compacted.tokens - reserve) / draft.window.ratio)
        if quote := self._get_selector().quote_removed_messages(draft, compacted, free_tokens):
            draft.additions.append(quote)

    def get_answer_summarizer(self, draft: AssemblyDraft) -> AnswerSummarizer:
        """Return the summarizer, which counts tokens for the model of the first `draft`."""
        if self._answer_summarizer is None:
            from context_lab.assembly.steps.answer_summaries import AnswerSummarizer

            self._answer_summarizer = AnswerSummarizer(_get_token_counter(draft.window.model))
        return self._answer_summarizer

    def get_long_term_memory(self, draft: AssemblyDraft) -> LongTermMemory:
        """Return the long-term memory, which counts tokens for the model of the first `draft`."""
        if self._long_term_memory is None:
            from context_lab.assembly.steps.observations import LongTermMemory
            from context_lab.memory.observations import ObservationStore

            count_tokens = _get_token_counter(draft.window.model)
            observations = ObservationStore(
                self.dependencies.notes,
                self.dependencies.scope,
                count_tokens,
                across_threads=draft.config.memory_scope == "user",
            )
            self._long_term_memory = LongTermMemory(observations, count_tokens)
        return self._long_term_memory

    def _get_selector(self) -> ContextSelector:
        if self.loaded_selector is None:
            from context_lab.assembly.selection.selector import ContextSelector

            self.loaded_selector = ContextSelector(self.dependencies.create_index())
        return self.loaded_selector

    def _has_selection(self, draft: AssemblyDraft) -> bool:
        return self.loaded_selector is not None and self.loaded_selector.has_selection(draft)

    def _should_select(self, draft: AssemblyDraft) -> bool:
        """Return whether to retain only the earlier messages that are relevant to the input.

        With `smart_context="auto"`, that applies to a chat but not to a task, in which compaction
        retains more of the needed values.
        """
        config = draft.config
        if not config.smart_context or draft.window.input_index is None:
            return False
        if config.smart_context is True or self._has_selection(draft):
            return bool(draft.get_earlier_turns())
        if (
            not draft.limits
            or draft.tokens < draft.limits.trigger
            or not _is_auto_selection(config)
        ):
            return False
        from context_lab.assembly.selection.task_detection import is_task

        self._is_task = self._is_task or is_task(draft)
        return bool(draft.get_earlier_turns()) and not (self._is_task and config.auto_compact)

    def _add_saved_facts(self, draft: AssemblyDraft) -> None:
        if draft.config.saved_facts and (form := self.dependencies.saved_facts.format_form()):
            text = _truncate_to_allowance(draft, form, SAVED_FACTS_FRACTION, MAX_SAVED_FACTS_TOKENS)
            note = "" if text == form else "clipped to fit"
            draft.add_message(f"Saved facts:\n{text}", "last", "saved_facts", note)

    def _add_retrieved(self, draft: AssemblyDraft) -> tuple[Reference, ...]:
        """Search once per user message: the later steps of its turn send the same text."""
        if not self.dependencies.has_retrieval or not draft.input_text:
            return ()
        from context_lab.assembly.steps import retrieval

        is_first_step = not draft.current_turn.rounds
        if is_first_step or draft.turn_key not in self._retrieval_by_turn:
            items = retrieval.retrieve_items(draft, self.dependencies)
            self._retrieval_by_turn = {draft.turn_key: retrieval.merge_items(draft, items)}
        additions, references = self._retrieval_by_turn[draft.turn_key]
        draft.additions += additions
        return references


def _add_memory_file(draft: AssemblyDraft) -> None:
    if draft.config.memory_file is None:
        return
    from context_lab.memory.file import MAX_CHARACTERS, read_memory_file

    file_text, is_truncated = read_memory_file(draft.config.memory_file)
    if not file_text:
        return
    text = _truncate_to_allowance(draft, file_text, MEMORY_FILE_FRACTION, 4 * MAX_CHARACTERS)
    note = ""
    if is_truncated:
        note = f"cut at {MAX_CHARACTERS:,} characters"
        text += f"\n[… {note}]"
    if not text.startswith(file_text):
        note = "clipped to fit"
    draft.add_message(f"The memory file:\n{text}", "front", "memory_file", note)


def _truncate_to_allowance(
    draft: AssemblyDraft, text: str, fraction: float, max_tokens: int
) -> str:
    allowance = draft.get_allowance(fraction, max_tokens)
    return truncate_content(text, allowance, _get_token_counter(draft.window.model))


@cache
def _get_token_counter(model: str | None) -> Callable[[str], int]:
    """Return one counting function per `model`, so that it can be part of a cache key."""
    return partial(count_text, model=model)


def _is_auto_selection(config: Config) -> bool:
    """Return whether `smart_context="auto"` applies. An explicit strategy takes precedence."""
    is_default_compaction = (
        config.strategy == "smart" and config.auto_compact and config.compact_at is None
    )
    return config.smart_context == "auto" and (
        is_default_compaction or "smart_context" in config.explicit_settings
    )
