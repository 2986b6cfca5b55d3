"""Extract and locate values that a model must copy from its window, such as ids and amounts."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from context_lab.core import Block
from context_lab.core.json_codec import try_parse_json_container

WORD_PATTERN = re.compile(r"[A-Za-z0-9_]+")
_JSON_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|[nrt]|([\"/]))")
_GROUPED_NUMBER = re.compile(r"(?<![\d.,])\d{1,3}(?:,\d{3})+(?![\d,])")
_TOKEN_PATTERN = re.compile(r"[A-Za-z0-9_]+(?:[./:@-][A-Za-z0-9_]+)*")
# Matches a code, an amount, a date, an address, a path or a program identifier.
_DISTINCTIVE_PATTERN = re.compile(
    r"\d|[A-Za-z0-9]_[A-Za-z0-9]|[a-z]{2}[A-Z]|@|\w\w\.[A-Za-z]{2}|/.*/|^[A-Z]{5,}$"
)
_COMMON_NUMBER = re.compile(r"\d+(?:st|nd|rd|th)|10+|\d\.\d")  # such as 2nd, 100 or 1.5
_DIGIT_GROUP = re.compile(r",\d{3}")
_EXPRESSION_CHARACTER = re.compile(r"[\s*+(){}$^|\\]")
MIN_VALUE_LENGTH = 3
MAX_VALUE_LENGTH = 200
MAX_ARGUMENT_LENGTH = 40  # a longer argument is searched for values, and is not one itself
MAX_RECORD_VALUE_LENGTH = 80  # a longer JSON value is not part of a `SourceRecord`


@dataclass(frozen=True, slots=True)
class SourceRecord:
    """The other values of the JSON object that contains a value."""

    sibling_values: tuple[str, ...]
    max_distance: int  # characters from the value within which a sibling counts as adjacent


def normalize_text(text: str) -> str:
    """Return `text` with JSON escapes decoded and thousands separators removed."""
    if "\\" in text:
        text = _JSON_ESCAPE.sub(
            lambda match: chr(int(match[1], 16)) if match[1] else match[2] or " ", text
        )
    if _DIGIT_GROUP.search(text):
        text = _GROUPED_NUMBER.sub(lambda match: match[0].replace(",", ""), text)
    return text


def extract_used_values(block: Block) -> set[str]:
    """Return the values in an assistant's text block or in a tool call's arguments."""
    if block.kind == "text":
        return _extract_values(block.text)
    if block.kind != "call":
        return set()
    values: set[str] = set()
    for argument in _iter_scalars(try_parse_json_container(block.text) or block.text):
        has_value_length = MIN_VALUE_LENGTH <= len(argument) <= MAX_ARGUMENT_LENGTH
        if has_value_length and not _EXPRESSION_CHARACTER.search(argument):
            values.add(argument)
        else:
            values |= _extract_values(argument)
    return values


def find_occurrences(value: str, text: str) -> Iterator[int]:
    """Yield each offset at which the normalized `text` has `value` at word boundaries."""
    start = text.find(value)
    while start >= 0:
        end = start + len(value)
        before, after = text[max(start - 1, 0) : start], text[end : end + 1]
        is_date_before_time = after == "T" and value[-1].isdigit() and "-" in value
        if not _is_same_word(before, value[0]) and (
            is_date_before_time or not _is_same_word(after, value[-1])
        ):
            yield start
        start = text.find(value, start + 1)


def contains_value(text: str, value: str, records: tuple[SourceRecord, ...] = ()) -> bool:
    """Return whether the normalized `text` contains `value`.

    With `records`, the majority of one record's values must also be adjacent to it.
    """
    for start in find_occurrences(value, text):
        if not records:
            return True
        for record in records:
            context = text[max(0, start - record.max_distance) : start + record.max_distance]
            sibling_count = sum(
                next(find_occurrences(sibling, context), None) is not None
                for sibling in record.sibling_values
            )
            if 2 * (sibling_count + 1) > len(record.sibling_values) + 1:
                return True
    return False


@lru_cache(maxsize=512)
def index_records(text: str) -> dict[str, SourceRecord]:
    """Map each scalar value in the JSON `text` to its record. Empty if it is not JSON."""
    records: dict[str, SourceRecord] = {}
    stack = [try_parse_json_container(text)]
    while stack:
        node = stack.pop()
        children = list(node.values()) if isinstance(node, dict) else node or []
        stack += [child for child in children if isinstance(child, dict | list)]
        if not isinstance(node, dict):
            continue
        values = [
            normalize_text(scalar)
            for child in children
            if not isinstance(child, dict | list)
            for scalar in _iter_scalars(child)
            if 0 < len(scalar) <= MAX_RECORD_VALUE_LENGTH
        ]
        if len(values) > 1:
            max_distance = 200 + 2 * len(str(node))
            for value in values:
                siblings = tuple(sibling for sibling in values if sibling != value)
                records[value] = SourceRecord(siblings, max_distance)
    return records


def _is_same_word(adjacent_character: str, edge_character: str) -> bool:
    return bool(WORD_PATTERN.match(adjacent_character) and WORD_PATTERN.match(edge_character))


def _extract_values(text: str) -> set[str]:
    tokens = (
        re.sub(r"^(\d+)\.0+$", r"\1", token) if token[-1] == "0" else token
        for token in set(_TOKEN_PATTERN.findall(normalize_text(text)))
        if not token.isalpha() or not (token.islower() or token.istitle())
    )
    return {
        token
        for token in tokens
        if MIN_VALUE_LENGTH <= len(token) <= MAX_VALUE_LENGTH
        and _DISTINCTIVE_PATTERN.search(token)
        and not _COMMON_NUMBER.fullmatch(token)
    }


def _iter_scalars(node: Any) -> Iterator[str]:
    if isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from _iter_scalars(child)
    elif isinstance(node, float) and node.is_integer():
        yield str(int(node))
    elif node is not None and not isinstance(node, bool):
        yield str(node)
