"""The embedded model's HTTP server: Chat Completions, with streaming and an API key."""

import json
import secrets
import select
import socket
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from threading import Lock

from context_lab.core import Json
from context_lab.errors import BadInput, ModelError
from context_lab.local.engine import LlamaEngine, PromptTooLongError
from context_lab.local.tool_calling import LocalCompletion, ToolCallingAdapter


class LocalModelServer(ThreadingTCPServer):
    """Serves one engine on loopback. Not an HTTPServer, whose host name lookup can be slow."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, engine: LlamaEngine, model: str, key: str):
        super().__init__(("127.0.0.1", 0), _CompletionHandler)
        self.adapter, self.model, self.key = ToolCallingAdapter(engine), model, key
        self.engine_lock = Lock()  # a completion makes several passes over one cached prompt


class _CompletionHandler(BaseHTTPRequestHandler):
    server: LocalModelServer
    has_started_stream = False

    def log_message(self, format: str, *args: object) -> None:
        """Log nothing, so that no conversation content is written to the log."""

    def do_POST(self) -> None:
        # the client disconnected, which cancels the generation
        with suppress(ConnectionError):
            try:
                self._route_request(self.rfile.read(int(self.headers.get("Content-Length") or 0)))
            except PromptTooLongError as error:
                self._send_error(400, str(error), "context_length_exceeded")
            except BadInput as error:
                self._send_error(400, str(error))
            except (ValueError, LookupError, TypeError, AttributeError) as error:
                self._send_error(400, f"This is not a Chat Completions request: {error!r}.")
            except ModelError as error:
                self._send_error(500, str(error))

    do_GET = do_POST

    def _route_request(self, data: bytes) -> None:
        authorization, route = self.headers.get("Authorization", ""), self.path.partition("?")[0]
        if not secrets.compare_digest(authorization.encode(), f"Bearer {self.server.key}".encode()):
            self._send_error(401, "Use the api_key of local.connect().", "invalid_api_key")
        elif route == "/v1/models":
            model = {"id": self.server.model, "object": "model", "created": 0, "owned_by": "local"}
            self._send_json(200, {"object": "list", "data": [model]})
        elif route == "/v1/chat/completions":
            self._handle_completion(json.loads(data))
        elif route == "/v1/score":
            with self.server.engine_lock:
                score = self.server.adapter.score_continuation(self._on_text, **json.loads(data))
            self._send_json(200, {"log_probability": score})
        else:
            self._send_error(404, "The embedded model serves /v1/chat/completions.")

    def _handle_completion(self, request: Json) -> None:
        self.response_metadata = {
            "id": f"chatcmpl-{secrets.token_hex(12)}",
            "created": int(time.time()),
            "model": self.server.model,
        }
        self.is_stream_requested = bool(request.get("stream"))
        with self.server.engine_lock:
            completion = self.server.adapter.complete_request(request, self._on_text)
        if self.is_stream_requested:
            self._end_stream(completion, (request.get("stream_options") or {}).get("include_usage"))
        else:
            choice = {
                "index": 0,
                "message": completion.message,
                "finish_reason": completion.finish_reason,
            }
            body = {"object": "chat.completion", "choices": [choice], "usage": completion.usage}
            self._send_json(200, self.response_metadata | body)

    def _on_text(self, text: str) -> None:
        """Stream `text` if requested. Raise if the client disconnected, to cancel generation."""
        readable = select.select([self.connection], [], [], 0)[0]
        if readable and not self.connection.recv(1, socket.MSG_PEEK):
            raise ConnectionAbortedError
        if text and self.is_stream_requested:
            self._send_delta({"content": text})

    def _end_stream(self, completion: LocalCompletion, include_usage: bool | None) -> None:
        for index, call in enumerate(completion.message.get("tool_calls", ())):
            self._send_delta({"tool_calls": [{"index": index, **call}]})
        self._send_delta({}, completion.finish_reason)
        if include_usage:
            self._send_chunk(choices=[], usage=completion.usage)
        self.wfile.write(b"data: [DONE]\n\n")

    def _send_delta(self, delta: Json, finish_reason: str | None = None) -> None:
        if not self.has_started_stream:
            self._send_headers(200, {"Content-Type": "text/event-stream"})
            self.has_started_stream, delta = True, {"role": "assistant", **delta}
        self._send_chunk(choices=[{"index": 0, "delta": delta, "finish_reason": finish_reason}])

    def _send_chunk(self, **fields: object) -> None:
        self._send_event(self.response_metadata | {"object": "chat.completion.chunk", **fields})

    def _send_event(self, body: Json) -> None:
        self.wfile.write(f"data: {json.dumps(body)}\n\n".encode())

    def _send_error(self, status: int, message: str, code: str | None = None) -> None:
        error_type = "invalid_request_error" if status < 500 else "server_error"
        body = {"error": {"message": message, "type": error_type, "param": None, "code": code}}
        if self.has_started_stream:
            self._send_event(body)
        else:
            self._send_json(status, body)

    def _send_json(self, status: int, body: Json) -> None:
        data = json.dumps(body).encode()
        self._send_headers(
            status, {"Content-Type": "application/json", "Content-Length": str(len(data))}
        )
        self.wfile.write(data)

    def _send_headers(self, status: int, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
