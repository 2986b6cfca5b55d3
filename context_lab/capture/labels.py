"""Context-local labels for the calls made inside a `with` block."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from context_lab.capture.propagation import ContextPropagator
from context_lab.capture.request_parser import REQUEST_PARSER
from context_lab.core import Json, Labels, LinkedSequence

_EMPTY_LABELS = Labels()
_current_labels: ContextVar[Labels] = ContextVar("context_lab_labels", default=_EMPTY_LABELS)
_kernel_id = os.urandom(6).hex()
_before_snapshots: dict[object, Json] = {}  # the latest copy of `before`, by conversation
_last_merge: tuple[Labels, tuple[str | None, ...], Labels] = _EMPTY_LABELS, (), _EMPTY_LABELS
MAX_BEFORE_SNAPSHOTS = 16


@dataclass
class _Announcement:
    """Labels for the next request that sends `messages` on behalf of the same user."""

    messages: Any
    labels: dict[str, Any]
    label_user: str | None
    request_user: str | None


_current_announcement: ContextVar[_Announcement | None] = ContextVar(
    "context_lab_announced", default=None
)
PROPAGATOR = ContextPropagator(_current_labels, _current_announcement)


def get_kernel_id() -> str:
    """Return this process's random id. Unlike a PID, it is never reused."""
    return _kernel_id


def _regenerate_kernel_id() -> None:
    global _kernel_id
    _kernel_id = os.urandom(6).hex()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_regenerate_kernel_id)


def get_current_labels() -> Labels:
    return _current_labels.get()


@contextmanager
def use_labels(**labels: Any) -> Iterator[None]:
    """Set fields of `Labels` for the calls made inside the block; inherit the other fields."""
    with _current_labels.set(_current_labels.get().replace(**labels)):
        yield


@contextmanager
def trace(
    name: str | None = None, *, agent: str | None = None, user: str | None = None
) -> Iterator[None]:
    """Record the calls made inside as the trace `name`, made by `agent` for `user`."""
    arguments = {"trace": name, "agent": agent, "user": user}
    labels = {key: str(value) for key, value in arguments.items() if value is not None}
    announcement = _current_announcement.get()
    # A managed client reads the labels even when no lab is recording.
    with PROPAGATOR.keep_enabled(), use_labels(**labels), ExitStack() as stack:
        if announcement and announcement.label_user not in (None, _current_labels.get().user):
            # The announcement contains another user's history.
            stack.enter_context(_current_announcement.set(None))
        yield


def announce_request(request: Json, **labels: Any) -> None:
    """Attach `labels` to the next call in this context that sends the messages of `request`."""
    messages = _get_messages(request)
    messages = list(messages) if isinstance(messages, list | LinkedSequence) else messages
    _current_announcement.set(
        _Announcement(messages, labels, _current_labels.get().user, _get_request_user(request))
    )


def resolve_labels(request: Json) -> Labels:
    """Return the labels for `request`, which this context is about to send."""
    labels, announcement = _current_labels.get(), _current_announcement.get()
    if (
        announcement
        and announcement.labels
        and announcement.messages == _get_messages(request)
        and announcement.request_user in (None, _get_request_user(request))
    ):
        labels = labels.replace(**announcement.labels)
    thread, side = _get_langchain_labels()
    if labels.before_body:
        conversation = labels.trace, labels.thread, labels.agent
        labels = labels.replace(before=_snapshot_before(labels.before_body, conversation))
    return _merge_origin(labels, (thread, side, _kernel_id, _get_current_cell()))


def _merge_origin(labels: Labels, origin: tuple[str | None, ...]) -> Labels:
    """Add `origin` to `labels`. The last result is cached, as `replace` is slow."""
    global _last_merge
    last_labels, last_origin, merged = _last_merge
    if last_labels is not labels or last_origin != origin:
        thread, side, kernel, cell = origin
        thread, side, cell = labels.thread or thread, labels.side or side, labels.cell or cell
        merged = labels.replace(thread=thread, side=side, kernel=kernel, cell=cell)
        _last_merge = labels, origin, merged
    return merged


def clear_announcement(request: Json) -> None:
    """End the announcement of `request` after a success. It persists across failed attempts."""
    announcement = _current_announcement.get()
    if announcement and announcement.messages == _get_messages(request):
        announcement.messages, announcement.labels = None, {}


def _get_request_user(request: Json) -> str | None:
    from context_lab.providers.scope import get_request_user  # deferred for start-up time

    return get_request_user(request)


def _get_messages(request: Json) -> Any:
    return request.get("messages", request.get("input"))


def _snapshot_before(before: Json, conversation: object) -> Json:
    """Copy `before`, which the caller may mutate, sharing values with the previous copy."""
    previous = _before_snapshots.get(conversation, {})
    if len(_before_snapshots) >= MAX_BEFORE_SNAPSHOTS:
        _before_snapshots.clear()
    snapshot = _before_snapshots[conversation] = REQUEST_PARSER.copy_request(before, previous)
    return snapshot


def _get_langchain_labels() -> tuple[str | None, str | None]:
    """Return the thread id and side-call kind, which LangChain keeps in a context variable."""
    module = sys.modules.get("langchain_core.runnables.config")
    variable = getattr(module, "var_child_runnable_config", None)
    config = variable and variable.get()
    if not config:
        return None, None
    fields = {**(config.get("metadata") or {}), **(config.get("configurable") or {})}
    thread = fields.get("thread_id", fields.get("session_id"))
    side = "summary" if fields.get("lc_source") == "summarization" else None
    return None if thread is None else str(thread), side


def _get_current_cell() -> str | None:
    get_ipython = getattr(sys.modules.get("IPython"), "get_ipython", None)
    history = getattr(get_ipython and get_ipython(), "history_manager", None)
    return f"In[{len(history.input_hist_raw) - 1}]" if history else None
