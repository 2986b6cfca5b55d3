"""An SDK client that assembles and compacts each request before it sends it."""

import asyncio
import inspect
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from copy import copy
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from context_lab.assembly.conversations import (
    ConversationCache,
    ConversationKey,
    ConversationState,
    label_side_calls,
)
from context_lab.assembly.pipeline import ContextPipeline, has_assembly_settings
from context_lab.capture import collect_calls, get_current_labels, use_labels
from context_lab.capture.labels import resolve_labels
from context_lab.compaction import Compaction
from context_lab.compaction.context import Summarizer
from context_lab.config import Config
from context_lab.config.model import ConfigLike
from context_lab.core import Call, Json
from context_lab.errors import BadInput
from context_lab.providers import APIS
from context_lab.providers.routing import is_model_request, match_api_path
from context_lab.providers.scope import get_scope
from context_lab.storage.background_writes import track_job, track_side_call

SIDE_CALL_TIMEOUT_SECONDS = 600  # for a side call on another thread's event loop
MAX_WORKERS = 32  # per event loop

_executors: WeakKeyDictionary[asyncio.AbstractEventLoop, ThreadPoolExecutor] = WeakKeyDictionary()


def managed[Client](
    client: Client, config: ConfigLike = None, summarizer: Summarizer | None = None, **settings: Any
) -> Client:
    """Return a copy of an `openai` or `anthropic` client that applies the settings to every call.

    `client` is not modified. The two share their connections.
    """
    if not all(hasattr(type(client), name) for name in ("request", "copy", "with_options")):
        raise BadInput(
            f"managed takes an openai or anthropic client, not a {type(client).__name__}: "
            "wrap the client, and pass the result to your framework."
        )
    interceptor = _ClientInterceptor(client, Config.from_source(config, **settings), summarizer)
    wrapped: Client = interceptor.copy_client(client)
    return wrapped


class _ManagedCall:
    """A compacted request, and the attempts to send it whose replies are not yet processed."""

    def __init__(self, result: Compaction, labels: dict[str, Any]) -> None:
        self.result = result
        correction = {"hidden": result.before.hidden_tokens, "ratio": result.before.ratio}
        self.labels = {**labels, "extra": {"assumed": correction}}
        self.calls: list[Call] = []  # a streamed call is appended when its stream ends

    def record_calls(self, pipeline: ContextPipeline) -> None:
        """Pass each successful call to `pipeline`, once."""
        while self.calls:
            if (call := self.calls.pop(0)).outcome == "ok":
                pipeline.record_call(call, self.result.after)


