"""Recognise the base64 fields of a request, and decode those that hold a text document."""

import re
from base64 import b64decode, b64encode
from dataclasses import dataclass

from context_lab.core.block import Json

_DATA_URL_PREFIX = re.compile(r"data:[^,\s]{0,200};base64,")
_BASE64 = re.compile(r"[A-Za-z0-9+/\r\n]++={0,2}\s*")
_BINARY_SIGNATURE = re.compile(rb"\A%PDF|[\x00-\x08\x0e-\x1a\x1c-\x1f]")
_BYTE_ORDER_MARKS = {b"\xff\xfe": "utf-16-le", b"\xfe\xff": "utf-16-be"}
_MIN_UNDECLARED_LENGTH = 200  # shorter text can be valid base64 by chance
_SAMPLE_LENGTH = 400


@dataclass(frozen=True)
class Base64Document:
    """`prefix` is the start of a data URL, or empty. `text` is None for binary content."""

    prefix: str
    text: str | None = None
    encoding: str = "utf-8"

    def encode_text(self, text: str) -> str:
        """Return the field value that holds `text` in this document's encoding."""
        return self.prefix + b64encode(text.encode(self.encoding, "surrogateescape")).decode()


def parse_base64_document(value: str, name: str, parent: Json) -> Base64Document | None:
    """Return the document in field `name` of `parent`, or None if `value` is not base64."""
    if url_prefix := _DATA_URL_PREFIX.match(value):
        prefix = url_prefix[0]
    elif _is_base64_field(value, name, parent.get("type")):
        prefix = ""
    else:
        return None
    if not _BASE64.fullmatch(value, len(prefix)):
        return None
    payload = "".join(value[len(prefix) :].split()).rstrip("=") + "=="
    try:
        sample = b64decode(payload[:_SAMPLE_LENGTH] + "==")
        encoding = _BYTE_ORDER_MARKS.get(sample[:2], "utf-8")
        if encoding == "utf-8" and _BINARY_SIGNATURE.search(sample):
            return Base64Document(prefix)
        text = b64decode(payload).decode(encoding, "surrogateescape")
    except ValueError:
        return Base64Document(prefix)
    return Base64Document(prefix, text, encoding)


def _is_base64_field(value: str, name: str, parent_type: object) -> bool:
    if name == "data" and parent_type != "text":
        return parent_type == "base64" or len(value) > _MIN_UNDECLARED_LENGTH
    return name == "file_data" or (name == "result" and parent_type == "image_generation_call")
