"""Identify the API of a request, a response or a client."""

from typing import Any

from context_lab.errors import BadInput
from context_lab.providers.api import Api
from context_lab.providers.apis import APIS, chat

DEFAULT_API_NAME = chat.API.name
# The Chat Completions API is tried first.
_DETECTION_ORDER = sorted(APIS.values(), key=lambda api: api is not chat.API)


def get_api(name: str) -> Api:
    """Return the API called `name`. Raises BadInput if there is none."""
    if not isinstance(name, str) or name not in APIS:
        raise BadInput(f"There is no API {name!r}: choose from {', '.join(APIS)}.")
    return APIS[name]


def validate_request_type(request: Any) -> None:
    """Raise BadInput if `request` is not a dict."""
    if not isinstance(request, dict):
        type_name = type(request).__name__
        hint = ': pass {"model": ..., "messages": [...]}' if isinstance(request, list | str) else ""
        raise BadInput(f"A request is a dict with `messages` or `input`, not a {type_name}{hint}.")


def detect_api(request: Any) -> str:
    """Return the name of the API of `request`; Chat Completions if it is ambiguous."""
    validate_request_type(request)
    for api in _DETECTION_ORDER:
        if api.matches_request(request):
            return api.name
    if "messages" not in request:
        raise BadInput("The request has neither `messages` nor `input`.")
    return DEFAULT_API_NAME


def detect_response_api(body: Any) -> str | None:
    """Return the name of the API of the response `body`, or None if it is not a response."""
    if not isinstance(body, dict):
        return None
    return next((api.name for api in _DETECTION_ORDER if api.matches_response(body)), None)


def select_api(recorded_api: str, *, client: Any = None, model: str | None = None) -> str:
    """Return the API to use with `client`, or else with `model`; `recorded_api` if it works."""
    for api in (APIS[recorded_api], *_DETECTION_ORDER):
        if client is not None:
            if api.matches_client(client):
                return api.name
        elif model is None or api.serves_model(model):
            return api.name
    return recorded_api
