"""The public functions that display a result as a widget, figure, HTML, text or report.

They choose the lab whose settings apply, and pass it to the renderers.
"""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from context_lab.core import Window
from context_lab.errors import BadInput
from context_lab.lab import Lab
from context_lab.views.default_lab import get_default_lab
from context_lab.views.jupyter.data_sources import create_source
from context_lab.views.jupyter.kernel import create_view
from context_lab.views.page import Chart, Inspector, PagePart, Timeline
from context_lab.views.registry import build_result_page, get_result_type
from context_lab.views.secret_scanning import get_page_masker
from context_lab.views.text_policy import TextPolicy

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

    from context_lab.views.jupyter.widget import View


def show(
    result: Any,
    *,
    step: int | None = None,
    trace: str | None = None,
    watch: bool = False,
    save_text: bool | None = None,
) -> View:
    """Return the widget for a trace, window, diff, paused run or other result, at `step`.

    A Lab is shown live: its latest trace from this kernel, or the trace named `trace`. With
    `watch`, it also follows the calls of other processes. The saved output contains message text
    only with `save_text`, which defaults to the lab's setting.
    """
    source = create_source(result, get_default_lab(), step=step, trace=trace, watch=watch)
    return create_view(source, save_text)


def figure(result: Any, *, step: int | None = None) -> Figure:
    """Return a Plotly figure: a trace's timeline, a window's map, or a result's first chart."""
    from plotly.graph_objects import Figure

    from context_lab.views.renderers.plotly import build_timeline_figure, build_window_map_figure
    from context_lab.views.trace_analysis import get_trace_analysis

    for part in build_result_page(result, step).iterate_parts():
        match part:
            case Chart(_, figure_data):
                pass
            case Timeline():
                figure_data = build_timeline_figure(part)
            case Inspector(trace) if step is not None or len(trace) == 1:
                figure_data = build_window_map_figure(trace[part.step_index])
            case Inspector(trace):
                compaction_steps = get_trace_analysis(part).compaction_steps
                figure_data = build_timeline_figure(Timeline("", trace), compaction_steps)
            case _:
                continue
        margin = {"l": 60, "r": 20, "t": 40, "b": 45}
        layout = {"template": "plotly_white", "margin": margin, **figure_data.get("layout", {})}
        return Figure(figure_data["data"], layout)
    raise BadInput(f"This {type(result).__name__} has nothing to plot.")


def text(result: Any, *, step: int | None = None, save_text: bool = False) -> str:
    """Return plain text. With `save_text` it includes message text, with secrets masked."""
    from context_lab.views.renderers.text import render_text

    return render_text(*_prepare_static_page(result, step, save_text))


def html(result: Any, *, step: int | None = None, save_text: bool = False) -> str:
    """Return script-free HTML. With `save_text` it includes message text, with secrets masked."""
    from context_lab.views.renderers.html import render_html

    return render_html(*_prepare_static_page(result, step, save_text))


def report(
    traces: Any, path: str | os.PathLike[str], *, text: bool = True, mask: bool = True
) -> Path:
    """Write a report of a trace, several traces, a Lab or any result, and return its path.

    Keys and other secrets are masked unless `mask` is false. Without `text` the file contains only
    numbers, roles, and the names of models, agents and tools.
    """
    from context_lab.storage.paths import replace_private_file
    from context_lab.views.renderers.report import render_report

    pages = [page for page in map(build_result_page, _list_report_results(traces)) if page.parts]
    if not pages:
        raise BadInput("There is nothing to report: record or import a trace first.")
    lab = traces if isinstance(traces, Lab) else get_default_lab()
    document = render_report(pages, lab, include_text=text, mask=mask)
    output_path = Path(path).expanduser()
    try:
        with replace_private_file(output_path) as temporary_path:
            temporary_path.write_bytes(document.encode())
    except OSError as error:
        raise BadInput(f"Cannot write the report to {output_path}: {error.strerror}.") from None
    return output_path


def _list_report_results(value: Any) -> list[Any]:
    """Return the results in `value` that each get a page of a report."""
    from context_lab.storage.traces import AddedTraces, TraceSequence

    if isinstance(value, Lab):
        return list(value.traces)
    if isinstance(value, TraceSequence | AddedTraces):
        return list(value)
    if get_result_type(value) or isinstance(value, dict | str) or not isinstance(value, Iterable):
        return [value]
    results = list(value)
    return [results] if results and isinstance(results[0], Window) else results


def _prepare_static_page(
    result: Any, step: int | None, save_text: bool
) -> tuple[Iterable[PagePart], TextPolicy]:
    from context_lab.views.renderers.static_parts import iterate_static_parts

    page = build_result_page(result, step)
    policy = TextPolicy(save_text, get_page_masker(page))
    return iterate_static_parts(page, get_default_lab()), policy
