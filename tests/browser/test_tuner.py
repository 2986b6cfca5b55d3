"""The tuner in a real JupyterLab, on a real kernel."""

import pytest
from playwright.sync_api import expect

import context_lab as cl
from tests.browser.inspector_driver import find_accessibility_violations
from tests.views import sample_traces

pytestmark = pytest.mark.browser
TUNE_CELL = """
%load_ext context_lab
import context_lab as cl
from tests.views import sample_traces
tuner = cl.tune(sample_traces.build_support_trace())
tuner
"""
ASSERTION_CELL = "assert tuner.config == cl.Config(budget=3000, strategy='truncate'), tuner.config"


def test_control_change_replays_and_a_lost_fact_links_to_its_step(open_notebook, page):
    driver = open_notebook(TUNE_CELL, ASSERTION_CELL).run_cells(0)
    cell = driver.locate_cell(0)
    expect(cell.locator(".cl-note")).to_contain_text("Keeps every needed fact")
    cell.get_by_role("slider", name="Budget").fill("3000")
    cell.get_by_role("combobox", name="Strategy").select_option("truncate")
    expect(cell.locator("pre.cl-text").first).to_have_text(
        "cl.Config(budget=3000, strategy='truncate')"
    )
    replay = cl.replay(sample_traces.build_support_trace(), budget=3000, strategy="truncate")
    expect(cell.locator(".cl-stats").first).to_contain_text(f"{replay.tokens:,}")
    driver.locate_inspector(0).click_step(1)
    cell.get_by_role("row").filter(has_text="Never refund to a gift card.").first.click()
    driver.locate_inspector(0).expect_selected_step(min(replay.losses))
    driver.run_cells(1)
    assert "gift card" not in driver.save_and_read()
    assert find_accessibility_violations(page) == []
