"""Match blocks against the `pinned` setting."""

import re
from collections.abc import Iterable
from functools import lru_cache

from context_lab.core import Block

MAX_PATTERN_LENGTH = 200  # a longer pin is literal text, such as the debugger's pins
# Syntax that indicates a regular expression. A period, a question mark or brackets alone do not.
_REGEX_SYNTAX = re.compile(r"\\[dwsb]|\.[*+]|\[[^\]]*\w-\w[^\]]*\]|\(\?|^\^|\{\d+,?\d*\}|\w\|\w")


def matches_pin(pinned: Iterable[str | re.Pattern[str]], block: Block) -> bool:
    """Return whether any of `pinned` equals the tool name of `block` or matches its text.

    A string matches as a substring, and also as a pattern if it has regular expression syntax.
    """
    for pin in pinned:
        if isinstance(pin, str) and (pin == block.tool or pin in block.text):
            return True
        if (pattern := _compile_pin(pin)) and pattern.search(block.text):
            return True
    return False


@lru_cache(maxsize=256)
def _compile_pin(pin: str | re.Pattern[str]) -> re.Pattern[str] | None:
    """Return `pin` as a compiled pattern, or None if it is only literal text.

    Strings are compiled too, because command-line options cannot pass a compiled pattern.
    """
    if not isinstance(pin, str):
        return pin
    if len(pin) > MAX_PATTERN_LENGTH or "\n" in pin or not _REGEX_SYNTAX.search(pin):
        return None
    try:
        pattern = re.compile(pin)
    except re.error:
        return None
    return None if pattern.search("") else pattern
