"""Whether `why` finds the one block among 64 that an answer of the embedded model came from.

`python -m benchmarks.why [CASE ...]`. The other blocks state facts of the same few forms.
Where the model answers wrongly, the planted block decided nothing, and the case is only counted.
"""

# ruff: noqa: SIM905

import sys
from itertools import count, product
from random import Random

import context_lab as cl

BLOCK_COUNT, CASE_COUNT = 64, 10
PEOPLE = "Ada Ben Cleo Dev Eva Finn Gus Hana Ivan Jude Kai Lena Max Nora Omar Pia".split()
CITIES = "Oslo Lima Cairo Perth Quito Turin Delhi Kyoto Porto Accra Boston Dublin".split()
FOODS = "rice soup plums cheese pasta curry olives toast figs beans honey salmon".split()
TEMPLATES = [
    ("{} lives in {}.", "Where does {} live?", CITIES),
    ("{} has room {}.", "Which room does {} have?", range(100, 1000)),
    ("{} likes {}.", "What food does {} like?", FOODS),
    ("{} is {}.", "How old is {}?", range(20, 80)),
]


def build_case(number):
    """Return a request of 64 blocks and a question, and the text of the block that answers it."""
    random = Random(number)
    facts = [
        (template.format(person, random.choice(values)), question.format(person))
        for person, (template, question, values) in product(PEOPLE, TEMPLATES)
    ]
    random.shuffle(facts)
    decisive_text, question = facts[number % CASE_COUNT * (BLOCK_COUNT - 1) // (CASE_COUNT - 1)]
    notes = [{"type": "text", "text": text} for text, _ in facts]
    question_block = {"type": "text", "text": f"{question} Answer in a few words."}
    return {"messages": [{"role": "user", "content": [*notes, question_block]}]}, decisive_text


def main(numbers):
    print("| Case | Planted block | Ranked first | Effect, nats | Next | Calls |")
    print("|---" * 6 + "|")
    hits, wrong_count = [], 0
    for number in numbers:
        request, decisive_text = build_case(number)
        if decisive_text.split()[-1].rstrip(".") not in cl.fork(request).answer:
            wrong_count += 1
            continue
        result = cl.why(request)
        first, second = result.influences[:2]
        hits.append(result.top is not None and result.top.block.text == decisive_text)
        effects = f"{first.effect:.1f}", f"{second.effect:.1f}"
        row = number, decisive_text, first.block.text, *effects, result.spent.calls
        print("|", " | ".join(map(str, row)), "|", flush=True)
        if len(hits) == CASE_COUNT:
            break
    print(
        f"\nFirst in {sum(hits)} of {len(hits)} cases. "
        f"The model answered {wrong_count} more wrongly."
    )


if __name__ == "__main__":
    main([int(number) for number in sys.argv[1:]] or count())
