"""Compares `smart` with its peers: needed facts lost, input cost, invalid results and CPU time.

The tasks are split in two. The weights were tuned on one half (--tuning), and the reported figures
are from the other.
"""

import argparse
import gc
import json
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from benchmarks.corpus import build_workload, read_rows
from benchmarks.trimmers import PeerTrimmers
from context_lab import Compactor, compact
from context_lab.compaction.tool_pairs import find_pairing_errors
from context_lab.core import Call, Json, Message, Trace
from context_lab.errors import WontFit
from context_lab.providers import WindowBuilder, build_trace, measure
from context_lab.scoring.fact_recall import NeededFacts, find_needed_facts, score_facts
from context_lab.scoring.values import contains_value, extract_used_values, normalize_text

FULL_BUDGET_SETTINGS: dict[str, Any] = {"history_ratio": 1, "compact_threshold": 1}
CACHE_READ_RATE, CACHE_WRITE_RATE = 0.1, 1.25  # of the input price
SentMessages = list[tuple[Message, ...]]  # per step


@dataclass
class RecordedRun:
    """One recorded conversation. All are counted as gpt-4o's, so that every count is exact."""

    row: Json

    @cached_property
    def reply_indexes(self) -> list[int]:
        return [
            index
            for index, message in enumerate(self.row["messages"])
            if message["role"] == "assistant" and index
        ]

    def build_request(self, end: int) -> Json:
        tools = {"tools": self.row["tools"]} if self.row["tools"] else {}
        return {"model": "gpt-4o", "messages": self.row["messages"][:end], **tools}

    @cached_property
    def trace(self) -> Trace:
        replies = (
            {"choices": [{"message": self.row["messages"][end]}]} for end in self.reply_indexes
        )
        return build_trace(
            map(
                Call,
                ["openai-chat"] * len(self.reply_indexes),
                map(self.build_request, self.reply_indexes),
                replies,
                strict=False,
            )
        )

    @cached_property
    def needs(self) -> NeededFacts:
        return find_needed_facts(self.trace)

    @cached_property
    def gold_values(self) -> set[str]:
        """The arguments of the task's correct actions that the run had seen by its last step."""
        block = self.trace[-1].messages[0].blocks[0]
        calls = (
            replace(block, kind="call", text=json.dumps(action["kwargs"]))
            for action in self.row["gold_actions"]
        )
        values = {value for call in calls for value in extract_used_values(call)}
        messages = self.trace[-1].messages
        return {
            value
            for value in values
            if _contains_value(messages[1:], value) and not _contains_value(messages[:1], value)
        }

    @property
    def non_message_tokens(self) -> int:
        return self.trace[0].tokens - sum(message.tokens for message in self.trace[0].messages)


def _contains_value(messages: Sequence[Message], value: str) -> bool:
    return any(
        value in message.text and contains_value(normalize_text(message.text), value)
        for message in messages
    )


def load_runs(name: str, *, tuning: bool) -> list[RecordedRun]:
    all_rows = read_rows(f"transcripts/{name}.jsonl.gz")
    tasks = [
        int(row["id"].split("-")[1]) if name == "tau_airline" else index
        for index, row in enumerate(all_rows)
    ]
    return [
        RecordedRun(row) for row, task in zip(all_rows, tasks, strict=True) if task % 2 != tuning
    ]


def compact_run(
    run: RecordedRun, budget: int, *, stateless: bool = False, **settings: Any
) -> Iterator[tuple[Message, ...]]:
    """Yield each step's messages. A step that cannot fit sends none, and loses all needed facts."""
    compactor = Compactor(budget=budget, **settings)
    for end in run.reply_indexes:
        try:
            request = run.trace[run.reply_indexes.index(end)]
            yield (
                compact(request, compactor.config) if stateless else compactor(request)
            ).after.messages
        except WontFit:
            yield ()


