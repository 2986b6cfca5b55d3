"""Import time against its lower bound, its growth, and the memory that a large log needs.

The lower bound is parsing the file with `json` and tokenizing each distinct text in it once with
tiktoken's o200k. Each figure comes from a new process, so no count is cached. `python -m
benchmarks.importing --megabytes 1000` imports one large log of each kind instead.
"""

import argparse
import gzip
import json
import multiprocessing
import random
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from itertools import count, islice
from pathlib import Path
from typing import Any

from benchmarks.corpus import build_workload, get_corpus_directory, read_rows

Json = dict[str, Any]
MODEL = "claude-sonnet-4-5"


@cache
def load_tool_outputs() -> list[str]:
    """Return real tool outputs, from which the synthetic logs are built."""
    runs = read_rows("transcripts/coding.jsonl.gz")
    contents = (
        message["content"]
        for run in runs
        for message in run["messages"]
        if message["role"] == "tool"
    )
    return [text for text in contents if isinstance(text, str)]


def generate_rounds(run: int, steps: int) -> Iterator[tuple[str, Json, str]]:
    """Yield a unique call id, arguments and result for each of `steps`."""
    rng = random.Random(run)
    for step in range(steps):
        key = f"{run}_{step}"
        yield key, {"path": f"src/{key}.py"}, f"{key}\n{rng.choice(load_tool_outputs())}"


def build_chat(run: int, steps: int) -> list[Json]:
    messages: list[Json] = [{"role": "user", "content": f"Fix bug {run}."}]
    for key, arguments, output in generate_rounds(run, steps):
        call = {"id": key, "function": {"name": "read", "arguments": json.dumps(arguments)}}
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": key, "content": output})
    return messages


def generate_message_lists(run: int) -> Iterator[Json]:
    yield {"model": "gpt-4o", "messages": build_chat(run, 50)}


def generate_claude_code_log(run: int) -> Iterator[Json]:
    messages: list[Json] = [{"role": "user", "content": f"Fix bug {run}."}]
    size = 15_000
    for key, arguments, output in generate_rounds(run, 50):
        call = {"type": "tool_use", "id": key, "name": "Read", "input": arguments}
        usage = {"input_tokens": 3, "cache_read_input_tokens": size, "output_tokens": 40}
        reply = {"role": "assistant", "id": key, "model": MODEL, "content": [call], "usage": usage}
        result = {"type": "tool_result", "tool_use_id": key, "content": output}
        messages += reply, {"role": "user", "content": [result]}
        size += len(output) // 3 + 40
    for index, message in enumerate(messages):
        ids = {
            "sessionId": f"{run:08}",
            "uuid": f"{run}-{index}",
            "parentUuid": f"{run}-{index - 1}",
        }
        yield {"type": message["role"], **ids, "timestamp": 1.76e9 + index, "message": message}


def generate_spans(run: int) -> Iterator[Json]:
    messages = build_chat(run, 10)
    for index in range(1, len(messages), 2):
        attributes = {
            "gen_ai.operation.name": "chat",
            "gen_ai.request.model": "gpt-4o",
            "gen_ai.input.messages": json.dumps(messages[:index]),
            "gen_ai.output.messages": json.dumps(messages[index : index + 1]),
        }
        ids = {"trace_id": f"{run:032x}", "span_id": f"{index:016x}"}
        yield {**ids, "start_time": 1.76e9 + run * 100 + index, "attributes": attributes}


LOG_GENERATORS: dict[str, Callable[[int], Iterator[Json]]] = {
    "Message lists": generate_message_lists,
    "Claude Code": generate_claude_code_log,
    "Spans": generate_spans,
}


def write_log(path: Path, records: Iterable[Json], megabytes: float = 1e9) -> Path:
    with path.open("w", encoding="utf-8") as file:
        for record in records:
            file.write(json.dumps(record) + "\n")
            if file.tell() > megabytes * 1e6:
                break
    return path


def write_synthetic_log(path: Path, kind: str, megabytes: float) -> Path:
    return write_log(
        path, (record for run in count() for record in LOG_GENERATORS[kind](run)), megabytes
    )


def iter_texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        is_json = value.startswith('[{"role"')
        yield from iter_texts(json.loads(value)) if is_json else [value]
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from iter_texts(item)


def measure_lower_bound(path: Path) -> float:
    from context_lab.providers.tokens.tokenizer import _load_tokenizer

    encode = _load_tokenizer("o200k_base")  # tiktoken itself, without the cache of counts
    start = time.process_time()
    with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as lines:
        records = [json.loads(line) for line in lines]
    parse_seconds = time.process_time() - start
    distinct = set(iter_texts(records))
    start = time.process_time()
    for text in distinct:
        encode(text)
    return parse_seconds + time.process_time() - start


def measure_import(path: Path) -> tuple[float, float, float, float]:
    """Return CPU seconds to read and to import, and megabytes of the lab and of peak memory."""
    from context_lab.importers import read_calls
    from context_lab.lab import Lab

    with tempfile.TemporaryDirectory() as directory:
        for kind in LOG_GENERATORS.values():  # loads the libraries and the vocabularies
            Lab(Path(directory, "warm.duckdb")).load(
                write_log(Path(directory, "w"), islice(kind(-1), 4))
            )
        lab, start = Lab(Path(directory, "lab.duckdb")), time.process_time()
        lab.load(path)
        import_seconds, start = time.process_time() - start, time.process_time()
        sum(1 for _ in read_calls(path))
        read_seconds, disk = time.process_time() - start, lab.path.stat().st_size / 1e6
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return read_seconds, import_seconds, disk, peak / (1e6 if sys.platform == "darwin" else 1e3)


def run_in_subprocess(measure: Callable[[Path], Any], path: Path) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure, path).result()


def print_row(name: str, path: Path, *, with_lower_bound: bool = True) -> None:
    read_seconds, import_seconds, disk, peak = run_in_subprocess(measure_import, path)
    lower_bound = run_in_subprocess(measure_lower_bound, path) if with_lower_bound else None
    ratio = f"{lower_bound:.2f} | {import_seconds / lower_bound:.1f}x" if lower_bound else "- | -"
    sizes = f"{path.stat().st_size / 1e6:,.1f} | {read_seconds:.2f} | {import_seconds:.2f}"
    print(f"| {name} | {sizes} | {ratio} | {disk:,.1f} | {peak:,.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=float)
    large_megabytes = parser.parse_args().megabytes
    print("| Log | MB | Reading, s | Import, s | Floor, s | Ratio | Lab, MB | Peak memory, MB |")
    print("|---" + "|--:" * 7 + "|")
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "log.jsonl")
        if not large_megabytes:
            print_row(
                "Airline runs (gzip)", get_corpus_directory() / "transcripts/tau_airline.jsonl.gz"
            )
            print_row("Coding runs (gzip)", get_corpus_directory() / "transcripts/coding.jsonl.gz")
            print_row("200 growing requests", write_log(path, build_workload()))
        for kind in LOG_GENERATORS:
            for megabytes in [large_megabytes] if large_megabytes else [3, 30]:
                print_row(
                    kind,
                    write_synthetic_log(path, kind, megabytes),
                    with_lower_bound=not large_megabytes,
                )


if __name__ == "__main__":
    main()
