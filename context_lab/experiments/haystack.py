"""Build needle-in-a-haystack windows: text of a given length, with facts at given depths."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle, groupby, product
from random import Random

from context_lab.core import Json, Window
from context_lab.providers import count_text

_COLORS = "amber black blue brown coral green grey ivory olive orange pink purple red silver white"
_OBJECTS = "barn boat cabin cellar chest door gate kiosk locker piano safe shed tower trunk van"
_FACT_NAMES = [" ".join(pair) for pair in product(_COLORS.split(), _OBJECTS.split())]
MAX_FACTS = len(_FACT_NAMES)
FACT_TOKENS = 14  # the approximate size of one fact's statement
# Up to about 160 characters, ending at punctuation if possible, or else at whitespace.
_CHUNK_PATTERN = re.compile(r"\s*(?:.{1,160}?[.!?,;。\n](?=\s|$)|.{1,160}(?=\s|$)|.{1,160})", re.S)

HaystackChunk = tuple[str, str, int]  # role, text, tokens


@dataclass(frozen=True, slots=True)
class PlantedFact:
    """A code to plant at `depth`, from 0 (the start of the window) to 1 (its end)."""

    depth: float
    name: str
    code: str

    @property
    def statement(self) -> str:
        return f"The code for the {self.name} is {self.code}."

    @property
    def question(self) -> str:
        return f"What is the code for the {self.name}? Answer with the code only."

    def is_answered_by(self, answer: str) -> bool:
        return re.search(rf"(?<!\d){self.code}(?!\d)", answer) is not None


def generate_facts(
    depths: Sequence[float], facts_per_depth: int, random: Random
) -> list[PlantedFact]:
    """Return `facts_per_depth` random facts for each depth, all of the same form."""
    count = len(depths) * facts_per_depth
    names, codes = random.sample(_FACT_NAMES, count), random.sample(range(10_000, 100_000), count)
    return [
        PlantedFact(depth, name, str(code))
        for depth, name, code in zip(cycle(depths), names, codes, strict=False)
    ]


def split_into_chunks(window: Window, model: str) -> list[HaystackChunk]:
    """Split the text of `window`, in order, at positions where a sentence can be inserted."""
    chunks = [
        (block.role if block.role in ("system", "assistant") else "user", text)
        for block in window.blocks
        if block.kind in ("text", "result", "call", "tool")
        for text in _CHUNK_PATTERN.findall(f"\n{block.text}")
        if text.strip()
    ]
    return [(role, text, count_text(text, model)) for role, text in chunks or _generate_filler()]


def plant_facts(
    chunks: Sequence[HaystackChunk], length: int, facts: Sequence[PlantedFact]
) -> list[Json]:
    """Return messages of about `length` tokens: `chunks`, truncated or repeated, with `facts`."""
    text_tokens = max(1, length - FACT_TOKENS * len(facts))
    unplanted = sorted(facts, key=lambda fact: fact.depth, reverse=True)
    parts: list[tuple[str, str]] = []
    used_tokens = 0
    for role, text, tokens in cycle(chunks):
        # Providers accept system messages only at the start, followed by a user message.
        is_leading = not parts or parts[-1][0] == "system"
        role = role if (role == "system") == is_leading else "user"
        while unplanted and min(unplanted[-1].depth * text_tokens, text_tokens) <= used_tokens:
            parts.append((role, f"\n{unplanted.pop().statement}\n"))
        if used_tokens >= text_tokens:
            break
        parts.append((role, text))
        used_tokens += max(tokens, 1)
    return [
        {"role": role, "content": "".join(text for _, text in group).strip()}
        for role, group in groupby(parts, lambda part: part[0])
    ]


def _generate_filler() -> Iterator[tuple[str, str]]:
    """Return generic sentences for a probe without a source window."""
    subjects = (
        "The clerk",
        "A neighbour",
        "The driver",
        "Her brother",
        "The new teacher",
        "A visitor",
    )
    verbs = ("walked past", "asked about", "wrote a note on", "waited beside", "took a picture of")
    objects = (
        "the market",
        "the old bridge",
        "the station",
        "the town hall",
        "the river",
        "the park",
    )
    times = ("before noon", "after the rain", "late in the week", "on the way home", "in spring")
    sentences = [f" {' '.join(words)}." for words in product(subjects, verbs, objects, times)]
    Random(0).shuffle(sentences)
    return (("user", sentence) for sentence in sentences)
