"""Counts the evidence messages that smart context misses in 2,000 tokens, against plain top-k.

The weights were tuned on the even conversations.
"""

import sys
from collections import Counter

import numpy as np
from tqdm.auto import tqdm

from benchmarks.corpus import read_rows
from context_lab.assembly import ContextPipeline
from context_lab.memory.embeddings import Embeddings
from context_lab.providers import measure
from context_lab.text.sentences import split_sentences

MAX_TOKENS = 2000
MODEL = "gpt-4o"


def shorten_replies(row, label=""):
    """Return the conversation with each reply cut to its first sentence, unless it is evidence."""
    evidence = row["questions"][0]["evidence"]
    return [
        {**message, "id": label + message["id"]}
        | (
            {}
            if message["role"] == "user" or message["id"] in evidence
            else {"content": get_first_sentence(message["content"])}
        )
        for message in row["messages"]
    ]


def get_first_sentence(text):
    return next(iter(split_sentences(text)), "")


def generate_cases(half):
    """Yield each question on its own conversation, and on the middle one of three shortened."""
    for index, row in enumerate(half):
        question = row["questions"][0]
        yield "long turns", row["messages"], question
        combined = (
            shorten_replies(half[index - 1], "before")
            + shorten_replies(row)
            + shorten_replies(half[index - 2], "after")
        )
        yield "short turns", combined, question


def fill_budget(order, sizes):
    """Return the indexes in `order` that fit, skipping each message that is too large."""
    remaining_tokens, selected = MAX_TOKENS, set()
    for index in order:
        if sizes[index] <= remaining_tokens:
            remaining_tokens -= sizes[index]
            selected.add(index)
    return selected


def select_by_method(messages, question, embed):
    history = [{"role": message["role"], "content": message["content"]} for message in messages]
    request = {"model": MODEL, "messages": [*history, {"role": "user", "content": question}]}
    window = measure(request)
    sizes = [message.tokens for message in window.messages[:-1]]
    # The target is 0.6 of a trigger at 0.8 of the budget, and the question counts towards it.
    budget = int((MAX_TOKENS + window.tokens - sum(sizes)) / 0.48)
    sent = ContextPipeline({"smart_context": True, "budget": budget})(request)
    assert sum(message.tokens for message in sent.after.messages[:-1]) <= MAX_TOKENS
    retained_ids = {id(raw) for raw in sent.request["messages"]}
    cosines = embed([message["content"] for message in messages]) @ embed([question])[0]
    return {
        "Latest messages": fill_budget(reversed(range(len(sizes))), sizes),
        "Top-k, same embedder": fill_budget(np.argsort(-cosines), sizes),
        "`smart_context=True`": {
            index for index, raw in enumerate(history) if id(raw) in retained_ids
        },
    }


def count_missed(half, embed):
    counts = Counter()
    for turns, messages, question in tqdm(list(generate_cases(half)), leave=False, disable=None):
        evidence = {
            index for index, message in enumerate(messages) if message["id"] in question["evidence"]
        }
        counts["Evidence messages", turns] += len(evidence)
        for method, selected in select_by_method(messages, question["question"], embed).items():
            counts[method, turns] += len(evidence - selected)
    return counts


def main():
    conversations = list(read_rows("transcripts/memory_qa_short.jsonl.gz"))
    halves = {"tuning": conversations[0::2], "held out": conversations[1::2]}
    embed = Embeddings().embed_texts
    results = {name: count_missed(halves[name], embed) for name in sys.argv[1:] or halves}
    columns = [(half, turns) for half in results for turns in ("long turns", "short turns")]
    print("| Missed |", " | ".join(f"{turns}, {half}" for half, turns in columns), "|")
    print("|---" * (len(columns) + 1) + "|")
    for method in dict.fromkeys(method for method, _ in next(iter(results.values()))):
        print(
            f"| {method} |",
            " | ".join(str(results[half][method, turns]) for half, turns in columns),
            "|",
        )


if __name__ == "__main__":
    main()
