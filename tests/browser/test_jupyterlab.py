"""The inspector and the extension in a real JupyterLab, on a real kernel."""

import json
from urllib.parse import urlsplit

import nbformat
import pytest
from playwright.sync_api import expect

import context_lab as cl
from context_lab.analysis.diff import find_compactions
from context_lab.views.escaping import decode_payload
from tests.browser.inspector_driver import InspectorDriver, find_accessibility_violations
from tests.browser.jupyter import ROOT
from tests.server import Reply
from tests.views import sample_traces

pytestmark = pytest.mark.browser
parametrize_hosts = pytest.mark.parametrize("extension", [True, False], ids=["extension", "widget"])

# The loop blocks until the test creates the file "resume", so the cell is still running.
LOOP_CELL = """
compactor = cl.Compactor(budget=6000, keep_recent_turns=1)
messages = sample_traces.build_support_messages()
for step, end in enumerate(range(2, len(messages), 2)):
    while step == 12 and not os.path.exists("resume"):
        time.sleep(0.05)
    request = {"model": "gpt-4o", "messages": messages[:end], "tools": sample_traces.TOOLS}
    client.chat.completions.create(**compactor(request).request)
"""
# The SDK cannot send the lone surrogate that ends UNSAFE_TEXT.
PRIVATE_DATA_CELL = """
with cl.trace({name!r}):
    messages = sample_traces.build_private_messages(sample_traces.UNSAFE_TEXT[:-1])
    for end in (2, 4, 6):
        client.chat.completions.create(model="gpt-4o", messages=messages[:end])
"""


@pytest.fixture
def setup_cell(server):
    return (
        "%load_ext context_lab\n"
        "import os, time, openai, context_lab as cl\n"
        "from tests.chats import make_assistant_message, make_user_message\n"
        "from tests.views import sample_traces\n"
        f"client = openai.OpenAI(base_url={server.url!r}, api_key='none')"
    )


@parametrize_hosts
def test_timeline_updates_and_handles_clicks_while_a_cell_runs(
    jupyter, open_notebook, page, setup_cell, extension
):
    jupyter.set_extension_enabled(extension)
    driver = open_notebook(setup_cell, "%context", LOOP_CELL).run_cells(0, 1)
    expect(driver.locate_cell(1).locator(".cl-empty")).to_contain_text("No model calls yet")
    driver.start_cell(2)
    view = driver.locate_inspector(1)
    view.expect_step_count(12)
    view.click_step(next(step.step for step in sample_traces.build_support_trace() if step.changes))
    expect(view.panel).to_contain_text("tokens saved")
    view.click_step(1)
    expect(view.text).to_contain_text("warehouse")
    page.keyboard.press("ArrowRight")
    page.keyboard.press("x")  # in a notebook, this would cut the cell
    view.expect_selected_step(2)
    (driver.file.parent / "resume").touch()
    driver.wait_for_cell()
    view.expect_step_count(21)
    view.expect_selected_step(2)
    assert find_accessibility_violations(page) == []
    assert page.monitor.hosts == {urlsplit(jupyter.url).netloc}


def test_extension_requests_are_handled_while_a_cell_runs(open_notebook, page, setup_cell):
    long_text_cell = (
        "cl.show({'model': 'gpt-4o', 'messages': [make_user_message('hay ' * 99_999 + 'needle')]})"
    )
    blocking_cell = "while not os.path.exists('resume'):\n    time.sleep(0.05)\nprint('through')"
    driver = open_notebook(setup_cell, long_text_cell, blocking_cell)
    page.evaluate("() => { window.ran = jupyterapp.commands.execute('notebook:run-all-cells') }")
    expect(page.locator("#context-lab-status")).to_have_text("Recording")
    driver.locate_inspector(1).root.get_by_role("searchbox").fill("needle")
    expect(driver.locate_inspector(1).text.locator("mark")).to_have_text("needle")
    expect(page.get_by_role("button", name="| Busy")).to_be_visible()
    (driver.file.parent / "resume").touch()
    driver.wait_for_cell()
    assert json.loads(driver.save_and_read())["cells"][2]["outputs"][0]["text"] == ["through\n"]


def test_widget_is_preloaded_when_a_busy_kernel_reads_no_messages(
    jupyter, open_notebook, page, setup_cell
):
    jupyter.set_extension_enabled(False)
    driver = open_notebook(setup_cell, "%%context busy" + LOOP_CELL).run_cells(0)
    driver.start_cell(1)
    view = driver.locate_inspector(1)
    view.expect_step_count(12)
    view.click_step(3)
    expect(view.text).to_contain_text("warehouse")
    (driver.file.parent / "resume").touch()
    driver.wait_for_cell()
    view.expect_step_count(21)


