"""Store each long text once, under its hash, however many values contain it."""

import json
import re
from collections.abc import Iterable
from itertools import accumulate, groupby
from typing import Any

from context_lab.core import hash_texts
from context_lab.core.json_codec import dump_compact_json
from context_lab.storage.database import Database

MIN_SHARED_TEXT_LENGTH = 200  # characters
MAX_INSERT_CHARACTERS = 2_000_000  # DuckDB needs many times an insert's size in memory
TEXT_MARKER = "\ufdd0"  # a noncharacter that precedes a text's key; a literal one is doubled
_TEXT_REFERENCE = re.compile(f"{TEXT_MARKER}([0-9a-f]{{24}})")
_SURROGATE = re.compile("[\ud800-\udfff]")


def find_text_keys(encoded: Iterable[str]) -> set[str]:
    """Return the keys of the texts that the encoded values `encoded` refer to."""
    return set(_TEXT_REFERENCE.findall("\n".join(encoded)))


def escape_lone_surrogates(text: str) -> str:
    """Escape the lone surrogates of the JSON `text`, as DuckDB stores only valid Unicode."""
    return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode()


class TextWriter:
    """Encodes values with references in place of long texts, and saves those texts."""

    def __init__(self) -> None:
        self._keys_by_text: dict[str, str] = {}
        self._encodings_by_id: dict[int, tuple[str, Any]] = {}
        self._encodings_by_key: dict[str, str] = {}

    def get_key(self, text: str) -> str:
        """Return the key of `text`, and retain `text` for `save_texts`."""
        key = self._keys_by_text.get(text)
        if key is None:
            key = self._keys_by_text[text] = hash_texts(text)
        return key

    def encode_value(self, value: Any) -> str:
        """Return `value` as JSON in which each long text is a reference."""
        return escape_lone_surrogates(dump_compact_json(self._replace_long_texts(value)))

    def encode_shared_value(self, value: Any) -> str:
        """Like `encode_value`, but a long encoding is itself stored as a text.

        Many traces may contain the same value, such as a tool definition.
        """
        cached = self._encodings_by_id.get(id(value))
        if cached is None:
            encoded = self.encode_value(value)
            if len(encoded) >= 2 * MIN_SHARED_TEXT_LENGTH:
                self._encodings_by_key[self.get_key(encoded)] = encoded
                encoded = TEXT_MARKER + self.get_key(encoded)
            cached = self._encodings_by_id[id(value)] = encoded, value
        return cached[0]

    def save_texts(self, db: Database, keys: set[str]) -> None:
        """Insert the texts of `keys`, and those that they refer to, unless `db` has them."""
        keys |= find_text_keys(
            self._encodings_by_key[key] for key in keys if key in self._encodings_by_key
        )
        keys -= {
            key for (key,) in db.execute_for_values("select key from _texts where key in ?", keys)
        }
        new_rows = [(key, text) for text, key in self._keys_by_text.items() if key in keys]
        chunk_indexes = (
            size // MAX_INSERT_CHARACTERS for size in accumulate(len(text) for _, text in new_rows)
        )
        for _, rows in groupby(new_rows, lambda _: next(chunk_indexes)):
            db.insert_rows("_texts", list(rows))

    def _replace_long_texts(self, value: Any) -> Any:
        value_type = type(value)
        if value_type is str:
            if len(value) >= MIN_SHARED_TEXT_LENGTH and (
                value.isascii() or not _SURROGATE.search(value)
            ):
                return TEXT_MARKER + self.get_key(value)
            return TEXT_MARKER + value if value[:1] == TEXT_MARKER else value
        if value_type is dict:
            return {name: self._replace_long_texts(item) for name, item in value.items()}
        if value_type is list or value_type is tuple:
            return list(map(self._replace_long_texts, value))
        return value


class TextReader:
    """Decodes the values `encoded` by a `TextWriter`, reading their texts from `db`."""

    def __init__(self, db: Database, encoded: list[str]) -> None:
        self._texts = _read_texts(db, find_text_keys(encoded))
        self._decoded_values: dict[str, Any] = {}
        nested_encodings = (self._texts[text[1:]] for text in encoded if text[0] == TEXT_MARKER)
        self._texts |= _read_texts(db, find_text_keys(nested_encodings) - self._texts.keys())

    def decode_value(self, encoded: str) -> Any:
        """Return the value of `encoded`, with its text references resolved."""
        if encoded[0] == TEXT_MARKER:
            if encoded not in self._decoded_values:
                self._decoded_values[encoded] = self.decode_value(self._texts[encoded[1:]])
            return self._decoded_values[encoded]
        value = json.loads(encoded)
        return self._resolve_references(value) if TEXT_MARKER in encoded else value

    def _resolve_references(self, value: Any) -> Any:
        value_type = type(value)
        if value_type is str:
            if value[:1] != TEXT_MARKER:
                return value
            return value[1:] if value[1] == TEXT_MARKER else self._texts[value[1:]]
        if value_type is dict:
            return {name: self._resolve_references(item) for name, item in value.items()}
        return list(map(self._resolve_references, value)) if value_type is list else value


def _read_texts(db: Database, keys: set[str]) -> dict[str, str]:
    """Return the texts of `keys`. Finding row ids first avoids decompressing every text."""
    row_ids = sorted(
        row_id
        for (row_id,) in db.execute_for_values("select rowid from _texts where key in ?", keys)
    )
    ranges: list[list[int]] = []
    for row_id in row_ids:
        if ranges and row_id - ranges[-1][1] < 4096:
            ranges[-1][1] = row_id
        else:
            ranges.append([row_id, row_id])
    query = "select key, text from _texts where rowid between {} and {} and key in ?"
    return {
        key: text
        for row_range in ranges
        for key, text in db.execute_for_values(query.format(*row_range), keys)
    }
