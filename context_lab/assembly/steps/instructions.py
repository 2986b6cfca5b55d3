"""The assembly steps that change the instructions: prompt layout and the current date."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

from context_lab.assembly.draft import build_change
from context_lab.assembly.steps.prompt_optimizer import optimize_prompt
from context_lab.config import Config
from context_lab.core import Block, Change, Json, Window
from context_lab.core.block import JsonPath
from context_lab.providers import APIS, measure
from context_lab.providers.message_editor import copy_json


@dataclass(frozen=True, slots=True)
class SystemPrefix:
    """The rewritten instructions. `window` replaces the first `message_count` messages."""

    message_count: int
    request_fields: Json
    window: Window
    changes: tuple[Change, ...]

    @property
    def added_tokens(self) -> int:
        return sum(change.tokens_after - change.tokens_before for change in self.changes)


class InstructionRewriter:
    """Applies `optimize_prompt` and `timezone`. The result is cached until its inputs change."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._cache_key: object = None
        self._prefix: SystemPrefix | None = None

    def rewrite_instructions(self, window: Window, today: date | None) -> SystemPrefix | None:
        """Return the new instructions of `window`, or None if neither setting applies."""
        if not self._config.optimize_prompt and today is None:
            return None
        messages = [message.raw for message in window.messages[: count_system_prefix(window)]]
        fields = APIS[window.api].get_instruction_fields(window.call.body)
        cache_key = (today, window.api, window.model, window.header_blocks, messages, fields)
        if cache_key != self._cache_key:
            self._prefix = _build_system_prefix(window, messages, self._config, today)
            self._cache_key = cache_key
        return self._prefix


def count_system_prefix(window: Window) -> int:
    """Return the number of system messages at the start of `window`."""
    count = 0
    while count < len(window.messages) and window.messages[count].role == "system":
        count += 1
    return count


def _build_system_prefix(
    window: Window, system_messages: list[Json], config: Config, today: date | None
) -> SystemPrefix:
    api = APIS[window.api]
    request = api.replace_messages(window.call.body, system_messages)
    original = current = measure(request, api.name, config)
    stages: dict[str, Window] = {}  # the instructions after each setting
    if config.optimize_prompt:
        request = _optimize_instructions(current)
        current = stages["optimize_prompt"] = measure(request, api.name, config)
    if today:
        line = f"Today is {today:%A}, {today.day} {today:%B %Y} ({today}) in {config.timezone}."
        current = stages["timezone"] = measure(_append_line(current, line), api.name, config)
    return SystemPrefix(
        message_count=len(system_messages),
        request_fields=api.get_instruction_fields(current.call.body),
        window=current,
        changes=tuple(_iter_changes(original, current, stages)),
    )


def _get_text_blocks(window: Window) -> dict[JsonPath, list[Block]]:
    """Return the text blocks of the instructions, by their path in the request."""
    messages_key = APIS[window.api].messages_key
    blocks_by_path: dict[JsonPath, list[Block]] = {}
    for index, block in window.iter_indexed_blocks():
        if block.kind == "text" and block.path:  # a provider's own prompt is not in the request
            path = block.path if index is None else (messages_key, index, *block.path)
            blocks_by_path.setdefault(path, []).append(block)
    return blocks_by_path


def _replace_text(request: Json, path: JsonPath, text: str) -> Json:
    """Return a copy of `request` with `text` at `path`."""
    field = str(path[0])
    edited = {**request, field: copy_json(request[field])}
    container: Any = edited
    for key in path[:-1]:
        container = container[key]
    container[path[-1]] = text
    return edited


def _optimize_instructions(window: Window) -> Json:
    request = window.call.request
    tools = [block.tool for block in window.header_blocks if block.kind == "tool" and block.tool]
    for path, (block, *other_blocks) in _get_text_blocks(window).items():
        if not other_blocks and block.segment == "instructions":
            request = _replace_text(request, path, optimize_prompt(block.text, window.model, tools))
    return request


def _append_line(window: Window, line: str) -> Json:
    blocks_by_path = _get_text_blocks(window)
    if not blocks_by_path:
        return APIS[window.api].set_instructions(window.call.request, line)
    path, blocks = blocks_by_path.popitem()
    text = "".join(block.text for block in blocks)
    return _replace_text(window.call.request, path, f"{text}\n\n{line}".lstrip())


def _iter_changes(original: Window, final: Window, stages: dict[str, Window]) -> Iterator[Change]:
    """Yield each stage's changes, with its own token counts and the first and last hashes."""

    def get_last_blocks(window: Window) -> dict[JsonPath, Block]:
        return {path: blocks[-1] for path, blocks in _get_text_blocks(window).items()}

    original_blocks = old_blocks = get_last_blocks(original)
    final_blocks = get_last_blocks(final)
    for reason, window in stages.items():
        new_blocks = get_last_blocks(window)
        for path, block in new_blocks.items():
            old_block = old_blocks.get(path)
            if old_block is None or old_block.hash != block.hash:
                yield replace(
                    build_change("rewritten" if old_block else "added", reason, old_block, block),
                    before=original_blocks[path].hash if path in original_blocks else None,
                    after=final_blocks[path].hash,
                )
        old_blocks = new_blocks
