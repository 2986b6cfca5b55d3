"""The identifiers that keep the traces, memory and compaction state of calls separate."""

from dataclasses import dataclass

from context_lab.core import Json, Labels
from context_lab.providers.apis import APIS


@dataclass(frozen=True, slots=True)
class Scope:
    """Calls with different values of `user`, `trace` or `thread` never share state.

    `chain_id` is the provider's id for history that it stores and the request omits.
    """

    user: str | None = None
    trace: str | None = None
    thread: str | None = None
    chain_id: str | None = None


def get_scope(api: str, request: Json, labels: Labels) -> Scope:
    """Return the scope of a call. The user in `labels` takes precedence over the request's."""
    user = get_request_user(request) if labels.user in (None, "") else str(labels.user)
    return Scope(user, labels.trace, labels.thread, APIS[api].get_chain_id(request))


def get_request_user(request: Json) -> str | None:
    """Return the end user that `user`, `safety_identifier` or `metadata.user_id` names."""
    metadata = request.get("metadata")
    metadata_user = metadata.get("user_id") if isinstance(metadata, dict) else None
    user = request.get("user") or request.get("safety_identifier") or metadata_user
    return str(user) if user else None
