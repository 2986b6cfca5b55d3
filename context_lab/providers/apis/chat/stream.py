"""Accumulate the chunks of a Chat Completions stream."""

from typing import Any

from context_lab.core import Json
from context_lab.providers.streaming import StreamAccumulator, append_fragment, validate_index

_CHUNK_ONLY_KEYS = ("choices", "obfuscation", "x_groq")  # not copied to the response


class ChatStreamAccumulator(StreamAccumulator):
    """Accumulates the chunks of a Chat Completions stream."""

    # Servers repeat these fields in every chunk; other strings arrive in fragments.
    REPEATED_KEYS = frozenset({"role", "id", "type", "format", "name"})

    def add_event(self, event: Json) -> None:
        if event.get("type") == "done":
            self.is_complete = True
            return
        # Azure's first chunk has an empty id and model; Groq reports usage under `x_groq`.
        self.response.update(
            {key: value for key, value in event.items() if value and key not in _CHUNK_ONLY_KEYS}
        )
        if usage := (event.get("x_groq") or {}).get("usage"):
            self.response["usage"] = usage
        for chunk in event.get("choices") or ():
            self._add_choice_chunk(chunk)

    def _add_choice_chunk(self, chunk: Json) -> None:
        index = validate_index(chunk.get("index") or 0)
        empty_message = {"role": "assistant", "content": None}
        choice = self.parts.setdefault(
            index, {"index": index, "message": empty_message, "finish_reason": None}
        )
        self._merge_delta(choice["message"], chunk.get("delta") or {})
        if chunk.get("logprobs"):
            self._merge_delta(choice.setdefault("logprobs", {}), chunk["logprobs"])
        if chunk.get("finish_reason"):
            choice["finish_reason"] = chunk["finish_reason"]
            self.is_complete = all(part["finish_reason"] for part in self.parts.values())

    def _merge_delta(self, target: Json, delta: Json) -> None:
        for key, value in delta.items():
            if isinstance(value, str) and key not in self.REPEATED_KEYS:
                append_fragment(target, key, value)
            elif isinstance(value, dict):
                self._merge_delta(target.setdefault(key, {}), value)
            elif isinstance(value, list):
                for item in value:
                    self._merge_list_item(target, key, item)
            elif value is not None and value != "":
                target[key] = value

    def _merge_list_item(self, target: Json, key: str, item: Any) -> None:
        if type(target.get(key)) is not list:
            target[key] = []
        items = target[key]
        if key != "tool_calls" and not (isinstance(item, dict) and "index" in item):
            items.append(item)
            return
        # Ollama and Gemini give every call index 0, or none: a new id starts a new call.
        same_index = (
            existing for existing in reversed(items) if existing.get("index") == item.get("index")
        )
        last_item = next(same_index, None)
        if last_item is None or (
            item.get("id") and last_item.get("id") and item["id"] != last_item["id"]
        ):
            items.append(last_item := {})
        self._merge_delta(last_item, item)

    def build_response(self, parts: list[Json]) -> Json:
        for choice in parts:
            calls = choice["message"].get("tool_calls")
            for call in calls if isinstance(calls, list) else ():
                call.pop("index", None)
        return {**self.response, "object": "chat.completion", "choices": parts}
