"""Token counting rules for each model family."""

from functools import lru_cache

from context_lab.providers.api import Api
from context_lab.providers.tokens.anthropic import ClaudeTokenCounter
from context_lab.providers.tokens.counter import TokenCounter
from context_lab.providers.tokens.families import (
    FRAMING_BY_KEY,
    Framing,
    get_framing_key,
    get_model_family,
)
from context_lab.providers.tokens.openai import OpenAiTokenCounter
from context_lab.providers.tokens.smollm import TURN_TOKENS, SmolLmTokenCounter

__all__ = ["TokenCounter", "create_token_counter"]


@lru_cache(maxsize=256)
def create_token_counter(
    api: Api, model: str | None, framing: Framing | None = None
) -> TokenCounter:
    """Return the token counter of `model` under `api`. `framing` overrides the fitted values."""
    family = get_model_family(api, model)
    if family == "smollm2":
        return SmolLmTokenCounter(api, model, family, Framing(primer=TURN_TOKENS))
    counter_class = ClaudeTokenCounter if family.startswith("claude") else OpenAiTokenCounter
    return counter_class(api, model, family, framing or FRAMING_BY_KEY[get_framing_key(api, model)])
