"""The subprocess that runs the model, so that a native crash cannot kill the kernel.

It reads one line of JSON, writes one line, and exits when its standard input closes, which the
operating system guarantees however the parent terminates.
"""

import json
import os
import signal
import sys
from threading import Thread

from context_lab.local.engine import LlamaEngine
from context_lab.local.server import LocalModelServer


def serve_model(output_descriptor: int, path: str, model: str, key: str) -> None:
    """Load the model, report its port and context window on `output_descriptor`, and serve."""
    try:
        engine = LlamaEngine.load_model(path)
        server = LocalModelServer(engine, model, key)
    except Exception as error:
        # Llama.cpp's error format, for the parent.
        print(f" E {error}", file=sys.stderr, flush=True)
        os._exit(1)
    server_info = {"port": server.server_address[1], "context_window": engine.context_window}
    os.write(output_descriptor, json.dumps(server_info).encode() + b"\n")
    server.serve_forever()


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # interrupting a cell must not unload the model
    output_descriptor = os.dup(1)
    os.dup2(2, 1)  # redirect llama.cpp's output to the log
    with os.fdopen(os.dup(0), "rb") as parent:
        # On Windows, a library cannot load while another thread waits on standard input.
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        arguments = json.loads(parent.readline())
        Thread(target=serve_model, args=(output_descriptor,), kwargs=arguments).start()
        parent.read()
    os._exit(0)


if __name__ == "__main__":
    main()
