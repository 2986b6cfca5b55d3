"""How fast the inspector paints and changes step in JupyterLab, on the 900-message run."""

import json
import shutil
import statistics
import tempfile
from pathlib import Path
from typing import Any

from playwright.sync_api import sync_playwright

from benchmarks.corpus import read_rows
from tests.browser.jupyter import JupyterServer

RUN_ID = "pi/large-session"
SETUP_CELL = "%load_ext context_lab\nimport context_lab as cl\n_ = cl.Lab.active().load('run.json')"
REPEATS = 3

# From the command to run the cell until the frame after the timeline's first layer is drawn.
PAINT_SCRIPT = """async (index) => {
  const notebook = jupyterapp.shell.currentWidget.content;
  const frame = () => new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)));
  notebook.activeCellIndex = index;
  await notebook.scrollToItem(index, "start");
  const started = performance.now();
  const ran = jupyterapp.commands.execute("notebook:run-cell");
  while (!notebook.widgets[index].node.querySelector(".cartesianlayer .trace")) await frame();
  await frame();
  const took = performance.now() - started;
  await ran;
  return took;
}"""
# From a key press until the frame after the new step is in the page.
STEP_SCRIPT = """async (index) => {
  const cell = jupyterapp.shell.currentWidget.content.widgets[index].node;
  const [root, timeline] = [".cl-inspector", ".cl-timeline"].map((s) => cell.querySelector(s));
  const frame = () => new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)));
  const times = [];
  for (const key of [...Array(30).fill("ArrowLeft"), ...Array(8).fill("PageUp"), "Home", "End"]) {
    await new Promise((rested) => setTimeout(rested, 150));
    const [was, started] = [root.dataset.step, performance.now()];
    timeline.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
    do await frame(); while (root.dataset.step === was);
    times.push(performance.now() - started);
  }
  return times;
}"""


def measure_inspector(jupyter: JupyterServer, page: Any, run: dict[str, Any]) -> list[str]:
    """Time the first view of a new kernel and page, then later views with uncached analyses."""
    show_cell = "cl.show(cl.Lab.active().latest())"
    path = jupyter.write_notebook([SETUP_CELL, "%context", *[show_cell] * REPEATS])
    (jupyter.directory / path).with_name("run.json").write_text(json.dumps(run))
    notebook = jupyter.open_notebook(page, path).run_cells(0)
    page.wait_for_timeout(2_000)
    first = page.evaluate(PAINT_SCRIPT, 1)
    steps = page.evaluate(STEP_SCRIPT, 1)
    later = [page.evaluate(PAINT_SCRIPT, 2 + repeat) for repeat in range(REPEATS)]
    output = json.dumps(json.loads(notebook.save_and_read())["cells"][1]["outputs"], indent=1)
    times = (first, statistics.median(later), statistics.median(steps), max(steps))
    return [*(f"{milliseconds:,.0f} ms" for milliseconds in times), f"{len(output) / 1000:.0f} kB"]


def main() -> None:
    run = next(row for row in read_rows("transcripts/coding.jsonl.gz") if row["id"] == RUN_ID)
    print("| Host | First paint | Later paints | Step, median | Step, slowest | Saved output |")
    print("|---|---:|---:|---:|---:|---:|")
    with (
        tempfile.TemporaryDirectory() as home,
        JupyterServer(Path(home)) as jupyter,
        sync_playwright() as playwright,
    ):
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for host, extension in (("With the extension", True), ("As a plain widget", False)):
            jupyter.set_extension_enabled(extension)
            with browser.new_page(viewport={"width": 1400, "height": 1100}) as page:
                page.set_default_timeout(120_000)
                print(
                    f"| {host} | {' | '.join(measure_inspector(jupyter, page, run))} |", flush=True
                )


if __name__ == "__main__":
    main()
