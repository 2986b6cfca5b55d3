import os
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

WEIGHTS = b"w" * 20_000_000
SCRIPT = """
import sys
from context_lab.errors import ModelError
from context_lab.local.models import get_gguf_path
try:
    print(get_gguf_path(sys.argv[1]).stat().st_size)
except ModelError as error:
    print(error)
"""


class HubHandler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        self.server.requested_paths.append(self.path)

    def do_GET(self):
        listing = b'{"id": "owner/m-GGUF", "siblings": [{"rfilename": "m-Q4_0.gguf"}]}'
        body = listing if self.path.startswith("/api/") else WEIGHTS
        self.send_response(200 if "owner/m-GGUF" in self.path else 404)
        for name, value in (
            ("Content-Length", len(body)),
            ("ETag", "e"),
            ("X-Repo-Commit", "c" * 40),
        ):
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET


@pytest.fixture
def hub():
    with HTTPServer(("127.0.0.1", 0), HubHandler) as server:
        server.requested_paths = []
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def load_model_in_subprocess(name, hub, cache_directory):
    env = {key: value for key, value in os.environ.items() if not key.startswith("HF_")} | {
        "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
        "HF_HOME": str(cache_directory),
        "CONTEXT_LAB_CACHE": str(cache_directory),
    }
    command = [sys.executable, "-c", SCRIPT, name]
    return subprocess.run(command, env=env, capture_output=True, text=True, check=True)


def test_repository_is_downloaded_once_and_its_size_is_printed(hub, tmp_path):
    first = load_model_in_subprocess("owner/m-GGUF", hub, tmp_path)
    assert "once: 20 MB" in first.stderr
    hub.requested_paths.clear()
    second = load_model_in_subprocess("owner/m-GGUF", hub, tmp_path)
    assert int(first.stdout) == int(second.stdout) == len(WEIGHTS)
    assert (hub.requested_paths, second.stderr) == ([], "")


def test_unknown_repository_gives_a_one_line_error(hub, tmp_path):
    (line,) = load_model_in_subprocess("owner/other/file.gguf", hub, tmp_path).stdout.splitlines()
    assert line.startswith("Could not download file.gguf of owner/other: it does not exist")


@pytest.mark.parametrize("name", ["owner/m-GGUF", "hf:owner/m"])
def test_unreachable_hub_gives_a_one_line_error(name, hub, tmp_path):
    hub.shutdown()
    hub.server_close()
    process = load_model_in_subprocess(name, hub, tmp_path)
    (line,) = (process.stdout + process.stderr).splitlines()
    assert line.endswith("or name a GGUF file on this machine as the model.")
