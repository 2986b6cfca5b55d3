"""Count the tokens of images, audio and files by each model's documented rule."""

import binascii
import re
import struct
from math import ceil
from typing import Any

from context_lab.providers.parts import MessagePart
from context_lab.providers.tokens.images import CLAUDE_IMAGE_COUNTERS, get_image_counter
from context_lab.providers.tokens.tokenizer import TextCounter

ImageSize = tuple[int, int]  # width and height in pixels

DEFAULT_IMAGE_SIZE = (1024, 1024)  # for an image referenced by URL or id
AUDIO_TOKENS_PER_SECOND = 10
COMPRESSED_AUDIO_RATE = 16_000  # bytes per second, at 128 kbit/s
CLAUDE_TOKENS_PER_PAGE, OPENAI_TOKENS_PER_PAGE = 1600, 220  # the page's image, without its text
_PDF_PAGE_PATTERN = re.compile(rb"/Type\s*/Page\b")
_BYTES_PER_PAGE = 50_000  # for a PDF whose page list is compressed


def count_media_tokens(
    part: MessagePart, model: str | None, family: str, count_text: TextCounter
) -> int:
    """Return the tokens of an image, audio or file `part`."""
    fields = _flatten_fields(part.data)
    content = _decode_content(fields)
    if part.kind == "audio":
        return ceil(_estimate_audio_seconds(content) * AUDIO_TOKENS_PER_SECOND)
    size = parse_image_size(content)
    if part.kind == "image" or size:
        return get_image_counter(model, family)(*(size or DEFAULT_IMAGE_SIZE), fields.get("detail"))
    if content and not content.startswith(b"%PDF") and b"\0" not in content:
        return count_text(content.decode("utf-8", "replace"))
    page_count = len(_PDF_PAGE_PATTERN.findall(content)) or max(1, len(content) // _BYTES_PER_PAGE)
    return page_count * (
        CLAUDE_TOKENS_PER_PAGE if family in CLAUDE_IMAGE_COUNTERS else OPENAI_TOKENS_PER_PAGE
    )


def _flatten_fields(item: dict[str, Any]) -> dict[str, Any]:
    """Merge the nested objects of `item`: the APIs have the same fields at either level."""
    nested = [value for value in item.values() if isinstance(value, dict)]
    return {key: value for fields in (item, *nested) for key, value in fields.items()}


def _decode_content(fields: dict[str, Any]) -> bytes:
    """Return the bytes embedded in the request, or no bytes if the provider fetches them."""
    for key in ("data", "file_data", "url", "image_url"):
        value = fields.get(key)
        if isinstance(value, str) and (key.endswith("data") or value.startswith("data:")):
            try:
                # Skip the prefix of a data URL, and add padding in case it is missing.
                return binascii.a2b_base64(value[value.find(",", 0, 256) + 1 :] + "==")
            except ValueError:
                break
    return b""


def parse_image_size(image: bytes) -> ImageSize | None:
    """Return the width and height of a PNG, GIF, JPEG or WebP `image`, or None."""
    try:
        width, height = _parse_image_header(image)
    except struct.error, IndexError:
        return None
    return (width, height) if width and height else None


def _parse_image_header(image: bytes) -> tuple[int, ...]:
    """Read the width and height at the format's header offsets; (0, 0) for an unknown format."""
    if image.startswith(b"\x89PNG"):
        return struct.unpack_from(">II", image, 16)
    if image.startswith(b"GIF8"):
        return struct.unpack_from("<HH", image, 6)
    if image.startswith(b"\xff\xd8"):
        return _parse_jpeg_size(image)
    match image[8:16]:
        case b"WEBPVP8 ":
            return tuple(side & 0x3FFF for side in struct.unpack_from("<HH", image, 26))
        case b"WEBPVP8L":
            (bits,) = struct.unpack_from("<I", image, 21)
            return (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1
        case b"WEBPVP8X":
            return tuple(
                int.from_bytes(image[offset : offset + 3], "little") + 1 for offset in (24, 27)
            )
    return 0, 0


def _parse_jpeg_size(image: bytes) -> tuple[int, ...]:
    offset = 2
    while image[offset] == 0xFF:
        marker = image[offset + 1]
        # A start-of-frame segment, which stores the height and then the width.
        if 0xC0 <= marker <= 0xCF and marker not in (0xC4, 0xC8, 0xCC):
            return struct.unpack_from(">HH", image, offset + 5)[::-1]
        offset += 1 if marker == 0xFF else 2 + struct.unpack_from(">H", image, offset + 2)[0]
    return 0, 0


def _estimate_audio_seconds(audio: bytes) -> float:
    # Bytes 28 to 31 of a WAV header are its bytes per second.
    byte_rate = int.from_bytes(audio[28:32], "little") if audio.startswith(b"RIFF") else 0
    return len(audio) / (byte_rate or COMPRESSED_AUDIO_RATE)
