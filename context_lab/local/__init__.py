"""The embedded model: a small local language model with a Chat Completions endpoint."""

from context_lab.local.endpoint import Endpoint, connect, disconnect, get_running_endpoints
from context_lab.local.models import (
    DEFAULT_MODEL,
    SMALLEST_MODEL,
    is_local_model,
    resolve_model_name,
)

__all__ = [
    "DEFAULT_MODEL",
    "SMALLEST_MODEL",
    "Endpoint",
    "connect",
    "disconnect",
    "get_running_endpoints",
    "is_local_model",
    "resolve_model_name",
]
