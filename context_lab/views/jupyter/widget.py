"""The cell widget and its saved notebook output."""

import threading
import time
from collections.abc import Callable
from typing import Any
from uuid import uuid4

import anywidget
import traitlets
from IPython.display import display, update_display

from context_lab.core import Json, Trace
from context_lab.lab import Lab
from context_lab.views.assets import read_asset
from context_lab.views.jupyter.comm import ExtensionComm
from context_lab.views.jupyter.data_sources import LabSource, PageSource, get_trace_revision
from context_lab.views.jupyter.session import ViewSession
from context_lab.views.renderers.html import render_html
from context_lab.views.renderers.static_parts import iterate_static_parts
from context_lab.views.renderers.text import render_text
from context_lab.views.saved_output import build_saved_payload
from context_lab.views.secret_scanning import get_page_masker
from context_lab.views.text_policy import TextPolicy

MIME_TYPE = "application/vnd.context-lab.v1+json"
MAX_HTML_BYTES = 17_000  # of the static HTML in a saved output
PRELOAD_DELAY_SECONDS = 1.5  # the wait for a front-end request before `_preload_front_end` runs
MIN_ASSET_INTERVAL_SECONDS = 10  # between unrequested transfers of the JavaScript bundles


class View(anywidget.AnyWidget):
    """A widget whose state is a loader and static HTML. Other data is sent in unsaved messages."""

    _esm = read_asset("loader.js")
    html = traitlets.Unicode().tag(sync=True)
    # Identifies a view that the front end has rendered before.
    key = traitlets.Unicode().tag(sync=True)
    _last_preload_time = 0.0  # when any view last sent the assets unrequested

    def __init__(
        self, source: PageSource, save_text: bool | None, extension_comm: ExtensionComm | None
    ) -> None:
        self.source, self._save_text, self._extension_comm = source, save_text, extension_comm
        self._is_connected = False  # whether a widget front end has sent a request
        source.refresh()
        self._saved_state: tuple[object, ...] = ()
        super().__init__(html=self._render_static()[0], key=uuid4().hex, layout={"width": "100%"})
        self.session = ViewSession(source, self._broadcast_message)
        self.on_msg(lambda _, request, buffers: self._handle_request(request))
        if extension_comm:
            extension_comm.sessions[self.model_id] = self.session

    def __repr__(self) -> str:
        return self._render_static()[1]

    def _repr_mimebundle_(self, **_: Any) -> tuple[Json, Json]:
        return self.build_mime_bundle(), {}

    def build_mime_bundle(self) -> Json:
        """Return the output for the extension, for other widget hosts, and as HTML and text."""
        source, extension_comm = self.source, self._extension_comm
        self._saved_state = (source.page, source.extras)
        self.html, text = self._render_static()
        saved_extras: Json = {
            key: source.extras[key] for key in ("live", "debugging") if key in source.extras
        }
        if "debugging" in saved_extras:  # a breakpoint's reason may contain message text
            saved_extras["debugging"] = saved_extras["debugging"] | {"reason": ""}
        payload = build_saved_payload(
            source.page, saved_extras, save_text=self._includes_text, lab=source.lab
        )
        widget = {"model_id": self.model_id, "version_major": 2, "version_minor": 1}
        if extension_comm and not extension_comm.is_connected:
            timer = threading.Timer(PRELOAD_DELAY_SECONDS, self._preload_front_end)
            timer.daemon = True
            timer.start()
        return {
            MIME_TYPE: {
                "channel": extension_comm.id if extension_comm else "",
                "view": self.model_id,
                "scene": payload,
            },
            "application/vnd.jupyter.widget-view+json": widget,
            "text/html": self.html,
            "text/plain": text,
        }

    def close(self) -> None:
        if self.comm is not None and hasattr(self, "session"):
            self.session.close()
            if self._extension_comm:
                self._extension_comm.sessions.pop(self.model_id, None)
        super().close()

    @property
    def _includes_text(self) -> bool:
        lab = self.source.lab
        return bool(lab and lab.config.save_text) if self._save_text is None else self._save_text

    def _render_static(self) -> tuple[str, str]:
        """Return the HTML and the text, with as many table rows as fit `MAX_HTML_BYTES`."""
        parts = list(iterate_static_parts(self.source.page, self.source.lab))
        for max_rows in (25, 10, 4, 1):
            policy = TextPolicy(self._includes_text, get_page_masker(self.source.page), max_rows)
            if len((html := render_html(parts, policy)).encode()) <= MAX_HTML_BYTES:
                return html, render_text(parts, policy)
        return render_html(parts[:1], policy), render_text(parts[:1], policy)

    @property
    def _has_extension(self) -> bool:
        return bool(self._extension_comm and self._extension_comm.is_connected)

    def _broadcast_message(self, message: Json) -> None:
        if self._extension_comm:
            self._extension_comm.send_to_view(self.model_id, message)
        if self._is_connected or not self._has_extension:
            self.send(message)

    def _handle_request(self, request: Json) -> None:
        self._is_connected = True
        if request["method"] == "assets":
            self._send_assets()
        else:
            self.session.handle_request(request, self.send)

    def _send_assets(self) -> None:
        self.send({"program": read_asset("widget.js"), "plotly": read_asset("plotly.js")})

    def _preload_front_end(self) -> None:
        """Send the assets and payload unrequested, because a busy kernel may not read requests."""
        if self._is_connected or self._has_extension or self.comm is None:
            return
        if time.monotonic() - View._last_preload_time > MIN_ASSET_INTERVAL_SECONDS:
            View._last_preload_time = time.monotonic()
            self._send_assets()
        self.send({"scene": self.session.get_payload()})


class LiveView(View):
    """A view whose saved output can be updated. It calls `on_display` each time it is displayed."""

    def __init__(
        self,
        source: PageSource,
        save_text: bool | None,
        extension_comm: ExtensionComm | None,
        on_display: Callable[[LiveView], None] | None,
    ) -> None:
        self._on_display = on_display
        self._latest_revision: object = None  # of the lab's latest trace, after the previous cell
        super().__init__(source, save_text, extension_comm)

    def _ipython_display_(self) -> None:
        if self._saved_state:
            self.source.refresh()
        self._publish_output(display)
        if self._on_display:
            self._on_display(self)

    def update_saved_output(self, get_latest_trace: Callable[[Lab], Trace | None]) -> None:
        """Refresh the page if it may be stale, and republish the output if the page changed."""
        source = self.source
        trace = get_latest_trace(source.lab) if isinstance(source, LabSource) else None
        revision = get_trace_revision(trace) if trace else None
        is_new_revision = revision != self._latest_revision
        self._latest_revision = revision
        if not trace or (is_new_revision and source.depends_on_trace(trace.id)):
            self.session.push_payload()
        if self._saved_state != (source.page, source.extras):
            self._publish_output(update_display)

    def _publish_output(self, publish: Callable[..., object]) -> None:
        data, metadata = self._repr_mimebundle_()
        publish(data, metadata=metadata, raw=True, display_id=self.model_id)