class _ClientInterceptor:
    """Wraps `request`, the one method through which every call of either SDK goes."""

    def __init__(self, client: Any, config: Config, summarizer: Summarizer | None) -> None:
        self._plain_client = type(client).copy(client)
        self._conversations = ConversationCache(
            config, lambda api: partial(self._send_side_call, api), summarizer
        )
        self._loop: asyncio.AbstractEventLoop | None = None
        self._has_assembly = has_assembly_settings(config)
        self._may_block = bool(self._has_assembly or summarizer or config.llm_summarize)

    def copy_client(self, client: Any, *arguments: Any, **options: Any) -> Any:
        wrapped = type(client).copy(client, *arguments, **options)
        send = self._send_async if inspect.iscoroutinefunction(wrapped.request) else self._send
        wrapped.request = partial(send, wrapped.request)
        wrapped.copy = wrapped.with_options = partial(self.copy_client, wrapped)
        return wrapped

    def _send(self, send: Any, cast_to: Any, options: Any, *args: Any, **kwargs: Any) -> Any:
        if not (api := _get_model_api(options)):
            return send(cast_to, options, *args, **kwargs)
        with self._track_call(options, *self._prepare_call(api, options)) as compacted_options:
            return send(cast_to, compacted_options, *args, **kwargs)

    async def _send_async(
        self, send: Any, cast_to: Any, options: Any, *args: Any, **kwargs: Any
    ) -> Any:
        if not (api := _get_model_api(options)):
            return await send(cast_to, options, *args, **kwargs)
        if self._may_block:
            self._loop = asyncio.get_running_loop()
            prepared = await asyncio.wrap_future(
                _get_executor().submit(copy_context().run, self._prepare_call, api, options)
            )
        else:
            prepared = self._prepare_call(api, options)
        with self._track_call(options, *prepared) as compacted_options:
            return await send(cast_to, compacted_options, *args, **kwargs)

    def _prepare_call(self, api: str, options: Any) -> tuple[ConversationState, _ManagedCall]:
        request, labels = options.json_data, resolve_labels({})
        scope = get_scope(api, {**request, **(options.extra_json or {})}, labels)
        key = ConversationKey(scope, labels.agent, api)
        with (
            self._conversations.lease_conversation(key, APIS[api].get_messages(request)) as lease,
            label_side_calls(key),
        ):
            conversation = lease.conversation
            conversation.process_reply()
            lease.result = result = conversation.pipeline(request)
            pending = _ManagedCall(result, conversation.pipeline.get_labels(result))
            conversation.reply_handler = pending.record_calls
        return conversation, pending

    @contextmanager
    def _track_call(
        self, options: Any, conversation: ConversationState, pending: _ManagedCall
    ) -> Iterator[Any]:
        """Yield `options` with the compacted request, and collect the reply if it is needed."""
        options = copy(options)
        options.json_data = pending.result.request
        if pending.result.after.has_exact_tokenizer and not self._has_assembly:
            with use_labels(**pending.labels):
                yield options
            return
        # Copied before the labels are set, so that side calls do not inherit them.
        context, has_returned = copy_context(), False

        def on_stream_end(call: Call) -> None:
            if has_returned and call.outcome == "ok":
                context.copy().run(self._start_memory_update, conversation)

        with use_labels(**pending.labels), collect_calls(on_stream_end) as pending.calls:
            yield options
        has_returned = True
        self._start_memory_update(conversation)

    def _start_memory_update(self, conversation: ConversationState) -> None:
        if self._has_assembly and self._loop is None:
            conversation.process_reply()
        elif self._has_assembly:
            _schedule_reply_processing(conversation)

    def _send_side_call(self, api_name: str, request: Json) -> str:
        api, client = APIS[api_name], self._plain_client
        if self._loop is None:
            return api.get_sdk_response_text(api.send_chat_request(client, request))

        async def send() -> str:
            return api.get_sdk_response_text(await api.send_chat_request(client, request))

        future = asyncio.run_coroutine_threadsafe(send(), self._loop)
        with track_side_call(self._loop):
            return future.result(SIDE_CALL_TIMEOUT_SECONDS)


def _get_executor() -> ThreadPoolExecutor:
    """Return the running loop's executor for work that blocks on a side call.

    The loop's default executor would deadlock: a side call needs it to resolve a host name.
    """
    loop = asyncio.get_running_loop()
    if loop not in _executors:
        _executors[loop] = ThreadPoolExecutor(MAX_WORKERS, "context-lab-managed")
    return _executors[loop]


def _get_model_api(options: Any) -> str | None:
    """Return the API of a model request, or None for a side call or any other request."""
    api = match_api_path(options.url.partition("?")[0]) if options.method == "post" else None
    if api and is_model_request(api, options.json_data) and not get_current_labels().side:
        return api
    return None


def _schedule_reply_processing(conversation: ConversationState) -> None:
    """Use the default executor, which `asyncio.run` waits for, so that exiting loses no memory."""
    job: Future[None] = Future()

    def process_reply() -> None:
        try:
            conversation.process_reply()
        finally:
            job.set_result(None)

    asyncio.get_running_loop().run_in_executor(None, copy_context().run, process_reply)
    track_job(job)
