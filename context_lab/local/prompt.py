"""Render a Chat Completions request as plain turns, for chat templates without tools.

Planning, argument generation and answering all use the same turns, so that they share the prompt
cache.
"""

import json
import re
from collections.abc import Iterable, Sequence
from itertools import groupby

from context_lab.core import Json
from context_lab.core.json_codec import try_parse_json
from context_lab.errors import BadInput
from context_lab.providers.tokens.smollm import simplify_tool_schema

TOOL_CALL_START, TOOL_CALL_END = "<tool_call>", "</tool_call>"

# A pseudo-tool that means "call no tool". A small model rarely omits a call, but reliably selects
# this from a list.
NO_TOOL: Json = {
    "name": "answer_directly",
    "description": "Use for greetings, thanks, general knowledge, and what was already said.",
}
_TOOL_PROMPT = (
    "You have access to the following tools:\n<tools>{}</tools>\n\n"
    "To call tools, use this format:\n"
    '<tool_call>[{{"name": "func_name", "arguments": {{...}}}}, ... (more calls as required)]'
    "</tool_call>"
)
# A cue is a final user message that instructs the model to answer in text.
_NO_CALL_CUE = "Reply briefly, in plain words."
_ANSWER_CUE = "{}\nThe results are above. Tell me the answer in one or two plain sentences."
_REPORT_CUE = "State the outcome in plain words, with the details from the results."
_MAX_REPEATED_LENGTH = 300  # characters of the user's message that the cue repeats
_INJECTED_CONTEXT_PATTERN = re.compile(
    r"\s*<(?:memory|knowledge)>.*</(?:memory|knowledge)>\s*", re.S
)
_ERROR_PATTERN = re.compile(
    r"""\W*(\w*(error|exception)\b(?!["']: *(null|false|none))|an error)""", re.I
)


def get_functions(request: Json) -> list[Json]:
    """Return the function definitions of the tools of `request`."""
    tools = request.get("tools") or ()
    if unsupported_types := {tool.get("type") for tool in tools} - {"function"}:
        raise BadInput(
            f"The embedded model takes function tools only, not {unsupported_types.pop()}."
        )
    return [tool["function"] for tool in tools]


def build_turns(messages: Sequence[Json], tools: Sequence[Json]) -> list[Json]:
    """Return system, user and assistant turns, merging consecutive turns of one role."""
    tool_by_call_id = {
        call["id"]: call["function"]["name"]
        for message in messages
        for call in message.get("tool_calls") or ()
    }
    role_texts = [_render_message(message, tool_by_call_id) for message in messages]
    if tools:
        schemas = json.dumps(
            [simplify_tool_schema(tool) for tool in (*tools, NO_TOOL)], ensure_ascii=False
        )
        index = 1 if role_texts and role_texts[0][0] == "system" else 0
        role_texts.insert(index, ("system", _TOOL_PROMPT.format(schemas)))
    return [
        {"role": role, "content": escape_special_tokens("\n\n".join(text for _, text in group))}
        for role, group in groupby(role_texts, lambda turn: turn[0])
    ]


def append_answer_cue(request: Json) -> list[Json]:
    """Return the messages of `request`, with a final instruction to answer if one is needed.

    Without that instruction, a small model describes its tools instead of answering.
    """
    messages = list(request["messages"])
    if messages and get_last_message(messages)["role"] == "tool":
        user_texts = map(get_message_text, filter(is_user_input, reversed(messages)))
        user_text, has_failed = next(user_texts, ""), is_tool_error(get_last_message(messages))
        # If an instruction is repeated, the model reports success regardless of the results.
        is_question = user_text.rstrip().endswith("?") and not has_failed
        cue = _ANSWER_CUE.format(user_text[-_MAX_REPEATED_LENGTH:]) if is_question else _REPORT_CUE
    elif messages and request.get("tools") and not any(map(_is_answer, messages)):
        cue = _NO_CALL_CUE  # in later turns, its earlier answers serve as examples
    else:
        return messages
    return [*messages, {"role": "user", "content": cue}]


def is_user_input(message: Json) -> bool:
    """Return whether `message` is from the user, not injected memory or knowledge."""
    if message["role"] != "user":
        return False
    return not _INJECTED_CONTEXT_PATTERN.fullmatch(get_message_text(message))


def get_last_message(messages: Sequence[Json]) -> Json:
    """Return the last of `messages` that is not injected memory or knowledge."""
    for message in reversed(messages):
        if message["role"] != "user" or is_user_input(message):
            return message
    return messages[-1]


def _is_answer(message: Json) -> bool:
    return message["role"] == "assistant" and not message.get("tool_calls")


def is_tool_error(message: Json) -> bool:
    """Return whether `message` is a tool result that reports an error."""
    return message["role"] == "tool" and bool(_ERROR_PATTERN.match(get_message_text(message)))


def get_message_text(message: Json) -> str:
    content = message.get("content") or ""
    if isinstance(content, str):
        return content
    return "\n".join(part.get("text") or f"[{part['type']}]" for part in content)


def render_tool_calls(calls: Iterable[Json]) -> str:
    """Return `calls` in the format that the model generates."""
    entries = [
        {"name": call["function"]["name"], "arguments": parse_call_arguments(call)}
        for call in calls
    ]
    return TOOL_CALL_START + json.dumps(entries, ensure_ascii=False) + TOOL_CALL_END


def parse_call_arguments(call: Json) -> object:
    arguments = call["function"].get("arguments") or "{}"
    return try_parse_json(arguments, arguments) if isinstance(arguments, str) else arguments


def escape_special_tokens(text: str) -> str:
    """Prevent special tokens such as `<|im_end|>` in `text` from ending a turn."""
    return text.replace("<|", "<\N{ZERO WIDTH SPACE}|")


def _render_message(message: Json, tool_by_call_id: dict[str, str]) -> tuple[str, str]:
    role, text = message["role"], get_message_text(message)
    if role == "tool":
        tool = tool_by_call_id.get(message.get("tool_call_id", ""), "a tool")
        return "user", f"Result of {tool}: {text}"
    if calls := message.get("tool_calls"):
        return role, f"{text}\n{render_tool_calls(calls)}".lstrip()
    return "system" if role == "developer" else role, text
