"""Model APIs: request parsing, streaming, token counting, context windows and prices."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from context_lab.providers.apis import APIS
    from context_lab.providers.calibration import Calibration
    from context_lab.providers.chains import whole_request
    from context_lab.providers.detection import detect_api
    from context_lab.providers.tokens.tokenizer import count_text
    from context_lab.providers.trace_builder import build_trace
    from context_lab.providers.window_builder import WindowBuilder, measure

__all__ = [
    "APIS",
    "Calibration",
    "WindowBuilder",
    "build_trace",
    "count_text",
    "detect_api",
    "measure",
    "whole_request",
]

# Names are imported lazily: the recorder imports this package when the extension loads, and must
# not pay for token counting.
_MODULE_BY_NAME = {
    "APIS": "apis",
    "Calibration": "calibration",
    "WindowBuilder": "window_builder",
    "count_text": "tokens.tokenizer",
    "detect_api": "detection",
    "measure": "window_builder",
    "build_trace": "trace_builder",
    "whole_request": "chains",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _MODULE_BY_NAME:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(
            import_module(f"{__name__}.{_MODULE_BY_NAME[name]}"), name
        )
        return value
