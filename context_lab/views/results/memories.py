"""The page of agents' stored memories."""

from collections.abc import Iterable
from datetime import UTC, datetime

from context_lab.formatting import pluralize
from context_lab.memory import Memory
from context_lab.views.page import Page, Paragraph, Quote, Table
from context_lab.views.results.text_formats import format_local_time

NO_MEMORIES_MESSAGE = (
    "No memories. Check the filters, if any. "
    "The settings personalization, long_term_memory and saved_facts make them."
)


def build_page(memories: Iterable[Memory]) -> Page:
    rows = [
        (
            memory.id,
            memory.kind,
            memory.agent,
            Quote(memory.user or ""),
            format_local_time(datetime.fromtimestamp(memory.time, UTC)),
            Quote(memory.topic),
            Quote(memory.text),
        )
        for memory in memories
    ]
    if not rows:
        return Page(parts=[Paragraph(NO_MEMORIES_MESSAGE, "plain")])
    table = Table(("Id", "Kind", "Agent", "User", "Saved", "Topic", "Text"), rows)
    return Page(pluralize(len(rows), "memory", "memories"), [table])
