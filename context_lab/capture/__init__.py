"""Intercepts model calls, and attaches the labels of the calling context."""

from context_lab.capture.captured_call import CapturedCall
from context_lab.capture.labels import (
    announce_request,
    get_current_labels,
    get_kernel_id,
    trace,
    use_labels,
)
from context_lab.capture.listeners import add_listener, add_request_hook, collect_calls
from context_lab.capture.pending_call import report_open_streams
from context_lab.capture.warnings import RecordingWarning

__all__ = [
    "CapturedCall",
    "RecordingWarning",
    "add_listener",
    "add_request_hook",
    "announce_request",
    "collect_calls",
    "get_current_labels",
    "get_kernel_id",
    "report_open_streams",
    "trace",
    "use_labels",
]
