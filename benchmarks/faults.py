"""Stress tests of the store: killed writers, a long soak, and opening one trace among many."""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

from context_lab.core import Call, Labels
from context_lab.lab import Lab

ROOT = Path(__file__).parents[1]


def create_sender() -> Callable[[list[dict[str, str]]], object]:
    """Return a function that posts messages through httpx2 to an in-process mock transport."""
    import httpx2

    usage = {"prompt_tokens": 20, "completion_tokens": 1}
    answer = {"choices": [{"message": {"role": "assistant", "content": "OK"}}], "usage": usage}
    client = httpx2.Client(
        transport=httpx2.MockTransport(lambda _: httpx2.Response(200, json=answer))
    )
    url = "http://127.0.0.1/v1/chat/completions"
    return lambda messages: client.post(url, json={"model": "gpt-4o", "messages": messages})


def run_writer(path: str, name: str) -> None:
    """Make calls until killed, logging each answered one. Periodic reads lock the database too."""
    send, lab = create_sender(), Lab(path).start()
    for index in range(1_000_000):
        send([{"role": "user", "content": f"{name}-{index}"}])
        with open(f"{path}.{name}.answered", "a") as answered:
            answered.write(f"{name}-{index}\n")
        if index % 20 == 19:
            lab.latest()
        time.sleep(0.01)


def kill_writers(path: Path, kill_count: int, seed: int = 0) -> tuple[int, int, int]:
    """Kill eight writers at random. Return the calls answered, lost and stored twice."""
    rng, names = random.Random(seed), (f"w{call_name}" for call_name in range(8 + kill_count))

    def start_writer(name: str) -> tuple[str, Any]:
        code = f"from benchmarks.faults import run_writer; run_writer({str(path)!r}, {name!r})"
        return name, subprocess.Popen([sys.executable, "-c", code], cwd=ROOT)

    writers = [start_writer(next(names)) for _ in range(8)]
    try:
        while writers:
            name, process = writers[position := rng.randrange(len(writers))]
            while not Path(f"{path}.{name}.answered").exists() and process.poll() is None:
                time.sleep(0.02)
            time.sleep(rng.uniform(0, 0.6))
            if process.poll() is not None:
                raise RuntimeError(f"Writer {name} failed by itself.")
            process.kill()
            process.wait()
            writers[position : position + 1] = (
                [start_writer(name)] if (name := next(names, "")) else []
            )
    finally:
        for _, writer in writers:
            writer.kill()
    answered = {
        call_name
        for file in path.parent.glob("*.answered")
        for call_name in file.read_text().split()
    }
    stored = Counter(Lab(path).sql("select text from blocks where segment = 'input'").text)
    return len(answered), len(answered - stored.keys()), stored.total() - len(stored)


def run_soak_test(path: Path, call_count: int) -> list[str]:
    """Record ten-step conversations. Return five rows of the process's memory and open files."""
    import psutil

    send, process, rows = create_sender(), psutil.Process(), []
    messages: list[dict[str, str]] = []
    with Lab(path).record() as lab:
        for index in range(1, call_count + 1):
            messages = (
                [*messages, {"role": "assistant", "content": "OK"}] if index % 10 != 1 else []
            )
            messages.append({"role": "user", "content": f"This is question {index} of the soak."})
            send(messages)
            if index % (call_count // 5) == 0:
                trace_count = len(lab.traces)
                memory, files = process.memory_info().rss / 1e6, len(process.open_files())
                rows.append(f"| {index:,} | {trace_count:,} | {memory:.0f} MB | {files} |")
    return rows


def measure_trace_open(path: Path, trace_count: int) -> float:
    """Return the median CPU milliseconds to open an uncached trace and count its windows."""
    from benchmarks.corpus import build_workload

    text = build_workload(steps=2)[0]["messages"][0]["content"][:600]
    lab = Lab(path)
    lab.add(
        Call(
            "openai-chat",
            {
                "model": "gpt-4o",
                "messages": [
                    {"role": "user", "content": f"{index} {message_index} {text}"}
                    for message_index in range(step + 1)
                ],
            },
            id=f"{index}/{step}",
            labels=Labels(thread=str(index), source="benchmark"),
        )
        for index in range(trace_count)
        for step in range(3)
    )
    times = []
    for trace in lab.traces.ids[: -20 : trace_count // 9]:
        started = time.process_time()
        assert lab.trace(trace)[-1].blocks
        times.append(time.process_time() - started)
    return median(times) * 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["kills", "soak", "showing"])
    parts = parser.parse_args().parts
    with tempfile.TemporaryDirectory() as directory:
        if "kills" in parts:
            answered, lost, repeated = kill_writers(Path(directory, "kills.duckdb"), kill_count=24)
            print("| Writers | Kills | Calls answered | Lost | Stored twice |\n" + "|--:" * 5 + "|")
            print(f"| 8 | 32 | {answered:,} | {lost} | {repeated} |\n", flush=True)
        if "soak" in parts:
            print("| Calls | Traces | Memory | Open files |\n" + "|--:" * 4 + "|")
            print(*run_soak_test(Path(directory, "soak.duckdb"), 100_000), "", sep="\n", flush=True)
        if "showing" in parts:
            print("| Traces in the lab | CPU to open one |\n|--:|--:|")
            for traces in (100, 10_000):
                milliseconds = measure_trace_open(Path(directory, f"{traces}.duckdb"), traces)
                print(f"| {traces:,} | {milliseconds:.0f} ms |")


if __name__ == "__main__":
    main()
