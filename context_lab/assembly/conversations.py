"""The per-conversation state of a `Compactor` or a managed client, in a bounded LRU cache."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from context_lab.assembly.pipeline import ContextPipeline, has_assembly_settings
from context_lab.capture import use_labels
from context_lab.capture.warnings import WarningEmitter
from context_lab.compaction import Compaction
from context_lab.compaction.context import Summarizer
from context_lab.config import Config
from context_lab.core import EMPTY_HISTORY, History, Json
from context_lab.matching.request_matcher import (
    CheckpointMatch,
    ConversationCheckpoint,
    find_best_match,
    strip_instructions,
)
from context_lab.providers.scope import Scope

if TYPE_CHECKING:
    from context_lab.storage import KeyValueStore

MAX_CONVERSATIONS = 256  # an evicted conversation is compacted from scratch if it continues
NO_OWNER_WARNING = (
    "This request has no user or thread, so its memory is limited to its own messages. "
    'To keep memory between conversations, make the call inside `with cl.trace(user="…")`.'
)


class ConversationKey(NamedTuple):
    """Requests with different keys never share a conversation."""

    scope: Scope
    agent: str | None
    api: str | None

    @property
    def has_owner(self) -> bool:
        """Whether a user or a thread identifies whose messages these are."""
        return bool(self.scope.user or self.scope.thread)


class RawMessageCache:
    """Lists the JSON of successive histories, visiting only the nodes that each one adds.

    A list is many times faster than a History to compare with the next request.
    """

    def __init__(self) -> None:
        self._history = EMPTY_HISTORY
        self._raw_messages: list[Json] = []

    def list_messages(self, history: History) -> list[Json]:
        """Return a new list of the messages of `history`, without the leading instructions."""
        shared_count = self._history.common_prefix(history)
        self._raw_messages[shared_count:] = [message.raw for message in history[shared_count:]]
        self._history = history
        return strip_instructions(self._raw_messages)


@dataclass(eq=False, repr=False)
class ConversationState:
    """The state that one conversation's requests share. Hold `lock` to use it."""

    key: ConversationKey
    pipeline: ContextPipeline
    request_cache: RawMessageCache = field(default_factory=RawMessageCache)
    result_cache: RawMessageCache = field(default_factory=RawMessageCache)
    lock: threading.RLock = field(default_factory=threading.RLock)
    # Processes the reply to the last request. The next request calls it if nothing has yet.
    reply_handler: Callable[[ContextPipeline], None] | None = None
    answered_input_index: int | None = None  # of the last input whose answer was recorded

    def process_reply(self) -> None:
        """Pass the reply to the last request to the pipeline, unless that has been done."""
        with self.lock, label_side_calls(self.key):
            if self.reply_handler:
                self.reply_handler(self.pipeline)


@dataclass(eq=False, repr=False)
class ConversationLease:
    """Exclusive use of a conversation for one request. Setting `result` commits the request."""

    conversation: ConversationState
    result: Compaction | None = None


