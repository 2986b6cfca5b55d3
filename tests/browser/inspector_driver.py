"""Drive the inspector in a browser page, and check console errors and accessibility."""

from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

AXE_PATH = Path(__file__).parents[2] / "extension/node_modules/axe-core/axe.min.js"


class PageMonitor:
    """Records a page's errors and requested URLs."""

    def __init__(self, page):
        self.errors, self.urls = [], []
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        page.on(
            "console", lambda message: message.type == "error" and self.errors.append(message.text)
        )
        page.on("request", lambda request: self.urls.append(request.url))
        page.on("websocket", lambda socket: self.urls.append(socket.url))

    @property
    def hosts(self):
        return {urlsplit(url).netloc for url in self.urls if url.startswith(("http", "ws"))}


def find_accessibility_violations(page, scope=".cl"):
    """Return the serious and critical axe-core violations inside `scope`."""
    if not AXE_PATH.exists():
        pytest.skip("axe-core is not installed: run `npm ci` in extension/")
    if not page.evaluate("'axe' in window"):
        page.evaluate(AXE_PATH.read_text("utf-8"))
    results = page.evaluate("scope => axe.run(scope, {resultTypes: ['violations']})", scope)
    return [
        (violation["id"], node["html"][:160], node["failureSummary"])
        for violation in results["violations"]
        if violation["impact"] in ("serious", "critical")
        for node in violation["nodes"]
    ]


class InspectorDriver:
    """The first inspector inside a page or locator."""

    def __init__(self, scope):
        self.root = scope.locator(".cl-inspector").first
        self.timeline = self.root.get_by_role("slider", name="Step")
        self.map = self.root.get_by_role("slider", name="Block")
        self.panel = self.root.get_by_role("tabpanel")
        self.text = self.panel.locator(".cl-text").first

    def wait_until_rendered(self):
        expect(self.timeline.locator(".cartesianlayer .trace").first).to_be_attached()
        return self

    def expect_step_count(self, count):
        expect(self.timeline).to_have_attribute("aria-valuemax", str(count - 1))

    def expect_selected_step(self, step):
        expect(self.root).to_have_attribute("data-step", str(step))

    def click_step(self, step):
        """Click the bar of `step` in the timeline."""
        area = self.wait_until_rendered().timeline.locator(".cl-overlay")
        area.scroll_into_view_if_needed()
        box, slots = (
            area.bounding_box(),
            max(8, int(self.timeline.get_attribute("aria-valuemax")) + 1),
        )
        x, y = box["x"] + box["width"] * (step + 0.5) / slots, box["y"] + box["height"] / 2
        self.root.page.mouse.click(x, y)
        self.expect_selected_step(step)

    def open_tab(self, name):
        self.root.get_by_role("tab", name=name).click()
        return self.panel

    def click_button(self, name):
        self.root.get_by_role("button", name=name, exact=True).click()
