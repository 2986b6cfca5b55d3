"""The CPU time of assembly per step (`speed`), and the facts an Agent's defaults lose (`facts`)."""

import random
import statistics
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
from tqdm.auto import tqdm

from benchmarks.corpus import read_rows
from context_lab import Compactor, Lab
from context_lab.assembly import ContextPipeline
from context_lab.core import Call
from context_lab.errors import WontFit
from context_lab.local.embedder import DEFAULT_EMBEDDING_MODEL
from context_lab.memory.entries import build_scope_key
from context_lab.providers import build_trace
from context_lab.scoring.fact_recall import find_needed_facts, score_facts

MODEL, MESSAGE_COUNT, MEMORY_COUNT, STEP_COUNT = "gpt-4o", 1000, 10_000, 30
AVAILABLE_TOKENS = {"tau_airline": (1000,), "coding": (16_000,)}  # in addition to the fixed tokens
ALL_SETTINGS = {
    "smart_context": True,
    "personalization": True,
    "timezone": "Asia/Jakarta",
    "lookback_hours": 48,
    "saved_facts": True,
}
CASES = [
    ("1,000 messages, defaults, with room", {"budget": 400_000, "context_window": 500_000}, 0),
    ("1,000 messages, defaults, past the trigger", {}, 0),
    ("1,000 messages, `smart_context=True`", {"smart_context": True}, 0),
    ("1,000 messages, `history_limit=50`", {"history_limit": 50}, 0),
    ("1,000 messages, `long_term_memory`", {"long_term_memory": True}, 0),
    ("10,000 memories", {"personalization": True}, MEMORY_COUNT),
    ("Both, with a time zone, lookback and saved facts", ALL_SETTINGS, MEMORY_COUNT),
]


def build_long_chat():
    messages = (
        message
        for row in read_rows("transcripts/memory_qa.jsonl.gz")
        for message in row["messages"]
    )
    chat = []
    for message in messages:
        if message["role"] == ("user", "assistant")[len(chat) % 2]:
            chat.append({"role": message["role"], "content": message["content"]})
    return chat


def store_memories(notes, count):
    """Store `count` entries with random vectors, which take as long to search as real ones."""
    vectors = np.random.default_rng(0).normal(size=(count, 384)).astype("float32")
    value = {"topic": "ownership", "time": 0.0, "embedder": [DEFAULT_EMBEDDING_MODEL, None]}
    entries = [
        (str(index), {**value, "text": f"I own item {index}."}, vector)
        for index, vector in enumerate(vectors)
    ]
    notes.put_many("personalization", build_scope_key("agent", "user"), entries)


def measure_step_times(notes, settings, history, exchanges):
    """Return the CPU milliseconds for each input that is not yet embedded, compaction included."""
    pipeline = ContextPipeline(
        settings, agent_defaults=True, name="agent", user="user", notes=notes
    )
    times = []
    for user_input, answer in zip(exchanges[::2], exchanges[1::2], strict=True):
        request = {"model": MODEL, "messages": [*history, user_input]}
        start = time.thread_time()
        pipeline(request)
        times.append(1000 * (time.thread_time() - start))
        pipeline.record_answer([answer])
        pipeline.wait_for_memory()
        history = [*history, user_input, answer]
    return times


def report_speed():
    chat = build_long_chat()
    print("| Step | Median, ms | 9 in 10 under, ms | First step, s |\n|---|---|---|---|")
    for number, (name, settings, memory_count) in enumerate(CASES):
        with tempfile.TemporaryDirectory() as directory:
            lab = Lab(Path(directory, "lab.duckdb"))
            store_memories(lab.notes, memory_count)
            history = chat[: 0 if name == "10,000 memories" else MESSAGE_COUNT]
            exchanges = chat[MESSAGE_COUNT + 2 * STEP_COUNT * number :][: 2 * STEP_COUNT]
            first, *times = measure_step_times(lab.notes, settings, history, exchanges)
            lab.stop()
        median, percentile_90 = statistics.median(times), statistics.quantiles(times, n=10)[-1]
        print(f"| {name} | {median:.1f} | {percentile_90:.1f} | {first / 1000:.2f} |", flush=True)


def build_row_trace(row):
    fields, messages = {"model": MODEL, "tools": row["tools"] or []}, row["messages"]
    return build_trace(
        [
            Call(
                "openai-chat",
                {**fields, "messages": messages[:index]},
                {"choices": [{"message": message}]},
            )
            for index, message in enumerate(messages)
            if message["role"] == "assistant"
        ],
        id=row["id"],
    )


def replay_windows(trace, compactor):
    """Return the windows that `compactor` sends, or None if one cannot fit."""
    try:
        return [compactor(window.call.request).after for window in trace]
    except WontFit:
        return None


def count_lost_facts(row, allowances):
    trace, counts = build_row_trace(row), Counter()
    needs = find_needed_facts(trace)
    for available_tokens in allowances:
        config = {"budget": trace[0].fixed_tokens + available_tokens}
        compactors = {
            "smart": Compactor(config),
            "agent": ContextPipeline(config, agent_defaults=True),
        }
        sent = {name: replay_windows(trace, compactor) for name, compactor in compactors.items()}
        assert sent["agent"] or not sent["smart"]
        for name, windows in sent.items() if sent["smart"] else ():
            recall = score_facts(needs, windows)
            counts[available_tokens, name] = recall.values.lost + recall.constraints.lost
            counts[available_tokens, "needed"] = recall.values.total + recall.constraints.total
    return counts


def report_lost_facts():
    print("| Runs | Room | Needed facts | Lost by `smart` | Lost by an Agent's defaults |")
    print("|---|---|---|---|---|")
    for name, allowances in AVAILABLE_TOKENS.items():
        runs, counts = list(read_rows(f"transcripts/{name}.jsonl.gz")), Counter()
        random.Random(0).shuffle(runs)  # for an even progress bar
        for row in tqdm(runs, name, leave=False, disable=None):
            counts.update(count_lost_facts(row, allowances))
        for available_tokens in allowances:
            figures = " | ".join(
                f"{counts[available_tokens, key]:,}" for key in ("needed", "smart", "agent")
            )
            print(f"| {len(runs)} of {name} | {available_tokens:,} | {figures} |", flush=True)


if __name__ == "__main__":
    {"speed": report_speed, "facts": report_lost_facts}[sys.argv[1] if sys.argv[1:] else "speed"]()
