"""Extract the content of a request that can be sent through any API."""

from collections.abc import Iterable, Iterator

from context_lab.core import Block, Json, Message, Window
from context_lab.core.json_codec import try_parse_json
from context_lab.errors import BadInput

TOOL_CHOICE_MODES = {"any": "required", "required": "required", "none": "none"}  # to OpenAI's names


def merge_reply_items(messages: Iterable[Message]) -> list[tuple[str, list[Block]]]:
    """Return the role and blocks of each message, merging consecutive assistant messages.

    Reasoning is omitted, because it is valid only for the provider that generated it.
    """
    merged: list[tuple[str, list[Block]]] = []
    for message in messages:
        blocks = [block for block in message.blocks if block.kind != "reasoning"]
        if merged and merged[-1][0] == message.role == "assistant":
            merged[-1][1].extend(blocks)
        else:
            merged.append((message.role, blocks))
    return merged


def iter_functions(request: Json) -> Iterator[Json]:
    """Yield the name, description and parameters of each function tool of `request`."""
    for tool in request.get("tools") or ():
        definition = tool.get("function", tool)
        schema = definition.get("parameters") or definition.get("input_schema")
        # A built-in tool may have parameters, but has no name.
        if "name" in definition and (schema or tool.get("type") == "function"):
            name, description = definition["name"], definition.get("description")
            yield omit_empty({"name": name, "description": description, "parameters": schema})


def get_tool_choice(request: Json) -> str | None:
    """Return `required`, `none`, the name of the tool to call, or None for automatic choice."""
    choice = request.get("tool_choice")
    if isinstance(choice, dict):
        name: str | None = choice.get("function", choice).get("name")
        return name or TOOL_CHOICE_MODES.get(choice.get("type", ""))
    return TOOL_CHOICE_MODES.get(choice or "")


def get_output_schema(window: Window) -> Json:
    """Return the JSON schema of the window's output format, or an empty dict."""
    for block in window.header_blocks:
        if block.kind == "format":
            output_format = parse_json_object(block.text)
            return dict(output_format.get("json_schema", output_format).get("schema") or ())
    return {}


def create_chat_tool_call(block: Block) -> Json:
    """Return the call `block` as an element of a Chat Completions `tool_calls` list."""
    function = {"name": block.tool, "arguments": block.text}
    return {"id": block.call_id, "type": "function", "function": function}


def split_instructions(chat_request: Json) -> tuple[str, list[Json]]:
    """Return the instructions of a text-only Chat Completions request, and its other messages.

    The instructions include the `response_format`, if there is one.
    """
    messages = chat_request["messages"]
    instructions = "\n\n".join(raw["content"] for raw in messages if raw["role"] == "system")
    if response_format := chat_request.get("response_format"):
        instructions += f"\n\nAnswer with JSON alone, in this format: {response_format}"
    return instructions, [raw for raw in messages if raw["role"] != "system"]


def parse_json_object(text: str) -> Json:
    value = try_parse_json(text or "{}")
    if not isinstance(value, dict):
        raise BadInput("A tool call's arguments are no JSON object, which the target API requires.")
    return value


def join_texts(blocks: Iterable[Block]) -> str:
    return "\n".join(block.text for block in blocks if block.text)


def omit_empty(fields: Json) -> Json:
    return {key: value for key, value in fields.items() if value}