def score_run(run: RecordedRun, sent: SentMessages, raw: SentMessages, budget: int) -> Counter[str]:
    """Score the facts of `sent`, and the validity of `raw`, which is not truncated to fit."""
    counts: Counter[str] = Counter()
    facts = score_facts(
        run.needs,
        [
            replace(window, messages=message)
            for window, message in zip(run.trace, sent, strict=True)
        ],
    )
    for fact in facts.all:
        if run.trace[fact.step].tokens > budget:
            counts[fact.kind] += 1
            counts[f"{fact.kind} lost"] += not fact.kept
    if run.trace[-1].tokens > budget:
        counts["gold"] += len(run.gold_values)
        counts["gold lost"] += sum(
            not _contains_value(sent[-1], value) for value in run.gold_values
        )
    for window, messages, result, previous in zip(run.trace, sent, raw, [(), *sent], strict=False):
        if messages:
            shared_count = next(
                (
                    index
                    for index, (a, b) in enumerate(zip(messages, previous, strict=False))
                    if a.hash != b.hash
                ),
                min(len(messages), len(previous)),
            )
            cached = sum(
                message.tokens for message in messages[:shared_count]
            ) + run.non_message_tokens * bool(previous)
            total = sum(message.tokens for message in messages) + run.non_message_tokens
            counts["cost"] += round(CACHE_READ_RATE * cached + CACHE_WRITE_RATE * (total - cached))
        counts["wont fit"] += not result
        if result and window.tokens > budget:
            is_over_budget = (
                run.non_message_tokens + sum(message.tokens for message in result) > budget
            )
            counts["cut"] += 1
            counts["invalid"] += is_over_budget or any(find_pairing_errors(result, "openai-chat"))
    return counts


def score_peers(run: RecordedRun, budget: int) -> Iterator[tuple[str, Counter[str]]]:
    builder = WindowBuilder()
    builder.measure(run.build_request(len(run.row["messages"])))
    trimmers = PeerTrimmers(run.row["messages"], budget - run.non_message_tokens, builder)
    for name, trim in trimmers.get_trimmers().items():
        results = [trim(end) for end in run.reply_indexes]
        raw = [tuple(map(trimmers.parse_message, result)) for result in results]
        sent = [
            tuple(map(trimmers.parse_message, trimmers.truncate_to_fit(result)))
            for result in results
        ]
        yield name, score_run(run, sent, raw, budget)


def compare_methods(
    selected_runs: list[RecordedRun], size: int, *, excludes_fixed_tokens: bool, with_peers: bool
) -> dict[str, Counter[str]]:
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    for run in selected_runs:
        budget = size + run.trace[0].fixed_tokens if excludes_fixed_tokens else size
        if run.trace[-1].tokens <= budget:
            continue
        modes: dict[str, dict[str, Any]] = {
            "smart, default settings": {},
            "truncate, default settings": {"strategy": "truncate"},
        }
        if excludes_fixed_tokens:
            modes["smart, whole room"] = {**FULL_BUDGET_SETTINGS, "afresh": True}
        for name, settings in modes.items():
            sent = list(compact_run(run, budget, **settings))
            totals[name].update(score_run(run, sent, sent, budget))
        for name, counts in score_peers(run, budget) if with_peers else ():
            totals[name].update(counts)
    return totals


def format_loss_rate(counts: Counter[str], kind: str) -> str:
    return f"{counts[f'{kind} lost'] / counts[kind]:.1%}" if counts[kind] else "none"


def print_table(title: str, totals: dict[str, Counter[str]]) -> None:
    first = next(iter(totals.values()))
    print(
        f"\n{title}: {first['value']:,} needed values at {first['cut']:,} steps over the budget",
        end="",
    )
    print(f" ({first['wont fit']} more steps cannot fit)\n" if first["wont fit"] else "\n")
    print("| Method | Values lost | Constraints lost | Gold values lost | Input cost | Invalid |")
    print("|---|---|---|---|---|---|")
    for name, counts in totals.items():
        lost = " | ".join(
            format_loss_rate(counts, kind) for kind in ("value", "constraint", "gold")
        )
        print(f"| {name} | {lost} | {counts['cost']:,} | {counts['invalid']} |")


