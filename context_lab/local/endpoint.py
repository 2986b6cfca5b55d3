"""Start the embedded model once per process and return its endpoint."""

import atexit
import json
import os
import re
import secrets
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryFile
from threading import Lock
from typing import TYPE_CHECKING, Any

from context_lab.errors import ModelError
from context_lab.local.models import get_gguf_path, resolve_model_name

if TYPE_CHECKING:
    import openai


@dataclass(frozen=True, slots=True)
class Endpoint:
    """A Chat Completions server on loopback. Pass its first three fields to any framework."""

    base_url: str
    api_key: str = field(repr=False)
    model: str
    context_window: int

    def client(self) -> openai.OpenAI:
        """Return an OpenAI client for this endpoint."""
        import openai

        return openai.OpenAI(**self._build_client_options(openai.DefaultHttpxClient))

    def async_client(self) -> openai.AsyncOpenAI:
        """Return an asynchronous OpenAI client for this endpoint."""
        import openai

        return openai.AsyncOpenAI(**self._build_client_options(openai.DefaultAsyncHttpxClient))

    def _build_client_options(self, http_client_class: Any) -> dict[str, Any]:
        # Bypass proxies for loopback calls, and neither time out nor retry on a slow CPU.
        return {
            "base_url": self.base_url,
            "api_key": self.api_key,
            "http_client": http_client_class(trust_env=False),
            "timeout": None,
            "max_retries": 0,
        }


_workers: dict[str, tuple[Endpoint, subprocess.Popen[bytes]]] = {}  # by model name
_start_lock = Lock()


def connect(model: str | os.PathLike[str] | None = None) -> Endpoint:
    """Return the endpoint of `model`, starting it if necessary.

    `model` is a GGUF file, a Hugging Face repository, or None for the default model.
    """
    name = resolve_model_name(model)
    with _start_lock:
        if name not in _workers or _workers[name][1].poll() is not None:
            if name in _workers:
                _stop_worker(_workers.pop(name)[1])
            _workers[name] = _start_worker(name, get_gguf_path(name))
        return _workers[name][0]


def get_running_endpoints() -> tuple[Endpoint, ...]:
    """Return the endpoints of the models that this process has loaded."""
    return tuple(
        endpoint for endpoint, process in list(_workers.values()) if process.poll() is None
    )


@atexit.register
def disconnect() -> None:
    """Unload every model and free its memory. The next `connect` loads it again."""
    while _workers:
        _stop_worker(_workers.popitem()[1][1])


def _start_worker(name: str, model_path: Path) -> tuple[Endpoint, subprocess.Popen[bytes]]:
    key = secrets.token_urlsafe(32)  # sent by pipe: other users can read a command line
    with TemporaryFile() as log_file:
        process = _spawn_process(log_file.fileno())
        assert process.stdin and process.stdout
        try:
            with suppress(OSError):  # if the process has exited, its log has the cause
                arguments = {"path": str(model_path), "model": name, "key": key}
                process.stdin.write(json.dumps(arguments).encode() + b"\n")
            if not (line := process.stdout.readline()):
                log_file.seek(0)
                raise ModelError(
                    f"Could not load the model {model_path}: {_extract_error(log_file.read())}."
                )
        except BaseException:
            _stop_worker(process)
            raise
    server_info = json.loads(line)
    url = f"http://127.0.0.1:{server_info['port']}/v1"
    return Endpoint(url, key, name, server_info["context_window"]), process


def _spawn_process(log_descriptor: int) -> subprocess.Popen[bytes]:
    # The worker gets `sys.path` without the working directory, where a file could shadow a module.
    command = [sys.executable, "-P", "-m", "context_lab.local.worker"]
    paths = [*map(str, sys.path), str(Path(__file__).parents[2])]
    # Spin-waiting threads are very slow when the machine is under load.
    env = {"OMP_WAIT_POLICY": "passive", **os.environ}
    env["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    pipe = subprocess.PIPE
    return subprocess.Popen(
        command,
        bufsize=0,
        stdin=pipe,
        stdout=pipe,
        stderr=log_descriptor,
        env=env,
        start_new_session=True,
    )


def _stop_worker(process: subprocess.Popen[bytes]) -> None:
    with process:
        process.kill()


def _extract_error(log: bytes) -> str:
    """Return the first error in llama.cpp's `log`, which is the most specific one."""
    text = log.decode("utf-8", "replace").strip()
    error = re.search(r"\bE (?:\w+: )*(.+)", text)
    cause = error[1] if error else text.rpartition("\n")[2] or "its process exited with no output"
    return cause.strip().rstrip(".")
