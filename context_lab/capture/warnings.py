"""One-line warnings that never raise in the user's call."""

import re
import sys
import warnings

# A URL pattern, the name of its API, and an alternative that can be recorded.
_UNSUPPORTED_APIS = (
    (
        r":(?:streamG|g)enerateContent$",
        "Gemini's native API",
        "the openai client with base_url https://generativelanguage.googleapis.com/v1beta/openai/",
    ),
    (
        r"/model/.+/(?:converse|invoke)(?:-stream|-with-response-stream)?$",
        "Bedrock's native API",
        "the openai client with base_url https://bedrock-runtime.REGION.amazonaws.com/openai/v1",
    ),
    (
        r":(?:streamR|r)awPredict$",
        "Vertex AI's rawPredict",
        "the openai client on Vertex AI's .../endpoints/openapi/chat/completions",
    ),
    (
        r":11434/api/(?:chat|generate)$",
        "Ollama's native API",
        "the openai client with base_url http://localhost:11434/v1",
    ),
    (
        r"cohere\.\w+/v[12]/chat$",
        "Cohere's native API",
        "the openai client with base_url https://api.cohere.ai/compatibility/v1",
    ),
    (r"/v1/completions$", "the legacy Completions API", ".../chat/completions"),
)


class RecordingWarning(UserWarning):
    """Calls are not being recorded, or have not been written to the lab's file yet."""


class WarningEmitter:
    """Emits one `RecordingWarning` per topic."""

    def __init__(self) -> None:
        self.emitted_topics: set[str] = set()

    def warn_once(self, topic: str, message: str) -> None:
        if topic in self.emitted_topics:
            return
        self.emitted_topics.add(topic)
        line = " ".join(message.split())
        try:
            warnings.warn_explicit(line, RecordingWarning, "Context Lab", 0)
        except RecordingWarning:  # the user's filters turn warnings into errors
            print(f"Context Lab: {line}", file=sys.stderr)


CAPTURE_WARNINGS = WarningEmitter()


def warn_if_unsupported(endpoint: str) -> None:
    """Warn if `endpoint` belongs to a model API that cannot be recorded."""
    for pattern, name, alternative in _UNSUPPORTED_APIS:
        if re.search(pattern, endpoint):
            message = f"Calls to {name} are not recorded. To record them, use {alternative}."
            CAPTURE_WARNINGS.warn_once(name, message)


def warn_not_recorded(error: Exception) -> None:
    """Warn that `error` prevented the recording of a call."""
    name = type(error).__name__
    message = f"A call was sent as usual but could not be recorded: {name}: {error}"
    CAPTURE_WARNINGS.warn_once(name, message)


def warn_missing_method(description: str) -> None:
    """Warn that an HTTP library lacks a method that capture patches."""
    message = f"{description}, so its calls are not recorded. Upgrade context-lab."
    CAPTURE_WARNINGS.warn_once(description, message)
