"""Token counts against reported usage, growth and cache prediction on real logs, and speed.

`python -m benchmarks.counts`. The peers' rows need `litellm` and `langchain-openai`.
"""

import json
import os
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path

import numpy as np

from benchmarks import framing
from benchmarks.corpus import build_workload, get_corpus_directory, read_rows
from context_lab import importers
from context_lab.analysis.cache import cache_report
from context_lab.analysis.cache_simulation import get_step_conditions
from context_lab.providers import WindowBuilder, build_trace, measure, whole_request

API_NAMES = {
    "openai-chat": "Chat Completions",
    "openai-responses": "Responses",
    "anthropic": "Anthropic",
}
COUNTABLE_TAGS = {"tools", "tool_calls", "tool_choice", "response_format", "cache_control"}
LOG_DIRECTORIES = {"Claude Code": "claude_code", "Codex": "codex"}
SYNTHETIC_USAGE_FILE = "edge_cases.jsonl"  # a parser's fixture, whose counts were never billed


def is_within_tolerance(counted, billed):
    return abs(counted - billed) <= max(5, billed / 100)


def print_table(header, lines):
    print("\n| " + " | ".join(header) + " |\n|" + "---|" * len(header))
    for line in lines:
        print("| " + " | ".join(map(str, line)) + " |")


def summarize_errors(pairs):
    errors = [abs(counted - billed) / billed for counted, billed in pairs]
    accuracy = np.mean([is_within_tolerance(*pair) for pair in pairs])
    return (
        len(pairs),
        f"{accuracy:.1%}",
        *(f"{error:.1%}" for error in np.percentile(errors, (50, 95))),
    )


def cross_validate():
    """Count each repository's calls with constants fitted to the other repositories."""
    all_equations, pairs = list(framing.build_equations()), defaultdict(list)
    for repository in sorted({equation.repository for equation in all_equations}):
        fitted = framing.fit_constants(
            [equation for equation in all_equations if equation.repository != repository]
        )
        for equation in all_equations:
            if equation.repository == repository and equation.is_scored:
                pairs[equation.api].append(
                    (framing.predict_tokens(equation, fitted), equation.billed)
                )
    return pairs


def load_peer_counters():
    """Return the peers' functions that count a Chat Completions request offline."""
    if not (find_spec("litellm") and find_spec("langchain_openai")):
        return {}
    vocabularies = Path(find_spec("litellm").origin).parent / "litellm_core_utils/tokenizers"
    os.environ.update(LITELLM_LOCAL_MODEL_COST_MAP="True", TIKTOKEN_CACHE_DIR=str(vocabularies))
    import warnings

    import litellm
    from langchain_core.messages import convert_to_messages
    from langchain_openai import ChatOpenAI

    litellm.telemetry = False
    warnings.simplefilter("ignore")
    models = {}

    def count_with_langchain(request):
        name = request["model"]
        model = models.get(name) or models.setdefault(name, ChatOpenAI(model=name, api_key="-"))
        messages = convert_to_messages(request["messages"])
        return model.get_num_tokens_from_messages(messages, request.get("tools"))

    def count_with_litellm(request):
        return litellm.token_counter(
            **{key: request.get(key) for key in ("model", "messages", "tools", "tool_choice")}
        )

    return {"litellm": count_with_litellm, "langchain-openai": count_with_langchain}


def report_accuracy(peer_counters):
    pairs = cross_validate()
    lines = [
        (name, "Context Lab", *summarize_errors(pairs[api])) for api, name in API_NAMES.items()
    ]
    lines.append(
        (
            "Any, with inline images",
            "Context Lab",
            *summarize_errors(list(count_inline_image_calls())),
        )
    )
    chats = [row for row in read_scored_rows() if row["api"] == "openai-chat"]
    for name, count in peer_counters.items():
        peer_pairs = []
        for row in chats:
            with suppress(Exception):  # a peer is scored on the calls that it can count
                peer_pairs.append((count(row["request"]), row["input_tokens"]))
        lines.append(("Chat Completions", name, *summarize_errors(peer_pairs)))
    print_table(("API", "Counter", "Calls", "Right", "Median error", "p95 error"), lines)


def count_inline_image_calls():
    """Yield counted and billed tokens of calls with only inline images. These are not held out."""
    for row in read_rows("billing/calls.jsonl.gz"):
        if row["input_tokens"] and set(row["tags"]) - COUNTABLE_TAGS == {"image"}:
            window = measure(row["request"], row["api"])
            images = sum(block.kind == "image" for block in window.blocks)
            if images == json.dumps(row["request"]).count("base64"):
                yield window.tokens, row["input_tokens"]


def read_scored_rows():
    return [
        row
        for row in read_rows("billing/calls.jsonl.gz")
        if row["countable"] and not row["keys_sorted"]
    ]


