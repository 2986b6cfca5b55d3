"""Register the IPython formatters that display a result when it is a cell's value."""

from typing import Any

from context_lab.core import Json
from context_lab.lab import Lab
from context_lab.views.default_lab import set_fallback_lab
from context_lab.views.display import show, text
from context_lab.views.jupyter.kernel import get_kernel_views
from context_lab.views.registry import DISPLAYED_TYPES, MUTABLE_TYPES
from context_lab.views.text_policy import TextPolicy


def register(ipython: Any, lab: Lab | None = None) -> None:
    """Display traces, windows and results when they are a cell's value. This is idempotent.

    The side panel shows `lab` while no lab is recording.
    """
    set_fallback_lab(lab)
    formatter = ipython.display_formatter
    if (kernel_views := get_kernel_views()) is None:
        for type_name in DISPLAYED_TYPES:
            formatter.formatters["text/plain"].for_type(type_name, _print_result)
        return
    for type_name in DISPLAYED_TYPES:
        formatter.mimebundle_formatter.for_type(type_name, _build_mime_bundle)
    for type_name in MUTABLE_TYPES:
        formatter.ipython_display_formatter.for_type(type_name, _display_live_view)
    kernel_views.extension_comm.update_lab()


def unregister(ipython: Any) -> None:
    """Remove the formatters and the lab that `register` set."""
    set_fallback_lab(None)
    formatter = ipython.display_formatter
    for type_name in DISPLAYED_TYPES:
        formatter.formatters["text/plain"].pop(type_name, False)
        formatter.mimebundle_formatter.pop(type_name, False)
        formatter.ipython_display_formatter.pop(type_name, False)
    if kernel_views := get_kernel_views():
        kernel_views.extension_comm.update_lab()


def _display_live_view(result: Any) -> None:
    """Display `result` with a display id, through which its saved output is updated."""
    from IPython.display import display

    display(show(result))  # type: ignore[no-untyped-call]


def _print_result(result: Any, printer: Any, _is_cycle: bool) -> None:
    """Print `result` with its message text, because a terminal saves no output."""
    is_nested = len(printer.stack) > 1
    if is_nested:
        printer.text(TextPolicy(include_quotes=False).sanitize_text(repr(result)))
    else:
        printer.text(text(result, save_text=True))


def _build_mime_bundle(result: Any, **_: Any) -> tuple[Json, Json]:
    return show(result)._repr_mimebundle_()
