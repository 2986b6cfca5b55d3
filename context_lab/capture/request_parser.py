"""Parses request bodies incrementally, in time proportional to their new content.

A previously seen message is recognised by its JSON text and returned as the same object. Consumers
rely on that identity to skip it, so returned values must not be mutated.
"""

import json
from typing import Any, NamedTuple

from context_lab.core import Json, LinkedSequence
from context_lab.core.json_codec import dump_compact_json, parse_json_at

MAX_CACHED_CHARACTERS = 4_000_000  # or three times the largest request, if that is more
MAX_RECENT_BODIES = 4  # requests that the next may extend
_MESSAGE_LIST_KEYS = ("messages", "input")
_ENTRY_OVERHEAD = 400  # the memory overhead of a cache entry, in characters


class _CachedValue:
    """A JSON value, its text, and the value that followed it in the last request."""

    __slots__ = ("next", "text", "value")

    def __init__(self, text: str, value: Any) -> None:
        self.text, self.value = text, value
        self.next: _CachedValue | None = None


class _SplitBody(NamedTuple):
    """A request body, split at the end of its message list, where the next request appends."""

    value: Json
    key: str
    prefix: memoryview
    suffix: bytes
    last_message: _CachedValue


class RequestParser:
    """A caching JSON parser. Thread-safe: a race only mispredicts, and predictions are checked."""

    def __init__(self) -> None:
        self._by_text: dict[str, _CachedValue] = {}
        self._by_identity: dict[int, _CachedValue] = {}
        self._cached_characters = 0
        self._sentinel = _CachedValue("", None)
        self._recent_bodies: list[_SplitBody] = []

    def parse_body(self, body: bytes) -> Any:
        """Return the same value as `json.loads(body)`."""
        if self._cached_characters > max(MAX_CACHED_CHARACTERS, 3 * len(body)):
            self.clear_cache()
        try:
            return self._parse_extension(body) or self._parse_object(body)
        except ValueError, IndexError:  # not one line of UTF-8, as the SDKs write it
            return json.loads(body)

    def clear_cache(self) -> None:
        entries, self._by_text = self._by_text, {}
        self._by_identity = {}
        self._cached_characters = 0
        self._sentinel = _CachedValue("", None)
        self._recent_bodies = []
        for entry in list(entries.values()):
            entry.next = None  # break reference cycles

    def serialize_value(self, value: Any) -> str:
        """Return `value` as one line of JSON, reusing its text if this parser produced it."""
        entry = self._by_identity.get(id(value))
        return entry.text if entry and "\n" not in entry.text else dump_compact_json(value)

    def copy_request(self, request: Json, previous_copy: Json) -> Json:
        """Return a snapshot of the mutable `request` that shares values with `previous_copy`.

        A `LinkedSequence` of messages is immutable, so it is not copied.
        """
        return {
            name: self._copy_field(value, previous_copy.get(name))
            for name, value in request.items()
        }

    def _copy_field(self, value: Any, previous_copy: Any) -> Any:
        if isinstance(value, LinkedSequence):
            return value
        if not isinstance(value, list | tuple):
            return previous_copy if value == previous_copy else self._intern_value(value)
        previous_items = previous_copy if isinstance(previous_copy, list) else []
        if value[: len(previous_items)] == previous_items:
            return [*previous_items, *map(self._intern_value, value[len(previous_items) :])]
        copied = [
            previous_item if current_item == previous_item else self._intern_value(current_item)
            for current_item, previous_item in zip(value, previous_items, strict=False)
        ]
        return copied + [self._intern_value(item) for item in value[len(copied) :]]

    def _intern_value(self, value: Any) -> Any:
        text = dump_compact_json(value)
        return (self._by_text.get(text) or self._cache_value(text, json.loads(text))).value

    def _parse_extension(self, body: bytes) -> Json | None:
        """Parse `body` if it is a recent request plus more messages, by two byte comparisons."""
        recent = self._recent_bodies
        for earlier in recent:
            start, end = len(earlier.prefix), len(body) - len(earlier.suffix)
            if start < end and body.endswith(earlier.suffix) and body.startswith(earlier.prefix):
                text = body[start : end + 1].decode()
                if text[0] != ",":
                    return None
                added, position, previous = self._parse_array(text, 0, earlier.last_message)
                if position != len(text):
                    return None
                value = {**earlier.value, earlier.key: earlier.value[earlier.key] + added}
                extended = _SplitBody(
                    value, earlier.key, memoryview(body)[:end], earlier.suffix, previous
                )
                others = (other for other in recent if other is not earlier)
                self._recent_bodies = [extended, *others]
                return value
        return None

    def _parse_object(self, body: bytes) -> Json:
        """Parse a JSON object on one line, and remember where its message list ends."""
        members: Json = {}
        text, list_key = body.decode(), None
        position, previous, delimiter = 0, self._sentinel, "{"
        while text[position] == delimiter:
            name, position = parse_json_at(text, position + 1 + (text[position + 1] == " "))
            if text[position] != ":" or not isinstance(name, str):
                break
            position += 1 + (text[position + 1] == " ")
            if text[position] == "[" and text[position + 1] != "]":
                members[name], position, previous = self._parse_array(text, position, previous)
                if name in _MESSAGE_LIST_KEYS:
                    list_key, messages = name, members[name]
                    list_end, last_message = position - 1, previous
            elif text[position] in '{"':
                previous = self._parse_value(text, position, previous)
                members[name], position = previous.value, position + len(previous.text)
            else:
                members[name], position = parse_json_at(text, position)
            delimiter = ","
        if text[position:] != "}" or not members:
            raise ValueError("not an object on one line")
        if list_key and members[list_key] is messages:  # not overwritten by a duplicate key
            suffix = text[list_end:].encode()
            prefix = memoryview(body)[: -len(suffix)]
            split_body = _SplitBody(members, list_key, prefix, suffix, last_message)
            self._recent_bodies = [split_body, *self._recent_bodies[: MAX_RECENT_BODIES - 1]]
        return members

    def _parse_array(
        self, text: str, position: int, previous: _CachedValue
    ) -> tuple[list[Any], int, _CachedValue]:
        """Return the items after `position`, the array's end offset, and the last item's entry."""
        values, starts_with = [], text.startswith
        while True:
            position += 2 if text[position + 1] == " " else 1
            predicted = previous.next
            if predicted and starts_with(predicted.text, position):  # inlined for speed
                previous = predicted
            else:
                previous = self._parse_value(text, position, previous)
            values.append(previous.value)
            position += len(previous.text)
            if text[position] != ",":
                if text[position] != "]":
                    raise ValueError("not a list on one line")
                return values, position + 1, previous

    def _parse_value(self, text: str, position: int, previous: _CachedValue) -> _CachedValue:
        predicted = previous.next
        if predicted and text.startswith(predicted.text, position):
            return predicted
        value, end = parse_json_at(text, position)
        source = text[position:end]
        previous.next = entry = self._by_text.get(source) or self._cache_value(source, value)
        return entry

    def _cache_value(self, text: str, value: Any) -> _CachedValue:
        self._cached_characters += len(text) + _ENTRY_OVERHEAD
        entry = self._by_text[text] = self._by_identity[id(value)] = _CachedValue(text, value)
        return entry


REQUEST_PARSER = RequestParser()
