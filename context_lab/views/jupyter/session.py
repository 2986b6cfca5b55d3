"""The kernel side of one view: it handles front-end requests and pushes changed payloads."""

import threading
from collections.abc import Callable
from typing import Any

from context_lab.core import Json
from context_lab.errors import BadInput, ContextLabError
from context_lab.views.escaping import encode_payload, escape_unprintable
from context_lab.views.jupyter.data_sources import PageSource
from context_lab.views.jupyter.throttle import Throttle
from context_lab.views.renderers.json import JsonRenderer, get_trace_payload, iterate_text_limits
from context_lab.views.text_policy import LIVE_POLICY
from context_lab.views.theme import THEME

SendMessage = Callable[[Json], None]  # sends one message to the front end
# The maximum block text in a payload. The front end requests the rest, which a busy kernel cannot
# answer.
MAX_PRELOADED_CHARACTERS = 200_000


class ViewSession:
    """Serves one view. Payloads are always complete, so a missed message needs no recovery."""

    def __init__(self, source: PageSource, broadcast: SendMessage) -> None:
        self.source, self._broadcast = source, broadcast
        self._lock = threading.RLock()
        self._cached_payload: tuple[object, Json, str] = (None, {}, "")
        self._pushed_payload = ""
        self.close = source.subscribe(Throttle(self.push_payload).schedule_run)

    def get_payload(self) -> str:
        """Return the encoded live payload.

        An exception is returned in the payload, because this may run outside any cell.
        """
        with self._lock:
            source = self.source
            try:
                source.refresh()
                page, extras = source.page, source.extras | source.list_traces()
                if self._cached_payload[:2] != (page, extras):
                    limit = next(iterate_text_limits(page, source.lab, MAX_PRELOADED_CHARACTERS), 0)
                    renderer = JsonRenderer(LIVE_POLICY, source.lab, limit)
                    payload = renderer.render_page(page) | extras
                    self._cached_payload = page, extras, encode_payload(payload)
            except Exception as error:
                return encode_payload({"look": THEME, "problem": _format_error(error)})
            return self._cached_payload[2]

    def push_payload(self) -> None:
        """Broadcast the payload if it changed since the last broadcast."""
        with self._lock:
            if (payload := self.get_payload()) != self._pushed_payload:
                self._pushed_payload = payload
                self._broadcast({"scene": payload})

    def handle_request(self, request: Json, reply: SendMessage) -> None:
        """Call the method of `request`, and `reply` with its result or its error."""
        try:
            result = self._call_method(request["method"], request["params"], reply)
            response = {"result": encode_payload(result)}
        except Exception as error:
            response = {"error": _format_error(error)}
        reply({"id": request.get("id"), **response})

    def _call_method(self, method: str, params: Json, reply: SendMessage) -> Any:
        if method == "scene":
            with self._lock:
                return reply({"scene": self.get_payload()})
        if method == "texts":
            texts, limit = self._get_block_texts(params["recording"]), params["limit"]
            return {
                block_id: escape_unprintable(texts[block_id][:limit])
                for block_id in params["ids"]
                if block_id in texts
            }
        if method == "search":
            query = params["query"].lower()
            return [
                block_id
                for block_id, text in self._get_block_texts(params["recording"]).items()
                if query in text.lower()
            ]
        if (handler := self.source.request_handlers.get(method)) is None:
            raise BadInput(f"This view does not support the request {method!r}.")
        result = handler(**params)
        self.push_payload()
        return result

    def _get_block_texts(self, trace_id: str) -> dict[int, str]:
        for inspector in self.source.page.inspectors:
            if inspector.trace.id == trace_id:
                return get_trace_payload(inspector, self.source.lab).texts
        return {}


def _format_error(error: Exception) -> str:
    is_expected = isinstance(error, ContextLabError)
    return escape_unprintable(str(error) if is_expected else f"{type(error).__name__}: {error}")
