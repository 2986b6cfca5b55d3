"""Every job that needs no model, through every interface, on five fresh inputs.

    python -m benchmarks.wide [--inputs NAME ...] [--jobs NAME ...] [--no-cli]

Each figure is CPU time in a new process. All but the command line's have the libraries imported.
"""

import argparse
import contextlib
import io
import json
import multiprocessing
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import context_lab as cl
from benchmarks import corpus

Json = dict[str, Any]
SEED = 41  # no other benchmark uses it
BUDGETS = [20_000, 50_000]
# The subcommand, and the same job in Python. `log` is the file, and `request` its last request.
JOBS: dict[str, tuple[str | None, Callable[..., Any] | None]] = {
    "import": ("import {log}", lambda lab, log, **_: lab.load(log)),
    "traces": ("traces", lambda lab, **_: lab.traces),
    "show": ("show", lambda lab, **_: lab.traces[-1]),
    "diff": ("diff 0 -1", lambda lab, **_: cl.diff(*get_first_and_last(lab.traces[-1]))),
    "blame": ("blame 48213", lambda lab, **_: cl.blame(lab.traces[-1], "48213")),
    "sql": ("sql summarize steps", lambda lab, **_: lab.sql("summarize steps")),
    "stats": ("stats", lambda lab, **_: cl.stats(lab)),
    "check": ("check", lambda lab, **_: cl.check(lab)),
    "doctor": ("doctor", lambda lab, **_: cl.doctor(lab)),
    "replay": ("replay --budget 50k", lambda lab, **_: cl.replay(lab.traces[-1], budget=50_000)),
    "tune": ("tune --budget 50k", lambda lab, **_: cl.tune(lab.traces[-1], budget=50_000)),
    "sweep": ("sweep --budget 20k 50k", lambda lab, **_: cl.sweep(lab, {"budget": BUDGETS})),
    "fork --dry-run": ("fork --dry-run", lambda lab, **_: cl.fork(lab.traces[-1], dry_run=True)),
    "why --dry-run": ("why --dry-run", lambda lab, **_: cl.why(lab.traces[-1], dry_run=True)),
    "report": ("report", lambda lab, **_: cl.report(lab.traces[-1], "report.html")),
    "export": ("export -o all.parquet", lambda lab, **_: lab.export("all.parquet")),
    "memory": ("memory", lambda lab, **_: cl.memory.memories(lab.notes)),
    "config": ("config", lambda **_: cl.Config()),
    "forget": ("forget -1", lambda lab, **_: lab.forget(-1)),
    "measure": (None, lambda request, **_: cl.measure(request)),
    "compact": (None, lambda request, **_: cl.compact(request, budget=50_000)),
    "assemble": (None, lambda request, **_: assemble_request(request)),
}


def get_first_and_last(trace: Any) -> tuple[Any, Any]:
    return trace[0], trace[-1]


def assemble_request(request: Json) -> Any:
    history = request["messages"][1:]
    return cl.Agent(model="gpt-4o", history=history, smart_context=False).assemble("And now?")


def build_runs(name: str) -> list[Json]:
    """Return the input called `name` as message lists, each ending in an answer."""
    final_answer = [{"role": "assistant", "content": "Done."}]
    if name == "10,000 traces":
        rng, [base] = random.Random(SEED), build_runs("3 steps")
        inputs = (
            {"role": "user", "content": f"Check order {rng.getrandbits(40)}."}
            for _ in range(10_000)
        )
        return [
            {**base, "messages": [base["messages"][0], user_input, *base["messages"][2:]]}
            for user_input in inputs
        ]
    steps, scale = {"1M tokens": (3, 11_000)}.get(name) or (
        int(name.split()[0].replace(",", "")),
        14,
    )
    last = corpus.build_workload(steps=steps, seed=SEED, scale=scale)[-1]
    return [{**last, "messages": last["messages"] + final_answer}]


