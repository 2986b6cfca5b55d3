"""Accumulate the events of a streamed response into the equivalent non-streamed response."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from context_lab.core import Json


class TextFragments(list[str]):
    """The fragments of a streamed string, joined once at the end to avoid quadratic time."""


class StreamAccumulator(ABC):
    """Builds one response from the events of a stream."""

    def __init__(self) -> None:
        self.response: Json = {}
        self.is_complete = False
        self.parts: dict[int, Json] = {}  # choices, output items or content blocks, by index

    @abstractmethod
    def add_event(self, event: Json) -> None:
        """Apply `event`. This may raise on a malformed event, which is then skipped."""

    @abstractmethod
    def build_response(self, parts: list[Json]) -> Json:
        """Return the response that contains `parts`, whose fragments have been joined."""

    def accumulate_events(self, events: Iterable[Json]) -> tuple[Json | None, bool]:
        """Return the response that `events` form, and whether the stream is complete."""
        error = None
        for event in events:
            if event.get("error") or event.get("type") == "error":
                error = event.get("error") or event
            with suppress(LookupError, TypeError, AttributeError, ValueError, RecursionError):
                self.add_event(event)
        response = None
        if self.response or self.parts:
            with suppress(RecursionError):
                parts = [_join_fragments(self.parts[index]) for index in sorted(self.parts)]
                response = self.build_response(parts)
        if error:
            return {**(response or {}), "error": error}, False
        return response, self.is_complete and response is not None


def validate_index(value: Any) -> int:
    if type(value) is not int:
        raise TypeError(f"index must be an integer, not {value!r}")
    return value


def append_fragment(target: Json, key: str, fragment: Any) -> None:
    """Append `fragment` to the streamed string at `target[key]`."""
    if not isinstance(fragment, str):
        raise TypeError(f"fragment must be a string, not {type(fragment).__name__}")
    fragments = target.get(key)
    if not isinstance(fragments, TextFragments):
        fragments = target[key] = TextFragments([fragments] if isinstance(fragments, str) else [])
    fragments.append(fragment)


def _join_fragments(value: Any) -> Any:
    if isinstance(value, TextFragments):
        return "".join(value)
    if isinstance(value, dict):
        return {key: _join_fragments(item) for key, item in value.items()}
    return [_join_fragments(item) for item in value] if isinstance(value, list) else value
