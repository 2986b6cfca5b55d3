"""Retrieve the messages that `non_destructive` hid, by the index range in their placeholder."""

import re
from collections.abc import Sequence

from context_lab.core import Message
from context_lab.errors import NotFound


def recall_messages(history: Sequence[Message], ref: str | int) -> str:
    """Return the transcript of the messages that `ref`, such as "4-7", selects in `history`."""
    match = re.fullmatch(r"[^\d-]*(\d{1,9})(?:\s*[-–]\s*(\d{1,9}))?\W*", str(ref))
    first, last = (int(match[1]), int(match[2] or match[1])) if match else (1, 0)
    if not first <= last < len(history):
        raise NotFound(f'No hidden message has the ref {ref!r}: a stub gives one such as "4-7".')
    return "\n".join(map(format_message, history[first : last + 1]))


def format_message(message: Message) -> str:
    """Return `message` as lines of plain text, without its reasoning."""
    lines = []
    for block in message.blocks:
        if block.kind == "call":
            lines.append(f"assistant called {block.tool}({block.text})")
        elif block.kind != "reasoning":
            lines.append(f"{f'{block.tool} returned' if block.tool else block.role}: {block.text}")
    return "\n".join(lines)
