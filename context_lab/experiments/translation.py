"""Convert a window into a request that can be sent again, through its own API or another."""

from context_lab.core import Json, Window
from context_lab.providers import APIS, measure, whole_request
from context_lab.providers.detection import DEFAULT_API_NAME

# Fields that enable streaming, modify state at the provider, or need an HTTP header that
# recordings do not contain.
_OMITTED_FIELDS = (
    "stream",
    "stream_options",
    "n",
    "background",
    "conversation",
    "mcp_servers",
    "container",
    "context_management",
)
_TOOL_TYPES_WITH_SIDE_EFFECTS = ("mcp", "mcp_toolset", "code_interpreter")


def convert_window(window: Window, api: str, model: str) -> Json:
    """Return the request of `window` for `model` under `api`.

    Between APIs, texts, tool calls, results and function tools are converted, and media are
    replaced by placeholders.
    """
    if api == window.api:
        request = _build_repeatable_request(window)
    else:
        output_limit = APIS[window.api].get_output_limit(window.call.body)
        request = APIS[api].convert_window(window, output_limit)
    return request | {"model": model}


def build_text_request(messages: list[Json], api: str, model: str) -> Json:
    """Return a request under `api` for Chat Completions `messages` that contain only text."""
    if APIS[api].accepts_chat_text_messages:
        return APIS[api].replace_messages({}, messages) | {"model": model}
    return convert_window(measure({"messages": messages}, DEFAULT_API_NAME), api, model)


def _build_repeatable_request(window: Window) -> Json:
    """Return the window's request without the fields and tools that have side effects."""
    has_stored_messages = len(window.messages) > len(
        APIS[window.api].get_messages(window.call.body)
    )
    original = whole_request(window) if has_stored_messages else window.call.request
    request = {key: value for key, value in original.items() if key not in _OMITTED_FIELDS}
    tools = request.pop("tools", None) or ()
    if tools := [tool for tool in tools if tool.get("type") not in _TOOL_TYPES_WITH_SIDE_EFFECTS]:
        request["tools"] = tools
    else:
        request.pop("tool_choice", None)
    return request