def test_reopened_notebook_shows_its_views_without_saved_text(
    jupyter, open_notebook, page, setup_cell
):
    driver = open_notebook(
        setup_cell, "%context", PRIVATE_DATA_CELL.format(name="tickets")
    ).run_cells(0, 1, 2)
    driver.locate_inspector(1).root.get_by_role("searchbox").fill("Quibble")
    expect(driver.locate_inspector(1).text).to_contain_text("Quibble")
    saved_text = driver.save_and_read()
    [output] = json.loads(saved_text)["cells"][1]["outputs"]
    payload = decode_payload(output["data"]["application/vnd.context-lab.v1+json"]["scene"])
    assert "Quibble" not in saved_text + str(payload)

    view = jupyter.open_notebook(page, driver.path).locate_inspector(1)
    expect(view.root.locator(".cl-live")).to_be_visible()
    expect(view.text).to_contain_text("Account QQ-99173 <script>")

    page.goto("about:blank")
    jupyter.stop_kernels(page)
    view = jupyter.open_notebook(page, driver.path).locate_inspector(1)
    view.click_step(1)
    expect(view.root).to_contain_text("saved")
    expect(view.panel).to_contain_text("lookup result")
    expect(view.panel).to_contain_text("The text is not kept")
    expect(page.get_by_text("model not found")).to_have_count(0)
    assert page.evaluate("window.hacked") is None


def test_panel_and_status_bar_follow_the_active_notebook(jupyter, open_notebook, page, setup_cell):
    first = open_notebook(
        setup_cell, PRIVATE_DATA_CELL.format(name="first"), "%context", "%context off"
    )
    status, panel = page.locator("#context-lab-status"), page.locator("#context-lab-panel")
    expect(page.get_by_role("button", name="| Idle")).to_be_visible()
    first.execute_command("apputils:activate-command-palette")
    page.locator(".lm-CommandPalette-input").fill("Context Lab Panel")
    page.get_by_role("menuitem", name="Open the Context Lab Panel").click()
    expect(panel).to_contain_text("This notebook is not recording")
    first.run_cells(0)
    expect(status).to_have_text("Recording")
    expect(panel).to_contain_text("No model calls yet")
    first.run_cells(1, 2)
    InspectorDriver(panel).expect_step_count(3)
    expect(status).to_contain_text("tokens · <1% normal")
    InspectorDriver(panel).click_button("Go to cell")
    assert first.active_cell == 1

    cells = [
        setup_cell,
        PRIVATE_DATA_CELL.format(name="second"),
        PRIVATE_DATA_CELL.format(name="third"),
        "%context",
    ]
    second = first.switch_to_notebook(
        jupyter.write_notebook(cells, first.path.replace("test", "other"))
    )
    expect(panel).to_contain_text("This notebook is not recording")
    second.run_cells(0, 1, 2, 3)
    traces = panel.get_by_label("Trace", exact=True)
    expect(traces.get_by_role("option")).to_have_text(["third (latest)", "third", "second"])
    traces.select_option(label="second")
    expect(traces.get_by_role("option").first).to_have_text("Follow the latest")
    InspectorDriver(panel).click_button("Go to cell")
    assert second.active_cell == 1
    assert find_accessibility_violations(page, "#context-lab-panel, #context-lab-status") == []

    first.switch_to_notebook(first.path).run_cells(3)
    expect(panel.locator(".cl-title")).to_have_text("first")
    expect(first.locate_inspector(2).root.locator(".cl-title")).to_have_text("first")
    expect(status).to_contain_text("Not recording")


def test_launcher_opens_the_panel_and_the_panel_starts_recording(jupyter, page):
    jupyter.open_workspace(page)
    page.locator(".jp-LauncherCard", has_text="Inspector").click()
    panel = page.locator("#context-lab-panel")
    expect(panel).to_contain_text("No notebook is open")
    jupyter.open_notebook(page, jupyter.write_notebook(["1"])).execute_command("context-lab:open")
    panel.get_by_role("button", name="Start recording").click()
    expect(page.locator("#context-lab-status")).to_have_text("Recording")


