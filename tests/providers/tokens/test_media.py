import base64
import struct

import pytest

from context_lab.providers import measure
from context_lab.providers.tokens.media import parse_image_size
from tests.chats import make_user_message


def make_png(width, height, padding=0):
    return b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", width, height) + bytes(padding)


def count_part_tokens(model, part):
    text = {"type": "text", "text": "What is this?"}
    windows = [
        measure({"model": model, "messages": [make_user_message(content)]})
        for content in ([text, part], [text])
    ]
    return windows[0].tokens - windows[1].tokens


def encode_base64(content):
    return base64.b64encode(content).decode()


@pytest.mark.parametrize(
    ("model", "size", "detail", "tokens"),
    [
        ("gpt-4o", (640, 480), "auto", 425),
        ("gpt-4o", (2048, 4096), "high", 1105),
        ("gpt-4o", (4096, 8192), "low", 85),
        ("gpt-4o-mini", (640, 480), "auto", 14167),
        ("gpt-5", (640, 480), "auto", 350),
        ("gpt-5-mini", (640, 480), "auto", 360),
        ("gpt-5-nano", (1800, 2400), "auto", 2178),
        ("o3", (1024, 1024), "auto", 675),
        ("o1", (1024, 1024), "low", 75),
        ("gpt-5.2", (2048, 2048), "low", 4916),
        ("gpt-5.4-mini", (4096, 4096), "auto", 3000),
        ("gpt-5.4", (4096, 512), "high", 615),
        ("gpt-5.5", (6000, 6000), "auto", 12000),
        ("gpt-5.5", (1024, 1024), "low", 308),
        ("gpt-5.6-sol", (4096, 4096), None, 19661),
        ("gpt-6-astra", (4096, 512), "high", 2458),
        ("claude-haiku-4-5", (540, 360), None, 263),
        ("claude-haiku-4-5", (1920, 1080), None, 3 + 1560),
        ("claude-haiku-4-5", (4032, 3024), None, 3 + 1564),
        ("claude-opus-4-7", (1920, 1080), None, 3 + 2691),
        ("claude-opus-4-7", (3840, 2160), None, 3 + 4784),
        ("claude-opus-4-7", (4032, 3024), None, 3 + 4740),
    ],
)
def test_image_is_counted_by_its_models_rule(model, size, detail, tokens):
    url = f"data:image/png;base64,{encode_base64(make_png(*size, padding=300_000))}"
    assert (
        count_part_tokens(model, {"type": "image_url", "image_url": {"url": url, "detail": detail}})
        == tokens
    )


@pytest.mark.parametrize("size", [(8000, 8000), (1, 2**31), (2**31, 1)])
@pytest.mark.parametrize("model", ["claude-haiku-4-5", "gpt-4o", "gpt-5-nano"])
def test_image_tokens_never_exceed_the_models_limit(model, size):
    source = {"type": "base64", "data": encode_base64(make_png(*size))}
    assert 0 < count_part_tokens(model, {"type": "image", "source": source}) <= 2304


@pytest.mark.parametrize(
    "header",
    [
        make_png(640, 480),
        b"GIF89a" + struct.pack("<HH", 640, 480),
        b"\xff\xd8\xff\xe1\0\x04ab\xff\xff\xc2\0\x11\x08" + struct.pack(">HH", 480, 640),
        b"RIFF....WEBPVP8 ....\0\0\0\x9d\x01\x2a" + struct.pack("<HH", 640, 480),
        b"RIFF....WEBPVP8L....\x2f" + struct.pack("<I", 639 | 479 << 14),
        b"RIFF....WEBPVP8X........" + b"\x7f\x02\0\xdf\x01\0",
    ],
)
def test_image_size_is_parsed_from_the_header(header):
    assert parse_image_size(header) == (640, 480)
    assert parse_image_size(header[:9]) is None


def test_files_count_by_page_or_text_and_audio_by_length():
    def make_file_part(content):
        return {"type": "file", "file": {"file_data": f"data:x/y;base64,{encode_base64(content)}"}}

    pdf = b"%PDF-1.4 /Type /Pages /Type /Page /Type/Page " + bytes(100_000)
    assert count_part_tokens("claude-haiku-4-5", make_file_part(pdf)) == 3200
    assert count_part_tokens("gpt-4o", make_file_part(b"one two three")) == 3
    wave = b"RIFF" + bytes(24) + struct.pack("<I", 8000) + bytes(23_968)
    assert (
        count_part_tokens(
            "gpt-4o", {"type": "input_audio", "input_audio": {"data": encode_base64(wave)}}
        )
        == 30
    )
