"""Redact the identifiers of a call so that different values stay different."""

import json
import re
from collections.abc import Callable
from functools import lru_cache
from hashlib import scrypt
from itertools import product

from context_lab.core import Call, Json, Labels
from context_lab.core.json_codec import try_parse_json

Redact = Callable[[str], str]

PSEUDONYM_PREFIX = "[redacted]"
_PSEUDONYM = re.compile(r"(.*\[(?:redacted|masked)\].*)(#[0-9a-f]{16})", re.DOTALL)
_MAX_SCOPE_LENGTH = 3
_REQUEST_FIELDS = ("user", "safety_identifier", "conversation")


@lru_cache(maxsize=4096)
def get_pseudonym_suffix(value: str) -> str:
    """Return a hash of `value` that is the same in every lab and release.

    scrypt makes it expensive to enumerate a small value space, such as phone numbers.
    """
    data = value.encode("utf-8", "surrogatepass")
    return "#" + scrypt(data, salt=b"context-lab pseudonym", n=2048, r=8, p=1, dklen=8).hex()


def get_pseudonym(value: str) -> str:
    """Return the stored form of a redacted user. It does not depend on the patterns."""
    return value if is_pseudonym(value) else PSEUDONYM_PREFIX + get_pseudonym_suffix(value)


def is_pseudonym(value: str) -> bool:
    return bool(_PSEUDONYM.fullmatch(value))


def is_same_identifier(first: str | None, second: str | None) -> bool:
    """Return whether the two are equal, or one is the pseudonym of the other."""
    if first and second and (is_pseudonym(first) or is_pseudonym(second)):
        return get_pseudonym(first) == get_pseudonym(second)
    return first == second


def pseudonymize_scope(scope: str, redact: Redact) -> str:
    """Return a note's `scope` with a pseudonym for each identifier that `redact` changes."""
    identifiers = _parse_scope(scope)
    pseudonyms = [
        get_pseudonym(name) if name and _is_redacted(name, redact) else name for name in identifiers
    ]
    return scope if pseudonyms == identifiers else json.dumps(pseudonyms)


def list_scope_pseudonyms(scope: str) -> list[str]:
    """Return each form that `pseudonymize_scope` can give `scope`, under any patterns."""
    forms = [(name, get_pseudonym(name)) if name else (name,) for name in _parse_scope(scope)]
    return [json.dumps(identifiers) for identifiers in product(*forms)][1:]


def _parse_scope(scope: str) -> list[str | None]:
    """Return the agent, user and thread of a memory's or conversation's scope, else nothing."""
    identifiers = try_parse_json(scope) if isinstance(scope, str) else None
    if not isinstance(identifiers, list) or len(identifiers) > _MAX_SCOPE_LENGTH:
        return []
    return [None if name is None else str(name) for name in identifiers]


def pseudonymize_call(original: Call, redacted: Call, redact: Redact) -> Call:
    """Return `redacted` with a pseudonym for each identifier of `original` that matches."""
    labels = _pseudonymize_labels(original.labels, redacted.labels, redact)
    request = _pseudonymize_request(original.body, redacted.body, redact)
    return redacted.replace(request=request, labels=labels)


def _pseudonymize_labels(original: Labels, redacted: Labels, redact: Redact) -> Labels:
    before = redacted.before_body
    if original.before_body and before:
        before = _pseudonymize_request(original.before_body, before, redact)
    user, thread = original.user, original.thread
    if user and _is_redacted(user, redact):
        user = get_pseudonym(str(user))
    if thread and _is_redacted(thread, redact):
        # An Agent's thread is "id/date", and `forget` finds its saved conversation by the id.
        thread = "/".join(map(get_pseudonym, str(thread).split("/")))
    return redacted.replace(
        user=user,
        thread=thread,
        trace=_pseudonymize_name(original.trace, redact),
        agent=_pseudonymize_name(original.agent, redact),
        before=before,
    )


def _pseudonymize_name(name: str | None, redact: Redact) -> str | None:
    """Keep the unmatched part of `name` readable, and append the hash of the full name."""
    if not name or not _is_redacted(name, redact):
        return name
    if match := _PSEUDONYM.fullmatch(str(name)):
        return redact(match[1]) + match[2]
    return redact(str(name)) + get_pseudonym_suffix(str(name))


def _pseudonymize_request(original: Json, redacted: Json, redact: Redact) -> Json:
    request = redacted | _get_pseudonyms(original, _REQUEST_FIELDS, redact)
    metadata = original.get("metadata")
    if isinstance(metadata, dict) and (user := _get_pseudonyms(metadata, ("user_id",), redact)):
        request["metadata"] = redacted["metadata"] | user
    return request


def _get_pseudonyms(body: Json, field_names: tuple[str, ...], redact: Redact) -> Json:
    return {
        name: get_pseudonym(str(body[name]))
        for name in field_names
        if isinstance(body.get(name), str | int) and _is_redacted(body[name], redact)
    }


def _is_redacted(value: object, redact: Redact) -> bool:
    return redact(str(value)) != str(value)
