"""Converts logged tool definitions to Chat Completions format."""

from typing import Any

from context_lab.core import Json
from context_lab.importers.normalize.values import (
    as_dict,
    as_dict_list,
    get_first_string,
    get_first_value,
)

_DECLARATION_KEYS = ("function_declarations", "functionDeclarations", "toolSpec")
_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema", "parameters_json_schema")


def to_chat_tools(logged: Any) -> list[Json]:
    """Convert tool definitions. A hosted tool keeps only its type: its settings may be secret."""
    tools = []
    for raw in as_dict_list(logged):
        raw = as_dict(as_dict(raw.get("tool")).get("json_schema")) or raw
        tool = as_dict(raw.get("function")) or raw
        if declarations := get_first_value(raw, *_DECLARATION_KEYS):
            tools += to_chat_tools(declarations)
        elif name := get_first_string(tool, "name", "type"):
            tools.append({"type": "function", "function": _build_function_definition(name, tool)})
    return tools


def _build_function_definition(name: str, tool: Json) -> Json:
    schema = get_first_value(tool, *_SCHEMA_KEYS)
    function = {"name": name, "description": get_first_string(tool, "description")}
    fields = {**function, "parameters": as_dict(schema), "strict": tool.get("strict")}
    return {key: value for key, value in fields.items() if value}
