"""The masking step that all text passes through when it leaves the lab."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any
from urllib.parse import quote, unquote

from context_lab.core.block import Json
from context_lab.core.call import Call
from context_lab.core.json_codec import try_parse_json, try_parse_json_container
from context_lab.core.linked_sequence import LinkedSequence
from context_lab.core.redaction.documents import parse_base64_document
from context_lab.core.redaction.secret_rules import LABEL_KEYWORDS, find_secrets
from context_lab.core.redaction.text_mapper import OPAQUE_FIELDS, TextMapper
from context_lab.core.strings import count_common_prefix

MASK = "[masked]"
MIN_SUBSTRING_LENGTH = 8  # a shorter secret is masked only as a whole word
MIN_FRAGMENT_LENGTH = 6
MIN_SECRET_LENGTH = 4
_LABEL_KEYWORD = re.compile("|".join(LABEL_KEYWORDS))
_FRAGMENT_CANDIDATE = re.compile(rf"(?:\\[nrt])?([A-Za-z0-9]{{{MIN_FRAGMENT_LENGTH},}})")
_PLAIN_WORDS = re.compile(r"(?:[A-Z]?[a-z]++|[A-Z]++|[ _-])+")
_TRUNCATION = re.compile(r"…|\.\.\.|\Z")
type TextRange = tuple[int, int]


class SecretMasker:
    """Collects the secrets in what it scans, and masks them and their fragments in any text.

    Scan a whole trace first: the label that identifies a secret may occur only once.
    Maskers that share a `secret_cache` run the rules once for a text that their traces share.
    """

    def __init__(self, secret_cache: dict[str, set[str]] | None = None) -> None:
        self._secret_cache = {} if secret_cache is None else secret_cache
        self.secrets: set[str] = set()
        self._scanned_texts: set[str] = set()
        self._scanned_items: dict[int, Any] = {}  # retaining the item keeps its id unique
        self._masked_texts: dict[str, str] = {}
        self._fragment_index: dict[str, set[str]] = {}  # secrets by their shortest fragments
        self._mapper = TextMapper(self._replace_secrets)

    def scan_calls(self, calls: Iterable[Call]) -> None:
        """Collect the secrets in the bodies and labels of `calls`."""
        for call in calls:
            labels = call.labels
            for body in (call.body, call.response, labels.before_body):
                self._scan_body(body or {})
            names = [labels.trace, labels.thread, labels.agent, labels.user, labels.source]
            notes = [change.note for change in labels.changes]
            self.scan_value(
                [*names, *notes, labels.cell, call.endpoint, {**labels.settings}, {**labels.extra}]
            )

    def scan_value(self, value: Any) -> None:
        """Collect the secrets in a JSON value, including JSON in strings and base64 text."""
        pending: list[tuple[Any, str, Json]] = [(value, "", {})]
        while pending:
            item, name, parent = pending.pop()
            if isinstance(item, dict):
                for key, child in item.items():
                    self._scan_text(str(key))
                    pending.append((child, str(key), item))
            elif isinstance(item, list | tuple | LinkedSequence):
                pending += ((child, name, parent) for child in item)
            elif isinstance(item, str | int) and name not in OPAQUE_FIELDS:
                text = str(item)
                self._scan_field(text, name, parent)
                if document := parse_base64_document(text, name, parent):
                    text = document.text or ""
                if self._scan_text(text) and _needs_json_parsing(text):
                    pending.append((try_parse_json_container(text, strict=False), "", {}))

    def add_secrets(self, secrets: set[str]) -> None:
        """Mask `secrets` from now on."""
        for secret in secrets - self.secrets:
            self.secrets.add(secret)
            self._masked_texts.clear()
            for offset in range(len(secret) - MIN_FRAGMENT_LENGTH + 1):
                fragment = secret[offset : offset + MIN_FRAGMENT_LENGTH]
                self._fragment_index.setdefault(fragment, set()).add(secret)

    def mask_text(self, text: str) -> str:
        """Return `text` without its own secrets and those collected earlier."""
        if text not in self._scanned_texts:
            self.scan_value(text)
        return str(self._mapper.map_value(text)) if self.secrets else text

    def mask_value(self, value: Any) -> Any:
        """Return a JSON value without its own secrets and those collected earlier."""
        self.scan_value(value)
        return self._mapper.map_user_data(value) if self.secrets else value

    def _scan_body(self, body: Json) -> None:
        """Scan `body`, except the messages that an earlier request has as the same objects."""
        unscanned = dict(body)
        for name, value in body.items():
            if isinstance(value, list | LinkedSequence):
                items = value if isinstance(value, list) else self._take_unscanned_suffix(value)
                unscanned[name] = [item for item in items if id(item) not in self._scanned_items]
                self._scanned_items.update((id(item), item) for item in unscanned[name])
        self.scan_value(unscanned)

    def _take_unscanned_suffix(self, sequence: LinkedSequence[Any]) -> Sequence[Any]:
        """Return the items after the last scanned node, and mark their nodes as scanned."""
        node = sequence
        while node and id(node) not in self._scanned_items:
            self._scanned_items[id(node)] = node
            node = node.parent
        return sequence[len(node) :]

    def _scan_field(self, text: str, name: str, parent: Json) -> None:
        """A field's name, or the name in a name and value pair, is the label of its value."""
        label = str(parent.get("name") or parent.get("key")) if name == "value" else name
        if _LABEL_KEYWORD.search(label.lower()):
            self._scan_text(json.dumps({label: text}, ensure_ascii=False))

    def _scan_text(self, text: str) -> bool:
        """Return whether `text` is new."""
        if text in self._scanned_texts:
            return False
        self._scanned_texts.add(text)
        if text not in self._secret_cache:
            self._secret_cache[text] = find_secrets(text)
        for secret in self._secret_cache[text]:
            self.add_secrets(_get_spellings(secret))
        return True

    def _replace_secrets(self, text: str) -> str:
        if text not in self._masked_texts:
            spans = [*self._find_occurrences(text), *self._find_fragments(text)]
            self._masked_texts[text] = _replace_spans(text, spans)
        return self._masked_texts[text]

    def _find_occurrences(self, text: str) -> Iterator[TextRange]:
        may_be_fragment = len(text) >= MIN_SECRET_LENGTH and not _is_plain_words(text)
        for secret in self.secrets:
            if secret in text:
                pattern = re.escape(secret)
                if len(secret) < MIN_SUBSTRING_LENGTH:
                    pattern = rf"(?:(?<![A-Za-z0-9_])|(?<=\\[nrt])){pattern}(?![A-Za-z0-9_])"
                yield from (match.span() for match in re.finditer(pattern, text))
            elif may_be_fragment and text in secret and not text.isdigit():
                yield 0, len(text)

    def _find_fragments(self, text: str) -> Iterator[TextRange]:
        """Find the parts of secrets that remain in a clipped text, a title or a needed value."""
        for candidate in _FRAGMENT_CANDIDATE.finditer(text):
            run, (start, end) = candidate[1], candidate.span(1)
            for secret in self._fragment_index.get(run[:MIN_FRAGMENT_LENGTH], ()):
                offset = secret.find(run)
                is_truncated_prefix = offset == 0 and _TRUNCATION.match(text, end)
                if offset >= 0 and (is_truncated_prefix or not _is_plain_words(run)):
                    before = text[max(0, start - offset) : start][::-1], secret[:offset][::-1]
                    after = text[start : start + len(secret)], secret[offset:]
                    yield start - count_common_prefix(*before), start + count_common_prefix(*after)


