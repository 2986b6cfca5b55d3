"""Converts the exceptions of a provider's SDK to one-line errors with advice."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from context_lab.core.redaction.credentials import mask_secrets
from context_lab.errors import ContextLabError, ModelError
from context_lab.providers.usage import is_overflow_error

_MAX_DETAIL_CHARACTERS = 300


@contextmanager
def convert_sdk_errors(server_description: str) -> Iterator[None]:
    """Convert any exception of an SDK or its transport to a one-line ModelError."""
    try:
        yield
    except ContextLabError:
        raise
    except Exception as error:
        raise ModelError(f"{server_description} {_describe_error(error)}") from error


def _describe_error(error: Exception) -> str:
    """Return the text that follows the server's name in the message, such as "timed out"."""
    class_names = " ".join(error_class.__name__ for error_class in type(error).__mro__)
    body = getattr(error, "body", None)
    if isinstance(body, dict):
        body = body.get("error", body)
    detail = _get_error_detail(error, body)
    status = getattr(error, "status_code", None)
    if "Timeout" in class_names:
        return "timed out. Try again, or pass a client with a longer timeout."
    if status == 429:
        return f"refused the call (429, rate limit or quota): {detail}. Wait, then run again."
    if status:
        return f"refused the call ({status}): {detail}.{_get_error_advice(status, body)}"
    if "APIConnectionError" in class_names:
        return (
            f"cannot be reached, or closed the connection: {detail}. "
            "Check its address and that it is running."
        )
    return f"sent an incomplete reply: {detail}. Run again."


def _get_error_detail(error: Exception, body: Any) -> str:
    """Return the provider's message, or else the exception's, as one line with secrets masked."""
    if isinstance(body, dict):
        message = body.get("message", body)
    else:
        message = body or error.__cause__ or error
    detail = mask_secrets(" ".join(str(message).split()))[:_MAX_DETAIL_CHARACTERS].rstrip(".")
    return detail or type(error).__name__


def _get_error_advice(status: int, body: Any) -> str:
    if is_overflow_error({"error": body}):
        return " Lower budget, or set context_window to the model's."
    if "Function tools with reasoning_effort" in str(body):
        return " An Agent uses Chat Completions: choose a model that can turn reasoning off."
    return " Check the API key." if status == 401 else ""
