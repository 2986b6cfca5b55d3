"""The public `Compactor` and `compact`, which apply explicit assembly settings and then compact."""

import weakref
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from dataclasses import replace
from types import MappingProxyType
from typing import Any

from context_lab.assembly.conversations import (
    ConversationCache,
    ConversationKey,
    ConversationLease,
    ConversationState,
    label_side_calls,
)
from context_lab.assembly.pipeline import ContextPipeline, has_assembly_settings
from context_lab.capture.labels import PROPAGATOR, announce_request, resolve_labels
from context_lab.compaction import Compaction
from context_lab.compaction.context import Summarizer
from context_lab.config import Config
from context_lab.config.model import ConfigLike
from context_lab.core import Json, Window
from context_lab.errors import NotFound
from context_lab.matching.request_matcher import count_shared_messages
from context_lab.providers.detection import (
    DEFAULT_API_NAME,
    detect_api,
    get_api,
    validate_request_type,
)
from context_lab.providers.scope import get_scope

MAX_RECALL_TARGETS = 16  # per thread or asyncio task

# The last conversation of this thread or task, by a Compactor's identity and the caller's labels.
_recall_targets: ContextVar[Mapping[object, weakref.ref[ConversationState]]] = ContextVar(
    "context_lab_recall_targets", default=MappingProxyType({})
)
PROPAGATOR.add_variable(_recall_targets)


