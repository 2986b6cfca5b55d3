"""One conversation as a request of each API."""

from tests.chats import (
    make_assistant_message,
    make_system_message,
    make_tool_call_message,
    make_tool_result_message,
    make_user_message,
)

SCHEMA = {"type": "object", "properties": {"order": {"type": "string"}}}
TOOLS = [
    {"type": "function", "function": {"name": name, "parameters": SCHEMA}}
    for name in ("orders", "refund")
]
QUESTION = "Where is it?"
REQUESTS = {
    "openai-chat": {
        "model": "gpt-4o",
        "tools": TOOLS,
        "messages": [
            make_system_message("Be brief."),
            make_user_message("My door is 42."),
            make_tool_call_message("c1", "orders"),
            make_tool_result_message("c1", "A-1"),
            make_user_message(QUESTION),
        ],
    },
    "openai-responses": {
        "model": "gpt-4o",
        "instructions": "Be brief.",
        "tools": [{"type": "function", **tool["function"]} for tool in TOOLS],
        "input": [
            make_user_message("My door is 42."),
            {"type": "function_call", "call_id": "c1", "name": "orders", "arguments": "{}"},
            {"type": "function_call_output", "call_id": "c1", "output": "A-1"},
            make_user_message(QUESTION),
        ],
    },
    "anthropic": {
        "model": "claude-sonnet-4-5",
        "max_tokens": 12,
        "system": "Be brief.",
        "tools": [{"name": name, "input_schema": SCHEMA} for name in ("orders", "refund")],
        "messages": [
            make_user_message("My door is 42."),
            make_assistant_message(
                [{"type": "tool_use", "id": "c1", "name": "orders", "input": {}}]
            ),
            make_user_message([{"type": "tool_result", "tool_use_id": "c1", "content": "A-1"}]),
            make_user_message(QUESTION),
        ],
    },
}


def create_client(api, server):
    return server.anthropic() if api == "anthropic" else server.openai()
