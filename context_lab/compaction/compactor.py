"""Compact each window of a growing history."""

from dataclasses import dataclass, field
from functools import cached_property

from context_lab.compaction.context import CompactionContext, Summarizer
from context_lab.compaction.history_array import HistoryArray
from context_lab.compaction.protected_messages import ProtectedMessageIndex
from context_lab.compaction.recall import recall_messages
from context_lab.compaction.state import CompactorState
from context_lab.compaction.step import run_step
from context_lab.compaction.summarizer.llm import create_default_summarizer
from context_lab.config import Config
from context_lab.core import EMPTY_HISTORY, Change, History, Json, Window
from context_lab.core.call import expand_body
from context_lab.formatting import pluralize
from context_lab.providers import WindowBuilder
from context_lab.providers.window_builder import replace_messages


@dataclass(frozen=True, eq=False, repr=False)
class Compaction:
    """The result of one step: the request to send, and how it differs from the original.

    Attributes:
        body: `request`, with a message list that may be shared between steps.
        before: The window of the original request.
        after: The window of `request`. It is `before` if nothing changed.
        changes: The changes that were first made at this step.
        compacted: Whether the strategy ran at this step.
        history: The full history, which `recall` reads.
    """

    body: Json
    before: Window
    after: Window
    changes: tuple[Change, ...] = ()
    compacted: bool = False
    history: History = field(default=EMPTY_HISTORY, kw_only=True)

    def __repr__(self) -> str:
        count = pluralize(len(self.changes), "change")
        return f"<Compaction: {self.before.tokens:,} → {self.after.tokens:,} tokens, {count}>"

    @cached_property
    def request(self) -> Json:
        """The request to send."""
        return expand_body(self.body)

    def recall(self, ref: str | int) -> str:
        """Return the original text of the hidden messages that `ref`, such as "4-7", selects."""
        return recall_messages(self.history or self.before.messages, ref)


class HistoryCompactor:
    """Fits the windows of one conversation to the budget. Not thread-safe.

    Between two compactions each result extends the previous one, so the prompt cache stays valid.
    `summarizer` answers a Chat Completions request with text. Passing one turns on
    `llm_summarize`, unless that setting is explicitly off.
    """

    def __init__(self, config: Config, summarizer: Summarizer | None = None) -> None:
        self.config = config
        self.state = CompactorState()
        self._history_array = HistoryArray()
        self._protected = ProtectedMessageIndex(config.pinned)
        is_disabled = not config.llm_summarize and "llm_summarize" in config.explicit_settings
        self._summarizer = None if is_disabled else summarizer

    def __repr__(self) -> str:
        return f"<HistoryCompactor {self.config!r}>"

    def compact(
        self, window: Window, builder: WindowBuilder, *, reserve: int = 0, force: bool = False
    ) -> Compaction:
        """Return the window to send in place of `window`, and update `state`.

        Args:
            window: Has the full history, or the last result followed by the new messages.
            builder: Creates and rewrites messages for the API and model of `window`.
            reserve: Tokens to leave free for messages that the caller will add.
            force: Compact even below the trigger, or with `auto_compact` off.

        Raises:
            WontFit: The parts that must be sent exceed the budget. `state` is unchanged.
        """
        summarizer = self._summarizer
        if summarizer is None and self.config.llm_summarize:
            summarizer = create_default_summarizer(window.api)
        result, self.state = self._run(window, builder, summarizer, reserve=reserve, force=force)
        return result

    def preview(
        self, window: Window, builder: WindowBuilder, *, reserve: int = 0, force: bool = False
    ) -> Compaction:
        """Like `compact`, but call no model and leave `state` unchanged."""
        return self._run(window, builder, None, reserve=reserve, force=force)[0]

    def recall(self, ref: str | int) -> str:
        """Return the original text of the hidden messages that `ref`, such as "4-7", selects."""
        return recall_messages(self.state.history, ref)

    def _run(
        self,
        window: Window,
        builder: WindowBuilder,
        summarizer: Summarizer | None,
        *,
        reserve: int,
        force: bool,
    ) -> tuple[Compaction, CompactorState]:
        history = self.state.resolve_history(window.messages)
        previous_state = self.state.rebase(history, builder)
        self._protected.update(history)
        context = CompactionContext(
            config=self.config,
            builder=builder,
            window=window,
            history=history,
            history_array=self._history_array,
            protected=self._protected,
            summarizer=summarizer,
            summary_cache=previous_state.summary_cache,
            reserved_tokens=reserve,
        )
        state, changes, compacted = run_step(context, previous_state, force=force)
        is_unchanged = state.sent_history == window.messages
        after = window if is_unchanged else replace_messages(window, state.sent_history)
        result = Compaction(after.call.body, window, after, changes, compacted, history=history)
        return result, state
