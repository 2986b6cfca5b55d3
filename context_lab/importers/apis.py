"""The `Api` instances that importers use to build requests and responses."""

from typing import Any

from context_lab.providers import APIS
from context_lab.providers.api import Api
from context_lab.providers.detection import detect_response_api

CHAT_API = APIS["openai-chat"]  # also the format to which frameworks' messages are converted
RESPONSES_API = APIS["openai-responses"]
ANTHROPIC_API = APIS["anthropic"]


def find_response_api(body: Any) -> Api | None:
    """Return the API of which `body` is a response, or None."""
    name = detect_response_api(body)
    return APIS[name] if name else None
