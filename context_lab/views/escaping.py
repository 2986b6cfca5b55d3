"""Escape recorded text for display, and encode payloads for transport."""

import base64
import json
import re
import zlib
from typing import Any

# Control characters, lone surrogates, and bidirectional overrides.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069]")


def escape_unprintable(text: str) -> str:
    """Return `text` with control characters, surrogates and bidirectional marks escaped."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def truncate_to_line(text: str, max_length: int) -> str:
    """Return `text` escaped, on one line of at most `max_length` characters."""
    # Read 8 times `max_length`, because collapsing white space shortens the text.
    line = " ".join(escape_unprintable(text[: max_length * 8]).split())
    return line if len(line) <= max_length else line[: max_length - 1] + "…"


def encode_payload(value: Any) -> str:
    """Return `value` as compressed JSON in Base64.

    A notebook file would otherwise put each number of an array on its own line.
    """
    serialized = json.dumps(value, separators=(",", ":"), allow_nan=False)
    return base64.b64encode(zlib.compress(serialized.encode())).decode()


def decode_payload(encoded: str) -> Any:
    return json.loads(zlib.decompress(base64.b64decode(encoded)))
