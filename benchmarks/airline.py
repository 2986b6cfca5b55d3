"""Counts the 200 airline runs that are grouped into their own traces when sent without labels."""

import random
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

from benchmarks.corpus import read_rows
from context_lab.core import Call, Labels
from context_lab.lab import Lab

MAX_MESSAGES_BY_STYLE = {"whole": None, "last 8 messages": 8, "last 4 messages": 4}
Runs = list[list[Call]]


def interleave_runs(style: str) -> tuple[Runs, list[Call]]:
    """Return each run's calls, and all calls in a seeded order. System prompts contain the time."""
    runs = [
        _build_calls(row, MAX_MESSAGES_BY_STYLE[style])
        for row in read_rows("transcripts/tau_airline.jsonl.gz")
    ]
    run_order = [index for index, run in enumerate(runs) for _ in run]
    random.Random(0).shuffle(run_order)
    iterators = [iter(run) for run in runs]
    return runs, [next(iterators[index]) for index in run_order]


def _build_calls(row: dict[str, Any], max_messages: int | None) -> list[Call]:
    (system, *messages), calls = row["messages"], []
    for index, reply in enumerate(messages):
        if reply["role"] == "assistant":
            system_message = {
                **system,
                "content": f"It is {row['id']} {index}:00.\n{system['content']}",
            }
            sent = messages[max(0, index - (max_messages or index)) : index]
            request = {
                "model": row["model"],
                "messages": [system_message, *sent],
                "tools": row["tools"],
            }
            response = {"choices": [{"message": reply}]}
            calls.append(
                Call(
                    "openai-chat",
                    request,
                    response,
                    f"{row['id']}/{index}",
                    labels=Labels(kernel="k"),
                )
            )
    return calls


def count_correct_groups(runs: Runs, lab: Lab) -> int:
    """Count the runs that are exactly one trace. Calls with equal content are interchangeable."""
    content = {
        call.id: repr([call.request["messages"][1:], call.response]) for run in runs for call in run
    }
    calls_by_trace = lab.sql(
        "select list(call order by step) as calls from steps group by trace"
    ).calls
    stored = Counter(tuple(content[call] for call in calls) for calls in calls_by_trace)
    return (stored & Counter(tuple(content[call.id] for call in run) for run in runs)).total()


def main() -> None:
    print("| Each request holds | Traces | Runs that are exactly one trace |\n|---|--:|--:|")
    for style in MAX_MESSAGES_BY_STYLE:
        with tempfile.TemporaryDirectory() as directory:
            lab, (runs, calls) = Lab(Path(directory, "lab.duckdb")), interleave_runs(style)
            lab.add(calls)
            correct_count = count_correct_groups(runs, lab)
            print(f"| {style} | {len(lab.traces)} | {correct_count} of {len(runs)} |")


if __name__ == "__main__":
    main()
