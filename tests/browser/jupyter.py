"""A JupyterLab server on loopback under a path prefix, and a browser driver for its notebooks."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from pathlib import Path

import nbformat

from tests.browser.inspector_driver import InspectorDriver

ROOT = Path(__file__).parents[2]
SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "apputils-extension/themes": {"adaptive-theme": True},
    "docmanager-extension/plugin": {"autosave": False},
}


class JupyterServer:
    """A JupyterLab process whose kernels start in or below `directory`, with `env`."""

    def __init__(self, home, env=()):
        self.home, self.directory, self.token = home, home / "work", secrets.token_hex(16)
        self.directory.mkdir()
        shutil.copytree(ROOT / "context_lab/views/labextension", home / "labextensions/context-lab")
        self._env = {name: value for name, value in os.environ.items() if name != "CONTEXT_LAB_DB"}
        self._env |= {f"JUPYTER_{kind}_DIR": str(home) for kind in ("CONFIG", "DATA", "RUNTIME")}
        self._env |= {"JUPYTER_PATH": str(home), "IPYTHONDIR": str(home), "PYTHONPATH": str(ROOT)}
        self._env |= {"JUPYTER_TOKEN": self.token, **dict(env)}

    def __enter__(self):
        self.reset_settings()
        options = (
            "--no-browser --allow-root --ip=127.0.0.1 --port=0 --expose-app-in-browser "
            "--ServerApp.base_url=/behind/proxy/ --LabApp.extension_manager=readonly"
        )
        with (self.home / "log").open("w") as log:
            command = [sys.executable, "-m", "jupyterlab", *options.split()]
            self._process = subprocess.Popen(command, cwd=self.directory, env=self._env, stderr=log)
        while not (
            server_files := [
                path for path in self.home.glob("jpserver-*.json") if path.stat().st_size
            ]
        ):
            assert self._process.poll() is None, (self.home / "log").read_text()
            time.sleep(0.1)
        self.url = json.loads(server_files[0].read_text())["url"]
        return self

    def __exit__(self, *error):
        self._process.terminate()
        self._process.wait(30)

    def reset_settings(self):
        self.set_extension_enabled(True)
        for name, values in SETTINGS.items():
            self.write_plugin_settings(name, values)

    def write_plugin_settings(self, plugin, values):
        self._write_json(f"lab/user-settings/@jupyterlab/{plugin}.jupyterlab-settings", values)

    def set_extension_enabled(self, enabled):
        """Enable or disable the extension for pages opened later. Without it, views are widgets."""
        self._write_json(
            "labconfig/page_config.json", {"disabledExtensions": {"context-lab": not enabled}}
        )

    def open_workspace(self, page, path=""):
        workspace = secrets.token_hex(4)
        page.goto(
            f"{self.url}lab/workspaces/{workspace}{path and '/tree/'}{path}?token={self.token}"
        )
        page.wait_for_function("window.jupyterapp")
        page.evaluate("jupyterapp.restored")

    def write_notebook(self, cells, path=None):
        """Write a notebook of code cells, by default in a new directory, and return its path."""
        path = path or f"{secrets.token_hex(4)}/test.ipynb"
        kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
        cells = [nbformat.v4.new_code_cell(source) for source in cells]
        (self.directory / path).parent.mkdir(exist_ok=True)
        nbformat.write(
            nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel}),
            self.directory / path,
        )
        return path

    def open_notebook(self, page, path):
        self.open_workspace(page, path)
        return NotebookDriver(page, self.directory, path).wait_until_ready()

    def stop_kernels(self, page):
        headers = {"Authorization": f"token {self.token}"}
        for session in page.request.get(f"{self.url}api/sessions", headers=headers).json():
            page.request.delete(f"{self.url}api/sessions/{session['id']}", headers=headers)

    def _write_json(self, name, values):
        (self.home / name).parent.mkdir(parents=True, exist_ok=True)
        (self.home / name).write_text(json.dumps(values))


class NotebookDriver:
    """The active notebook of a page."""

    ACTIVE_WIDGET = "jupyterapp.shell.currentWidget"

    def __init__(self, page, directory, path):
        self.page, self.directory, self.path, self.file = page, directory, path, directory / path

    def wait_until_ready(self):
        self.page.wait_for_function(
            f"path => {self.ACTIVE_WIDGET}?.context?.path == path", arg=self.path
        )
        self.page.evaluate(f"{self.ACTIVE_WIDGET}.sessionContext.ready")
        self.page.evaluate("jupyterapp.shell.collapseLeft()")
        return self

    def switch_to_notebook(self, path):
        """Open or return to another notebook in the same page."""
        self.execute_command("docmanager:open", path=path)
        return NotebookDriver(self.page, self.directory, path).wait_until_ready()

    def execute_command(self, name, **args):
        self.page.evaluate(
            "([n, a]) => jupyterapp.commands.execute(n, a).then(() => {})", [name, args]
        )

    def start_cell(self, index):
        """Run a cell, and do not wait for it."""
        self.page.evaluate(f"{self.ACTIVE_WIDGET}.content.activeCellIndex = {index}")
        self.page.evaluate(
            "() => { window.ran = jupyterapp.commands.execute('notebook:run-cell') }"
        )

    def wait_for_cell(self):
        self.page.evaluate("window.ran")
        cells = self.page.evaluate(f"{self.ACTIVE_WIDGET}.model.toJSON().cells")
        outputs = [output for cell in cells for output in cell.get("outputs", ())]
        assert not ["\n".join(output["traceback"]) for output in outputs if "traceback" in output]

    def run_cells(self, *indexes):
        for index in indexes:
            self.start_cell(index)
            self.wait_for_cell()
        return self

    @property
    def active_cell(self):
        return self.page.evaluate(f"{self.ACTIVE_WIDGET}.content.activeCellIndex")

    def locate_cell(self, index):
        return self.page.locator(
            f".jp-NotebookPanel:visible .jp-Cell[data-windowed-list-index='{index}']"
        )

    def locate_inspector(self, index):
        return InspectorDriver(self.locate_cell(index))

    def save_and_read(self):
        """Save the notebook, and return the text of its file."""
        self.page.evaluate(f"{self.ACTIVE_WIDGET}.context.save()")
        return self.file.read_text("utf-8")
