"""Text formats shared by the result pages."""

from collections.abc import Sequence
from datetime import datetime

from context_lab.formatting import pluralize

MAX_LISTED_STEPS = 8
FACT_RECALL_CAVEAT = "Needed facts are necessary for success, not proof of it."


def format_steps(steps: Sequence[int]) -> str:
    """Return text such as "steps 3, 5 and 8", listing at most `MAX_LISTED_STEPS` steps."""
    items = [f"{step:,}" for step in steps[:MAX_LISTED_STEPS]]
    if len(steps) > MAX_LISTED_STEPS:
        items.append(f"{len(steps) - MAX_LISTED_STEPS:,} more")
    noun = "steps" if len(steps) > 1 else "step"
    return f"{noun} {join_with_and(items)}"


def join_with_and(items: Sequence[str]) -> str:
    """Return text such as "a, b and c"."""
    return " and ".join(filter(None, (", ".join(items[:-1]), *items[-1:])))


def format_counts(**counts: int) -> str:
    """Return text such as "2 traces, 31 steps"."""
    return ", ".join(pluralize(count, noun) for noun, count in counts.items())


def strip_backticks(markdown: str) -> str:
    return markdown.replace("`", "")


def format_local_time(time: datetime) -> str:
    """Return `time` in the local time zone, to the minute."""
    return f"{time.astimezone():%Y-%m-%d %H:%M}"
