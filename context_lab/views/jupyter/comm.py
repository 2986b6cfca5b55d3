"""The kernel's connection to the JupyterLab extension: outputs, side panel and status bar."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import comm

from context_lab.core import Json
from context_lab.lab import Lab
from context_lab.views.jupyter.data_sources import EMPTY_PAGE, LabSource, PageSource
from context_lab.views.jupyter.throttle import Throttle
from context_lab.views.theme import LEVEL_COLORS

if TYPE_CHECKING:
    from context_lab.views.jupyter.session import ViewSession

COMM_TARGET = "context-lab"
PANEL_VIEW_ID = "panel"


class ExtensionComm:
    """Routes the extension's requests to view sessions, and sends it the recording status.

    It subscribes to the lab that `get_lab` returns only after the extension's first request, so it
    adds no cost to a model call in a front end without the extension.
    """

    def __init__(self, get_lab: Callable[[], Lab | None]) -> None:
        self.id = uuid4().hex
        self.sessions: dict[str, ViewSession] = {}
        self.is_connected = False
        self._get_lab = get_lab
        self._lab: Lab | None = None
        self._unsubscribe: Callable[[], None] = lambda: None
        self._sent_status: Json | None = None
        self._recording_state: object = None
        self._status_throttle = Throttle(self._send_status)
        # A front end logs an error when a comm opens for an unknown target, but ignores a message
        # on an unknown comm. So this comm is never opened, and a hello message announces it.
        self._comm = _create_unopened_comm(COMM_TARGET, self.id)
        # ipykernel routes a comm's messages to the shell that last sent on it, which may be busy
        # with a cell. Nothing is sent on this comm, so the extension's subshell receives them.
        request_comm = _create_unopened_comm(f"{COMM_TARGET}-requests", f"{self.id}-requests")
        request_comm.on_msg(lambda message: self._handle_request(message["content"]["data"]))
        self._comm.send({"hello": COMM_TARGET})

    def send_to_view(self, view_id: str, message: Json) -> None:
        self._comm.send({"view": view_id, **message})

    def update_lab(self) -> None:
        """Subscribe to the current lab, which any cell may have replaced or reconfigured."""
        if not self.is_connected:
            return
        if (lab := self._get_lab()) is not self._lab:
            self._subscribe_to_lab(lab)
            if self._close_panel():
                self._open_panel().push_payload()
        recording_state = (lab, lab and lab.config, _is_recording())
        if recording_state != self._recording_state:
            self._recording_state = recording_state
            self._status_throttle.schedule_run()

    def _subscribe_to_lab(self, lab: Lab | None) -> None:
        self._unsubscribe()
        self._lab, self._unsubscribe = lab, lambda: None
        if lab:
            self._unsubscribe = lab.subscribe(lambda _: self._status_throttle.schedule_run())

    def _handle_request(self, request: Json) -> None:
        self.is_connected = True
        view_id, method = request.get("view", ""), request["method"]
        if method == "status":
            self._sent_status = self._recording_state = None
            self.update_lab()
        elif method == "leave":
            self._close_panel()
        elif view_id in self.sessions or view_id == PANEL_VIEW_ID:
            session = self.sessions.get(view_id) or self._open_panel()
            session.handle_request(request, partial(self.send_to_view, view_id))
        else:
            self.send_to_view(view_id, {"id": request["id"], "error": "This view has been closed."})

    def _open_panel(self) -> ViewSession:
        from context_lab.views.jupyter.session import ViewSession

        lab = self._get_lab()
        source = LabSource(lab) if lab else PageSource(EMPTY_PAGE, None)
        session = ViewSession(source, partial(self.send_to_view, PANEL_VIEW_ID))
        self.sessions[PANEL_VIEW_ID] = session
        return session

    def _close_panel(self) -> bool:
        """Close the side panel's session, and return whether it was open."""
        if session := self.sessions.pop(PANEL_VIEW_ID, None):
            session.close()
        return session is not None

    def _send_status(self) -> None:
        status = {"recording": _is_recording(), "latest": _summarize_latest_window(self._lab)}
        if status != self._sent_status:
            self._sent_status = status
            self._comm.send({"status": status})


def _is_recording() -> bool:
    return Lab.get_active() is not None


def _create_unopened_comm(target: str, comm_id: str) -> Any:
    unopened_comm = comm.create_comm(target_name=target, comm_id=comm_id, primary=False)
    comm.get_comm_manager().register_comm(unopened_comm)
    return unopened_comm


def _summarize_latest_window(lab: Lab | None) -> Json | None:
    try:
        trace = lab.latest() if lab else None
        if not trace:
            return None
        window = trace[-1]
    except Exception:  # the status bar cannot display an error; a view of the lab does
        return None
    return {
        "tokens": window.tokens,
        "budget": window.budget,
        "estimated": window.estimated,
        "level": window.level,
        "color": LEVEL_COLORS[window.level],
    }
