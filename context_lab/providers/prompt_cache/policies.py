"""Providers' documented prompt cache policies."""

import re
from dataclasses import dataclass
from functools import lru_cache

from context_lab.providers.catalog import is_embedded_model
from context_lab.providers.tokens.families import match_model

MINUTE, HOUR = 60, 3600  # seconds


@dataclass(frozen=True, slots=True)
class CachePolicy:
    """A provider's documented prompt cache policy for one model."""

    min_tokens: int = 1024  # a shorter prefix is not cached
    ttl: int = 10 * MINUTE  # seconds since the last use
    granularity: int = 128  # cache reads are rounded down to a multiple of this many tokens
    uses_breakpoints: bool = False  # only prefixes that end at a breakpoint are cached
    has_automatic_breakpoint: bool = True  # the provider sets a breakpoint at the end
    lookback_blocks: int | None = None  # how far before a breakpoint a hit can end


# `CachePolicy.min_tokens` by model name pattern. The first match applies.
CLAUDE_MIN_TOKENS = (
    (r"haiku-4|opus-4[-.][56](?!\d)", 4096),
    (r"3(?:[-.]5)?-haiku|opus-4[-.]7|mythos-preview", 2048),
    (r"(?:opus|fable|mythos|haiku)-5|sonnet-5[-.][5-9](?!\d)", 512),
)
POLICY_BY_MODEL = (
    (r"gpt-(?:5\.[6-9]|[6-9])", CachePolicy(ttl=30 * MINUTE, granularity=1, uses_breakpoints=True)),
    (r"gpt-(?:5|4\.1)(?!.*(?:mini|nano))", CachePolicy(ttl=24 * HOUR)),
    (r"gpt-(?:3|4(?:-|$))", CachePolicy(min_tokens=10**9)),  # these models have no prompt cache
    (r"deepseek", CachePolicy(min_tokens=64, ttl=HOUR, granularity=64)),
)


@lru_cache(maxsize=256)
def get_cache_policy(model: str | None) -> CachePolicy:
    if is_embedded_model(model):  # llama.cpp reuses any prefix for as long as it runs
        return CachePolicy(min_tokens=1, ttl=24 * HOUR, granularity=1)
    if re.search("claude", model or "", re.IGNORECASE):
        return CachePolicy(
            min_tokens=match_model(CLAUDE_MIN_TOKENS, model, 1024),
            ttl=5 * MINUTE,
            granularity=1,
            uses_breakpoints=True,
            has_automatic_breakpoint=False,
            lookback_blocks=20,
        )
    return match_model(POLICY_BY_MODEL, model, CachePolicy())
