"""Token counting rules for OpenAI's models, also used as the estimate for unknown models."""

import json
import re
from collections.abc import Container, Sequence
from functools import lru_cache

from context_lab.core import Json
from context_lab.providers.api import Api
from context_lab.providers.parts import MessagePart, dump_strict_json, parse_arguments
from context_lab.providers.tokens import tool_schema
from context_lab.providers.tokens.counter import (
    ENCRYPTED_CHARACTERS_PER_TOKEN,
    CountedParts,
    TokenCounter,
    create_framing_part,
)
from context_lab.providers.tokens.families import UNKNOWN_FAMILY, Framing
from context_lab.providers.tokens.tokenizer import get_text_counter

ENCRYPTION_OVERHEAD_LENGTH = 950  # characters of an encrypted reasoning item that is empty
# The models that by default still read the reasoning of earlier turns.
KEEPS_REASONING_PATTERN = re.compile(r"gpt-(?:5\.[6-9]|[6-9])")


class OpenAiTokenCounter(TokenCounter):
    """Counts the tokens of a request to an OpenAI model, or estimates those of another."""

    def __init__(self, api: Api, model: str | None, family: str, framing: Framing) -> None:
        super().__init__(api, model, family, framing)
        self.is_exact = family != UNKNOWN_FAMILY
        self.tolerance = 0.02 if self.is_exact else 0.25
        self._keeps_reasoning_by_default = bool(KEEPS_REASONING_PATTERN.search(model or ""))
        # Chat Completions bills parallel calls as one call to a wrapper tool, and their results as
        # one JSON list. The Responses API has an item for each.
        self.wraps_parallel_calls = self.is_exact and api.header_follows_system_message

    def count_message(
        self,
        role: str,
        parts: Sequence[MessagePart],
        raw: Json,
        parallel_call_ids: Container[str | None],
    ) -> list[int]:
        if role == "tool":
            is_wrapped = self.wraps_parallel_calls and parts[0].call_id in parallel_call_ids
            return self._count_tool_results(parts, is_wrapped)
        kinds = [part.kind for part in parts]
        is_wrapped = self.wraps_parallel_calls and kinds.count("call") > 1
        # The first part that is neither a call nor reasoning carries the message's framing.
        framing_tokens = self.framing.message
        if role == "assistant":
            framing_tokens += self.framing.assistant
        token_counts = []
        for part in parts:
            if part.kind == "call":
                token_counts.append(self._count_tool_call(part, is_wrapped))
            elif part.kind == "reasoning":
                token_counts.append(self.count_content(part))
            else:
                token_counts.append(self.count_content(part) + framing_tokens)
                framing_tokens = 0
        if is_wrapped:
            token_counts[kinds.index("call")] += self.framing.parallel
        if "name" in raw and "role" in raw and isinstance(raw["name"], str):
            token_counts[-1] += self.framing.name + self.count_text(raw["name"])
        return token_counts

    def _count_tool_call(self, part: MessagePart, is_wrapped: bool) -> int:
        parsed_arguments = parse_arguments(part.text)
        arguments = part.text if parsed_arguments is None else dump_strict_json(parsed_arguments)
        if is_wrapped:
            entry = f'recipient_name":"functions.{part.tool}","parameters":{arguments}}},{{"'
            return self.count_text(entry)
        recipient_tokens = self.count_text(f" to=functions.{part.tool}")
        return self.framing.call + recipient_tokens + self.count_text(arguments)

    def _count_tool_results(self, parts: Sequence[MessagePart], is_wrapped: bool) -> list[int]:
        if is_wrapped:
            return [
                self.count_text(f" {dump_strict_json(part.text)},")
                if part.kind == "result"
                else self.count_content(part)
                for part in parts
            ]
        token_counts = [self.count_content(part) for part in parts]
        token_counts[0] += self.framing.result + self.count_text(parts[0].tool or "")
        return token_counts

    def count_reasoning(self, text: str, encrypted: str) -> int:
        encrypted_length = len(encrypted) - ENCRYPTION_OVERHEAD_LENGTH
        return max(self.count_text(text), round(encrypted_length / ENCRYPTED_CHARACTERS_PER_TOKEN))

    def keeps_reasoning(self, request: Json) -> bool:
        options = request.get("reasoning")
        context = options.get("context") if isinstance(options, dict) else None
        if context in ("all_turns", "current_turn"):
            return bool(context == "all_turns")
        return self._keeps_reasoning_by_default

    def count_header(
        self, parts: Sequence[MessagePart], request: Json, system_suffix: str | None
    ) -> CountedParts:
        kinds = [part.kind for part in parts]
        token_counts = [self._count_header_part(part) for part in parts]
        for index, kind in enumerate(kinds):
            if kind not in ("tool", "format"):  # the instructions form a system message
                token_counts[index] += self.framing.message
                break
        if "format" in kinds and "tool" not in kinds:
            token_counts[-1] += self.framing.format_alone + self._count_separator(system_suffix)
        counted_parts = list(zip(parts, token_counts, strict=True))
        if "tool" in kinds:
            shared_tokens = self._count_namespace(request) + self._count_separator(system_suffix)
            framing = create_framing_part("tool framing"), max(0, shared_tokens)
            counted_parts.insert(kinds.index("tool"), framing)
        return counted_parts

    def _count_header_part(self, part: MessagePart) -> int:
        if part.kind == "format":
            rendered = tool_schema.render_response_format(part.data)
            return self.framing.format + self.count_text(rendered)
        if part.kind != "tool":
            return self.count_content(part)
        if part.data.get("defer_loading"):
            return 0
        return _count_tool_definition(part.text, self.encoding)

    def _count_namespace(self, request: Json) -> int:
        """Count the text that encloses the tool definitions, and a tool choice that names one."""
        namespace = tool_schema.NAMESPACE_START + tool_schema.NAMESPACE_END
        tokens = self.framing.tools + self.count_text(namespace)
        if name := self.api.parse_tool_choice(request)[1]:
            tokens += self.framing.choice + self.count_text(f" to=functions.{name}")
        return tokens

    def _count_separator(self, system_suffix: str | None) -> int:
        """Count the blank line after the system message, which may merge with its last token."""
        if system_suffix is None:
            return self.framing.apart
        return self.count_text(f"{system_suffix}\n\n") - self.count_text(system_suffix)


@lru_cache(maxsize=2048)
def _count_tool_definition(schema: str, encoding: str) -> int:
    tool, count_text = json.loads(schema), get_text_counter(encoding)
    if tool.get("type", "function") != "function" or "format" in tool:
        return count_text(schema)  # a grammar, a namespace or a provider-hosted tool
    # Count it after the previous declaration's ending, with which a leading "//" merges into one
    # token. Subtract 1 for that ending, which the previous declaration already includes.
    return count_text(f";\n\n{tool_schema.render_function(tool)}") - 1
