"""Runs the assembly steps around a compaction, and keeps their state between requests."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import date

from context_lab.assembly.citations import Reference, find_cited_sources, iter_tool_references
from context_lab.assembly.dependencies import AssemblyDependencies
from context_lab.assembly.draft import AssemblyDraft, Reminder
from context_lab.assembly.memory_updates import MemoryUpdater
from context_lab.assembly.rendering import DraftRenderer, list_new_changes
from context_lab.assembly.steps import history_limits
from context_lab.assembly.steps.instructions import InstructionRewriter
from context_lab.assembly.steps.runner import AssemblySteps
from context_lab.compaction import Compaction
from context_lab.core import Message, Window
from context_lab.core.turns import TurnSplitter
from context_lab.providers import WindowBuilder


@dataclass(frozen=True, slots=True, repr=False)
class AssemblyState:
    """The result of the last step that was not a preview."""

    draft: AssemblyDraft | None = None
    sent_window: Window | None = None
    timestamps: history_limits.Timestamps = field(default_factory=dict)
    local_date: date | None = None  # of the input, in the `timezone` setting
    references: tuple[Reference, ...] = ()  # the retrieved sources in `sent_window`


class WindowAssembler:
    """Assembles the windows of one conversation."""

    def __init__(
        self,
        dependencies: AssemblyDependencies,
        clock: Callable[[], float],
        memory_updater: MemoryUpdater,
    ) -> None:
        self.memory_updater = memory_updater
        self.state = AssemblyState()
        self.sent_references: dict[str, Reference] = {}  # by id, over all steps
        self._clock = clock
        self._turn_splitter = TurnSplitter()
        self._renderer = DraftRenderer()
        self._latest_draft: AssemblyDraft | None = None  # may be a preview's
        self.configure(dependencies)

    def configure(self, dependencies: AssemblyDependencies) -> None:
        self._config = dependencies.config
        self._steps = AssemblySteps(dependencies)
        self._instruction_rewriter = InstructionRewriter(dependencies.config)

    def create_successor(self) -> WindowAssembler:
        """Return the assembler of a new conversation with the same memory."""
        updater = self.memory_updater.create_successor()
        return WindowAssembler(self._steps.dependencies, self._clock, updater)

    def assemble_window(
        self,
        before: Window,
        compact: Callable[..., Compaction],
        builder: WindowBuilder,
        *,
        times: Sequence[float | None],
        reminders: Sequence[Reminder],
        preview: bool,
    ) -> Compaction:
        """Apply the steps to `before`, call `compact` on the result, and insert the additions.

        The additions bypass compaction, which reserves their tokens.
        """
        timestamps = self._assign_timestamps(before, times)
        turns = self._turn_splitter.split(before.messages)
        draft = AssemblyDraft(before, turns, list(timestamps.values()), self._config, builder)
        draft.inherit_rewrites(self._latest_draft)
        self._latest_draft = draft
        local_date, prefix = None, None
        references: tuple[Reference, ...] = ()
        if turns:
            local_date = history_limits.get_local_date(draft)
            prefix = self._instruction_rewriter.rewrite_instructions(before, local_date)
            draft.added_instruction_tokens = prefix.added_tokens if prefix else 0
            references = self._steps.apply_steps(draft, reminders)

        reserve = round(before.ratio * draft.addition_tokens)
        compaction = compact(self._renderer.render_retained(draft, prefix), reserve=reserve)
        self._steps.quote_removed_messages(draft, compaction.after, reserve)
        after = self._renderer.insert_additions(compaction.after, draft.additions)
        changes = (*list_new_changes(draft, self.state.draft, prefix), *compaction.changes)
        if not changes and after.messages == before.messages:
            after = before

        if not preview:
            self.state = AssemblyState(draft, after, timestamps, local_date, references)
            self._register_references(references)
            if turns:
                self.memory_updater.schedule_mid_turn(self._steps, draft)
        return replace(
            compaction, body=after.call.body, before=before, after=after, changes=changes
        )

    def record_answer(self, reply: Iterable[Message]) -> None:
        """Schedule the memory updates for `reply`, the final answer to the last step."""
        if (draft := self.state.draft) and draft.turns:
            self.memory_updater.schedule_after_answer(self._steps, draft, list(reply))

    def find_citations(self, answer: str) -> tuple[Reference, ...]:
        """Return the last window's sources and tool results that `answer` is based on."""
        draft, sent_window = self.state.draft, self.state.sent_window
        if draft is None or sent_window is None:
            return ()
        sent_ids = {result.id for result in iter_tool_references(sent_window.messages)}
        # A reference has the full text of a result, even if compaction shortened it.
        results = [
            result for result in iter_tool_references(draft.messages) if result.id in sent_ids
        ]
        sources = [*self.state.references, *results]
        citations = find_cited_sources(answer, draft.input_text, sources) if sources else ()
        self._register_references(citations)
        return citations

    def _register_references(self, references: Iterable[Reference]) -> None:
        self.sent_references.update({reference.id: reference for reference in references})

    def _assign_timestamps(
        self, window: Window, supplied_times: Sequence[float | None]
    ) -> history_limits.Timestamps:
        """Return the time of each message, or nothing if no setting needs it."""
        config = self._config
        has_memory = config.personalization or config.long_term_memory
        if not (has_memory or config.timezone or config.lookback_hours is not None):
            return {}
        return history_limits.assign_timestamps(
            window.messages, supplied_times, self.state.timestamps, self._clock()
        )
