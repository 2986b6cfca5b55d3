"""A passage is the smallest self-contained unit of text: a record, line or sentence."""

from typing import NamedTuple

MAX_PASSAGE_CHARACTERS = 280  # longer text is split, so that a part of it can be retained
DATA_KINDS = ("record", "row")


class Passage(NamedTuple):
    """`kind` is record, row, line, definition, error, names, sentence, or a user's request or rule.

    `head` is a line that it shares with its neighbours and that names its fields. `fields` are
    those names. Tens of thousands are made for one window, hence a tuple.
    """

    kind: str
    text: str
    terms: tuple[str, ...]
    head: str = ""
    fields: tuple[str, ...] = ()
