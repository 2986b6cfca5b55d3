"""Accumulate the events of a Messages API stream."""

from context_lab.core import Json
from context_lab.core.json_codec import try_parse_json
from context_lab.providers.streaming import StreamAccumulator, append_fragment, validate_index


class AnthropicStreamAccumulator(StreamAccumulator):
    """Accumulates the events of a Messages API stream."""

    def add_event(self, event: Json) -> None:
        event_type = event["type"]
        if event_type == "content_block_delta":
            self._apply_content_delta(self.parts[event["index"]], event["delta"])
        elif event_type == "content_block_start":
            self.parts[validate_index(event["index"])] = {**event["content_block"]}
        elif event_type == "message_start":
            self.response = {**event["message"]}
        elif event_type == "message_delta":
            self._apply_message_delta(event)
        elif event_type == "message_stop":
            self.is_complete = True

    def _apply_content_delta(self, block: Json, delta: Json) -> None:
        if "citation" in delta:
            block["citations"] = block.get("citations") or []
            block["citations"].append(delta["citation"])
        for key, value in delta.items():
            if key != "type" and isinstance(value, str):
                append_fragment(block, key, value)

    def _apply_message_delta(self, event: Json) -> None:
        final_usage = {
            name: count for name, count in (event.get("usage") or {}).items() if count is not None
        }
        self.response["usage"] = {**(self.response.get("usage") or {}), **final_usage}
        self.response.update({**(event.get("delta") or {})})
        for key, value in event.items():  # such as the provider's context edits
            if key not in ("type", "delta", "usage") and value is not None:
                self.response[key] = value

    def build_response(self, parts: list[Json]) -> Json:
        for block in parts:
            arguments = block.pop("partial_json", None)
            if arguments and isinstance(arguments, str):
                if (parsed := try_parse_json(arguments)) is None:
                    block["partial_json"] = arguments  # truncated: retain the received fragment
                else:
                    block["input"] = parsed
        initial_content = self.response.get("content")
        return {
            **self.response,
            "content": [*(initial_content if isinstance(initial_content, list) else ()), *parts],
        }
