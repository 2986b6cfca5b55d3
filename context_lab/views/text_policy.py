"""Serialize a page's text parts, with conversation text included, masked or omitted."""

import re
from dataclasses import dataclass, field

from context_lab.core import Json
from context_lab.core.redaction.masking import SecretMasker
from context_lab.views.escaping import escape_unprintable, truncate_to_line
from context_lab.views.page import (
    Code,
    Heading,
    Paragraph,
    Quote,
    StatsRow,
    Table,
    TableCell,
    TextPart,
)

MAX_QUOTE_LENGTH = 100  # characters, in a table cell
# A column is right-aligned if all of its cells match.
_NUMERIC_CELL = re.compile(r"[-+−~<>$]*[\d,.]+ ?[%kxs×]?(?: → [\d,.]+)?|unknown|")


@dataclass(frozen=True)
class TextPolicy:
    """Controls the text in a rendered page. With `masker=None`, secrets are not masked.

    `max_rows` limits the rows of a table, and a text to 100 characters per row.
    """

    include_quotes: bool  # whether conversation text, which is wrapped in `Quote`, is rendered
    masker: SecretMasker | None = field(default_factory=SecretMasker)
    max_rows: int | None = None

    def sanitize_text(self, text: str) -> str:
        """Return `text` with secrets masked and unprintable characters escaped."""
        return escape_unprintable(self.masker.mask_text(text) if self.masker else text)

    def truncate_text(self, text: str, max_length: int) -> str:
        """Return a sanitized prefix of `text`. Masking comes first, or a partial key could leak."""
        # Mask 4,000 extra characters, so that a secret that spans the limit is still recognized.
        prefix = self.sanitize_text(text[: max_length + 4_000])
        return prefix if len(text) <= max_length else f"{prefix[:max_length]}…"


LIVE_POLICY = TextPolicy(include_quotes=True, masker=None)


def serialize_text_part(part: TextPart, policy: TextPolicy) -> Json | None:
    """Return `part` as JSON for any renderer, or None if `policy` leaves nothing to show."""
    match part:
        case Heading(text):
            return {"type": "heading", "text": policy.sanitize_text(text)}
        case Paragraph(text, tone) if content := _format_text(text, policy):
            return {"type": "note", "text": content, "tone": tone}
        case Code(label, text) if content := _format_text(text, policy):
            return {"type": "code", "label": policy.sanitize_text(label), "text": content}
        case StatsRow(items) if items:
            pairs = (
                [policy.sanitize_text(name), _format_cell(value, policy)]
                for name, value in items.items()
            )
            return {"type": "stats", "items": [pair for pair in pairs if pair[1]]}
        case Table() if part.rows:
            return _serialize_table(part, policy)
    return None


def _format_text(text: str | Quote, policy: TextPolicy) -> str:
    if isinstance(text, Quote) and not policy.include_quotes:
        return ""
    content = text.text if isinstance(text, Quote) else text
    return (
        policy.truncate_text(content, policy.max_rows * 100)
        if policy.max_rows
        else policy.sanitize_text(content)
    )


def _format_cell(value: TableCell, policy: TextPolicy) -> str:
    match value:
        case Quote(text):
            return (
                truncate_to_line(policy.truncate_text(text, MAX_QUOTE_LENGTH * 8), MAX_QUOTE_LENGTH)
                if policy.include_quotes
                else ""
            )
        case str():
            return " ".join(policy.sanitize_text(value).split())
        case None:
            return ""
        case bool():
            return "yes" if value else "no"
        case float() if not value.is_integer():
            return f"{value:,.2f}"
    return f"{value:,.0f}"


def _serialize_table(table: Table, policy: TextPolicy) -> Json | None:
    rows = table.rows[: policy.max_rows]
    quote_columns = [
        all(isinstance(cell, Quote) for cell in column) for column in zip(*rows, strict=True)
    ]
    visible_columns = [
        index
        for index, is_quote in enumerate(quote_columns)
        if policy.include_quotes or not is_quote
    ]
    if not visible_columns:
        return None
    cells = [[_format_cell(row[index], policy) for index in visible_columns] for row in rows]
    return {
        "type": "table",
        "columns": [policy.sanitize_text(table.columns[index]) for index in visible_columns],
        "numeric": [all(map(_NUMERIC_CELL.fullmatch, texts)) for texts in zip(*cells, strict=True)],
        "rows": cells,
        "more": len(table.rows) - len(rows),
        **({"steps": list(table.steps[: len(rows)])} if table.steps else {}),
    }