class ConversationCache:
    """Finds the conversation that has a request's key and that it continues. Thread-safe.

    With `accepts_results`, a request may also continue the compacted result of the last one.
    """

    def __init__(
        self,
        config: Config,
        get_model_caller: Callable[[Any], Summarizer | None],
        summarizer: Summarizer | None,
        *,
        accepts_results: bool = False,
    ) -> None:
        self._config = config
        self._get_model_caller = get_model_caller
        self._summarizer = summarizer
        self._accepts_results = accepts_results
        self._has_memory = bool(
            config.personalization or config.long_term_memory or config.saved_facts
        )
        # The most recently used conversation is last.
        self._checkpoints: dict[ConversationState, ConversationCheckpoint] = {}
        self._unrecorded_notes: KeyValueStore | None = None
        self._warnings = WarningEmitter()
        self._lock = threading.RLock()

    def get_checkpoints(
        self, accept: Callable[[ConversationKey], bool]
    ) -> dict[ConversationState, ConversationCheckpoint]:
        """Return the conversations whose key passes `accept`, most recently used first."""
        with self._lock:
            return {
                conversation: checkpoint
                for conversation, checkpoint in reversed(self._checkpoints.items())
                if accept(conversation.key)
            }

    @contextmanager
    def lease_conversation(
        self, key: ConversationKey, messages: Sequence[Json]
    ) -> Iterator[ConversationLease]:
        """Lock the conversation that `messages` continue, or create one."""
        if self._has_memory and not key.has_owner:
            with self._lock:
                self._warnings.warn_once("no_owner", NO_OWNER_WARNING)
        messages = strip_instructions(messages)
        while True:
            checkpoints = self.get_checkpoints(key.__eq__)
            candidate, match = find_best_match(checkpoints, messages) or (None, None)
            if candidate is None or match is None or not self._may_continue(key, match):
                lease = ConversationLease(self._create_conversation(key))
                # A caller that rewrites its last message in every request produces overlaps.
                # A shorter `opening_length` makes its next request match as an edit.
                opening_length = match.shared_count + 1 if match else len(messages)
                yield lease
                self._commit(lease, 0, min(opening_length, len(messages)))
                return
            checkpoint = checkpoints[candidate]
            with candidate.lock:
                if self._checkpoints.get(candidate) is not checkpoint:
                    continue  # a concurrent request has advanced or evicted the candidate
                lease, previous_length = ConversationLease(candidate), len(checkpoint.messages)
                if match.kind == "repeat":
                    previous_length = checkpoint.previous_length
                    if not previous_length:  # a retry, or another conversation's first request
                        lease = ConversationLease(self._create_conversation(key))
                        lease.conversation.pipeline.copy_compaction_state(candidate.pipeline)
                yield lease
                self._commit(lease, previous_length, checkpoint.opening_length)
                return

    def _may_continue(self, key: ConversationKey, match: CheckpointMatch) -> bool:
        """Return whether a request may reuse the conversation of `match`.

        Without an owner, an edited history may be another user's, so it must not inherit memory of
        the messages that it lacks.
        """
        if match.kind != "edit":
            return match.kind != "overlap"
        if key.has_owner or not self._has_memory:
            return True
        # Personalization reads a request's last message; the observer does not.
        return match.removed_count == 1 and not self._config.personalization

    def _commit(self, lease: ConversationLease, previous_length: int, opening_length: int) -> None:
        """Store the request of `lease` as the checkpoint that later requests are matched to."""
        conversation, result = lease.conversation, lease.result
        if result is None:
            return
        messages = conversation.request_cache.list_messages(result.before.messages)
        result_messages: list[Json] = []
        if self._accepts_results and result.after is not result.before:
            result_messages = conversation.result_cache.list_messages(result.after.messages)
            # A result that only drops messages can equal another user's complete history.
            if not conversation.key.has_owner and _is_subset(result_messages, messages):
                result_messages = []
        checkpoint = ConversationCheckpoint(
            messages, result_messages, previous_length, opening_length
        )
        with self._lock:
            self._checkpoints.pop(conversation, None)
            self._checkpoints[conversation] = checkpoint
            if len(self._checkpoints) > MAX_CONVERSATIONS:
                del self._checkpoints[next(iter(self._checkpoints))]

    def _create_conversation(self, key: ConversationKey) -> ConversationState:
        """Without an owner, the pipeline's memory is private and is freed on eviction."""
        pipeline = ContextPipeline(
            self._config,
            name=key.agent if key.has_owner else None,
            user=key.scope.user,
            thread=key.scope.thread,
            notes=self._get_notes() if key.has_owner else None,
            api=key.api,
            call_model=self._get_model_caller(key.api),
            summarizer=self._summarizer,
        )
        return ConversationState(key, pipeline)

    def _get_notes(self) -> KeyValueStore | None:
        """Return the recording lab's store, or else an in-memory one if a memory setting is on."""
        if not has_assembly_settings(self._config):
            return None
        from context_lab.storage import KeyValueStore
        from context_lab.storage.registry import REGISTRY

        if lab := REGISTRY.get_active_lab():
            return lab.notes
        with self._lock:
            if self._has_memory and self._unrecorded_notes is None:
                self._unrecorded_notes = KeyValueStore.create_in_memory()
            return self._unrecorded_notes


def label_side_calls(key: ConversationKey) -> AbstractContextManager[None]:
    """Record side calls under the conversation's user, which may come from the request alone."""
    return use_labels(user=key.scope.user)


def _is_subset(result_messages: list[Json], messages: list[Json]) -> bool:
    """Return whether each of `result_messages` is one of `messages`, by identity."""
    return set(map(id, result_messages)) <= set(map(id, messages))