@parametrize_hosts
def test_paused_agent_is_edited_and_stepped_by_the_buttons(
    jupyter, open_notebook, page, server, setup_cell, extension
):
    jupyter.set_extension_enabled(extension)
    lookup = Reply(calls=[("lookup_order", {"order_id": "#12345"})])
    server.script(lookup, "It has arrived.")
    debug = (
        "from context_lab.agent.demo import lookup_order\n"
        "history = [make_user_message('Hello there'), make_assistant_message('Good day')]\n"
        "agent = cl.Agent('Be brief.', [lookup_order], 'gpt-4o', client, history=history)\n"
        "agent.debug('Where is order #12345?')"
    )
    view = open_notebook(setup_cell, debug).run_cells(0, 1).locate_inspector(1)
    expect(view.root).to_contain_text("Paused before step 0")
    view.panel.get_by_role("row", name="Good day").click()
    view.click_button("Drop")
    expect(view.panel.get_by_role("row", name="Good day")).to_have_count(0)
    view.panel.get_by_role("row", name="Be brief.").click()
    view.click_button("Rewrite")
    view.panel.get_by_label("New text").fill("Answer in French.")
    view.click_button("Save")
    expect(view.text).to_have_text("Answer in French.")
    view.panel.get_by_role("row", name="Hello there").click()
    view.click_button("Move to")
    expect(view.panel.locator("tbody tr").last).to_contain_text("Hello there")
    view.click_button("Undo edit")
    expect(view.panel.locator("tbody tr").last).to_contain_text("Where is order")
    view.root.get_by_label("Change a setting").fill("budget=2000")
    view.click_button("Set")
    expect(view.root).to_contain_text("of 2,000 tokens")
    assert server.requests == []

    view.click_button("Step")
    expect(view.root).to_contain_text("Paused before step 1")
    sent = [message["content"] for message in server.requests[0]["messages"]]
    assert sent == ["Answer in French.", "Hello there", "Where is order #12345?"]
    view.panel.get_by_role("row", name="lookup_order result").click()
    view.click_button("Pin")
    expect(view.root.locator(".cl-detail")).to_contain_text("pinned")
    assert find_accessibility_violations(page) == []
    view.click_button("Resume")
    expect(view.root).to_contain_text("Finished")
    expect(view.open_tab("Reply")).to_contain_text("It has arrived.")


@pytest.mark.slow
def test_quick_start_runs_a_real_loop_and_a_click_shows_its_compaction(jupyter, page):
    cells = nbformat.read(ROOT / "notebooks/00_quick_start.ipynb", as_version=4).cells
    code = [cell.source for cell in cells if cell.cell_type == "code"]
    view_index, loop_index = (
        code.index("%context"),
        next(index for index, source in enumerate(code) if "Agent(" in source),
    )
    driver = jupyter.open_notebook(page, jupyter.write_notebook(code)).run_cells(*range(loop_index))
    view = driver.locate_inspector(view_index)
    expect(driver.locate_cell(view_index)).to_contain_text("No model calls yet")
    driver.start_cell(loop_index)
    expect(view.timeline).to_be_visible(timeout=600_000)
    early_step_count = int(view.timeline.get_attribute("aria-valuemax")) + 1
    driver.wait_for_cell()
    trace = cl.Lab(driver.file.parent / ".context_lab/lab.duckdb").traces[-1]
    view.expect_step_count(len(trace))
    assert early_step_count < len(trace)
    view.click_step(0)
    view.click_step(min(find_compactions(trace)))
    expect(view.panel).to_contain_text("tokens saved")
    expect(view.text).not_to_be_empty()


def test_launcher_copies_and_opens_the_lessons(jupyter, page):
    jupyter.open_workspace(page)
    page.locator(".jp-LauncherCard", has_text="Lessons").click()
    expect(page.locator(".jp-NotebookPanel .jp-RenderedMarkdown h1").first).to_be_visible()
    assert len(list(jupyter.directory.glob("context-lab-lessons/*.ipynb"))) == len(
        list(ROOT.glob("notebooks/*.ipynb"))
    )


def test_slider_change_rerenders_the_page(open_notebook, page):
    cell = """
import context_lab as cl
from context_lab.views.page import Control, Controls, Page, Paragraph, Timeline
from tests.views import sample_traces

def build_page(values):
    slider = Control("budget", "Budget", values["budget"], range=(3000, 9000, 1000))
    trace = sample_traces.build_support_trace(budget=values["budget"])
    summary = Paragraph(f"Up to {trace[0].budget}")
    return Page("Budgets", [Controls([slider], build_page), summary, Timeline("Sent", trace)])

cl.show(build_page({"budget": 6000}))
"""
    output = open_notebook(cell).run_cells(0).locate_cell(0).locator(".cl")
    expect(output.get_by_role("slider")).to_be_enabled()
    for _ in range(2):
        output.get_by_role("slider").press("ArrowLeft")
    expect(output).to_contain_text("Up to 4000")
    expect(output.locator(".cartesianlayer .trace").first).to_be_attached()
    assert find_accessibility_violations(page) == []
