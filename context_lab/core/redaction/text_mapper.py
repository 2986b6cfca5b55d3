"""Apply a function to every text of a request or response, and preserve its structure."""

import json
import re
from collections.abc import Callable
from typing import Any

from context_lab.core.block import Json
from context_lab.core.json_codec import try_parse_json_container
from context_lab.core.linked_sequence import LinkedSequence
from context_lab.core.redaction.documents import parse_base64_document

MAX_CACHED_ITEMS = 20_000
MAX_CACHED_SEQUENCES = 16
# Opaque values that a provider verifies.
OPAQUE_FIELDS = frozenset({"signature", "encrypted_content"})
# A pattern such as \d+ must not change these strings, or the request would no longer parse.
_STRUCTURAL_FIELDS = OPAQUE_FIELDS | {
    "call_id",
    "finish_reason",
    "id",
    "media_type",
    "model",
    "object",
    "previous_response_id",
    "role",
    "status",
    "stop_reason",
    "tool_call_id",
    "tool_use_id",
    "type",
}
# Fields with arbitrary JSON, in which keys, numbers and structural names are user data too.
_USER_DATA_FIELDS = frozenset(
    {
        "arguments",
        "const",
        "default",
        "examples",
        "input",
        "input_examples",
        "metadata",
        "variables",
    }
)
_JSON_SCALAR = re.compile(r'"(?:[^"\\]++|\\.)*+"|-?\d[\d.eE+-]*')


class TextMapper:
    """Applies `transform` to texts, and only once to a list item that several requests share."""

    def __init__(self, transform: Callable[[str], str]) -> None:
        self._transform = transform
        self._items: dict[int, tuple[Any, Any]] = {}  # retaining the item keeps its id unique
        # Recent message lists and their transformed copies, newest first.
        self._sequences: list[tuple[LinkedSequence[Any], LinkedSequence[Any]]] = []

    def map_body(self, body: Json) -> Json:
        """Return a transformed copy of a request or response.

        The copies of message lists that share `LinkedSequence` nodes share their nodes too.
        """
        if len(self._items) > MAX_CACHED_ITEMS:
            self._items.clear()
        return {name: self._map_body_field(value, name, body) for name, value in body.items()}

    def map_value(self, value: Any) -> Any:
        """Return a transformed copy of a message, or of any other part of a body."""
        return self._map_field(value, "", {})

    def map_user_data(self, value: Any) -> Any:
        """Return a copy of arbitrary JSON with its keys, strings and numbers transformed."""
        if isinstance(value, dict):
            return {
                self._transform(str(key)): self.map_user_data(item) for key, item in value.items()
            }
        if isinstance(value, list | tuple | LinkedSequence):
            return [self.map_user_data(item) for item in value]
        if value is None or isinstance(value, bool):
            return value
        mapped = self._map_string(str(value), "", {})
        return value if mapped == str(value) else mapped

    def map_text(self, text: str) -> str:
        """Transform `text`. JSON stays valid, and its escape sequences hide no match."""
        mapped = self._transform(text)
        if (mapped == text and "\\" not in text) or not _is_json_container(text):
            return mapped
        if not _is_json_container(mapped):
            return _JSON_SCALAR.sub(self._map_json_scalar, text)
        return _JSON_SCALAR.sub(
            lambda scalar: self._map_json_scalar(scalar) if "\\" in scalar[0] else scalar[0], mapped
        )

    def _map_json_scalar(self, scalar: re.Match[str]) -> str:
        text = json.loads(scalar[0], strict=False) if scalar[0][0] == '"' else scalar[0]
        mapped = self.map_text(text)
        return scalar[0] if mapped == text else json.dumps(mapped, ensure_ascii=False)

    def _map_body_field(self, value: Any, name: str, body: Json) -> Any:
        if isinstance(value, list | tuple):
            return list(map(self._map_shared_item, value))
        if isinstance(value, LinkedSequence):
            return self._map_sequence(value)
        return self._map_field(value, name, body)

    def _map_sequence(self, sequence: LinkedSequence[Any]) -> LinkedSequence[Any]:
        """Transform only the items after the longest prefix that a recent sequence shares."""
        mapped: LinkedSequence[Any] = LinkedSequence()
        superseded = None
        entries = self._sequences  # replaced and never mutated, as threads share a mapper
        for recent, recent_mapped in entries:
            length = recent.common_prefix(sequence)
            if length > len(mapped):
                mapped = recent_mapped[:length]
                if length == len(recent):
                    superseded = recent
                    break
        mapped = mapped.extend(map(self._map_shared_item, sequence[len(mapped) :]))
        others = [entry for entry in entries if entry[0] is not superseded]
        self._sequences = [(sequence, mapped), *others[: MAX_CACHED_SEQUENCES - 1]]
        return mapped

    def _map_shared_item(self, item: Any) -> Any:
        if id(item) not in self._items:
            self._items[id(item)] = item, self.map_value(item)
        return self._items[id(item)][1]

    def _map_field(self, value: Any, name: str, parent: Json) -> Any:
        if isinstance(value, str):
            return value if name in _STRUCTURAL_FIELDS else self._map_string(value, name, parent)
        if name in _USER_DATA_FIELDS:
            return self.map_user_data(value)
        if isinstance(value, list | tuple | LinkedSequence):
            return [self.map_value(item) for item in value]
        if not isinstance(value, dict):
            return value
        if name == "properties":  # the keys are a JSON schema's parameter names
            return {self._transform(key): self.map_value(item) for key, item in value.items()}
        return {key: self._map_field(item, key, value) for key, item in value.items()}

    def _map_string(self, value: str, name: str, parent: Json) -> str:
        document = parse_base64_document(value, name, parent)
        if document is None:
            return self.map_text(value)
        if document.text is None:
            return value
        mapped = self.map_text(document.text)
        return value if mapped == document.text else document.encode_text(mapped)


def _is_json_container(text: str) -> bool:
    return try_parse_json_container(text, strict=False) is not None