def _get_spellings(secret: str) -> set[str]:
    """Return `secret` with and without JSON escape sequences and percent-encoding."""
    unescaped = str(try_parse_json(f'["{secret}"]', [secret], strict=False)[0])
    spellings = {unescaped, unquote(secret), json.dumps(unescaped)[1:-1]}
    spellings.add(quote(unescaped, safe="", errors="replace"))
    return {secret} | {spelling for spelling in spellings if len(spelling) >= MIN_SECRET_LENGTH}


def _is_plain_words(text: str) -> bool:
    """Return whether `text` is only words, which may match part of a secret by chance."""
    return bool(_PLAIN_WORDS.fullmatch(text)) and (
        text.islower() or text.isupper() or text.istitle()
    )


def _needs_json_parsing(text: str) -> bool:
    """Only an escape sequence or a labelled array can hide a secret from a scan of raw JSON."""
    return text.lstrip().startswith(("{", "[")) and (
        "\\" in text or bool(_LABEL_KEYWORD.search(text.lower()))
    )


def _replace_spans(text: str, spans: list[TextRange]) -> str:
    parts: list[str] = []
    position = 0
    for start, end in sorted(spans):
        if start >= position:
            parts += (text[position:start], MASK)
        position = max(position, end)
    return "".join(parts) + text[position:]
