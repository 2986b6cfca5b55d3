"""Trace ids, and the rule that a trace belongs to at most one user."""

from collections.abc import Callable, Iterable, Mapping

from context_lab.core import Call, Labels, hash_texts
from context_lab.providers.scope import Scope, get_scope

EXPERIMENT_SIDE_LABELS = ("why", "probe")  # side calls that are not part of a running conversation


def get_trace_id(call: Call) -> str:
    """Return the id of the trace that `call` begins. One user's calls under one label agree."""
    base_id, user = get_base_trace_id(call), get_user(call)
    return _get_user_trace_id(base_id, user) if user and _is_shared_id(call.labels) else base_id


def get_user(call: Call) -> str | None:
    """Return the end user that the labels or the request of `call` name, if any."""
    return _get_scope(call).user


def get_base_trace_id(call: Call) -> str:
    """Return the part of a trace id that does not depend on the user."""
    labels = call.labels
    if labels.side and labels.forked_from:  # an experiment is a side call of its source trace
        return labels.forked_from[0]
    process = "" if _is_logged(labels) else labels.kernel or labels.source or ""
    return hash_texts(process, get_label_digest(labels) or call.id)[:12]


def get_label_digest(labels: Labels) -> str:
    """Return a hash of the trace name or thread id, or "" if `labels` has neither."""
    thread = f"thread {labels.thread}" if labels.thread else ""
    label = thread if _is_logged(labels) or not labels.trace else f"trace {labels.trace}"
    if labels.side in EXPERIMENT_SIDE_LABELS and not label:
        label = labels.side
    return hash_texts(label, str(labels.forked_from))[:12] if label else ""


def is_grouped_by_labels(labels: Labels) -> bool:
    """Return whether the call's trace is decided without comparing messages."""
    return _is_logged(labels) or bool(labels.side and labels.forked_from)


def _is_logged(labels: Labels) -> bool:
    return bool(labels.source and labels.thread)


def _is_shared_id(labels: Labels) -> bool:
    """Return whether the base id comes from a label, which several users may have."""
    return bool(get_label_digest(labels)) and not (labels.side and labels.forked_from)


def _get_user_trace_id(base_id: str, user: str | None) -> str:
    return hash_texts(base_id, user or "")[:12]


def _get_scope(call: Call) -> Scope:
    return get_scope(call.api, call.body, call.labels)


class TraceIdAllocator:
    """Assigns trace ids to one batch of calls, never an id that belongs to another user."""

    def __init__(
        self,
        calls: Iterable[Call],
        supplied_ids: Mapping[str, str],
        reserved_ids: Mapping[str, str | None],
        read_users: Callable[[set[str]], Mapping[str, str | None]],
    ) -> None:
        """`supplied_ids` maps call ids to trace ids, and `reserved_ids` trace ids to users.

        `read_users` returns the user of each of the supplied trace ids that is stored.
        """
        requests = {
            (supplied_ids.get(call.id) or get_base_trace_id(call), get_user(call))
            for call in calls
            if call.id in supplied_ids or call.labels.side or get_label_digest(call.labels)
        }
        candidates = {base_id for base_id, _ in requests}
        candidates.update(_get_user_trace_id(*request) for request in requests)
        self.users = {**reserved_ids, **read_users(candidates)}

    def assign_id(self, call: Call, supplied_id: str | None = None) -> str:
        """Return `supplied_id` or the call's default id, or a variant for another user."""
        base_id, user = supplied_id or get_base_trace_id(call), get_user(call)
        user_trace_id = _get_user_trace_id(base_id, user)
        is_explicit = supplied_id or call.labels.forked_from
        if is_explicit and not user and (call.labels.side or _get_scope(call).chain_id):
            user = self.users.get(base_id)
        if base_id in self.users:
            result = base_id if self.users[base_id] == user else user_trace_id
        else:
            result = (
                user_trace_id if user_trace_id in self.users else supplied_id or get_trace_id(call)
            )
        self.users[result] = user
        return result
