"""The time from a move of the tuner's budget slider to the redrawn page, on the long workload."""

import shutil
import time
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import context_lab as cl
from benchmarks import corpus
from context_lab.core import Call
from context_lab.providers import build_trace

STRATEGIES = ("smart", "truncate", "prune_tools")
BUDGETS = (100_000, 80_000, 60_000, 50_000, 40_000, 30_000, 20_000)
INITIAL_BUDGET = 120_000
CELL = """
%load_ext context_lab
from benchmarks.tuner import create_workload_tuner
create_workload_tuner()
"""
# Done once the replayed timeline has been drawn again, and the browser has painted a frame.
MOVE_SCRIPT = """(slider, budget) => new Promise((done) => {
    const graph = slider.closest(".cl-page").querySelectorAll(".js-plotly-plot")[1];
    const start = performance.now();
    const stop = () => done(performance.now() - start);
    graph.once("plotly_react", () => requestAnimationFrame(() => setTimeout(stop)));
    slider.value = budget;
    slider.dispatchEvent(new Event("input", { bubbles: true }));
})"""


def create_workload_tuner() -> Any:
    calls = [Call("openai-chat", request) for request in corpus.build_workload()]
    return cl.tune(build_trace(calls, id="workload"), budget=INITIAL_BUDGET)


def measure_kernel() -> Iterator[list[float]]:
    """Yield CPU milliseconds from the front end's message to the payload. No budget repeats."""
    session = cl.show(create_workload_tuner()).session

    def move_slider(**values: Any) -> float:
        start = time.process_time()
        session.source.set_control_values(values)
        session.get_payload()
        return (time.process_time() - start) * 1e3

    for strategy in STRATEGIES:
        move_slider(strategy=strategy, budget=INITIAL_BUDGET)
        yield [move_slider(budget=budget) for budget in BUDGETS]


def measure_browser() -> Iterator[list[float]]:
    """Yield wall-clock milliseconds, measured through JupyterLab and Chromium."""
    from playwright.sync_api import sync_playwright

    jupyter_class = import_module("tests.browser.jupyter").JupyterServer
    browser = shutil.which("chromium") or shutil.which("google-chrome")
    with (
        TemporaryDirectory() as home,
        jupyter_class(Path(home)) as jupyter,
        sync_playwright() as driver,
    ):
        page = driver.chromium.launch(executable_path=browser).new_page()
        page.set_viewport_size({"width": 1400, "height": 1100})
        cell = (
            jupyter.open_notebook(page, jupyter.write_notebook([CELL])).run_cells(0).locate_cell(0)
        )
        cell.locator(".js-plotly-plot").nth(1).wait_for()
        slider = cell.get_by_role("slider", name="Budget")
        for strategy in STRATEGIES:
            slider.fill(str(INITIAL_BUDGET))
            cell.get_by_role("combobox", name="Strategy").select_option(strategy)
            page.wait_for_timeout(2_000)
            yield [_wait_for_idle(page, slider.evaluate(MOVE_SCRIPT, budget)) for budget in BUDGETS]


def _wait_for_idle(page: Any, milliseconds: float) -> float:
    page.wait_for_timeout(500)
    return milliseconds


def main() -> None:
    print("| Strategy | Kernel CPU, median | Slowest | Move to paint, median | Slowest |")
    print("|---|--:|--:|--:|--:|")
    for strategy, *runs in zip(
        STRATEGIES, list(measure_kernel()), list(measure_browser()), strict=True
    ):
        figures = (f"{figure(run):,.0f} ms" for run in runs for figure in (median, max))
        print(f"| `{strategy}` | {' | '.join(figures)} |")


if __name__ == "__main__":
    main()
