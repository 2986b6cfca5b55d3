"""Identify model calls in HTTP traffic, and decode their response bodies."""

import re
from collections.abc import Iterator

from context_lab.core import Json
from context_lab.core.json_codec import try_parse_json
from context_lab.providers.apis import APIS

_LINE_END = re.compile(r"\r\n?")
_SSE_START = re.compile(r"\s*(?:data|event|id|retry)?:")
MAX_NON_JSON_BODY_LENGTH = 2000  # characters, such as of a proxy's HTML error page


def match_api_path(path: str) -> str | None:
    """Return the name of the API that the URL `path` (without a query) belongs to, or None."""
    path = path.rstrip("/")
    return next((name for name, api in APIS.items() if path.endswith(api.path_suffix)), None)


def is_model_request(api: str, body: object) -> bool:
    """Return whether `body` is a model request, not another service's POST to that path."""
    return isinstance(body, dict) and APIS[api].is_model_request(body)


def decode_response(api: str, body: bytes | str) -> tuple[Json | None, bool]:
    """Return a JSON or SSE `body` as a non-streamed response, and whether it is complete.

    Never raises: a truncated stream yields the content received, and an empty body yields None.
    """
    text = body if isinstance(body, str) else bytes(body).decode("utf-8", "replace")
    text = text.removeprefix("\ufeff")
    if _SSE_START.match(text):
        return APIS[api].accumulate_stream(_iter_sse_events(text))
    parsed = try_parse_json(text)
    if isinstance(parsed, list) and parsed:  # Gemini's compatible route wraps its errors
        parsed = parsed[0]
    if isinstance(parsed, dict):
        return parsed, True
    if not text.strip() or text.lstrip().startswith("{"):
        return None, False
    return {"error": {"message": text[:MAX_NON_JSON_BODY_LENGTH]}}, True


def _iter_sse_events(text: str) -> Iterator[Json]:
    """Yield the JSON data of each server-sent event. `[DONE]` is an event of type `done`."""
    for frame in (_LINE_END.sub("\n", text) if "\r" in text else text).split("\n\n"):
        lines = [line[5:] for line in frame.split("\n") if line.startswith("data:")]
        event = _parse_event("\n".join(lines)) if lines else None
        if event is not None:
            yield event
        elif len(lines) > 1:  # some servers omit the blank line between events
            yield from filter(None, map(_parse_event, lines))


def _parse_event(data: str) -> Json | None:
    parsed = {"type": "done"} if data.strip() == "[DONE]" else try_parse_json(data)
    return parsed if isinstance(parsed, dict) else None
