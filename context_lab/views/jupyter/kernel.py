"""Create views, and connect them to the Jupyter kernel if the process runs in one."""

import sys
from functools import cache
from typing import TYPE_CHECKING, Any

from context_lab.lab import Lab
from context_lab.views.default_lab import get_default_lab
from context_lab.views.jupyter.data_sources import LabSource, PageSource

if TYPE_CHECKING:
    from context_lab.views.jupyter.widget import LiveView, View


class KernelViews:
    """Owns a kernel's connection to the extension, and updates its live views after each cell."""

    def __init__(self, shell: Any) -> None:
        from context_lab.views.jupyter.comm import ExtensionComm

        self.extension_comm = ExtensionComm(get_default_lab)
        self._live_views: list[LiveView] = []
        shell.events.register("post_run_cell", self._update_after_cell)

    def track_view(self, view: LiveView) -> None:
        """Update the saved output of `view` after each cell, until it is closed."""
        if view not in self._live_views:
            self._live_views.append(view)

    def pin_lab_views(self) -> None:
        """Stop the existing views from following the latest trace."""
        for view in self._live_views:
            if isinstance(view.source, LabSource):
                view.source.pin_trace()

    def _update_after_cell(self, _result: object) -> None:
        self.extension_comm.update_lab()
        self._live_views = [view for view in self._live_views if view.comm is not None]
        get_latest_trace = cache(Lab.latest)  # one query per lab, for any number of views
        for view in self._live_views:
            view.update_saved_output(get_latest_trace)


def get_kernel_views() -> KernelViews | None:
    """Return this kernel's `KernelViews`, created on first use. None in a script or terminal."""
    ipython = sys.modules.get("IPython")  # a script should not pay for importing it
    shell = ipython.get_ipython() if ipython else None
    return _get_shell_views(shell) if hasattr(shell, "kernel") else None


@cache
def _get_shell_views(shell: Any) -> KernelViews:
    return KernelViews(shell)


def create_view(source: PageSource, save_text: bool | None) -> View:
    """Return the widget for `source`. Only the newest view of a lab follows its latest trace."""
    from context_lab.views.jupyter.widget import LiveView, View

    kernel_views = get_kernel_views()
    extension_comm = kernel_views.extension_comm if kernel_views else None
    if not source.is_live:
        return View(source, save_text, extension_comm)
    if kernel_views and isinstance(source, LabSource):
        kernel_views.pin_lab_views()
    on_display = kernel_views.track_view if kernel_views else None
    return LiveView(source, save_text, extension_comm, on_display)
