import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.browser.inspector_driver import PageMonitor
from tests.browser.jupyter import JupyterServer

TIMEOUT_MS = 30_000  # long enough to start a kernel on a busy machine


@pytest.fixture(scope="package")
def chromium():
    """Package-scoped, because Playwright's event loop prevents other tests from starting one."""
    executable = next(
        filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
    )
    if not executable:
        pytest.skip("Chromium is not installed")
    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)


@pytest.fixture
def page(chromium):
    """A page that fails its test if the console shows an error."""
    with chromium.new_context(viewport={"width": 1400, "height": 1100}) as context:
        context.set_default_timeout(TIMEOUT_MS)
        page = context.new_page()
        page.monitor = PageMonitor(page)
        yield page
        assert page.monitor.errors == []


@pytest.fixture(scope="package")
def running_jupyter(chromium, tmp_path_factory):
    with JupyterServer(tmp_path_factory.mktemp("jupyter")) as server:
        yield server


@pytest.fixture
def jupyter(running_jupyter, page):
    running_jupyter.reset_settings()
    yield running_jupyter
    page.goto("about:blank")
    running_jupyter.stop_kernels(page)


@pytest.fixture
def open_notebook(jupyter, page):
    """`open_notebook(*cells)` writes a notebook to a new directory and opens it."""
    return lambda *cells: jupyter.open_notebook(page, jupyter.write_notebook(cells))
