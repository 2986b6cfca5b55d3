"""Token counting rules for the embedded model, matching the prompt that `local.prompt` builds."""

import json
from collections.abc import Container, Sequence

from context_lab.core import Json
from context_lab.providers.parts import MessagePart, parse_arguments
from context_lab.providers.tokens.counter import (
    CountedParts,
    TokenCounter,
    create_framing_part,
)

# A test compares these with the usage that the real model reports.
TURN_TOKENS = 5  # the special tokens around a turn
ASSISTANT_TURN_TOKENS = 6
TOOL_PROMPT_TOKENS = 100  # the tool instructions and the `answer_directly` tool
# The approximate maximum size of the instruction that `local.prompt.append_answer_cue` adds. It is
# not in the request, so its tokens are reported in the `unseen` segment.
MAX_CUE_TOKENS = 45


class SmolLmTokenCounter(TokenCounter):
    """Counts the tokens of a request to a SmolLM2 model."""

    is_exact, tolerance = True, 0.02

    def count_message(
        self,
        role: str,
        parts: Sequence[MessagePart],
        raw: Json,
        parallel_call_ids: Container[str | None],
    ) -> list[int]:
        token_counts = [self._count_part(part) for part in parts]
        token_counts[0] += ASSISTANT_TURN_TOKENS if role == "assistant" else TURN_TOKENS
        return token_counts

    def count_header(
        self, parts: Sequence[MessagePart], request: Json, system_suffix: str | None
    ) -> CountedParts:
        counted_parts = [(part, self._count_part(part)) for part in parts]
        if any(part.kind == "tool" for part in parts):
            prompt_tokens = TOOL_PROMPT_TOKENS
            if system_suffix is None:  # no system message precedes the tools, so they add a turn
                prompt_tokens += TURN_TOKENS
            counted_parts.insert(0, (create_framing_part("tool guide"), prompt_tokens))
        return counted_parts

    def keeps_reasoning(self, request: Json) -> bool:
        return False

    def count_reasoning(self, text: str, encrypted: str) -> int:
        return 0

    def _count_part(self, part: MessagePart) -> int:
        match part.kind:
            case "call":
                call = [{"name": part.tool, "arguments": parse_arguments(part.text)}]
                return self.count_text(
                    f"<tool_call>{json.dumps(call, ensure_ascii=False)}</tool_call>"
                )
            case "result":
                # Subtract 1, because the prefix's trailing space merges with the first word.
                return self.count_text(f"Result of {part.tool}: ") + self.count_text(part.text) - 1
            case "tool":
                return self.count_text(
                    json.dumps(simplify_tool_schema(json.loads(part.text)), ensure_ascii=False)
                )
            case "format":  # a grammar enforces it, and the model never reads it
                return 0
        return self.count_content(part)


def simplify_tool_schema(tool: Json) -> Json:
    """Return only the name, description, parameters and `$defs` of `tool`.

    The omitted keywords, such as `title`, would add seconds of prompt processing on a CPU.
    """
    schema = tool.get("parameters") or {}
    simplified = {
        "name": tool["name"],
        "description": tool.get("description"),
        "parameters": {
            name: _remove_title(value) for name, value in schema.get("properties", {}).items()
        },
        "$defs": schema.get("$defs"),
    }
    return {key: value for key, value in simplified.items() if value}


def _remove_title(schema: object) -> object:
    if not isinstance(schema, dict):
        return schema
    return {keyword: value for keyword, value in schema.items() if keyword != "title"}
