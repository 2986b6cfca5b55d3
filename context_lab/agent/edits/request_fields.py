"""Edits the request fields outside the message list: tools, instructions, output schema."""

import json
from collections.abc import Iterable
from typing import NamedTuple

from context_lab.agent.edits.editor import TextReplacements, WindowEditor
from context_lab.agent.edits.locations import BlockLocation
from context_lab.core import Block, Json, Window
from context_lab.errors import BadInput

_TOOL_LIST_KEYS = ("tools", "functions")
_TOOL_CHOICE_KEYS = ("tool_choice", "function_call", "parallel_tool_calls")


class _ListedTool(NamedTuple):
    """A tool of a request: its definition, the field that lists it, and its header block."""

    definition: Json
    list_key: str
    block_index: int


def edit_header_blocks(editor: WindowEditor, texts: TextReplacements) -> None:
    """Apply the entries of `texts` that target header blocks."""
    header_blocks = editor.window.header_blocks
    retained_blocks = editor.apply_replacements(None, header_blocks, texts)
    editor.set_header_blocks(retained_blocks)
    retained_tools = []
    for tool in _list_tools(editor.window):
        if (position := (None, tool.block_index)) not in texts:
            retained_tools.append(tool)
        elif text := texts[position]:
            retained_tools.append(_replace_schema(tool, text))
    _set_tools(editor, retained_tools)
    if _has_output_schema(header_blocks) and not _has_output_schema(retained_blocks):
        editor.fields = editor.api.remove_output_schema(editor.fields)
    original_hashes = {block.hash for block in header_blocks}
    edited_blocks = editor.build_window().header_blocks
    new_blocks = (block for block in edited_blocks if block.hash not in original_hashes)
    for block_index, block in enumerate(header_blocks):
        if texts.get((None, block_index)):
            editor.record_change("rewritten", block, next(new_blocks, None))


def move_tool(editor: WindowEditor, location: BlockLocation, destination: BlockLocation) -> None:
    """Move the tool at `location` to the position of the tool at `destination`."""
    if location.block.kind != "tool" or destination.block.kind != "tool":
        raise BadInput(
            f"The API determines the position of {location.block.segment}: "
            "only a tool can move, and only to the position of another tool."
        )
    tools = _list_tools(editor.window)
    block_indexes = [tool.block_index for tool in tools]
    moved_tool = tools.pop(block_indexes.index(location.block_index))
    tools.insert(block_indexes.index(destination.block_index), moved_tool)
    _set_tools(editor, tools)
    editor.record_change("moved", location.block, location.block)


def restore_header_block(editor: WindowEditor, source: Window, location: BlockLocation) -> None:
    """Copy the tool, instructions or output schema at `location` from `source`."""
    block, header_blocks = location.block, editor.window.header_blocks
    if block.kind == "tool":
        tools = [
            tool
            for tool in _list_tools(editor.window)
            if header_blocks[tool.block_index].tool != block.tool
        ]
        tools += [tool for tool in _list_tools(source) if tool.block_index == location.block_index]
        _set_tools(editor, tools)
    else:
        paths = [block.path] if block.path else editor.api.output_schema_paths
        keys = [str(path[0]) for path in paths]
        editor.fields |= {key: source.call.body[key] for key in keys if key in source.call.body}


def parse_json_object(text: str) -> Json:
    """Return the object that `text` encodes. Raises BadInput for any other text."""
    try:
        parsed = json.loads(text)
    except ValueError as error:
        raise BadInput(f"This block must stay a JSON object: {error}.") from None
    if not isinstance(parsed, dict):
        raise BadInput(f"This block must stay a JSON object, not a {type(parsed).__name__}.")
    return parsed


def _has_output_schema(blocks: Iterable[Block]) -> bool:
    return any(block.kind == "format" for block in blocks)


def _list_tools(window: Window) -> list[_ListedTool]:
    body = window.call.body
    definitions = [(tool, key) for key in _TOOL_LIST_KEYS for tool in body.get(key) or ()]
    indexes = [index for index, block in enumerate(window.header_blocks) if block.kind == "tool"]
    return [
        _ListedTool(definition, key, block_index)
        for (definition, key), block_index in zip(definitions, indexes, strict=True)
    ]


def _replace_schema(tool: _ListedTool, text: str) -> _ListedTool:
    """Return `tool` with the schema `text`, inside its definition's wrapper if it has one."""
    schema = parse_json_object(text)
    for wrapper_key in ("function", "custom"):
        if wrapper_key in tool.definition:
            return tool._replace(definition=tool.definition | {wrapper_key: schema})
    return tool._replace(definition=schema)


def _set_tools(editor: WindowEditor, tools: list[_ListedTool]) -> None:
    """Set the request's tools, and remove the fields that refer to a missing tool."""
    tools = [tool for tool in tools if tool.definition]
    for key in _TOOL_LIST_KEYS:
        if definitions := [tool.definition for tool in tools if tool.list_key == key]:
            editor.fields[key] = definitions
        else:
            editor.fields.pop(key, None)
    names = {_get_tool_name(tool.definition) for tool in tools}
    for key in _TOOL_CHOICE_KEYS:
        choice = editor.fields.get(key)
        forced_name = _get_tool_name(choice) if isinstance(choice, dict) else None
        if not tools or (forced_name and forced_name not in names):
            editor.fields.pop(key, None)


def _get_tool_name(definition_or_choice: Json) -> str | None:
    name: str | None = definition_or_choice.get("function", definition_or_choice).get("name")
    return name
