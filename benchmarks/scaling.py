"""How time and memory grow with the input, for this checkout and for a baseline checkout.

    python -m benchmarks.scaling [PART ...] [--baseline DIRECTORY] [--peers PYTHON]

Each job of `scaling_jobs.py` runs in a new process, and is timed in CPU seconds. Memory is the
peak resident size of that process, libraries included.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.corpus import build_workload

Json = dict[str, Any]
ROOT = Path(__file__).parents[1]
STRATEGIES = ("truncate", "sliding_window", "prune_tools", "non_destructive", "summarize", "smart")
SEED = 43  # no other benchmark uses it
MAX_MEGABYTES, TIMEOUT_SECONDS = 4000, 600  # a job that exceeds either is stopped
FINAL_ANSWER = {"role": "assistant", "content": "Done."}
LITELLM_PROGRAM = """
import json, sys, time, litellm
requests = [json.loads(line) for line in open(sys.argv[1])]
litellm.token_counter(model="gpt-4o", text="Hello")
start = time.process_time()
for request in requests:
    litellm.token_counter(**request)
print(time.process_time() - start)
"""


class Measurement(NamedTuple):
    """A job's result and its peak memory. `value` is NaN if the job exceeded a limit."""

    value: Any
    megabytes: float


@dataclass(frozen=True)
class Checkout:
    """A source tree to measure. Its labs and other output files are in `directory`."""

    name: str
    source: Path
    directory: Path

    def run_job(self, job: str, **parameters: Any) -> Measurement:
        script = ROOT / "benchmarks/scaling_jobs.py"
        # -P keeps the script's directory, and so this checkout's benchmarks, off sys.path.
        command = [sys.executable, "-P", script, job, json.dumps(parameters, default=str)]
        working_directory = tempfile.mkdtemp(dir=self.directory)
        environment = {**os.environ, "PYTHONPATH": str(self.source), "TQDM_DISABLE": "1"}
        with subprocess.Popen(
            command, cwd=working_directory, env=environment, stdout=subprocess.PIPE
        ) as process:
            megabytes, is_stopped = monitor_process(process)
            if is_stopped:
                return Measurement(float("nan"), megabytes)
            output, _ = process.communicate()
        if process.returncode:
            raise SystemExit(f"The job {job} failed on {self.source}.")
        result = json.loads(output.splitlines()[-1])
        if not Path(result["package"]).is_relative_to(self.source):
            raise SystemExit(f"{self.source} does not contain the package context_lab.")
        return Measurement(result["value"], megabytes)

    def get_lab_path(self, log: Path) -> Path:
        return self.directory / f"{log.stem}.duckdb"

    def import_log(self, log: Path) -> Measurement:
        return self.run_job("import", log=log, lab=self.get_lab_path(log))


def monitor_process(process: subprocess.Popen[bytes]) -> tuple[float, bool]:
    """Wait for `process`. Return its peak megabytes, and whether it was killed at a limit."""
    import psutil

    monitored, deadline = psutil.Process(process.pid), time.monotonic() + TIMEOUT_SECONDS
    megabytes = 0.0
    while process.poll() is None:
        megabytes = max(megabytes, monitored.memory_info().rss / 1e6)
        if megabytes > MAX_MEGABYTES or time.monotonic() > deadline:
            process.kill()
            return megabytes, True
        time.sleep(0.02)
    return megabytes, False


@cache
def build_conversation(step_count: int, seed: int = SEED) -> Json:
    request = build_workload(steps=step_count, seed=seed)[-1]
    return {**request, "messages": [*request["messages"], FINAL_ANSWER]}


def write_log(path: Path, requests: Iterable[Json]) -> Path:
    path.write_text("".join(json.dumps(request) + "\n" for request in requests))
    return path


def print_header(*columns: str) -> None:
    print("\n| " + " | ".join(columns) + " |\n|---|---|" + "--:|" * (len(columns) - 2))


def print_row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def format_growth(small: float, large: float, precision: int) -> str:
    return f"{small:,.{precision}f} → {large:,.{precision}f} ({large / small:.1f}x)"


def format_speedup(baseline_seconds: float, seconds: float) -> str:
    return f"{baseline_seconds / seconds:.1f}x"


def report_steps(checkouts: list[Checkout], options: argparse.Namespace) -> None:
    """Report each job on a conversation, and on one with ten times the steps."""
    step_counts = options.steps, 10 * options.steps
    logs = [
        write_log(options.directory / f"steps_{count}.jsonl", [build_conversation(count)])
        for count in step_counts
    ]

    def run_on_lab(job: str, **parameters: Any) -> Callable[[Checkout, Path], Measurement]:
        return lambda checkout, log: checkout.run_job(
            job, lab=checkout.get_lab_path(log), **parameters
        )

    def run_managed(strategy: str) -> Callable[[Checkout, Path], Measurement]:
        return lambda checkout, log: checkout.run_job("managed", log=log, strategy=strategy)

    jobs = {
        "import": Checkout.import_log,
        **{job: run_on_lab(job) for job in ("show", "stats", "doctor")},
        **{f"`managed`, `{name}`": run_managed(name) for name in ("truncate", "smart")},
        **{f"replay, `{name}`": run_on_lab("replay", strategy=name) for name in STRATEGIES},
    }
    title = "{:,} → {:,} steps".format(*step_counts)
    print_header(title, "Checkout", "Seconds", "Megabytes", "Speedup")
    for name, run in jobs.items():
        results = {checkout: [run(checkout, log) for log in logs] for checkout in checkouts}
        for checkout, (small, large) in results.items():
            print_row(
                name,
                checkout.name,
                format_growth(small.value, large.value, 2),
                format_growth(small.megabytes, large.megabytes, 0),
                format_speedup(results[checkouts[0]][1].value, large.value),
            )


