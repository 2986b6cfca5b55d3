"""Check that the JupyterLab extension is enabled, that every lesson opens, and that one runs."""

import json
import os
import secrets
import signal
import subprocess
import sys
import time
import urllib.request
from pathlib import Path
from tempfile import TemporaryDirectory

import nbformat
from nbclient import NotebookClient

from context_lab.commands.lessons import DEFAULT_LESSONS_DIRECTORY, NOTEBOOKS_DIRECTORY

TOKEN = secrets.token_hex(16)


def wait_for_url(home, process):
    while not (
        server_files := [file for file in home.glob("jpserver-*.json") if file.stat().st_size]
    ):
        assert process.poll() is None, (home / "log").read_text("utf-8")
        time.sleep(0.2)
    return json.loads(server_files[0].read_bytes())["url"]


def fetch_text(url):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"{url}?token={TOKEN}") as response:
        return response.read().decode()


def check_server(url):
    page = (
        fetch_text(f"{url}lab").partition('type="application/json">')[2].partition("</script>")[0]
    )
    config = json.loads(page)
    [extension] = [item for item in config["federated_extensions"] if item["name"] == "context-lab"]
    assert "context-lab" not in config["disabledExtensions"]
    assert fetch_text(f"{url}lab/extensions/context-lab/{extension['load']}")
    lessons = [
        file.relative_to(NOTEBOOKS_DIRECTORY).as_posix()
        for file in NOTEBOOKS_DIRECTORY.glob("**/[0-9]*.ipynb")
    ]
    for name in lessons:
        nbformat.validate(json.loads(fetch_text(f"{url}api/contents/{name}"))["content"])
    print(f"The extension is enabled, and JupyterLab opens {len(lessons)} notebooks.")


def run_first_lesson(directory):
    [lesson] = directory.glob("01_*.ipynb")
    NotebookClient(nbformat.read(lesson, 4), resources={"metadata": {"path": directory}}).execute()


signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job passes on "ignore"
with TemporaryDirectory() as directory, Path(directory, "log").open("w", encoding="utf-8") as log:
    home = Path(directory)
    settings = {"ip": "127.0.0.1", "port": 0, "allow_root": True, "answer_yes": True}
    quiet = {"open_browser": False, "extension_manager": "readonly"}
    config = json.dumps({"ServerApp": settings, "LabApp": quiet})
    (home / "jupyter_lab_config.json").write_text(config, "utf-8")
    (home / "jupyter_server_config.json").write_text(config, "utf-8")
    env = {
        "JUPYTER_TOKEN": TOKEN,
        "JUPYTER_RUNTIME_DIR": directory,
        "JUPYTER_CONFIG_DIR": directory,
    }
    command = [sys.executable, "-m", "context_lab", "lessons"]
    _, terminal = os.openpty()  # JupyterLab handles Ctrl-C only on a terminal
    process = subprocess.Popen(
        command, cwd=home, env=os.environ | env, stdin=terminal, stderr=log, start_new_session=True
    )
    try:
        check_server(wait_for_url(home, process))
        run_first_lesson(home / DEFAULT_LESSONS_DIRECTORY)
    finally:
        os.killpg(process.pid, signal.SIGINT)  # as Ctrl-C does
        process.wait(60)
    assert not list(home.glob("jpserver-*.json")), "JupyterLab was not left to shut down."
