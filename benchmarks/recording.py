"""What recording the long trace costs, beside ctxdiff, MLflow and OpenInference.

Each recorder runs in a process of its own, on the real `openai` client with a transport that
answers at once. The SDK's own work is far larger than a good recorder's, and noisy, so it is timed
inside each call and taken out. `--peers` names a Python that has openai, ctxdiff, mlflow,
openinference-instrumentation-openai, opentelemetry-sdk and
opentelemetry-exporter-otlp-proto-common.
"""

import argparse
import functools
import gc
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Any

from benchmarks.corpus import build_workload, get_corpus_directory

# the client to use, and a function that flushes
StartedRecorder = tuple[Any, Callable[[], object]]
NO_TELEMETRY = {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "true"}


def start_no_recorder(client: Any, name: str) -> StartedRecorder:
    return client, lambda: None


def start_context_lab(client: Any, name: str) -> StartedRecorder:
    from context_lab.lab import Lab

    lab = Lab(f"{name}/lab.duckdb").start()
    return client, lambda: lab.stop() or _require_recording(lab.path.exists())


def start_ctxdiff(client: Any, name: str) -> StartedRecorder:
    from ctxdiff import trace

    tracer = trace.init(name, path=f"{name}/run.ctrace")
    return tracer.wrap(client), tracer.close


def start_mlflow(client: Any, name: str) -> StartedRecorder:
    import mlflow

    mlflow.set_tracking_uri(f"sqlite:///{Path(name).resolve()}/mlflow.db")
    mlflow.set_experiment(name)
    mlflow.openai.autolog()
    return client, mlflow.flush_trace_async_logging


def start_openinference(client: Any, name: str) -> StartedRecorder:
    """Export complete spans to an OTLP file: by default the SDK keeps only 128 attributes."""
    from openinference.instrumentation.openai import OpenAIInstrumentor
    from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
    from opentelemetry.sdk.trace import SpanLimits, TracerProvider, export

    class ToFile(export.SpanExporter):
        def export(self, spans: Any) -> Any:
            with open(f"{name}/spans.otlp", "ab") as file:
                file.write(encode_spans(spans).SerializeToString())
            return export.SpanExportResult.SUCCESS

    provider = TracerProvider(span_limits=SpanLimits(max_span_attributes=100_000))
    provider.add_span_processor(export.BatchSpanProcessor(ToFile()))
    OpenAIInstrumentor().instrument(tracer_provider=provider)
    return client, lambda: (provider.force_flush(), OpenAIInstrumentor().uninstrument())


RECORDERS = {
    "Context Lab": start_context_lab,
    "ctxdiff": start_ctxdiff,
    "MLflow": start_mlflow,
    "OpenInference": start_openinference,
    "nothing": start_no_recorder,
}


def _require_recording(condition: bool) -> None:
    if not condition:
        raise SystemExit("Nothing was recorded.")


class CallTimer:
    """Sums the calling thread's wall and CPU time in wrapped functions, each with a sign."""

    def __init__(self) -> None:
        self.wall = self.cpu = 0.0

    def wrap_function(self, function: Any, sign: int = 1) -> Any:
        @functools.wraps(function)
        def call_timed(*args: Any, **options: Any) -> Any:
            wall, cpu = time.perf_counter(), time.thread_time()
            try:
                return function(*args, **options)
            finally:
                self.cpu += sign * (time.thread_time() - cpu)
                self.wall += sign * (time.perf_counter() - wall)

        return call_timed


def create_timed_client(sdk: CallTimer, answer: list[bytes]) -> Any:
    """Return a client whose SDK time is added to `sdk`.

    Recorders wrap `create` or `request`, or run inside `send`.
    """
    import httpx2
    import openai
    from openai.resources.chat.completions import Completions

    def respond(request: Any) -> Any:
        return httpx2.Response(
            200, headers={"content-type": "application/json"}, content=iter(answer)
        )

    http: Any = httpx2.Client(transport=httpx2.MockTransport(respond))
    client: Any = openai.OpenAI(api_key="-", base_url="http://127.0.0.1/v1", http_client=http)
    for owner, method in ((Completions, "create"), (openai.OpenAI, "request")):
        setattr(owner, method, sdk.wrap_function(getattr(owner, method)))
    client.request = sdk.wrap_function(
        lambda *a, **k: openai.OpenAI.request.__get__(client)(*a, **k), -1
    )
    http.send = sdk.wrap_function(http.send, -1)
    return client


