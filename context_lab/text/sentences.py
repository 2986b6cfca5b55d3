"""Split text into sentences."""

import re

# Matches after final punctuation, except in an abbreviation or before a lowercase letter.
_BOUNDARY = re.compile(
    r"""(?<!\b[A-Za-z]\.)(?<!\b[DM]r\.)(?<!\bM[sx]\.)(?<!\bMrs\.)(?<!\bSt\.)(?<!\bvs\.)
        (?:(?<=[.!?])|(?<=[.!?]["”')]))[ \t]+(?![a-z\s])
      | (?<=[。！？])
      | \n""",
    re.VERBOSE,
)


def split_sentences(text: str) -> list[str]:
    """Return the sentences of `text` verbatim. A line break always ends a sentence."""
    return [sentence for part in _BOUNDARY.split(text) if (sentence := part.strip())]
