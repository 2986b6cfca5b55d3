"""Build export lines directly from stored rows, for the traces that need no masking."""

from collections.abc import Hashable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

from context_lab.core import Json
from context_lab.core.json_codec import dump_compact_json
from context_lab.core.redaction.credentials import mask_credentials
from context_lab.core.redaction.masking import SecretMasker
from context_lab.storage.database import Database
from context_lab.storage.index_ranges import iter_ranges
from context_lab.storage.repository import TraceRow
from context_lab.storage.serialization import VALUE_INDEX_KEY
from context_lab.storage.text_store import TEXT_MARKER, TextReader

LINE_SUFFIX = "]]"
_BODY_KEYS = ("request", "before", "echoed")  # the fields of a record that refer to pooled values


class ExportLine(NamedTuple):
    """The line of one call in the format of `LineEncoder`.

    Its text is `prefix`, the JSON texts of `values` separated by commas, and `LINE_SUFFIX`.
    """

    call_id: str
    prefix: str
    values: list[str]


class StoredRowCopier:
    """Copies the rows of a page of traces. Each distinct value is decoded and checked once."""

    def __init__(self, db: Database, trace_ids: Sequence[str], *, mask: bool) -> None:
        self._values = _read_column(db, "_values", "json", trace_ids)
        self._records = _read_column(db, "_calls", "record", trace_ids)
        encodings = {
            encoded
            for rows in (*self._values.values(), *self._records.values())
            for encoded in rows
        }
        self._texts = TextReader(db, list(encodings))
        self._masker = SecretMasker() if mask else None
        self._get_json = cache(self._expand_value)
        self._safe_parts: set[Hashable] = set()

    def copy_trace(self, row: TraceRow) -> list[ExportLine] | None:
        """Return the lines of a trace, or None if its calls must be sanitized and encoded anew."""
        if row.summaries:  # their stored records lack the label
            return None
        values, lines, start = self._values.get(row.trace, []), [], 0
        entry = dump_compact_json([row.settings, None, row.trace])
        for encoded in self._records[row.trace]:
            record = self._texts.decode_value(encoded)
            references = self._list_new_references(record, values, start)
            new_indexes = {index for _, index, _ in references if index >= start}
            end = start + len(new_indexes)
            # A gap is a value of a replaced call, which must not be exported.
            has_gap = max(new_indexes, default=end - 1) != end - 1
            if has_gap or not self._is_safe_record(record):
                return None
            keys = {(field, values[index], is_item) for field, index, is_item in references}
            if not all(map(self._is_safe_value, keys - self._safe_parts)):
                return None
            record_json = dump_compact_json(record) if TEXT_MARKER in encoded else encoded
            prefix = f'[{start},{{"entry":{entry},"call":{record_json}}},['
            lines.append(
                ExportLine(record["id"], prefix, [*map(self._get_json, values[start:end])])
            )
            start = end
        return lines

    def _list_new_references(
        self, record: Json, values: list[str], start: int
    ) -> list[tuple[str, int, bool]]:
        """Return the field and index of pooled values, and whether each is an item of a list.

        List items below the index `start` are skipped, because an earlier record had them.
        """
        references = []
        for body_key in _BODY_KEYS:
            for field, encoded in record.get(body_key, {}).items():
                if isinstance(encoded, dict) and VALUE_INDEX_KEY in encoded:
                    references.append((field, encoded[VALUE_INDEX_KEY], False))
                elif isinstance(encoded, (list, dict)):
                    indexes = self._iter_new_item_indexes(encoded, values, start)
                    references += [(field, index, True) for index in indexes]
        return references

    def _iter_new_item_indexes(self, encoded: Any, values: list[str], start: int) -> Iterator[int]:
        ranges = encoded["ranges"] if isinstance(encoded, dict) else encoded
        for range_start, range_end in iter_ranges(ranges):
            yield from range(max(range_start, start), range_end)
        if isinstance(encoded, dict) and (prefix_index := encoded["prefix"][0]) >= start:
            yield prefix_index
            prefix = self._texts.decode_value(values[prefix_index])
            yield from self._iter_new_item_indexes(prefix, values, start)

    def _expand_value(self, encoded: str) -> str:
        """Return the JSON of the stored value `encoded`, with its long texts filled in."""
        if TEXT_MARKER not in encoded:
            return encoded
        return dump_compact_json(self._texts.decode_value(encoded))

    def _is_safe_value(self, key: tuple[str, str, bool]) -> bool:
        field, encoded, is_item = key
        value = self._texts.decode_value(encoded)
        return self._is_safe_part(key, {field: [value] if is_item else value})

    def _is_safe_record(self, record: Json) -> bool:
        """Return whether the fields of `record` that are not pooled can be exported unchanged."""
        bodies = [record.get("response") or {}, {"": [record["endpoint"], record["labels"]]}]
        for body_key in _BODY_KEYS:
            if body := record.get(body_key):
                bodies.append(
                    {
                        field: value
                        for field, value in body.items()
                        if not isinstance(value, list | dict)
                    }
                )
        return all(
            (key := repr(body)) in self._safe_parts or self._is_safe_part(key, body)
            for body in bodies
        )

    def _is_safe_part(self, key: Hashable, part: Json) -> bool:
        """Return whether `part` of a body has no secret; if so, add `key` to the safe parts."""
        if self._masker:
            self._masker.scan_value(part)
            if self._masker.secrets:
                self._masker = SecretMasker()  # the old one would skip the texts that it has seen
                return False
        if mask_credentials(part) != part:
            return False
        self._safe_parts.add(key)
        return True


def _read_column(
    db: Database, table: str, column: str, trace_ids: Sequence[str]
) -> dict[str, list[str]]:
    """Return the JSON texts in `column` of each trace, in order."""
    # One text for each trace is faster to fetch than a list. Stored JSON has no line breaks.
    query = f"""select trace, string_agg({column}, chr(10) order by n) from {table}
        where trace in ? group by trace"""
    return {
        trace_id: text.split("\n") for trace_id, text in db.execute_for_values(query, trace_ids)
    }