def measure_recorder(recorder: str) -> dict[str, float]:
    call, sdk, answer = CallTimer(), CallTimer(), [b""]
    plain_client = create_timed_client(sdk, answer)
    for name, requests in (("warm", build_workload(steps=3, seed=1)), ("run", build_workload())):
        answers = _build_responses(requests)
        os.mkdir(name)
        client, finish = RECORDERS[recorder](plain_client, name)
        call.wall = call.cpu = sdk.wall = sdk.cpu = 0.0
        gc.collect()
        gc.freeze()  # excludes start-up objects from collections during the timed calls
        started = time.process_time()
        for request, answer[0] in zip(requests, answers, strict=True):
            call.wrap_function(client.chat.completions.create)(**request)
        finish()
    return {
        "wall": (call.wall - sdk.wall) / len(requests) * 1000,
        "own": (call.cpu - sdk.cpu) / len(requests) * 1000,
        "cpu": time.process_time() - started - sdk.cpu,
        "disk": sum(file.stat().st_size for file in Path("run").rglob("*") if file.is_file()) / 1e6,
    }


def _build_responses(requests: list[Any]) -> list[bytes]:
    """Return response bodies whose reply is the assistant message of the next request."""
    pairs = pairwise(requests)
    replies = [after["messages"][len(before["messages"])] for before, after in pairs]
    usage = {"prompt_tokens": 0, "completion_tokens": 30, "total_tokens": 30}
    return [
        json.dumps(
            {
                "id": f"chatcmpl-{index}",
                "object": "chat.completion",
                "created": 1,
                "model": "gpt-4o",
                "choices": [{"index": 0, "message": reply, "finish_reason": "stop"}],
                "usage": {**usage, "prompt_tokens": len(json.dumps(requests[index])) // 4},
            }
        ).encode()
        for index, reply in enumerate([*replies, {"role": "assistant", "content": "Done."}])
    ]


def measure_in_subprocess(recorder: str, python: str) -> dict[str, float]:
    root = Path(__file__).parents[1]
    with tempfile.TemporaryDirectory() as directory:
        # ctxdiff counts with tiktoken, which would otherwise download its vocabulary.
        env = {
            **os.environ,
            **NO_TELEMETRY,
            "PYTHONPATH": str(root),
            "CONTEXT_LAB_CORPUS": str(get_corpus_directory()),
        }
        env["TIKTOKEN_CACHE_DIR"] = _write_tiktoken_cache(Path(directory))
        command = [python, "-m", "benchmarks.recording", "--only", recorder]
        output = subprocess.run(
            command, cwd=directory, env=env, check=True, stdout=subprocess.PIPE
        ).stdout
    measured: dict[str, float] = json.loads(output.splitlines()[-1])
    return measured


def _write_tiktoken_cache(directory: Path) -> str:
    import base64
    import hashlib

    from context_lab.providers.tokens.tokenizer import load_vocabulary

    for name in ("o200k_base", "cl100k_base"):
        url = f"https://openaipublic.blob.core.windows.net/encodings/{name}.tiktoken"
        lines = (
            b"%s %d\n" % (base64.b64encode(token), rank)
            for rank, token in enumerate(load_vocabulary(name))
        )
        (directory / hashlib.sha1(url.encode()).hexdigest()).write_bytes(b"".join(lines))
    return str(directory)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--peers", help="a Python with the peers installed; without it they are left out"
    )
    parser.add_argument("--only", choices=RECORDERS, help="print one recorder's raw figures")
    options = parser.parse_args()
    if options.only:
        return print(json.dumps(measure_recorder(options.only)))
    baseline = measure_in_subprocess("nothing", sys.executable)
    print("| Recorder | Caller's time per call | Caller's CPU per call | CPU in all | Disk |")
    print("|---|--:|--:|--:|--:|")
    for recorder in list(RECORDERS)[: 4 if options.peers else 1]:
        python = sys.executable if recorder == "Context Lab" else options.peers
        wall, caller_cpu, cpu, disk = (
            value - baseline[key] for key, value in measure_in_subprocess(recorder, python).items()
        )
        print(
            f"| {recorder} | {wall:.2f} ms | {caller_cpu:.2f} ms | {cpu:.2f} s | {disk:.2f} MB |",
            flush=True,
        )
    return None


if __name__ == "__main__":
    main()
