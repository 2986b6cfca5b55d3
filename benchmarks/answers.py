"""Measures whether the embedded model can answer questions from compacted windows.

Each airline run is compacted before one of its later steps, without the questions. They ask for
values in earlier tool results that the agent later used. A run takes over a minute, so answers are
saved incrementally and the command resumes where it stopped.
"""

import argparse
import json
import random
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.compaction import FULL_BUDGET_SETTINGS, RecordedRun, load_runs
from context_lab import compact, local
from context_lab.compaction.summarizer.llm import create_summarizer
from context_lab.core import Json
from context_lab.errors import WontFit
from context_lab.providers import measure

BUDGET, QUESTION_COUNT = 600, 4
SYSTEM = "Answer from the conversation, with the value alone."
# Without a schema, the model restates the question and reaches max_tokens before the value.
_SCHEMA = {"type": "object", "properties": {"value": {"type": "string"}}, "required": ["value"]}
RESPONSE_FORMAT = {"type": "json_schema", "json_schema": {"name": "answer", "schema": _SCHEMA}}
METHODS: dict[str, dict[str, Any]] = {
    "smart": {},
    "truncate": {"strategy": "truncate"},
    "summarize, by the model": {"strategy": "summarize", "llm_summarize": True},
}


def iter_records(value: Any) -> Iterator[Json]:
    children = value.values() if isinstance(value, dict) else value
    if isinstance(value, dict):
        yield {key: item for key, item in value.items() if not isinstance(item, dict | list)}
    for child in children if isinstance(value, dict | list) else ():
        yield from iter_records(child)


def build_questions(messages: list[Json], used_values: set[str]) -> dict[str, str]:
    """Return questions, each for a field of the one record that two other fields identify."""
    results = [
        message["content"]
        for message in messages
        if message["role"] == "tool" and message["content"][:1] in "[{"
    ]
    all_records = [
        record for result in results if result for record in iter_records(json.loads(result))
    ]
    questions_by_answer = {}
    for record in all_records:
        keys_by_rarity = sorted(
            record, key=lambda key: sum(other.get(key) == record[key] for other in all_records)
        )
        for field in (key for key in record if str(record[key]) in used_values):
            keys = [
                key
                for key in keys_by_rarity
                if key != field and str(record[key]) != str(record[field])
            ][:2]
            matching_values = {
                str(other.get(field))
                for other in all_records
                if all(other.get(key) == record[key] for key in keys)
            }
            if len(keys) == 2 and len(matching_values) == 1:
                condition = " and ".join(f"{key} {record[key]}" for key in keys)
                questions_by_answer[str(record[field])] = (
                    f"What is the {field} of the one with {condition}?"
                )
    return {question: answer for answer, question in questions_by_answer.items()}


def find_test_case(run: RecordedRun, model: str) -> tuple[Json, dict[str, str]] | None:
    """Return the first step after a user message that has a long history and enough questions."""
    for step, end in enumerate(run.reply_indexes):
        messages = [{"role": "system", "content": SYSTEM}, *run.row["messages"][1:end]]
        request = {"model": model, "messages": messages}
        if messages[-1]["role"] == "user" and measure(request).tokens > 2.5 * BUDGET:
            used_values = {str(need.text) for needs in run.needs.by_step[step:] for need in needs}
            candidates = sorted(build_questions(messages, used_values).items())
            if len(candidates) >= QUESTION_COUNT:
                return request, dict(random.Random(0).sample(candidates, QUESTION_COUNT))
    return None


def collect_answers(
    request: Json, expected_answers: dict[str, str], settings: dict[str, Any]
) -> list[list[str]]:
    call_model = create_summarizer(local.connect().client())
    try:
        history = compact(request, budget=BUDGET, **FULL_BUDGET_SETTINGS, **settings).request[
            "messages"
        ][:-1]
    except WontFit:
        return [[question, answer, ""] for question, answer in expected_answers.items()]
    requests = (
        {**request, "messages": [*history, {"role": "user", "content": question}]}
        for question in expected_answers
    )
    replies = [
        call_model({**question_request, "max_tokens": 40, "response_format": RESPONSE_FORMAT})
        for question_request in requests
    ]
    return [[*pair, reply] for pair, reply in zip(expected_answers.items(), replies, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=8, help="how many runs, one per task")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="stop after this long")
    parser.add_argument("--file", type=Path, default=Path(".context_lab/answers.json"))
    options, start = parser.parse_args(), time.monotonic()
    saved_answers = json.loads(options.file.read_text()) if options.file.exists() else {}
    options.file.parent.mkdir(exist_ok=True)
    tasks: dict[str, tuple[Json, dict[str, str]]] = {}
    for run in load_runs("tau_airline", tuning=False):
        task = run.row["id"].rpartition("-")[0]
        if (
            len(tasks) < options.runs
            and task not in tasks
            and (test_case := find_test_case(run, local.DEFAULT_MODEL))
        ):
            tasks[task] = test_case
    for task, test_case in tasks.items():
        for method, settings in METHODS.items():
            if (
                method not in saved_answers.get(task, {})
                and time.monotonic() - start < options.seconds
            ):
                saved_answers.setdefault(task, {})[method] = collect_answers(*test_case, settings)
                options.file.write_text(json.dumps(saved_answers, indent=1))
    completed = [methods for methods in saved_answers.values() if len(methods) == len(METHODS)]
    correct_counts = Counter(
        method
        for by_method in completed
        for method in by_method
        for _, answer, reply in by_method[method]
        if answer in reply
    )
    print(f"| Method | Right, of {len(completed) * QUESTION_COUNT} questions |\n|---|---|")
    print("\n".join(f"| {method} | {correct_counts[method]} |" for method in METHODS))


if __name__ == "__main__":
    main()
