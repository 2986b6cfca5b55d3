"""Deduplicates text passed between agents: a repeated passage becomes a reference.

A reference always points to a passage of the same request, never to one that was compacted or that
only another agent has seen.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

from context_lab.agent.conversation import ConversationEntry
from context_lab.agent.edits.locations import BlockPosition
from context_lab.agent.edits.replacement import replace_block_texts
from context_lab.analysis.duplicates import MIN_PASSAGE_LENGTH
from context_lab.core import Change, Window

QUOTED_CHARACTERS = 40  # from each end of a passage, in its reference
_PARAGRAPH_BREAK = re.compile(r"(\n[ \t\r]*\n)")


def replace_repeated_passages(text: str, passage_by_reference: dict[str, str]) -> str:
    """Replace each repeated passage of `text` with a reference to its first occurrence.

    `passage_by_reference` holds the earlier passages, and is updated with those of `text`.
    """
    parts = _PARAGRAPH_BREAK.split(text)
    for index, part in enumerate(parts):
        if len(passage := part.strip()) < MIN_PASSAGE_LENGTH:
            continue
        reference = _format_reference(passage)
        if passage_by_reference.get(reference) == passage:
            parts[index] = reference
        elif reference in passage_by_reference:  # ambiguous, so disable this reference
            passage_by_reference[reference] = ""
        else:
            passage_by_reference[reference] = passage
    return "".join(parts)


def _format_reference(passage: str) -> str:
    start = " ".join(passage[:QUOTED_CHARACTERS].split())
    end = " ".join(passage[-QUOTED_CHARACTERS:].split())
    return f'[Same as the passage above: "{start} … {end}"]'


def deduplicate_handoffs(
    window: Window, entries: Sequence[ConversationEntry]
) -> tuple[Window, tuple[Change, ...]]:
    """Replace handoff passages that occur earlier in `window` with references.

    Returns the edited window and the changes made.
    """
    if not (handoff_texts := {entry.message["content"] for entry in entries if entry.is_handoff}):
        return window, ()
    passage_by_reference: dict[str, str] = {}
    texts: dict[BlockPosition, str] = {}
    for message_index, message in enumerate(window.messages):
        for block_index, block in enumerate(message.blocks):
            deduplicated = replace_repeated_passages(block.text, passage_by_reference)
            is_handoff = block.role != "assistant" and block.text in handoff_texts
            if is_handoff and deduplicated != block.text:
                texts[message_index, block_index] = deduplicated
    if not texts:
        return window, ()
    edited = replace_block_texts(window, texts, "deduplicate")
    new_changes = edited.changes[len(window.changes) :]
    return edited, tuple(replace(change, action="deduplicated") for change in new_changes)
