"""Captures the model calls that httpx and httpx2 send, without importing either library."""

import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from functools import cache, partial, wraps
from typing import Any

from context_lab.capture.patching import WrappersByModule
from context_lab.capture.pending_call import PendingCall, begin_call
from context_lab.capture.warnings import warn_not_recorded


def _wrap_sync_send(send: Any) -> Any:
    @wraps(send)
    def send_request(client: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
        if (call := _begin_request(request)) is None:
            return send(client, request, *args, **kwargs)
        with call:
            response = send(client, request, *args, **kwargs)
        _capture_response(call, response, is_async=False)
        return response

    return send_request


def _wrap_async_send(send: Any) -> Any:
    @wraps(send)
    async def send_request(client: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
        if (call := _begin_request(request)) is None:
            return await send(client, request, *args, **kwargs)
        with call:
            response = await send(client, request, *args, **kwargs)
        _capture_response(call, response, is_async=True)
        return response

    return send_request


def _begin_request(request: Any) -> PendingCall | None:
    try:
        body = request.content
    except RuntimeError:  # a streamed upload
        body = None
    return begin_call(request.method, str(request.url), body, request.headers)


def _capture_response(call: PendingCall, response: Any, *, is_async: bool) -> None:
    """Copy the body of `response` to `call` as the caller reads it. Never raises."""
    try:
        if 300 <= response.status_code < 400:  # the redirected request is recorded instead
            return
        if hasattr(response, "_content"):  # a mock or a cache has already read and decoded it
            call.begin_response(response.status_code)
            call.add_chunk(response.content)
            call.report()
        else:
            _tee_stream(call, response, is_async=is_async)
    except Exception as error:
        warn_not_recorded(error)


def _tee_stream(call: PendingCall, response: Any, *, is_async: bool) -> None:
    library = sys.modules[type(response.stream).__module__.partition(".")[0]]
    tee_class = _create_tee_class(library.AsyncByteStream if is_async else library.SyncByteStream)
    encoding = response.headers.get("content-encoding")
    decompress = partial(_decompress_body, type(response), encoding) if encoding else None
    call.begin_response(response.status_code, decompress=decompress, is_async=is_async)
    response.stream = tee_class(response.stream, call)


def _decompress_body(response_class: Any, encoding: str, body: bytes) -> bytes:
    """Decode `body` with the library's own codecs, as far as it is complete."""
    chunks: list[bytes] = []
    with suppress(Exception):  # each codec has its own error for a truncated stream
        response = response_class(200, headers={"content-encoding": encoding}, content=iter([body]))
        chunks.extend(response.iter_bytes())
    return b"".join(chunks)


class _TeeStream:
    """A response stream that copies its chunks to `call`, and reports `call` when it ends."""

    def __init__(self, stream: Any, call: PendingCall) -> None:
        self._stream = stream
        self._call = call

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)  # httpx2 reads `elapsed` from the stream

    def __del__(self) -> None:
        self._call.report()

    def __iter__(self) -> Iterator[bytes]:
        try:
            for chunk in self._stream:
                self._call.add_chunk(chunk)
                yield chunk
        finally:
            self._call.report()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for chunk in self._stream:
                self._call.add_chunk(chunk)
                yield chunk
        finally:
            self._call.report()

    def close(self) -> None:
        self._call.report()
        self._stream.close()

    async def aclose(self) -> None:
        self._call.report()
        await self._stream.aclose()


@cache
def _create_tee_class(base: type) -> type:
    """Return a `_TeeStream` that derives from `base`, because httpx checks a stream's class."""
    return type("TeeStream", (_TeeStream, base), {})


# Wrapping the public `send` instead would change how openai buffers a response.
_CLIENT_WRAPPERS = {
    "Client._send_single_request": _wrap_sync_send,
    "AsyncClient._send_single_request": _wrap_async_send,
}
WRAPPERS: WrappersByModule = {"httpx": _CLIENT_WRAPPERS, "httpx2": _CLIENT_WRAPPERS}