def report_chats(*, tuning: bool, budget: int = 2000) -> None:
    """Report on long chats that end in a question whose answer is in an evidence message."""
    lost: Counter[str] = Counter()
    question_count = 0
    for row in read_rows("transcripts/memory_qa_short.jsonl.gz")[not tuning :: 2]:
        [question] = row["questions"]
        answer = question["answer"].lower().strip(". ")
        evidence = (
            message["content"]
            for message in row["messages"]
            if message["id"] in question["evidence"]
        )
        if len(answer) < 4 or not any(answer in text.lower() for text in evidence):
            continue
        messages = [
            {"role": message["role"], "content": message["content"]} for message in row["messages"]
        ]
        messages.append({"role": "user", "content": question["question"]})
        request, reader = {"model": "gpt-4o", "messages": messages}, WindowBuilder()
        reader.measure(request)
        sent = {
            "smart, whole room": compact(request, budget=budget, **FULL_BUDGET_SETTINGS).request[
                "messages"
            ],
            "trim_messages": PeerTrimmers(messages, budget, reader).trim_history(len(messages)),
        }
        question_count += 1
        for name, retained in sent.items():
            lost[name] += not any(answer in message["content"].lower() for message in retained)
    print(
        f"\nChats, {budget:,} tokens of budget\n\n"
        f"| Method | Answers lost, of {question_count} |\n|---|---|"
    )
    print("\n".join(f"| {name} | {count} |" for name, count in lost.items()))


def report_cpu_time(budget: int = 50_000) -> None:
    """Time each method on a separate workload of equal size, so that no token count is cached."""
    from langchain_core.messages import convert_to_messages, trim_messages

    from context_lab.providers.tokens.tokenizer import get_text_counter

    count_text = get_text_counter("o200k_base")
    Compactor(budget=4000)(build_workload(steps=12, seed=9)[-1])
    requests = build_workload()
    peer_messages = convert_to_messages(requests[-1]["messages"])
    available_tokens = budget - measure({**requests[0], "messages": []}).tokens
    token_cache: dict[int, int] = {}

    def count_messages(messages: list[Any]) -> int:
        try:
            return sum([token_cache[id(message)] for message in messages])
        except KeyError:
            for message in (message for message in messages if id(message) not in token_cache):
                token_cache[id(message)] = 4 + count_text(
                    message.content + "\n" + str(getattr(message, "tool_calls", ""))
                )
            return count_messages(messages)

    gc.collect()
    start = time.process_time()
    for request in requests:
        history = peer_messages[: len(request["messages"])]
        trim_messages(
            history,
            max_tokens=available_tokens,
            token_counter=count_messages,
            strategy="last",
            include_system=True,
        )
    times = {"trim_messages": time.process_time() - start}
    for name in ("smart", "smart, a second time"):
        gc.collect()
        start, compactor = time.process_time(), Compactor(budget=budget)
        for request in requests:
            compactor(request)
        times[name] = time.process_time() - start
    print("\nCPU for 200 steps held to 50,000 tokens\n\n| Method | Seconds |\n|---|---|")
    print("\n".join(f"| {name} | {seconds:.3f} |" for name, seconds in times.items()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["cpu", "chats", "airline", "coding"])
    parser.add_argument("--tuning", action="store_true", help="use the half that was tuned on")
    parser.add_argument("--alone", action="store_true", help="leave the peers out")
    options = parser.parse_args()
    if "cpu" in options.parts:
        report_cpu_time()
    if "chats" in options.parts:
        report_chats(tuning=options.tuning)
    for part, name, sizes in (
        ("airline", "tau_airline", (1000, 2000)),
        ("coding", "coding", (8000, 16000, 32000)),
    ):
        selected_runs = load_runs(name, tuning=options.tuning) if part in options.parts else []
        for size in sizes if selected_runs else ():
            excludes_fixed_tokens = part == "airline"
            totals = compare_methods(
                selected_runs,
                size,
                excludes_fixed_tokens=excludes_fixed_tokens,
                with_peers=not options.alone,
            )
            unit = "room" if excludes_fixed_tokens else "budget"
            print_table(f"{part.title()}, {size:,} tokens of {unit}", totals)


if __name__ == "__main__":
    main()
