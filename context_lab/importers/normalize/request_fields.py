"""Selects the fields of a logged request that may be stored."""

from typing import Any

from context_lab.core import Json

# An allowlist. Logs also contain rewards, headers and API keys, which must be neither stored nor
# sent by a fork.
_REQUEST_FIELDS = frozenset(
    """
    model tools functions tool_choice function_call parallel_tool_calls response_format text
    system instructions prompt previous_response_id conversation max_tokens max_completion_tokens
    max_output_tokens temperature top_p top_k seed stop stop_sequences frequency_penalty
    presence_penalty n reasoning reasoning_effort thinking output_config output_format verbosity
    truncation context_management cache_control prompt_cache_key prompt_cache_retention
    service_tier include store
    """.split()  # noqa: SIM905
)


def get_request_fields(logged: Json) -> Json:
    """Return the API's request fields in `logged`, without the messages or credentials."""
    fields = {
        key: value
        for key, value in logged.items()
        if key in _REQUEST_FIELDS and value is not None and value != []
    }
    if isinstance(fields.get("tools"), list):
        fields["tools"] = [_remove_credentials(tool) for tool in fields["tools"]]
    if not isinstance(fields.get("model", ""), str):
        del fields["model"]
    return fields


def _remove_credentials(tool: Any) -> Any:
    if not isinstance(tool, dict) or tool.get("type") != "mcp":
        return tool
    return {
        key: value
        for key, value in tool.items()
        if key not in ("authorization", "headers", "server_url")
    }
