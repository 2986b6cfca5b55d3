"""The page of an agent's result: its answer and its trace."""

from context_lab.agent.result import Result
from context_lab.views.page import Code, Inspector, Page, PagePart, Paragraph, Quote


def build_page(result: Result) -> Page:
    parts: list[PagePart] = [Code("Answer", Quote(result.text))]
    if result.stopped:
        parts.append(Paragraph(f"The run stopped short: {result.stopped}.", "warn"))
    if result.trace:
        parts.append(Inspector(result.trace))
    return Page(parts=parts)
