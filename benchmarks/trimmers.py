"""Other libraries' history trimmers, each wrapped as a function that returns messages.

All use one exact, memoised token counter, so that every method has the same budget.
"""

import os
from collections.abc import Callable, Sequence
from typing import Any

from context_lab.core import Json, Message
from context_lab.providers import WindowBuilder

# maps a history length to the messages that are sent
Trimmer = Callable[[int], list[Json]]
PRAISON_STRATEGIES = ("truncate", "sliding_window", "prune_tools", "summarize", "smart")


class PeerTrimmers:
    """The peers' trimmers for one conversation, with a limit of `max_tokens` for its messages."""

    def __init__(
        self, raw_messages: Sequence[Json], max_tokens: int, builder: WindowBuilder
    ) -> None:
        from langchain_core.messages import convert_to_messages

        self.raw_messages, self.max_tokens, self._builder = list(raw_messages), max_tokens, builder
        self._parsed_messages: dict[Any, Message] = {}
        self._langchain_messages: list[Any] = convert_to_messages(
            [{**raw, "id": str(index)} for index, raw in enumerate(raw_messages)]
        )

    def get_trimmers(self) -> dict[str, Trimmer]:
        return {
            "trim_messages": self.trim_history,
            "ClearToolUsesEdit": self.clear_tool_uses,
            **{
                f"praisonaiagents {name}": self.create_praison_trimmer(name)
                for name in PRAISON_STRATEGIES
            },
        }

    def parse_message(self, raw: Json) -> Message:
        key = raw["role"], raw.get("content"), raw.get("tool_call_id"), id(raw.get("tool_calls"))
        if key not in self._parsed_messages:
            self._parsed_messages[key] = self._builder.parse_message(raw)
        return self._parsed_messages[key]

    def count_tokens(self, raw_messages: Sequence[Json], **_: Any) -> int:
        return sum([self.parse_message(raw).tokens for raw in raw_messages])

    def _to_raw(self, message: Any) -> Json:
        raw = self.raw_messages[int(message.id)]
        is_unchanged = message.content == (raw.get("content") or "")
        return raw if is_unchanged else {**raw, "content": message.content}

    def _count_langchain_tokens(self, messages: Sequence[Any]) -> int:
        return self.count_tokens([self._to_raw(message) for message in messages])

    def trim_history(self, length: int) -> list[Json]:
        from langchain_core.messages import trim_messages

        retained = trim_messages(
            self._langchain_messages[:length],
            max_tokens=self.max_tokens,
            token_counter=self._count_langchain_tokens,
            strategy="last",
            include_system=True,
        )
        return [self._to_raw(message) for message in retained]

    def clear_tool_uses(self, length: int) -> list[Json]:
        from langchain.agents.middleware import ClearToolUsesEdit

        messages = self._langchain_messages[:length]
        ClearToolUsesEdit(trigger=self.max_tokens).apply(
            messages, count_tokens=self._count_langchain_tokens
        )
        return [self._to_raw(message) for message in messages]

    def create_praison_trimmer(self, name: str) -> Trimmer:
        os.environ.update(PRAISONAI_TELEMETRY_DISABLED="true", DO_NOT_TRACK="true")
        from praisonaiagents.context import optimizer

        strategy = optimizer.get_optimizer(optimizer.OptimizerStrategy(name))

        def trim(length: int) -> list[Json]:
            if self.count_tokens(self.raw_messages[:length]) <= self.max_tokens:
                return self.raw_messages[:length]
            optimizer.estimate_messages_tokens = self.count_tokens
            return list(strategy.optimize(self.raw_messages[:length], self.max_tokens)[0])

        return trim

    def truncate_to_fit(self, raw_messages: list[Json]) -> list[Json]:
        """Drop the oldest messages of a result that exceeds the budget, as it could not be sent."""
        system_prefix = [raw for raw in raw_messages[:1] if raw["role"] == "system"]
        excess, start = self.count_tokens(raw_messages) - self.max_tokens, len(system_prefix)
        while excess > 0 and start < len(raw_messages):
            excess -= self.parse_message(raw_messages[start]).tokens
            start += 1
        return system_prefix + raw_messages[start:]
