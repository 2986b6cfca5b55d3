"""The jobs that `benchmarks.scaling` measures. Each run of this script performs one job.

    python benchmarks/scaling_jobs.py JOB '{"parameter": "value"}'

It prints the job's result as JSON. It uses only public names, and imports no other benchmark,
so that it runs on any checkout that PYTHONPATH names.
"""

import gc
import json
import sys
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import httpx2
import openai
import psutil

import context_lab as cl

Json = dict[str, Any]
BUDGET = 30_000
CALL_INTERVAL_SECONDS = 1.5
TIMED_CALL_COUNT = 28  # spans two of the recorder's periodic writes
WARM_UP_REQUEST = {"model": "gpt-4o", "messages": [{"role": "user", "content": "Hello"}]}


def measure_seconds(function: Callable[[], object]) -> float:
    """Return the CPU seconds that all threads of this process spend while `function` runs."""
    gc.collect()
    start = time.process_time()
    function()
    return time.process_time() - start


def read_requests(log: str) -> list[Json]:
    return [json.loads(line) for line in Path(log).read_text().splitlines()]


def create_client(replies: list[Json]) -> openai.OpenAI:
    """Return a client whose in-process transport responds with the last of `replies`."""

    def respond(request: httpx2.Request) -> httpx2.Response:
        choice = {"index": 0, "message": replies[-1], "finish_reason": "stop"}
        return httpx2.Response(200, json={"model": "gpt-4o", "choices": [choice]})

    http_client = httpx2.Client(transport=httpx2.MockTransport(respond))
    return openai.OpenAI(api_key="-", base_url="http://127.0.0.1/v1", http_client=http_client)


def send_request(client: openai.OpenAI, request: Json) -> None:
    """Bypass `create`, whose traversal of every message would dominate the measurement."""
    client.post("/chat/completions", body=request, cast_to=object)


def create_step_sender(log: str, **settings: Any) -> tuple[Callable[[int], None], int]:
    """Return a function that sends one step of the conversation in `log`, and the step count."""
    [conversation] = read_requests(log)
    messages, replies = conversation["messages"], []
    ends = [index for index, message in enumerate(messages) if message["role"] == "assistant"]
    client = create_client(replies)
    client = cl.managed(client, **settings) if settings else client

    def send_step(step: int) -> None:
        replies[:] = [messages[ends[step]]]
        send_request(client, {**conversation, "messages": messages[: ends[step]]})

    return send_step, len(ends)


def measure_import(log: str, lab: str) -> float:
    return measure_seconds(lambda: cl.Lab(lab).load(log))


def measure_show(lab: str) -> float:
    return measure_seconds(lambda: cl.show(cl.Lab(lab).traces[-1])._repr_mimebundle_())


def measure_stats(lab: str) -> float:
    return measure_seconds(lambda: cl.stats(cl.Lab(lab)))


def measure_export(lab: str) -> float:
    return measure_seconds(lambda: cl.Lab(lab).export("export.parquet"))


def measure_doctor(lab: str) -> float:
    return measure_seconds(lambda: cl.doctor(cl.Lab(lab)))


def measure_replay(lab: str, strategy: str) -> float:
    trace = cl.Lab(lab).traces[-1]
    list(trace)
    return measure_seconds(lambda: cl.replay(trace, strategy=strategy, budget=BUDGET).tokens)


def measure_managed(log: str, strategy: str) -> float:
    send_step, step_count = create_step_sender(log, strategy=strategy, budget=BUDGET)
    return measure_seconds(lambda: list(map(send_step, range(step_count))))


def measure_recording(log: str, step: int) -> float:
    """Return the CPU seconds that recording adds to each call from `step` on.

    It includes a final read, which stores any calls that were deferred.
    """
    send_step, _ = create_step_sender(log)

    def send_timed_steps(interval_seconds: float) -> None:
        for offset in range(TIMED_CALL_COUNT):
            send_step(step + offset)
            time.sleep(interval_seconds)

    send_step(0)
    unrecorded_seconds = measure_seconds(lambda: send_timed_steps(0))
    with cl.Lab("recorded.duckdb").record() as lab:
        for earlier_step in range(step):
            send_step(earlier_step)
        len(lab.traces)  # stores the earlier steps before the timed ones start
        time.sleep(CALL_INTERVAL_SECONDS)
        seconds = measure_seconds(lambda: send_timed_steps(CALL_INTERVAL_SECONDS))
        read_seconds = measure_seconds(lambda: len(lab.traces))
    return (seconds + read_seconds - unrecorded_seconds) / TIMED_CALL_COUNT


def measure_users(user_counts: list[int]) -> list[float]:
    """Return the resident megabytes after each of `user_counts` users has made one call."""
    client = cl.managed(create_client([{"role": "assistant", "content": "OK"}]), budget=BUDGET)
    megabytes = []
    for index in range(1, max(user_counts) + 1):
        message = {"role": "user", "content": f"Where is order {index}? " * 200}
        with cl.trace(user=f"user-{index}"):
            send_request(client, {"model": "gpt-4o", "messages": [message]})
        if index in user_counts:
            gc.collect()
            megabytes.append(psutil.Process().memory_info().rss / 1e6)
    return megabytes


def measure_counting(log: str) -> float:
    requests = read_requests(log)
    return measure_seconds(lambda: [cl.measure(request).tokens for request in requests])


def import_libraries() -> None:
    """Load the libraries and the vocabulary, which a long-running process loads only once."""
    for name in cl.__all__:
        getattr(cl, name)
    for name in ("duckdb", "pandas", "tqdm.auto"):
        import_module(name)
    cl.show(cl.measure(WARM_UP_REQUEST))._repr_mimebundle_()


if __name__ == "__main__":
    import_libraries()
    result = globals()[f"measure_{sys.argv[1]}"](**json.loads(sys.argv[2]))
    print(json.dumps({"value": result, "package": cl.__file__}))
