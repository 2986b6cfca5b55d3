"""Token counting rules for Anthropic's models."""

import json
import re
from collections.abc import Container, Sequence
from functools import lru_cache

from context_lab.core import Json
from context_lab.providers.parts import MessagePart, parse_arguments
from context_lab.providers.tokens.counter import (
    CountedParts,
    TokenCounter,
    create_framing_part,
)
from context_lab.providers.tokens.families import match_model
from context_lab.providers.tokens.tokenizer import get_text_counter

# Tokens of the hidden tool-use prompt with an automatic and with a forced tool choice, from the
# table in Anthropic's tool use overview. Unlisted models use the newest row.
TOOL_PROMPT_TOKENS = (
    (r"3-opus", (530, 281)),
    (r"3-sonnet", (159, 235)),
    (r"3-haiku", (264, 340)),
    (r"3[-.]5-haiku", (264, 355)),
    (r"3[-.]5-sonnet-20240620", (294, 261)),
    (r"claude-3|-4(?![-.][5-9](?!\d))", (313, 315)),
    (r"-4[-.]5|^$", (496, 588)),
    (r"-4[-.]6", (497, 589)),
    (r"-4[-.]7", (675, 804)),
    (r"sonnet-5", (354, 474)),
)
DEFAULT_TOOL_PROMPT_TOKENS = (290, 410)
# The models that do not read the thinking blocks of earlier turns.
DROPS_THINKING_PATTERN = re.compile(
    r"claude-3|haiku-4|(?:sonnet-4(?![-.]6)|opus-4(?![-.][5-9](?!\d)))"
)
# The signature of a thinking block contains the encrypted thinking. Its tokens are estimated from
# the signature's length, minus a fixed overhead in characters.
SIGNATURE_OVERHEAD_LENGTH = 280
SIGNATURE_CHARACTERS_PER_TOKEN = 5.3

dump_spaced_json = json.JSONEncoder(ensure_ascii=False).encode


class ClaudeTokenCounter(TokenCounter):
    """Estimates the tokens of a request to a Claude model."""

    is_exact = False
    tolerance = 0.05

    def count_message(
        self,
        role: str,
        parts: Sequence[MessagePart],
        raw: Json,
        parallel_call_ids: Container[str | None],
    ) -> list[int]:
        token_counts, seen_call_ids, call_count = [], set(), 0
        for part in parts:
            if part.kind == "call":
                call_count += 1
                token_counts.append(self._count_tool_call(part))
                if call_count == 2:
                    token_counts[-1] += self.framing.parallel
            elif part.call_id and part.call_id not in seen_call_ids:
                seen_call_ids.add(part.call_id)
                token_counts.append(self.count_content(part) + self.framing.result)
            else:
                token_counts.append(self.count_content(part))
        if role != "system":
            # Reasoning may later be counted as zero, so it must not carry the message's framing.
            indexes = (index for index, part in enumerate(parts) if part.kind != "reasoning")
            token_counts[next(indexes, 0)] += self.framing.message
        return token_counts

    def _count_tool_call(self, part: MessagePart) -> int:
        """Count a tool call. Each argument is rendered separately, and strings are unescaped."""
        tokens = self.framing.call + self.count_text(part.tool or "")
        arguments = parse_arguments(part.text)
        if not isinstance(arguments, dict):
            return tokens + self.count_text(part.text)
        for name, value in arguments.items():
            serialized = value if isinstance(value, str) else dump_spaced_json(value)
            tokens += self.framing.argument + self.count_text(name) + self.count_text(serialized)
        return tokens

    def count_reasoning(self, text: str, encrypted: str) -> int:
        if text:
            return self.count_text(text)
        encrypted_length = max(0, len(encrypted) - SIGNATURE_OVERHEAD_LENGTH)
        return round(encrypted_length / SIGNATURE_CHARACTERS_PER_TOKEN)

    def keeps_reasoning(self, request: Json) -> bool:
        return not DROPS_THINKING_PATTERN.search(self.model or "")

    def count_header(
        self, parts: Sequence[MessagePart], request: Json, system_suffix: str | None
    ) -> CountedParts:
        counted_parts = [(part, self._count_header_part(part)) for part in parts]
        if any(part.kind == "tool" for part in parts):
            counted_parts.insert(
                0, (create_framing_part("tool use prompt"), self._count_tool_prompt(request))
            )
        thinking = request.get("thinking")
        if isinstance(thinking, dict) and thinking.get("type") == "enabled":
            counted_parts.append((MessagePart("text", "[thinking prompt]"), self.framing.thinking))
        return counted_parts

    def _count_header_part(self, part: MessagePart) -> int:
        if part.kind == "format":
            schema = json.dumps(part.data.get("schema"), ensure_ascii=False, indent=2)
            return self.framing.format + self.count_text(schema)
        if part.kind != "tool":
            return self.count_content(part)
        if part.data.get("defer_loading"):
            return 0
        return self.framing.tool + _count_tool_definition(part.text, self.encoding)

    def _count_tool_prompt(self, request: Json) -> int:
        is_forced, name = self.api.parse_tool_choice(request)
        automatic, forced = match_model(TOOL_PROMPT_TOKENS, self.model, DEFAULT_TOOL_PROMPT_TOKENS)
        prompt_tokens = forced if is_forced else automatic
        choice_tokens = self.framing.choice + self.count_text(name) if name else 0
        return prompt_tokens + self.framing.tools + choice_tokens


@lru_cache(maxsize=2048)
def _count_tool_definition(schema: str, encoding: str) -> int:
    tool = json.loads(schema)
    definition = {
        "description": tool.get("description", ""),
        "name": tool.get("name"),
        "parameters": tool.get("input_schema") or tool.get("parameters"),
    }
    return get_text_counter(encoding)(dump_spaced_json(definition))
