"""Show controls above a function's output, and call the function again when one changes."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from context_lab.views import show
from context_lab.views.page import Control, Controls, Page, PagePart
from context_lab.views.registry import build_result_page

type ControlSpec = bool | list[str] | tuple[float, float, float, float]


def explore(draw: Callable[..., Iterable[Any]], **controls: ControlSpec) -> Any:
    """Show `draw(**values)`, which returns page parts and anything that `cl.show` accepts.

    Each of `controls` is a list of options, a bool, or a slider's (initial, min, max, step).
    """

    def build_page(values: dict[str, Any]) -> Page:
        parts = [part for result in draw(**values) for part in _get_parts(result)]
        panel = [_create_control(name, spec, values[name]) for name, spec in controls.items()]
        return Page(parts=[Controls(panel, build_page), *parts])

    initial = {name: spec if isinstance(spec, bool) else spec[0] for name, spec in controls.items()}
    return show(build_page(initial), save_text=True)


def _create_control(name: str, spec: ControlSpec, value: Any) -> Control:
    label = name.replace("_", " ").capitalize()
    if isinstance(spec, list):
        return Control(name, label, value, options=spec)
    return Control(name, label, value, range=None if isinstance(spec, bool) else spec[1:])


def _get_parts(result: Any) -> Sequence[PagePart]:
    return [result] if isinstance(result, PagePart) else build_result_page(result).parts
