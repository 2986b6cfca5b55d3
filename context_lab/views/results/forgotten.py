"""The page of a `DeletionResult`: what `Lab.forget` deleted."""

from typing import TYPE_CHECKING

from context_lab.views.page import Page, Paragraph

if TYPE_CHECKING:
    from context_lab.storage.deletion import DeletionResult


def build_page(deletion: DeletionResult) -> Page:
    return Page(
        parts=[Paragraph(str(deletion), "good" if deletion.traces or deletion.notes else "plain")]
    )
