"""Tracks a model call from its request to the end of its response, for any HTTP transport.

A transport calls `begin_call`, and sends the request inside a `with` block of the result. It then
calls `begin_response`, `add_chunk` for each chunk of the body, and `report` at the end.
"""

import threading
import time
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from functools import lru_cache
from itertools import count
from typing import Self
from urllib.parse import unquote, urlsplit

from context_lab.capture.captured_call import CapturedCall
from context_lab.capture.labels import clear_announcement, resolve_labels
from context_lab.capture.request_parser import REQUEST_PARSER
from context_lab.capture.subscribers import REQUEST_HOOKS, Listener, get_listeners
from context_lab.capture.warnings import warn_if_unsupported, warn_not_recorded
from context_lab.core import Call, Json
from context_lab.core.redaction.credentials import MASK, mask_secrets

MIN_API_KEY_LENGTH = 8
_API_KEY_HEADERS = ("authorization", "x-api-key", "api-key")

_open_streams: set[PendingCall] = set()  # calls whose response has started and is unreported
_call_numbers = count()
# A transport that forwards through a second client would otherwise be recorded twice.
_is_sending: ContextVar[bool] = ContextVar("context_lab_is_sending", default=False)


def begin_call(
    method: str, url: str, body: bytes | None, headers: Mapping[str, str]
) -> PendingCall | None:
    """Start tracking an HTTP request. Return None if it is not a model call or has no subscriber.

    `body` is None for a streamed upload. `headers` is looked up by lowercase name. This raises
    only what a request hook raises.
    """
    listeners = get_listeners()
    if method != "POST" or _is_sending.get() or not (listeners or REQUEST_HOOKS):
        return None
    try:
        api, endpoint = _resolve_url(url.partition("?")[0])
        if api is None:
            warn_if_unsupported(endpoint)
            return None
        if (request := _parse_model_request(api, body)) is None:
            return None
        labels = resolve_labels(request)
    except Exception as error:
        warn_not_recorded(error)
        return None
    for hook in list(REQUEST_HOOKS):
        hook(api, request)
    for stream in list(_open_streams):  # a partly read stream precedes this call
        if stream.thread_id == threading.get_ident() and not stream.is_async:
            stream.report()
    call_id = f"{labels.kernel}{next(_call_numbers):08x}"
    call = Call(api, request, id=call_id, time=time.time(), endpoint=endpoint, labels=labels)
    return PendingCall(call, headers, listeners)


def report_open_streams(*, all_threads: bool = False) -> None:
    """Report this thread's partly read streams, because they may never be closed."""
    for stream in list(_open_streams):
        if all_threads or stream.thread_id == threading.get_ident():
            stream.report()


@lru_cache(maxsize=256)
def _resolve_url(url: str) -> tuple[str | None, str]:
    """Return the name of the API that `url` belongs to, and `url` without credentials."""
    from context_lab.providers.routing import match_api_path

    parts = urlsplit(url)
    host, path = parts.netloc.rpartition("@")[2], unquote(parts.path)
    return match_api_path(path), f"{parts.scheme}://{host}{mask_secrets(path)}"


def _parse_model_request(api: str, body: bytes | None) -> Json | None:
    from context_lab.providers.routing import is_model_request

    try:
        request = REQUEST_PARSER.parse_body(body) if body else None
    except ValueError, RecursionError:  # such as a form
        return None
    return request if is_model_request(api, request) else None


class PendingCall:
    """A call that has been sent. `listeners` receive it when it ends, and possibly once before."""

    def __init__(
        self, call: Call, headers: Mapping[str, str], listeners: tuple[Listener, ...]
    ) -> None:
        self.thread_id = threading.get_ident()
        self.is_async = False
        self._call = call
        self._headers = headers
        self._listeners = listeners
        self._start_time = self._last_chunk_time = time.perf_counter()
        self._status: int | None = None
        self._decompress: Callable[[bytes], bytes] | None = None
        self._chunks: list[bytes] = []
        self._reported_chunk_count: int | None = None

    def __enter__(self) -> Self:
        """Ignore nested requests while this one is sent."""
        self._sending_token = _is_sending.set(True)
        return self

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        """If sending raised, report the call as failed, or as unanswered after an interrupt."""
        _is_sending.reset(self._sending_token)
        if error is not None:
            self._notify_listeners(lambda: self._capture_failure(error))

    def begin_response(
        self,
        status: int,
        *,
        decompress: Callable[[bytes], bytes] | None = None,
        is_async: bool = False,
    ) -> None:
        """Record the HTTP `status`. `decompress` must accept a truncated body."""
        self._status, self._decompress, self.is_async = status, decompress, is_async
        _open_streams.add(self)

    def add_chunk(self, chunk: bytes) -> None:
        self._chunks.append(chunk)
        self._last_chunk_time = time.perf_counter()

    def report(self) -> None:
        """Pass the call to the listeners, unless no chunk has arrived since the last report."""
        _open_streams.discard(self)
        if self._reported_chunk_count != len(self._chunks):
            self._reported_chunk_count = len(self._chunks)
            self._notify_listeners(self._capture_response)

    def _notify_listeners(self, capture: Callable[[], CapturedCall]) -> None:
        try:
            captured = capture()
            if self._status == 200:
                clear_announcement(self._call.body)
            for listener in self._listeners:
                listener(captured)
        except Exception as error:
            warn_not_recorded(error)

    def _capture_failure(self, error: BaseException) -> CapturedCall:
        latency = time.perf_counter() - self._start_time
        if not isinstance(error, Exception):
            return CapturedCall(self._call.replace(latency=latency, outcome="unanswered"))
        name = type(error).__name__  # the error's message may quote a header
        response = {"error": {"type": name, "message": f"No response arrived: {name}."}}
        return CapturedCall(self._call.replace(response=response, latency=latency, outcome="error"))

    def _capture_response(self) -> CapturedCall:
        body = b"".join(self._chunks)
        text = (self._decompress(body) if self._decompress else body).decode("utf-8", "replace")
        if (self._status or 0) >= 400:
            text = self._mask_api_keys(text)
        latency = self._last_chunk_time - self._start_time
        return CapturedCall(self._call.replace(latency=latency, http_status=self._status), text)

    def _mask_api_keys(self, text: str) -> str:
        """Mask the request's API key, which some servers quote when they reject it."""
        for name in _API_KEY_HEADERS:
            key = self._headers.get(name, "").rpartition(" ")[2]
            if len(key) >= MIN_API_KEY_LENGTH:
                text = text.replace(key, MASK)
        return text