def measure_lower_bound(log: str) -> float:
    """Return the CPU seconds to parse `log` and tokenize its distinct texts once."""
    from context_lab.providers import count_text

    start = time.process_time()
    rows = [json.loads(line) for line in Path(log).read_bytes().splitlines()]
    for text in {message.get("content") or "" for row in rows for message in row["messages"]}:
        count_text(text)
    return time.process_time() - start


def measure_python(job: str, log: str) -> list[float | None]:
    """Return the CPU seconds of the call, and of the call with its widget output."""
    from context_lab.views.registry import get_result_type

    request = json.loads(Path(log).read_bytes().splitlines()[-1]) if JOBS[job][0] is None else None
    start = time.process_time()
    result = JOBS[job][1](lab=cl.Lab(), log=log, request=request)
    call_seconds = time.process_time() - start
    if not get_result_type(result):
        return [call_seconds, None]
    cl.show(result).build_mime_bundle()
    return [call_seconds, time.process_time() - start]


def measure_magic(job: str, log: str) -> float:
    from IPython import InteractiveShell

    shell = InteractiveShell.instance()
    shell.run_line_magic("load_ext", "context_lab")
    start = time.process_time()
    shell.run_line_magic("context", f"{JOBS[job][0].format(log=log)} --db {cl.Lab().path}")
    return time.process_time() - start


def measure_cli(job: str, log: str) -> float:
    before = os.times()
    arguments = JOBS[job][0].format(log=log).split()
    process = subprocess.run([sys.executable, "-m", "context_lab", *arguments], capture_output=True)
    assert process.returncode in (0, 1) and b"Traceback" not in process.stderr, (
        process.stderr.decode()
    )
    return sum(os.times()[2:4]) - sum(before[2:4])


def _run_silently(
    function: Callable[..., Any], directory: str, lab_path: Path | None, *arguments: Any
) -> Any:
    os.chdir(directory)
    os.environ["CONTEXT_LAB_DB"] = path = f"{tempfile.mkdtemp(dir=directory)}/lab.duckdb"
    if lab_path:
        Path(path).write_bytes(Path(lab_path).read_bytes())
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        return function(*arguments)


def create_lab(log: str) -> Path:
    lab = cl.Lab()
    lab.load(log)
    return lab.path


def print_rows(name: str, jobs: list[str], *, cli: bool) -> None:
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(["benchmarks.warm"])
    with tempfile.TemporaryDirectory() as directory:

        def run_in_subprocess(
            function: Callable[..., Any], lab_path: Path | None, *arguments: Any
        ) -> Any:
            with ProcessPoolExecutor(1, processes) as pool:
                return pool.submit(
                    _run_silently, function, directory, lab_path, *arguments
                ).result()

        log = f"{directory}/log.jsonl"
        Path(log).write_text("".join(json.dumps(run) + "\n" for run in build_runs(name)))
        lab_path = run_in_subprocess(create_lab, None, log)
        lower_bound = run_in_subprocess(measure_lower_bound, None, log)
        print(f"| {name} | *floor* | {lower_bound * 1e3:,.0f} | | | |")
        for job in jobs:
            lab, line = None if job == "import" else lab_path, JOBS[job][0]
            times = run_in_subprocess(measure_python, lab, job, log)
            times += [
                line and run_in_subprocess(measure_magic, lab, job, log),
                cli and line and run_in_subprocess(measure_cli, lab, job, log),
            ]
            cells = " | ".join(f"{seconds * 1e3:,.0f}" if seconds else "" for seconds in times)
            print(f"| {name} | {job} | {cells} |", flush=True)


if __name__ == "__main__":
    inputs = ["3 steps", "200 steps", "2,000 steps", "1M tokens", "10,000 traces"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--inputs", nargs="+", choices=inputs, default=inputs)
    parser.add_argument("--jobs", nargs="+", choices=list(JOBS), default=list(JOBS))
    parser.add_argument("--no-cli", action="store_true")
    args = parser.parse_args()
    print(
        "| Input | Job | Python, ms | With the widget | Magic | Command "
        "line |\n|---|---|--:|--:|--:|--:|"
    )
    for chosen in args.inputs:
        print_rows(chosen, args.jobs, cli=not args.no_cli)
