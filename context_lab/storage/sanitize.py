"""Remove credentials, and text that matches the `redact` patterns, from calls."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from context_lab.capture import CapturedCall
from context_lab.core import Call, Json, Labels
from context_lab.core.redaction.credentials import mask_credentials
from context_lab.core.redaction.text_mapper import TextMapper
from context_lab.storage.pseudonyms import pseudonymize_call

REDACTED = "[redacted]"
# The settings that hold free text. A replacement would make any other setting invalid.
_TEXT_SETTINGS = frozenset({"pinned", "expect", "saved_facts", "memory_file"})
_NUMERIC_EXTRAS = ("assumed", "reward")  # written by Context Lab, and read back as numbers
_URL_PATH = re.compile(r"(?s)(?<![:/])/.*")  # the host identifies the provider, so it stays


def create_redactor(patterns: Sequence[str]) -> Callable[[str], str] | None:
    """Return a function that replaces each match of `patterns`, or None if there are none."""
    compiled_patterns = [re.compile(pattern) for pattern in patterns]

    def redact(text: str) -> str:
        for pattern in compiled_patterns:
            text = pattern.sub(lambda match: match[0] and REDACTED, text)
        return text

    return redact if compiled_patterns else None


def _has_no_credentials(body: Json | None) -> bool:
    return body is None or mask_credentials(body) is body


class CallSanitizer:
    """Removes credentials from calls and applies `transform` to each of their texts.

    A message that several calls share is transformed only once.
    """

    def __init__(self, transform: Callable[[str], str] | None = None) -> None:
        self.transform = transform
        self._checked_tools: object = None
        self._mapper = TextMapper(transform) if transform else None

    def sanitize_exchange(self, exchange: CapturedCall) -> CapturedCall:
        """Return `exchange` sanitized. The response stays unparsed if nothing must be removed."""
        call = exchange.unparsed_call
        request = call.body
        # The response to a stored prompt may list tools that the request does not.
        if self.transform is None and "prompt" not in request:
            tools = request.get("tools")
            unchecked = {**request, "tools": None} if tools is self._checked_tools else request
            if _has_no_credentials(unchecked) and _has_no_credentials(call.labels.before_body):
                self._checked_tools = tools
                return exchange
        return CapturedCall(self.sanitize_call(exchange.call))

    def sanitize_call(self, call: Call) -> Call:
        """Return `call` sanitized, or `call` itself if nothing must be removed."""
        request = self._sanitize_body(call.body)
        response = call.response and self._sanitize_body(call.response)
        labels = call.labels
        if labels.before_body:
            labels = labels.replace(before=self._sanitize_body(labels.before_body))
        if self._mapper:
            labels = _map_labels(labels, self._mapper)
        if request is call.body and response is call.response and labels is call.labels:
            return call
        endpoint, transform = call.endpoint, self.transform
        if endpoint and transform:
            endpoint = _URL_PATH.sub(lambda path: transform(path[0]), endpoint)
        sanitized = call.replace(
            request=request, response=response, endpoint=endpoint, labels=labels
        )
        return pseudonymize_call(call, sanitized, transform) if transform else sanitized

    def sanitize_value(self, value: Any) -> Any:
        """Return the JSON value `value` with each of its texts transformed."""
        return self._mapper.map_value(value) if self._mapper else value

    def _sanitize_body(self, body: Json) -> Json:
        body = mask_credentials(body)
        return self._mapper.map_body(body) if self._mapper else body


def _map_labels(labels: Labels, mapper: TextMapper) -> Labels:
    """Transform the labels that hold free text. `pseudonymize_call` handles the identifiers."""
    changes = (
        replace(change, tool=mapper.map_value(change.tool), note=mapper.map_text(change.note))
        for change in labels.changes
    )
    settings = {
        name: mapper.map_user_data(value) if name in _TEXT_SETTINGS else value
        for name, value in labels.settings.items()
        if name != "redact"
    }
    extra = {
        mapper.map_text(key): value if key in _NUMERIC_EXTRAS else mapper.map_user_data(value)
        for key, value in labels.extra.items()
    }
    return labels.replace(
        source=mapper.map_value(labels.source),
        extra=extra,
        settings=settings,
        changes=tuple(changes),
    )