def load_log_traces():
    traces_by_log = {}
    for name, directory in LOG_DIRECTORIES.items():
        threads = defaultdict(list)
        for path in sorted(
            (get_corpus_directory() / "transcripts/formats" / directory).glob("*.jsonl")
        ):
            for call in importers.read_calls(path, []) if path.name != SYNTHETIC_USAGE_FILE else ():
                threads[call.labels.thread].append(call)
        traces_by_log[name] = [build_trace(calls) for calls in threads.values()]
    return traces_by_log


def iter_growth(traces):
    """Yield uncalibrated and billed growth, for the steps whose billed input grew."""
    for trace in traces:
        for previous, window in pairwise(trace):
            if window.usage.input and previous.usage.input and window.tokens > previous.tokens:
                counted = sum(window.counted_segments.values()) - sum(
                    previous.counted_segments.values()
                )
                yield counted, window.tokens - previous.tokens


def compute_replay_errors(traces, *, blind=False):
    """Return the relative errors of cached tokens and input cost, from recounted windows.

    A `blind` replay uses only the first step's usage: its hidden and its cached tokens.
    """
    predicted, reported = np.zeros(2), np.zeros(2)
    for trace in traces:
        builder, step_conditions = WindowBuilder(), get_step_conditions(trace)
        hidden = [(trace[0] if blind else window).segments.get("unseen", 0) for window in trace]
        windows = [
            replace(
                builder.measure(whole_request(window), window.api),
                hidden_tokens=hidden_tokens,
                ratio=1 if blind else window.ratio,
            )
            for window, hidden_tokens in zip(trace, hidden, strict=True)
        ]
        if blind:
            plan = replace(step_conditions[0].plan, uncached_tail_tokens=0)
            step_conditions = [
                replace(
                    condition,
                    plan=replace(plan, time=condition.plan.time),
                    max_read_tokens=None,
                    outlives_ttl=False,
                    precached_tokens=condition.precached_tokens
                    if condition is step_conditions[0]
                    else 0,
                )
                for condition in step_conditions
            ]
        for window, step in zip(trace, cache_report(windows, step_conditions), strict=True):
            if window.usage.input:
                billed_cost = window.pricing.get_rates(window.tokens).compute_cost(
                    replace(window.usage, output=0)
                )
                predicted += step.read, step.cost
                reported += window.usage.cached or 0, billed_cost
    return predicted / reported - 1


def report_real_logs():
    growth, replays = [], []
    for name, traces in load_log_traces().items():
        pairs = list(iter_growth(traces))
        counted, billed = np.sum(pairs, axis=0)
        growth.append(
            (name, len(pairs), *summarize_errors(pairs)[2:], f"{counted / billed - 1:+.1%}")
        )
        errors = (*compute_replay_errors(traces), *compute_replay_errors(traces, blind=True))
        replays.append((name, *(f"{error:+.1%}" for error in errors)))
    print_table(("Growth between steps", "Steps", "Median error", "p95 error", "In all"), growth)
    print_table(
        ("Replayed unchanged", "Cached tokens", "Input cost", "Cached, blind", "Cost, blind"),
        replays,
    )


def measure_seconds(count, requests):
    start = time.process_time()
    for request in requests:
        count(request)
    return time.process_time() - start


def report_speed(peer_counters):
    """Run first, while no count is cached. The time to load a vocabulary is excluded."""
    long_trace = build_workload()
    with ProcessPoolExecutor(1) as pool:  # litellm caches its counts in the process
        chats = pool.submit(list_countable_requests).result()
    jobs = {
        "One window of 128k tokens, never seen": build_workload(seed=1)[-1:],
        "200 steps of a growing conversation": long_trace,
        f"{len(chats):,} short requests": chats,
    }
    counters = {"`measure`": measure, **peer_counters}
    for count in counters.values():
        for model in {request["model"] for request in (*chats, long_trace[0])}:
            count({"model": model, "messages": [{"role": "user", "content": "Hi"}]})
    lines = [
        (
            job,
            *(f"{measure_seconds(count, requests) * 1000:,.0f} ms" for count in counters.values()),
        )
        for job, requests in jobs.items()
    ]
    print_table(("CPU time", *counters), lines)


def list_countable_requests():
    """Return the scored Chat Completions requests that every peer can count."""
    counters = load_peer_counters().values()
    requests = (row["request"] for row in read_scored_rows() if row["api"] == "openai-chat")
    return [
        request for request in requests if all(_can_count(count, request) for count in counters)
    ]


def _can_count(count, request):
    with suppress(Exception):
        return count(request) > 0
    return False


if __name__ == "__main__":
    found = load_peer_counters()
    report_speed(found)
    report_accuracy(found)
    report_real_logs()
