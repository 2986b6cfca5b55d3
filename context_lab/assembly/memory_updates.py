"""Background memory updates after an answer: personalization, observation, summaries, vectors."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from context_lab.assembly.draft import AssemblyDraft
from context_lab.assembly.steps.runner import AssemblySteps
from context_lab.core import Message
from context_lab.core.turns import split_turns

if TYPE_CHECKING:
    from context_lab.memory.worker import MemoryWorker, ModelCaller


class MemoryUpdater:
    """Schedules the memory updates of one conversation on a background worker."""

    def __init__(self, call_model: ModelCaller | None) -> None:
        self._call_model = call_model
        self._worker: MemoryWorker | None = None
        self._personalized_turn_key: int | None = None  # of the last input that the profile read

    def create_successor(self) -> MemoryUpdater:
        """Return the updater of a new conversation, whose jobs queue behind this one's."""
        successor = MemoryUpdater(self._call_model)
        successor._worker = self._worker
        return successor

    def schedule_after_answer(
        self, steps: AssemblySteps, draft: AssemblyDraft, reply: Sequence[Message]
    ) -> None:
        """Schedule the updates that follow `reply`, the final answer to `draft`."""
        config = draft.config
        if steps.loaded_selector:
            inputs = [draft.messages[index] for index in draft.current_turn.input_indexes]
            self._submit_job(steps.loaded_selector.embed_messages, [*inputs, *reply])
        if config.personalization:
            self._schedule_personalization(steps, draft)
        if config.summarize_answers and config.llm_summarize and reply:
            summarizer = steps.get_answer_summarizer(draft)
            model = config.summary_model or draft.window.model
            self._submit_job(summarizer.generate_summary, reply[-1], self._call_model, model)
        if config.long_term_memory:
            self._schedule_observer(steps, draft, reply)
        if steps.dependencies.loaded_embeddings:
            self._submit_job(steps.dependencies.loaded_embeddings.save_vectors)

    def schedule_mid_turn(self, steps: AssemblySteps, draft: AssemblyDraft) -> None:
        """Schedule the observer before the answer if messages of the current turn were dropped."""
        if draft.unobserved_until > draft.current_turn.first_index + 1:
            self._schedule_observer(steps, draft, ())

    def wait_for_jobs(self, timeout: float | None) -> None:
        if self._worker:
            self._worker.wait_for_jobs(timeout)

    def _schedule_personalization(self, steps: AssemblySteps, draft: AssemblyDraft) -> None:
        if not draft.input_text or self._personalized_turn_key == draft.turn_key:
            return
        self._personalized_turn_key, config = draft.turn_key, draft.config
        self._submit_job(
            steps.dependencies.user_profile.update_from_message,
            draft.input_text,
            draft.times[draft.current_turn.first_index],
            self._call_model,
            config.personalization_model or config.memory_model or draft.window.model,
        )

    def _schedule_observer(
        self, steps: AssemblySteps, draft: AssemblyDraft, reply: Sequence[Message]
    ) -> None:
        window = draft.window.replace(messages=draft.window.messages.extend(reply))
        times = [*draft.times, *(draft.times[-1] for _ in reply)]
        full_draft = AssemblyDraft(
            window, split_turns(window.messages), times, draft.config, draft.builder
        )
        full_draft.thread_start = draft.thread_start
        full_draft.unobserved_until = draft.unobserved_until
        facts = steps.dependencies.saved_facts if draft.config.saved_facts else None
        end_index = len(draft.messages) - 1  # the next request may replace the last message
        run_observer = steps.get_long_term_memory(draft).run_observer
        self._submit_job(run_observer, full_draft, end_index, self._call_model, facts)

    def _submit_job[**P](self, job: Callable[P, None], *args: P.args, **kwargs: P.kwargs) -> None:
        if self._worker is None:
            from context_lab.memory.worker import MemoryWorker

            self._worker = MemoryWorker()
        self._worker.submit_job(partial(job, *args, **kwargs))
