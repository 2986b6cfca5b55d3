"""Truncate a text to a token count, with a marker of what was removed. JSON stays valid."""

from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from typing import Any

from context_lab.core.json_codec import dump_compact_json, try_parse_json_container

MAX_TOKEN_CHARACTERS = 128  # the assumed length of the longest token, which bounds the search
MAX_JSON_DEPTH = 12
MAX_FIT_ATTEMPTS = 12
MARKER_CHARACTERS = 30  # the approximate length of a truncation marker
MIN_FIELD_CHARACTERS = 24  # an object keeps one field for this many available characters
FIELD_SYNTAX_CHARACTERS = 4  # two quotes, a colon and a comma


def truncate_content(text: str, max_tokens: int, count_tokens: Callable[[str], int]) -> str:
    """Return JSON or plain `text` within `max_tokens`, unless the marker alone exceeds them."""
    total_tokens = count_tokens(text)
    if total_tokens <= max_tokens:
        return text
    if (value := try_parse_json_container(text)) is not None:
        with suppress(RecursionError):
            return _truncate_json(value, total_tokens, max_tokens, count_tokens)
    return truncate_text(text, max_tokens, count_tokens)


def truncate_text(text: str, max_tokens: int, count_tokens: Callable[[str], int]) -> str:
    """Return the head and tail of `text` around a marker, split at a nearby line break."""
    total_tokens = count_tokens(text)
    if total_tokens <= max_tokens:
        return text

    def render(length: int) -> str:
        head, tail = text[: length - length // 3], text[len(text) - length // 3 :]
        head = head[:end] if (end := head.rfind("\n")) > 0.8 * len(head) else head
        tail = tail[start + 1 :] if 0 <= (start := tail.find("\n")) < 0.2 * len(tail) else tail
        removed_count = len(text) - len(head) - len(tail)
        return f"{head}\n[… {removed_count:,} characters cut …]\n{tail}".strip("\n")

    guess = len(text) * max_tokens // total_tokens
    return _find_largest_fit(render, guess, max_tokens, count_tokens)


def _find_largest_fit(
    render: Callable[[int], str], guess: int, max_tokens: int, count_tokens: Callable[[str], int]
) -> str:
    """Return `render(size)` for about the largest size that fits, found by scaling `guess`."""
    best, low, high = render(0), 0, max(1, max_tokens) * MAX_TOKEN_CHARACTERS
    for _ in range(MAX_FIT_ATTEMPTS):
        guess = min(max(guess, low + 1), high - 1)
        if guess <= low:
            break
        token_count = count_tokens(text := render(guess))
        if token_count <= max_tokens:
            best, low = text, guess
            # Within 3% of the limit, another attempt would gain little.
            if token_count >= 0.97 * max_tokens:
                break
        else:
            high = guess
        scaled = int(guess * 0.99 * max_tokens / max(1, token_count))
        guess = scaled if low < scaled < high else (low + high) // 2
    return best


def _truncate_json(
    value: Any, total_tokens: int, max_tokens: int, count_tokens: Callable[[str], int]
) -> str:
    length = len(compact := dump_compact_json(value))
    if count_tokens(compact) <= max_tokens:
        return compact
    marker = {"…": f"{total_tokens:,} tokens cut"}

    def render(max_characters: int) -> str:
        return dump_compact_json(
            _truncate_value(value, max_characters, 0) if max_characters else marker
        )

    return _find_largest_fit(render, length * max_tokens // total_tokens, max_tokens, count_tokens)


def _truncate_value(value: Any, max_characters: int, depth: int) -> Any:
    """Truncate `value` to about `max_characters`: first items of lists, ends of strings."""
    if isinstance(value, str):
        removed_count, tail_length = len(value) - max_characters, max_characters // 3
        if removed_count <= MARKER_CHARACTERS:
            return value
        head, tail = value[: max_characters - tail_length], value[len(value) - tail_length :]
        return f"{head}[… {removed_count:,} characters cut …]{tail}"
    if not isinstance(value, dict | list):
        return value
    if depth > MAX_JSON_DEPTH:
        return "[… cut …]"
    if isinstance(value, list):
        return _truncate_list(value, max_characters, depth + 1)
    return _truncate_object(value, max_characters, depth + 1)


def _truncate_list(items: list[Any], max_characters: int, depth: int) -> list[Any]:
    retained: list[Any] = []
    for item in items:
        length = len(dump_compact_json(item)) + 1
        if length > max_characters:
            if not retained:
                retained.append(_truncate_value(item, max_characters, depth))
            break
        retained.append(item)
        max_characters -= length
    if removed_count := len(items) - len(retained):
        retained.append(f"… {removed_count:,} of {len(items):,} items cut")
    return retained


def _truncate_object(fields: dict[str, Any], max_characters: int, depth: int) -> dict[str, Any]:
    """Retain short fields in full, and divide the remaining characters among the long ones."""
    retained = dict(islice(fields.items(), max(1, max_characters // MIN_FIELD_CHARACTERS)))
    lengths = {key: len(dump_compact_json(item)) for key, item in retained.items()}
    for index, key in enumerate(sorted(retained, key=lengths.__getitem__)):
        allowance = max(
            0, max_characters // (len(retained) - index) - len(key) - FIELD_SYNTAX_CHARACTERS
        )
        if lengths[key] > allowance:
            retained[key] = _truncate_value(retained[key], allowance, depth)
        max_characters -= min(lengths[key], allowance) + len(key) + FIELD_SYNTAX_CHARACTERS
    if removed_count := len(fields) - len(retained):
        retained["…"] = f"{removed_count:,} of {len(fields):,} fields cut"
    return retained
