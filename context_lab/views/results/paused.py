"""The page of a paused run: its completed steps, and the window that it is about to send."""

from dataclasses import replace

from context_lab.agent.debugger import Paused
from context_lab.views.page import Page


def build_page(paused: Paused) -> Page:
    trace = paused.trace
    if (window := paused.window) is not None:
        pending_window = window.replace(step=len(trace), parent=None)
        trace = replace(trace, windows=(*trace, pending_window))
    return Page.from_trace(trace)
