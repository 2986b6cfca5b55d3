"""Parses token usage under the field names of any provider, framework or tracer."""

from typing import Any

from context_lab.core import Usage
from context_lab.importers.normalize.dotted_keys import flatten_keys
from context_lab.importers.normalize.values import as_dict, parse_count

# The logged names of each usage field: lowercase, without dots or underscores, in order of
# precedence.
_ALIAS_TABLE = {
    "input": "prompttokens inputtokens input prompt prompttokencount inputtokenstotal inputusage",
    "output": "completiontokens outputtokens output completion candidatestokencount "
    "outputtokenstotal outputusage",
    "total": "totaltokens total totaltokencount totalusage",
    "cached": "prompttokensdetailscachedtokens inputtokensdetailscachedtokens cachereadinputtokens "
    "inputtokendetailscacheread promptdetailscacheread inputcacheread inputcachedtokens "
    "inputtokenscacheread inputtokenscached cachedinputtokens cachedtokens cachereadtokens "
    "cacheread promptcachedtokens detailscachereadtokens cachedcontenttokencount "
    "promptcachehittokens inputtokendetailscachereadtokens",
    "cache_write": "cachecreationinputtokens prompttokensdetailscachewritetokens "
    "inputtokendetailscachecreation promptdetailscachewrite inputcachecreation "
    "inputtokenscachewrite cachewriteinputtokens cachewritetokens cachewrite "
    "promptcachecreationtokens detailscachewritetokens extracachecreationinputtokens "
    "inputtokendetailscachewritetokens",
    "reasoning": "completiontokensdetailsreasoningtokens outputtokensdetailsreasoningtokens "
    "outputtokendetailsreasoning completiondetailsreasoning outputreasoning outputreasoningtokens "
    "reasoningoutputtokens reasoningtokens detailsreasoningtokens extrareasoningtokens "
    "thoughtstokencount",
}
_FIELD_ALIASES = {field: names.split() for field, names in _ALIAS_TABLE.items()}
_ANTHROPIC_CACHE_NAMES = ("cachereadinputtokens", "cachecreationinputtokens")


def parse_logged_usage(logged: Any, *, input_includes_cache: bool = False) -> Usage | None:
    """Return the usage in `logged`, with cache tokens included in the input count.

    Producers differ on whether their input count includes cache tokens. The total decides. Without
    a total, Anthropic's field names imply that it does not, unless the format's specification sets
    `input_includes_cache`.
    """
    flat = flatten_keys(as_dict(logged))
    counts = {
        key.replace("_", "").replace(".", "").lower(): parse_count(value)
        for key, value in flat.items()
    }
    input_tokens, output, total, cached, cache_write, reasoning = (
        next((counts[name] for name in names if counts.get(name) is not None), None)
        for names in _FIELD_ALIASES.values()
    )
    cache_tokens = (cached or 0) + (cache_write or 0)
    if not (input_tokens or output or cache_tokens):
        return None
    input_tokens = input_tokens or 0
    remainder = total - input_tokens - (output or 0) if total else None
    if remainder is None:
        has_anthropic_names = not counts.keys().isdisjoint(_ANTHROPIC_CACHE_NAMES)
        excludes_cache = has_anthropic_names and "prompttokens" not in counts
        excludes_cache = excludes_cache and not input_includes_cache
    else:
        excludes_cache = remainder >= cache_tokens > 0
    if excludes_cache or cache_tokens > input_tokens:
        input_tokens += cache_tokens
        remainder = remainder and remainder - cache_tokens
    # The total shows that the output count excludes the reasoning tokens.
    if reasoning and remainder == reasoning:
        output = (output or 0) + reasoning
    return Usage(input_tokens or None, cached, cache_write, output, reasoning)
