"""Convert a window of another API into a Chat Completions request."""

from collections.abc import Iterator
from itertools import groupby

from context_lab.core import Block, Json, Window
from context_lab.providers.conversion import (
    TOOL_CHOICE_MODES,
    create_chat_tool_call,
    get_output_schema,
    get_tool_choice,
    iter_functions,
    join_texts,
    merge_reply_items,
    omit_empty,
)


def convert_to_chat(window: Window, output_limit: int | None) -> Json:
    messages: list[Json] = []
    if instructions := join_texts(block for block in window.header_blocks if block.kind == "text"):
        messages.append({"role": "system", "content": instructions})
    for role, blocks in merge_reply_items(window.messages):
        messages += _convert_message(role, blocks)
    body = window.call.body
    tools = [{"type": "function", "function": function} for function in iter_functions(body)]
    choice: str | Json | None = get_tool_choice(body) if tools else None
    if choice and choice not in TOOL_CHOICE_MODES.values():
        choice = {"type": "function", "function": {"name": choice}}
    options = omit_empty(
        {"tools": tools, "tool_choice": choice, "max_completion_tokens": output_limit}
    )
    if schema := get_output_schema(window):
        json_schema = {"name": "answer", "schema": schema}
        options["response_format"] = {"type": "json_schema", "json_schema": json_schema}
    return {"messages": messages, **options}


def _convert_message(role: str, blocks: list[Block]) -> Iterator[Json]:
    results = [block for block in blocks if block.call_id and block.kind != "call"]
    for call_id, result_blocks in groupby(results, lambda block: block.call_id):
        yield {"role": "tool", "tool_call_id": call_id, "content": join_texts(result_blocks)}
    text = join_texts(block for block in blocks if not block.call_id)
    if calls := [block for block in blocks if block.kind == "call" and block.call_id]:
        tool_calls = [create_chat_tool_call(call) for call in calls]
        yield {"role": "assistant", "content": text or None, "tool_calls": tool_calls}
    elif text:
        yield {"role": "user" if role == "tool" else role, "content": text}
