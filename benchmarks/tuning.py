"""Times `sweep` against LangChain's trim_messages, scores `doctor`, and times `blame`."""

import json
import time
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import context_lab as cl
from benchmarks import corpus, planted
from context_lab.core import Call, Trace
from context_lab.providers import build_trace
from context_lab.providers.tokens import tokenizer

Json = dict[str, Any]


def build_row_trace(row: Json) -> Trace:
    messages, calls = row["messages"], []
    for index, message in enumerate(messages):
        if message["role"] == "assistant":
            request = {"model": "gpt-4o", "messages": messages[:index], "tools": row["tools"]}
            calls.append(Call("openai-chat", request, {"choices": [{"message": message}]}))
    return build_trace(calls, id=row.get("id", ""))


def measure_seconds(function: Callable[..., object], *arguments: Any, **keywords: Any) -> float:
    start = time.process_time()
    function(*arguments, **keywords)
    return time.process_time() - start


def create_trim_loop(
    rows: Sequence[Json], budgets: Sequence[int], *, memoised: bool
) -> Callable[[], None]:
    """Return the peer's loop, which only trims: it scores no facts and computes no cost."""
    from langchain_core.messages import convert_to_messages, trim_messages

    count_uncached = tokenizer._load_tokenizer("o200k_base")  # tiktoken, without our memo
    count_text = cache(count_uncached) if memoised else count_uncached
    chats = [convert_to_messages(row["messages"]) for row in rows]
    texts = {
        id(message): message.text + json.dumps(getattr(message, "tool_calls", None) or "")
        for chat in chats
        for message in chat
    }
    tools = [count_uncached(json.dumps(row["tools"])) for row in rows]

    def count_messages(messages: list[Any]) -> int:
        return sum(4 + count_text(texts.get(id(message)) or message.text) for message in messages)

    def run_loop() -> None:
        for budget in budgets:
            for chat, fixed in zip(chats, tools, strict=True):
                for index in (index for index, message in enumerate(chat) if message.type == "ai"):
                    trim_messages(
                        chat[:index],
                        max_tokens=budget - fixed,
                        token_counter=count_messages,
                        strategy="last",
                        include_system=True,
                    )

    return run_loop


def report_sweeps() -> None:
    last = corpus.build_workload()[-1]
    inputs = {
        "airline, 50 runs": (
            corpus.read_rows("transcripts/tau_airline.jsonl.gz")[1::4],
            range(5000, 10000, 500),
        ),
        "coding, 6 runs": (
            corpus.read_rows("transcripts/coding.jsonl.gz")[1::4],
            range(16000, 66000, 5000),
        ),
        "workload": ([last], range(30000, 130000, 10000)),
    }
    print(
        "| Ten budgets over | Strategy | µs a step and setting | `trim_messages`, exact | "
        "Ratio | With a memoised counter | Ratio |"
    )
    print("|---|---|--:|--:|--:|--:|--:|")
    for name, (rows, budgets) in inputs.items():
        steps = sum(message["role"] == "assistant" for row in rows for message in row["messages"])
        exact_time = (
            measure_seconds(create_trim_loop(rows, budgets[4:5], memoised=False)) / steps * 1e6
        )
        memoised_time = (
            measure_seconds(create_trim_loop(rows, budgets, memoised=True))
            / steps
            / len(budgets)
            * 1e6
        )
        for strategy in ("truncate", "smart"):
            traces = [build_row_trace(row) for row in rows]
            grid = {"strategy": [strategy], "budget": budgets}
            sweep_time = (
                measure_seconds(cl.sweep, traces, grid, progress=False) / steps / len(budgets) * 1e6
            )
            print(
                f"| {name} | `{strategy}` | {sweep_time:,.0f} | {exact_time:,.0f} | "
                f"{exact_time / sweep_time:.1f}x | {memoised_time:,.0f} | "
                f"{memoised_time / sweep_time:.1f}x |"
            )


def report_diagnoses() -> None:
    """Run `doctor` on seeded runs and long airline runs, with and without an injected fault."""
    airline = sorted(
        corpus.read_rows("transcripts/tau_airline.jsonl.gz"), key=lambda row: -len(row["messages"])
    )
    sources = {
        "seeded": [planted.build_conversation(seed) for seed in range(100, 120)],
        "airline": [(row["messages"], row["tools"]) for row in airline[20:100:4]],
    }
    print(
        "\n| Runs | Planted cause ranked first | Healthy runs with a "
        "serious finding |\n|---|--:|--:|"
    )
    for name, runs in sources.items():
        ranked_first_count = false_alarm_count = 0
        for seed, (run, cause) in enumerate(zip(runs, planted.CAUSES * 4, strict=True)):
            ranked_first_count += [
                finding.cause
                for finding in cl.doctor(planted.build_billed_trace(*run, cause, seed))[:1]
            ] == [cause]
            false_alarm_count += bool(
                cl.doctor(planted.build_billed_trace(*run, None, seed)).serious
            )
        print(
            f"| {name} | {ranked_first_count} of {len(runs)} | {false_alarm_count} of {len(runs)} |"
        )


def report_blame_times() -> None:
    row = max(corpus.read_rows("transcripts/coding.jsonl.gz"), key=lambda row: len(row["messages"]))
    full_trace = build_row_trace(row)
    traces = {"as recorded": full_trace, "held to 32k": cl.replay(full_trace, budget=32_000).trace}
    texts = [
        message["content"][:40] for message in row["messages"][::90] if message.get("content")
    ] + ["no such text"]
    print(
        f"\n| `blame` on {len(row['messages'])} messages | Slowest of {len(texts)} texts |"
        "\n|---|--:|"
    )
    for name, trace in traces.items():
        max_seconds = max(measure_seconds(cl.blame, trace, text) for text in texts)
        print(f"| {name} | {max_seconds * 1e3:.0f} ms |")


if __name__ == "__main__":
    cl.sweep(
        planted.build_billed_trace(*planted.build_conversation(0), None), {"budget": [4000]}
    )  # imports, untimed
    report_sweeps()
    report_diagnoses()
    report_blame_times()
