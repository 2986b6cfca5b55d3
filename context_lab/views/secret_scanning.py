"""Collect the secrets of every trace that a result or its page derives from."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields, is_dataclass
from typing import Any
from weakref import WeakKeyDictionary

from context_lab.core import Block, Call, Message, Trace, Window
from context_lab.core.linked_sequence import LinkedSequence
from context_lab.core.redaction.masking import SecretMasker
from context_lab.lab import Lab
from context_lab.views.page import Chart, Page

# 13 or more alphanumeric characters with a digit, which is longer than any group of a UUID.
_KEY_LIKE_TOKEN = re.compile(r"(?<![A-Za-z0-9])(?=[A-Za-z]*\d)[A-Za-z0-9]{13}")
# The start of a key in a name that was truncated, such as a title made from a message.
_TRUNCATED_TOKEN = re.compile(r"\s\S*(?=[A-Za-z]*\d)[A-Za-z0-9]{6}")
_page_maskers: WeakKeyDictionary[Page, SecretMasker] = WeakKeyDictionary()


def get_page_masker(page: Page) -> SecretMasker:
    """Return the cached masker for the traces and texts of `page`."""
    if page not in _page_maskers:
        _page_maskers[page] = create_masker(page.result, page.parts)
    return _page_maskers[page]


def create_masker(result: Any, page_parts: Any = ()) -> SecretMasker:
    """Return a masker for the secrets in `result` and in the stored traces that it refers to.

    A result that names no trace, such as `Stats`, is checked against every trace of the open labs,
    but only if it contains a key-like token.
    """
    scanner = _ResultScanner()
    scanner.scan_result(result)
    trace_ids = scanner.referenced_ids - scanner.scanned_ids
    has_unknown_origin = scanner.has_key_like_text and not (trace_ids or scanner.scanned_ids)
    scanner.scan_result(page_parts)
    if trace_ids or has_unknown_origin:
        from context_lab.storage.secret_scanning import scan_stored_traces

        for lab_path in {lab.path for lab in Lab.list_open()}:
            scan_stored_traces(scanner.masker, lab_path, trace_ids or None)
    return scanner.masker


class _ResultScanner:
    """Finds the secrets in a result, and the ids of the traces that it refers to."""

    def __init__(self) -> None:
        self.masker = SecretMasker()
        self.scanned_ids: set[str] = set()
        self.referenced_ids: set[str] = set()
        self.has_key_like_text = False
        self._visited: dict[int, Any] = {}  # retaining the object keeps its id unique

    def scan_result(self, value: Any) -> None:
        # A chart can be computed lazily, and holds only names that its result has too.
        if isinstance(value, int | float | Chart | Message | None) or id(value) in self._visited:
            return
        self._visited[id(value)] = value
        match value:
            case str(text) | Block(text=text):
                self.masker.scan_value(text)
                self.has_key_like_text |= bool(_KEY_LIKE_TOKEN.search(text))
            case Call():
                self.masker.scan_calls([value])
            case Window():
                self._scan_windows([value])
                self.referenced_ids.add(value.trace or "")
            case Trace():
                self.masker.scan_value(value.name)
                self._scan_windows([*value, *value.side_calls])
                self.scanned_ids.add(value.id)
            case LinkedSequence():
                self._scan_new_nodes(value)
            case Mapping():
                self._scan_items(value.values())
            case Sequence() if not is_dataclass(value):
                self._scan_items(value)
            case _:
                self._scan_attributes(value)
        self.referenced_ids.discard("")

    def _scan_new_nodes(self, node: LinkedSequence[Any]) -> None:
        """Scan the items of `node` back to the first prefix that was already visited."""
        while node:
            self.scan_result(node[-1])
            node = node.parent
            if id(node) in self._visited:
                return
            self._visited[id(node)] = node

    def _scan_attributes(self, result: Any) -> None:
        match getattr(result, "trace", None):
            case str(trace_id):
                self.referenced_ids.add(trace_id)
            case Trace() as trace:
                self.scan_result(trace)
        for field in fields(result) if is_dataclass(result) else ():
            if field.name != "id":
                self.scan_result(getattr(result, field.name))

    def _scan_items(self, items: Iterable[Any]) -> None:
        """Scan `items`, except traces whose name is not key-like: a list displays only the name."""
        for item in items:
            if not isinstance(item, Trace) or is_key_like_name(item.name or ""):
                self.scan_result(item)

    def _scan_windows(self, windows: Iterable[Window]) -> None:
        self.masker.scan_calls(
            call for window in windows for call in (*window.attempts, window.call)
        )


def is_key_like_name(name: str) -> bool:
    """Return whether `name` may contain a secret, so that stored traces must be scanned."""
    return bool(_KEY_LIKE_TOKEN.search(name) or _TRUNCATED_TOKEN.search(name))
