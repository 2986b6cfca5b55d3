"""Accumulate the events of a Responses API stream."""

from context_lab.core import Json
from context_lab.providers.streaming import StreamAccumulator, append_fragment, validate_index

# Where each delta event appends its text: the key of the item's list of parts, the part's type, and
# the text field. The first two are None if the field is on the item itself.
DELTA_TARGETS = {
    "response.output_text.delta": ("content", "output_text", "text"),
    "response.refusal.delta": ("content", "refusal", "refusal"),
    "response.reasoning_text.delta": ("content", "reasoning_text", "text"),
    "response.reasoning_summary_text.delta": ("summary", "summary_text", "text"),
    "response.function_call_arguments.delta": (None, None, "arguments"),
    "response.custom_tool_call_input.delta": (None, None, "input"),
}
FINAL_EVENT_TYPES = ("response.completed", "response.incomplete", "response.done")


class ResponsesStreamAccumulator(StreamAccumulator):
    """Accumulates the events of a Responses API stream."""

    def add_event(self, event: Json) -> None:
        event_type = event["type"]
        if event_type in DELTA_TARGETS:
            self._apply_delta(event, *DELTA_TARGETS[event_type])
        elif event_type in ("response.output_item.added", "response.output_item.done"):
            self.parts[validate_index(event.get("output_index", 0))] = {**event["item"]}
        elif "response" in event:
            self.response = {**event["response"]}
            self.is_complete = event_type in FINAL_EVENT_TYPES

    def _apply_delta(
        self, event: Json, list_key: str | None, part_type: str | None, field: str
    ) -> None:
        index = validate_index(event.get("output_index", 0))
        target = self.parts.setdefault(index, {"type": "message", "role": "assistant"})
        if list_key:
            parts = target[list_key] = target.get(list_key) or []
            if event.get(f"{list_key}_index", 0) >= len(parts):
                parts.append({"type": part_type})
            target = parts[-1]
        append_fragment(target, field, event["delta"])

    def build_response(self, parts: list[Json]) -> Json:
        return {**self.response, "output": self.response.get("output") or parts}