def report_messages(checkouts: list[Checkout], options: argparse.Namespace) -> None:
    messages = [
        {"role": ("user", "assistant")[index % 2], "content": f"This is message {index}."}
        for index in range(100_000)
    ]
    log = write_log(
        options.directory / "messages.jsonl", [{"model": "gpt-4o", "messages": messages}]
    )
    print_header("100,000 messages", "Checkout", "Seconds", "Megabytes")
    for checkout in checkouts:
        seconds, megabytes = checkout.import_log(log)
        print_row("import", checkout.name, f"{seconds:.1f}", f"{megabytes:,.0f}")


def report_traces(checkouts: list[Checkout], options: argparse.Namespace) -> None:
    conversation = build_conversation(3)
    system, _, *rounds = conversation["messages"]
    inputs = ({"role": "user", "content": f"Check order {index}."} for index in range(10_000))
    log = write_log(
        options.directory / "traces.jsonl",
        ({**conversation, "messages": [system, message, *rounds]} for message in inputs),
    )
    for checkout in checkouts:
        checkout.import_log(log)
    print_header("10,000 traces", "Checkout", "Seconds", "Speedup")
    for job in ("stats", "export"):
        times = [
            checkout.run_job(job, lab=checkout.get_lab_path(log)).value for checkout in checkouts
        ]
        for checkout, seconds in zip(checkouts, times, strict=True):
            print_row(job, checkout.name, f"{seconds:.2f}", format_speedup(times[0], seconds))


def report_recording(checkouts: list[Checkout], options: argparse.Namespace) -> None:
    log = write_log(options.directory / "recording.jsonl", [build_conversation(540)])
    print_header("Step 10 → 500", "Checkout", "Per call, ms", "Speedup")
    results = [
        [checkout.run_job("recording", log=log, step=step).value for step in (10, 500)]
        for checkout in checkouts
    ]
    baseline_seconds = results[0][1]
    for checkout, (early, late) in zip(checkouts, results, strict=True):
        print_row(
            "One call every 1.5 s",
            checkout.name,
            format_growth(1000 * early, 1000 * late, 1),
            format_speedup(baseline_seconds, late),
        )


def report_users(checkouts: list[Checkout], options: argparse.Namespace) -> None:
    print_header("1,000 → 10,000 users", "Checkout", "Megabytes")
    for checkout in checkouts:
        few, many = checkout.run_job("users", user_counts=[1000, 10_000]).value
        print_row("`managed`", checkout.name, format_growth(few, many, 0))


def report_counting(checkouts: list[Checkout], options: argparse.Namespace) -> None:
    """Report the time to count requests that share no text. litellm is the baseline if present."""
    inputs = {
        "5 windows of 128k tokens": [build_conversation(200, seed) for seed in range(100, 105)],
        "200 windows of 3 steps": [build_conversation(3, seed) for seed in range(200, 400)],
    }
    print_header("Counting new text", "Counter", "Seconds", "Speedup")
    for name, requests in inputs.items():
        log, times = write_log(options.directory / "counting.jsonl", requests), {}
        if options.peers:
            environment = {**os.environ, "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
            command = [options.peers, "-c", LITELLM_PROGRAM, log]
            times["litellm"] = float(subprocess.check_output(command, env=environment))
        for checkout in checkouts:
            times[checkout.name] = checkout.run_job("counting", log=log).value
        for counter, seconds in times.items():
            speedup = format_speedup(next(iter(times.values())), seconds)
            print_row(name, counter, f"{seconds:.3f}", speedup)


PARTS = {
    "steps": report_steps,
    "messages": report_messages,
    "traces": report_traces,
    "recording": report_recording,
    "users": report_users,
    "counting": report_counting,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=PARTS, help="default: all")
    parser.add_argument("--baseline", type=Path, help="another checkout to compare with")
    parser.add_argument("--peers", type=Path, help="a Python with litellm installed")
    parser.add_argument("--steps", type=int, default=200, help="the smaller number of steps")
    options = parser.parse_args()
    sources = {"baseline": options.baseline, "current": ROOT}
    with tempfile.TemporaryDirectory() as directory:
        checkouts = [
            Checkout(name, source.resolve(), Path(tempfile.mkdtemp(dir=directory)))
            for name, source in sources.items()
            if source
        ]
        options.directory = Path(directory)
        for part in options.parts or PARTS:
            PARTS[part](checkouts, options)


if __name__ == "__main__":
    main()