class Compactor:
    """Fits each growing history to its budget.

    Between two compactions, each result extends the previous one, so the prompt cache stays valid.

    Pass the full history each time, or the last result with the new messages appended. An instance
    may be shared between conversations, users, threads and asyncio tasks. `summarizer` returns the
    text that answers a Chat Completions request. Assembly and memory settings, such as
    `history_limit`, apply only if they are set explicitly.
    """

    def __init__(
        self,
        config: ConfigLike = None,
        summarizer: Summarizer | None = None,
        api: str | None = None,
        **settings: Any,
    ) -> None:
        self._summarizer, self._api = summarizer, api
        self.configure(Config.from_source(config, **settings))

    def __repr__(self) -> str:
        return f"<Compactor {self.config!r}>"

    def configure(self, config: Config) -> None:
        """Use `config` from now on. Every conversation is compacted from scratch."""
        self.config, self._identity = config, object()
        summarizer = self._summarizer
        self._conversations = ConversationCache(
            config, lambda api: summarizer, summarizer, accepts_results=True
        )
        if config.strategy == "non_destructive":
            # Otherwise a reused pool worker retains the recall target of another user's task.
            PROPAGATOR.enable()
            weakref.finalize(self._conversations, PROPAGATOR.disable)

    def __call__(
        self,
        request: Json | Window,
        hidden: int = 0,
        ratio: float = 1.0,
        *,
        reserve: int = 0,
        force: bool = False,
    ) -> Compaction:
        """Compact `request` if it reaches the trigger or `force` is set.

        `hidden` is the number of billed tokens that are not in the request, `ratio` is billed
        tokens per counted token, and `reserve` is the number of tokens to leave free for messages
        that the caller will add. Passing a Window avoids parsing the request again.
        """
        with self._lease_conversation(request) as lease:
            conversation = lease.conversation
            self._set_recall_target(conversation)
            with label_side_calls(conversation.key):
                if has_assembly_settings(self.config):
                    _report_previous_answer(conversation, request)
                lease.result = conversation.pipeline(
                    request, hidden=hidden, ratio=ratio, reserve=reserve, force=force
                )
                return _prepare_result(conversation.pipeline, request, lease.result)

    def preview(
        self,
        request: Json | Window,
        hidden: int = 0,
        ratio: float = 1.0,
        *,
        reserve: int = 0,
        force: bool = False,
    ) -> Compaction:
        """Like calling this object, but call no model and change no state."""
        with self._lease_conversation(request) as lease:
            result = lease.conversation.pipeline(
                request, hidden=hidden, ratio=ratio, reserve=reserve, force=force, preview=True
            )
        return replace(result, body=result.after.request) if isinstance(request, Window) else result

    def recall(self, ref: str | int) -> str:
        """Return the original text of the hidden messages that `ref`, such as "4-7", selects.

        It reads the conversation that this thread or task last compacted under the current labels.
        """
        label_key = self._get_label_key()
        target = _recall_targets.get().get((self._identity, label_key))
        conversation = target() if target else self._find_recall_target(label_key)
        if conversation is None:
            raise NotFound(
                f"No hidden message has the ref {ref!r}: this Compactor cannot identify the "
                "caller's conversation. Call `recall` on the Compaction that contains the stub."
            )
        with conversation.lock:
            return conversation.pipeline.recall(str(ref))

    def _lease_conversation(
        self, request: Json | Window
    ) -> AbstractContextManager[ConversationLease]:
        labels = resolve_labels({})
        messages: Sequence[Json]
        if isinstance(request, Window):
            labels = replace(labels, user=request.labels.user or labels.user)
            # A window already contains the messages that its chain id refers to.
            scope = replace(get_scope(request.api, request.call.body, labels), chain_id=None)
            messages = [message.raw for message in request.messages]
        else:
            validate_request_type(request)
            api = get_api(self._api or detect_api(request))
            scope = get_scope(api.name, request, labels)
            messages = api.get_messages(request)
        key = ConversationKey(scope, labels.agent, self._api)
        return self._conversations.lease_conversation(key, messages)

    def _get_label_key(self) -> ConversationKey:
        labels = resolve_labels({})
        return ConversationKey(get_scope(DEFAULT_API_NAME, {}, labels), labels.agent, self._api)

    def _set_recall_target(self, conversation: ConversationState) -> None:
        targets, key = dict(_recall_targets.get()), (self._identity, self._get_label_key())
        targets.pop(key, None)
        targets[key] = weakref.ref(conversation)
        _recall_targets.set(dict(list(targets.items())[-MAX_RECALL_TARGETS:]))

    def _find_recall_target(self, label_key: ConversationKey) -> ConversationState | None:
        """Return the latest conversation with these labels, unless it may be another user's."""
        checkpoints = self._conversations.get_checkpoints(
            label_key.__eq__ if label_key.has_owner else lambda key: True
        )
        if not checkpoints:
            return None
        latest, latest_checkpoint = next(iter(checkpoints.items()))
        is_unambiguous = label_key.has_owner or all(
            conversation.key == latest.key
            and count_shared_messages(checkpoint.messages, latest_checkpoint.messages)
            == len(checkpoint.messages)
            for conversation, checkpoint in checkpoints.items()
        )
        return latest if is_unambiguous else None


def _report_previous_answer(conversation: ConversationState, request: Json | Window) -> None:
    """Pass the last answer in `request` to the memory, since a Compactor receives no replies."""
    window = conversation.pipeline.parse_request(request)
    index = window.input_index
    if not index or index == conversation.answered_input_index:
        return
    if (answer := window.messages[index - 1]).role == "assistant":
        conversation.answered_input_index = index
        conversation.pipeline.record_answer([answer.raw])


def _prepare_result(
    pipeline: ContextPipeline, request: Json | Window, result: Compaction
) -> Compaction:
    """Register the labels of the call that will send `result`, or copy a Window's request."""
    if isinstance(request, Window):
        # A window's messages are shared, so the caller gets a copy that it may modify.
        return replace(result, body=result.after.request)
    announce_request(result.request, **pipeline.get_labels(result))
    return result


def compact(
    request: Json | Window,
    config: ConfigLike = None,
    api: str | None = None,
    summarizer: Summarizer | None = None,
    **settings: Any,
) -> Compaction:
    """Fit one request to its budget. Raises `WontFit` if its protected content exceeds it."""
    pipeline = ContextPipeline(
        Config.from_source(config, **settings),
        api=api,
        call_model=summarizer,
        summarizer=summarizer,
    )
    return _prepare_result(pipeline, request, pipeline(request, hidden=0))
