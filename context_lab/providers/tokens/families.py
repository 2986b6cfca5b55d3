"""Model families, and the framing tokens that each adds to the parts of a request."""

import json
import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from context_lab.providers.api import Api
from context_lab.providers.tokens.tokenizer import get_encoding_name

# Written by `python -m benchmarks.framing`.
FRAMING_TABLE_PATH = Path(__file__).with_name("framing.json")


@dataclass(frozen=True, slots=True)
class Framing:
    """The tokens that a provider adds around the content. The fields are `framing.json`'s keys."""

    primer: int = 0  # per request: the tokens that start the reply
    message: int = 0  # per message that contains more than tool calls or results
    assistant: int = 0  # additional, for an assistant message
    name: int = 0  # additional, for a message with a `name`
    call: int = 0  # per tool call
    argument: int = 0  # per argument of a tool call
    result: int = 0  # per tool result
    parallel: int = 0  # per message with several tool calls
    tools: int = 0  # per request with tools
    tool: int = 0  # per tool definition
    apart: int = 0  # for tools or a schema without a system message
    format: int = 0  # per output schema
    format_alone: int = 0  # additional, for an output schema without tools
    choice: int = 0  # for a tool choice that names a tool
    thinking: int = 0  # when thinking is enabled


FRAMING_BY_KEY = {
    key: Framing(**row) for key, row in json.loads(FRAMING_TABLE_PATH.read_bytes()).items()
}

FAMILY_BY_MODEL = (
    (r"gpt-(?:3\.?5|4)|chatgpt-4", "gpt-4"),
    (r"(?:^|[/:])o\d|computer-use|codex-mini", "o-series"),
    (r"gpt-(?:[5-9]|chat)|codex", "gpt-5"),
)
UNKNOWN_FAMILY = "other"  # no bundled tokenizer: estimated with the gpt-4 framing


def match_model[T](table: tuple[tuple[str, T], ...], model: str | None, default: T) -> T:
    """Return the value of the first row of `table` whose pattern matches `model`."""
    name = (model or "").lower()
    return next((value for pattern, value in table if re.search(pattern, name)), default)


@lru_cache(maxsize=256)
def get_model_family(api: Api, model: str | None) -> str:
    encoding = get_encoding_name(model)
    if encoding.startswith(("claude", "smollm2")):
        return encoding
    if not model and api.default_model_family:
        return api.default_model_family
    return match_model(FAMILY_BY_MODEL, model, UNKNOWN_FAMILY)


def get_framing_key(api: Api, model: str | None) -> str:
    """Return the key of the framing table. Claude's framing is the same under every API."""
    family = get_model_family(api, model)
    if family.startswith("claude"):
        return family
    return f"{'gpt-4' if family == UNKNOWN_FAMILY else family} {api.framing_name}"
