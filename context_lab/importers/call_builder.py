"""Builds calls from logged requests, sharing the messages that earlier requests contain."""

from collections import OrderedDict, deque
from collections.abc import Sequence
from operator import eq
from typing import Any, NamedTuple

from context_lab.core import Call, Json, Labels, LinkedSequence, Outcome, hash_texts
from context_lab.importers.context import ImportContext
from context_lab.importers.normalize.request_fields import get_request_fields
from context_lab.importers.normalize.values import hash_json
from context_lab.importers.validation import (
    filter_valid_messages,
    validate_request_fields,
    validate_response,
)
from context_lab.providers.api import Api

MAX_RECENT_REQUESTS = 8  # this many interleaved conversations still share their messages
MAX_RECENT_MESSAGES = 8192  # the size of the LRU cache in `_intern_message`


class SharedMessages(NamedTuple):
    """The valid messages of a request. `prefix_hashes[n]` is the hash of the first n of them."""

    api: Api
    messages: LinkedSequence[Json]
    prefix_hashes: LinkedSequence[str]


class CallBuilder:
    """Validates and hashes only new messages, and shares the others between calls."""

    def __init__(self, context: ImportContext):
        self.context = context
        self._recent_requests: deque[SharedMessages] = deque(maxlen=MAX_RECENT_REQUESTS)
        self._recent_messages: OrderedDict[str, Json] = OrderedDict()

    def build_call(
        self,
        api: Api,
        request: Json,
        response: Json | None,
        labels: Labels | None = None,
        *,
        shared: SharedMessages | None = None,
        is_complete: bool = True,
        **call_fields: Any,
    ) -> Call:
        """Return the call for `request` and `response`, without their malformed parts.

        `shared` replaces the messages of `request`. `call_fields` are other fields of `Call`;
        the default `id` is a hash of the content.
        """
        fields = validate_request_fields(self.context, api, get_request_fields(request))
        shared = shared or self.share_messages(api, api.get_messages(request))
        if response is not None:
            response = validate_response(self.context, api, response)
        if "id" not in call_fields:
            response_hash = hash_json(response, call_fields.get("time"))
            content_hash = hash_texts(fields.hash, shared.prefix_hashes[-1], response_hash)
            occurrence = self.context.count_occurrence(content_hash)
            call_fields["id"] = hash_texts(content_hash, str(occurrence))
        outcome = _get_outcome(response, call_fields.get("http_status"))
        labels = labels or Labels()
        return Call(
            api.name,
            api.replace_messages(fields.valid, shared.messages),
            response,
            outcome=outcome if is_complete else "incomplete",
            labels=labels.replace(source=labels.source or self.context.source),
            **call_fields,
        )

    def build_response_only_call(
        self, api: Api, response: Json, trace_name: str | None = None
    ) -> Call:
        """Return the call for a `response` that was logged without its request."""
        request = api.replace_messages({"model": response.get("model")}, [])
        labels = Labels(trace=trace_name, thread=hash_json(response), partial=True)
        return self.build_call(api, request, response, labels)

    def share_messages(self, api: Api, messages: Sequence[Json]) -> SharedMessages:
        """Return the valid `messages`, sharing their longest prefix with a recent request."""
        prefix = SharedMessages(api, LinkedSequence(), LinkedSequence[str]().append(""))
        for index, recent in enumerate(self._recent_requests):
            length = recent.messages.common_prefix(messages, eq) if recent.api is api else 0
            if length > len(prefix.messages):
                hashes = recent.prefix_hashes[: length + 1]
                prefix = SharedMessages(api, recent.messages[:length], hashes)
                if length == len(recent.messages):  # `messages` supersedes it
                    del self._recent_requests[index]
                    break
        shared = self.append_messages(prefix, messages[len(prefix.messages) :])
        self._recent_requests.appendleft(shared)
        return shared

    def append_messages(self, prefix: SharedMessages, added: Sequence[Json]) -> SharedMessages:
        """Return `prefix` followed by the valid messages in `added`."""
        api, messages, hashes = prefix
        for message in filter_valid_messages(self.context, api, added):
            message_hash = hash_json(message)
            messages = messages.append(self._intern_message(message_hash, message))
            hashes = hashes.append(hash_texts(hashes[-1], message_hash))
        return SharedMessages(api, messages, hashes)

    def _intern_message(self, message_hash: str, message: Json) -> Json:
        """Return an equal recent message if there is one, so that it is parsed only once.

        After a changed system message or a dropped turn, a request shares no prefix with others.
        """
        message = self._recent_messages.setdefault(message_hash, message)
        self._recent_messages.move_to_end(message_hash)
        if len(self._recent_messages) > MAX_RECENT_MESSAGES:
            self._recent_messages.popitem(last=False)
        return message


def _get_outcome(response: Json | None, http_status: int | None) -> Outcome:
    if (http_status or 0) >= 400 or (response and response.get("error")):
        return "error"
    return "unanswered" if response is None else "ok"
