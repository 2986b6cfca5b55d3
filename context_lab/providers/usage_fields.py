"""Read and write the `usage` object of a response, in OpenAI's and Anthropic's formats.

Gateways return either format under any API, so both are available to every `Api`.
"""

import re
from typing import Any

from context_lab.core import Json, Usage

MAX_TOKEN_COUNT = 2**40  # a larger value is treated as invalid
_INTEGER_PATTERN = re.compile(r"[0-9]{1,12}")


def parse_openai_usage(fields: Json) -> Usage:
    """Parse either OpenAI format, including the field names that compatible servers add."""
    input_details = fields.get("prompt_tokens_details") or fields.get("input_tokens_details")
    output_details = fields.get("completion_tokens_details") or fields.get("output_tokens_details")
    cached = _get_count(input_details, "cached_tokens")
    if cached is None:
        cached = _get_count(
            fields, "prompt_cache_hit_tokens", "cache_read_input_tokens", "cached_tokens"
        )
    cache_write = _get_count(input_details, "cache_write_tokens", "cache_creation_tokens")
    if cache_write is None:
        cache_write = _get_count(fields, "cache_creation_input_tokens")
    output = _get_count(fields, "completion_tokens", "output_tokens")
    unlisted_reasoning = _count_unlisted_reasoning(fields)
    return Usage(
        input=_get_count(fields, "prompt_tokens", "input_tokens"),
        cached=cached,
        cache_write=cache_write,
        output=None if output is None else output + unlisted_reasoning,
        reasoning=unlisted_reasoning or _get_count(output_details, "reasoning_tokens"),
        cache_write_1h=_get_one_hour_writes(fields),
    )


def format_openai_usage(usage: Usage, input_key: str, output_key: str) -> Json:
    """Return `usage` in the OpenAI format whose totals are `input_key` and `output_key`."""
    input_details = {"cached_tokens": usage.cached, "cache_write_tokens": usage.cache_write}
    fields = {
        input_key: usage.input,
        output_key: usage.output,
        f"{input_key}_details": _omit_none(input_details) or None,
        f"{output_key}_details": _omit_none({"reasoning_tokens": usage.reasoning}) or None,
    }
    return _omit_none(fields)


def parse_anthropic_usage(fields: Json) -> Usage:
    """Parse Anthropic's format, whose `input_tokens` excludes cache reads and writes."""
    uncached = _get_count(fields, "input_tokens")
    cached = _get_count(fields, "cache_read_input_tokens")
    cache_write = _get_count(fields, "cache_creation_input_tokens")
    return Usage(
        input=None if uncached is None else uncached + (cached or 0) + (cache_write or 0),
        cached=cached,
        cache_write=cache_write,
        output=_get_count(fields, "output_tokens"),
        reasoning=_get_count(fields.get("output_tokens_details"), "thinking_tokens"),
        cache_write_1h=_get_one_hour_writes(fields),
    )


def format_anthropic_usage(usage: Usage) -> Json:
    cache_tokens = (usage.cached or 0) + (usage.cache_write or 0)
    fields = {
        "input_tokens": usage.input and usage.input - cache_tokens,
        "cache_read_input_tokens": usage.cached,
        "cache_creation_input_tokens": usage.cache_write,
        "output_tokens": usage.output,
    }
    return _omit_none(fields)


def _count_unlisted_reasoning(fields: Json) -> int:
    """Return the tokens in `total_tokens` that are neither input nor output.

    Gemini's compatible API bills reasoning as output, but reports it only in the total.
    """
    input_tokens = _get_count(fields, "prompt_tokens")
    output_tokens = _get_count(fields, "completion_tokens")
    if not input_tokens or output_tokens is None:
        return 0
    if any(key.startswith("cache_") for key in fields):
        return 0  # a gateway to Claude may add the cache tokens to the total
    return max(0, (_get_count(fields, "total_tokens") or 0) - input_tokens - output_tokens)


def _get_one_hour_writes(fields: Json) -> int | None:
    return _get_count(fields.get("cache_creation"), "ephemeral_1h_input_tokens") or None


def _get_count(fields: Any, *keys: str) -> int | None:
    """Return the first valid count under `keys`. Logs and protobuf may write it as a string."""
    if isinstance(fields, dict):
        for key in keys:
            value = fields.get(key)
            if isinstance(value, str) and _INTEGER_PATTERN.fullmatch(value):
                return int(value)
            if isinstance(value, int | float) and 0 <= value < MAX_TOKEN_COUNT:
                return int(value)
    return None


def _omit_none(fields: Json) -> Json:
    return {key: value for key, value in fields.items() if value is not None}
