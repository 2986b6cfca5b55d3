"""Verify a compaction's result independently, for the tests of any strategy."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from context_lab.compaction.compactor import Compaction
from context_lab.compaction.protected_messages import is_pinned
from context_lab.compaction.tool_pairs import find_pairing_errors, has_server_history
from context_lab.config import Config
from context_lab.config.model import ConfigLike
from context_lab.core import Block, Json, Message, Window
from context_lab.core.turns import find_key_messages, is_tool_output
from context_lab.providers import measure

MAX_MINIMAL_BLOCK_TOKENS = 40  # shrinking a block this small cannot avoid clipping the task


def check_invariants(
    before: Compaction | Window | Json,
    after: Window | Json | None = None,
    config: ConfigLike = None,
    *,
    previous: Compaction | None = None,
    **settings: Any,
) -> list[str]:
    """Return the violations in a `Compaction`, or in a request `before` and `after` one.

    With the `previous` result of the same `Compactor`, also check that the prompt cache stays
    valid.
    """
    resolved_config = Config.from_source(config, **settings)
    result = before if isinstance(before, Compaction) else None
    old = _to_window(
        before.before if isinstance(before, Compaction) else before, resolved_config, None
    )
    new = _to_window(result.after if result else after, resolved_config, old.api)
    problems = [
        *_check_budget(new, resolved_config),
        *_check_retention(old, new, resolved_config),
        *_check_system_messages(old, new),
    ]
    if new.messages != old.messages:
        problems += _check_provider_rules(old, new)
    if result and previous and not result.compacted and resolved_config.clear_tools_at is None:
        earlier = [message.raw for message in previous.after.messages]
        if [message.raw for message in new.messages[: len(earlier)]] != earlier:
            problems.append("The window does not extend the one before it.")
    return problems


def _to_window(request: Any, config: Config, api: str | None) -> Window:
    return request if isinstance(request, Window) else measure(request, api, config)


def _check_budget(window: Window, config: Config) -> Iterator[str]:
    budget = min(filter(None, (window.budget, config.budget)), default=None)
    if budget and window.tokens > budget:
        yield f"The window has {window.tokens:,} tokens, over the budget of {budget:,}."


def _get_non_output_blocks(message: Message) -> list[Block]:
    return [block for block in message.blocks if not is_tool_output(block)]


def _check_retention(old: Window, new: Window, config: Config) -> Iterator[str]:
    if [block.hash for block in old.header_blocks] != [block.hash for block in new.header_blocks]:
        yield "The instructions or tools changed."
    present_hashes = {block.hash for message in new.messages for block in message.blocks}
    task, answered, input_index = find_key_messages(old.messages)
    protected_hashes = {
        block.hash
        for index in (task, answered, input_index)
        if index is not None
        for block in _get_non_output_blocks(old.messages[index])
    }
    for index, message in enumerate(old.messages):
        if message.role == "system" or is_pinned(message, config.pinned):
            protected_hashes |= {block.hash for block in message.blocks}
            if not present_hashes.issuperset(block.hash for block in message.blocks):
                yield f"Message {index}, which is pinned or holds instructions, was cut."
    other_blocks = (
        block
        for message in new.messages
        for block in message.blocks
        if block.hash not in protected_hashes and block.kind in ("text", "result")
    )
    has_reducible_block = any(
        block.tokens > MAX_MINIMAL_BLOCK_TOKENS and " cut" not in block.text
        for block in other_blocks
    )
    required = {"current input": input_index}
    if has_reducible_block:
        required |= {"task": task, "message that the input answers": answered}
    for name, key_index in required.items():
        blocks = [] if key_index is None else _get_non_output_blocks(old.messages[key_index])
        if not present_hashes.issuperset(block.hash for block in blocks):
            yield f"The {name} (message {key_index}) was cut."


def _check_provider_rules(old: Window, new: Window) -> Iterator[str]:
    for violation in find_pairing_errors(new.messages, new.api, has_server_history(new)):
        description = (
            "A call has no result" if violation.unanswered_calls else "A result has no call"
        )
        yield f"{description} at message {violation.message_index}."
    old_reasoning, new_reasoning = _index_reasoning(old.messages), _index_reasoning(new.messages)
    for key, signatures in new_reasoning.items():
        if key in old_reasoning and not signatures <= old_reasoning[key]:
            yield "A message lost its reasoning, or has reasoning that is not its own."


def _index_reasoning(messages: Sequence[Message]) -> dict[tuple[str, str | None], set[str]]:
    """Map each block of a reply to the reasoning that immediately precedes it."""
    by_block: dict[tuple[str, str | None], set[str]] = {}
    signature = ""
    for message in messages:
        for block in message.blocks:
            if block.kind == "reasoning":
                signature += block.hash + json.dumps(message.raw.get("encrypted_content"))
            else:
                if message.role == "assistant":
                    by_block.setdefault((block.hash, block.call_id), set()).add(signature)
                signature = ""
    return by_block


def _check_system_messages(old: Window, new: Window) -> Iterator[str]:
    old_counts, new_counts = (
        Counter(message.hash for message in window.messages if message.role == "system")
        for window in (old, new)
    )
    if new_counts - old_counts:
        yield "A system message was added."
