"""Convert a window of another API into a Messages API request."""

from collections.abc import Iterator
from itertools import groupby

from context_lab.core import Block, Json, Window
from context_lab.providers.conversion import (
    get_output_schema,
    get_tool_choice,
    iter_functions,
    join_texts,
    merge_reply_items,
    omit_empty,
    parse_json_object,
)

DEFAULT_MAX_TOKENS = 4096  # `max_tokens` is required
_TOOL_CHOICES = {"required": {"type": "any"}, "none": {"type": "none"}}


def convert_to_anthropic(window: Window, output_limit: int | None) -> Json:
    system_blocks = list(window.header_blocks)
    for message in window.messages:
        if message.role == "system":
            system_blocks += message.blocks
    tools = [_convert_tool(function) for function in iter_functions(window.call.body)]
    choice = get_tool_choice(window.call.body) if tools else None
    schema = get_output_schema(window)
    options = {
        "system": join_texts(block for block in system_blocks if block.kind == "text"),
        "tools": tools,
        "tool_choice": choice and _TOOL_CHOICES.get(choice, {"type": "tool", "name": choice}),
        "output_config": schema and {"format": {"type": "json_schema", "schema": schema}},
    }
    return {
        "messages": list(_convert_messages(window)),
        "max_tokens": output_limit or DEFAULT_MAX_TOKENS,
        **omit_empty(options),
    }


def create_result_part(call_id: str | None, text: str) -> Json:
    return {"type": "tool_result", "tool_use_id": call_id, "content": text}


def _convert_messages(window: Window) -> Iterator[Json]:
    """Yield alternating user and assistant messages. Tool results have the user role."""
    dialogue = (
        ("assistant" if role == "assistant" else "user", blocks)
        for role, blocks in merge_reply_items(window.messages)
        if role != "system"
    )
    for role, group in groupby(dialogue, lambda entry: entry[0]):
        if content := [part for _, blocks in group for part in _convert_blocks(blocks)]:
            yield {"role": role, "content": content}


def _convert_blocks(blocks: list[Block]) -> Iterator[Json]:
    groups = groupby(blocks, lambda block: (block.call_id, block.kind == "call"))
    for (call_id, is_call), group in groups:
        if is_call:
            call = next(group)
            arguments = parse_json_object(call.text)
            yield {"type": "tool_use", "id": call_id, "name": call.tool, "input": arguments}
        elif call_id:
            yield create_result_part(call_id, join_texts(group))
        elif (text := join_texts(group)).strip():
            yield {"type": "text", "text": text}


def _convert_tool(function: Json) -> Json:
    tool = {key: value for key, value in function.items() if key != "parameters"}
    return tool | {"input_schema": function.get("parameters") or {"type": "object"}}
