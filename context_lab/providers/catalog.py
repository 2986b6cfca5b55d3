"""Look up a model's provider, context window and prices in genai-prices, offline."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from time import time as now
from typing import Any

from context_lab.core import Usage
from context_lab.core.pricing import Pricing, Rates
from context_lab.providers import catalog_cache
from context_lab.providers.catalog_cache import HALF_HOUR, BillingTerms
from context_lab.providers.tokens.tokenizer import get_encoding_name

# The `prices` setting: US dollars per million tokens, by model and rate name.
PriceOverrides = Mapping[str, Mapping[str, float]]

LOCAL_CONTEXT_WINDOW = 8192
_LOCAL_MODEL_PATTERN = re.compile(r"^local$|^hf:|[.-]gguf$|^huggingfacetb/smollm", re.IGNORECASE)
_LOOPBACK_URL_PATTERN = re.compile(
    r"https?://(?:localhost|127\.0\.0\.1|\[::1\]|0\.0\.0\.0)(?:[:/]|$)"
)
_PROPRIETARY_MODEL_PATTERN = re.compile(
    r"gpt-(?!oss)|(?:^|/)o\d|codex|computer-use|claude|gemini|grok", re.IGNORECASE
)
_MAX_TIME_SLOT = 10**7  # half hours since 1970; timestamps in logs are unbounded


ZERO_RATES = Rates(0.0, 0.0, 0.0, 0.0, 0.0)


def is_embedded_model(model: str | None) -> bool:
    """Return whether `model` names a model that Context Lab runs locally."""
    return bool(
        model and (get_encoding_name(model) == "smollm2" or _LOCAL_MODEL_PATTERN.search(model))
    )


@lru_cache(maxsize=256)
def get_context_window(model: str | None) -> int | None:
    """Return the maximum input plus output tokens of `model`, or None if unknown."""
    if not model:
        return None
    if model == "local" or get_encoding_name(model) == "smollm2":
        return LOCAL_CONTEXT_WINDOW
    if model.endswith("[1m]"):
        return 1_000_000
    base_model = model.split(":")[1] if model.startswith("ft:") else model
    for provider in (None, "openrouter", "aws"):
        for name in dict.fromkeys((base_model, _strip_provider_prefix(base_model))):
            if context_window := catalog_cache.find_context_window(name, provider):
                return context_window
    return None


@lru_cache(maxsize=256)
def get_provider(model: str | None, endpoint: str | None = None) -> str | None:
    """Return the genai-prices id of the host of `endpoint`, or else of the model's vendor.

    Returns `local` for a model that runs on this machine, and None for an unknown provider.
    """
    if is_embedded_model(model):
        return "local"
    provider = catalog_cache.find_provider(None, endpoint) if endpoint else None
    # A loopback server runs an open-weights model itself, but only proxies a proprietary one.
    if (
        endpoint
        and _LOOPBACK_URL_PATTERN.match(endpoint)
        and not _PROPRIETARY_MODEL_PATTERN.search(model or "")
    ):
        return "local"
    if provider is None and model:
        provider = catalog_cache.find_provider(model.lower(), None)
        return provider or catalog_cache.find_provider(_strip_provider_prefix(model), None)
    return provider


def compute_cost(
    model: str | None,
    usage: Usage,
    *,
    provider: str | None = None,
    time: float | None = None,
    overrides: PriceOverrides | None = None,
) -> float | None:
    """Return the cost of a call in US dollars, or None if the price or usage is unknown."""
    if usage.input is None:
        return None
    pricing = get_pricing(model, provider=provider, time=time, overrides=overrides)
    return pricing.get_rates(usage.input).compute_cost(usage) if pricing else None


def get_rates(model: str | None, tokens: int = 0, **pricing_options: Any) -> Rates | None:
    """Return the rates for a window of `tokens`. Accepts the keywords of `get_pricing`."""
    pricing = get_pricing(model, **pricing_options)
    return pricing.get_rates(tokens) if pricing else None


def get_pricing(
    model: str | None,
    *,
    provider: str | None = None,
    time: float | None = None,
    overrides: PriceOverrides | None = None,
    terms: BillingTerms = (),
) -> Pricing | None:
    """Return the prices of `model` at `time`, or None if they are unknown.

    `terms` selects a variant, such as `("service_tier", "flex")`.
    """
    if not model:
        return None
    time_slot = int((now() if time is None else time) // HALF_HOUR)
    list_pricing = _get_list_pricing(model, provider, time_slot, terms)
    override = overrides and (overrides.get(model) or overrides.get(_strip_date_suffix(model)))
    if not override:
        return list_pricing
    overridden_rates = _apply_override(
        list_pricing.get_rates(0) if list_pricing else None, override
    )
    return Pricing(((0, overridden_rates),)) if overridden_rates else None


def _apply_override(list_rates: Rates | None, override: Mapping[str, float]) -> Rates | None:
    if "input" not in override:
        return list_rates and replace(list_rates, **override)
    # Omitted cache rates retain the provider's ratio to the input rate.
    base = list_rates if list_rates and list_rates.input else Rates(1.0, 0.0, 1.0, 1.0, 1.0)
    scale = override["input"] / base.input
    write_rate = override.get("cache_write", base.cache_write * scale)
    read_rate = override.get("cache_read", base.cache_read * scale)
    write_1h_rate = (
        write_rate * base.cache_write_1h / base.cache_write if base.cache_write else write_rate
    )
    return Rates(
        input=override["input"],
        output=override.get("output", list_rates.output if list_rates else 0.0),
        cache_read=read_rate,
        cache_write=write_rate,
        cache_write_1h=write_1h_rate,
    )


@lru_cache(maxsize=1024)
def _get_list_pricing(
    model: str, provider: str | None, time_slot: int, terms: BillingTerms
) -> Pricing | None:
    if is_embedded_model(model):
        return Pricing(((0, ZERO_RATES),))
    time = min(max(time_slot, 0), _MAX_TIME_SLOT) * HALF_HOUR
    for name in dict.fromkeys((model, _strip_provider_prefix(model))):
        if (period := catalog_cache.find_price_period(name, provider)) is not None:
            period_start = time - time % period if period else 0
            rows = catalog_cache.find_price_tiers(name, provider, period_start, terms)
            return Pricing(tuple((int(row[0]), Rates(*row[1:])) for row in rows)) if rows else None
    return None


def _strip_provider_prefix(model: str) -> str:
    """Return the vendor's name of `model`, without the prefix of a router or cloud."""
    name = model.lower().removesuffix("[1m]").rpartition("/")[2]
    return re.sub(r"^(?:[a-z]+\.)?anthropic\.|^(?:openai|anthropic):|-v\d:\d$", "", name)


def _strip_date_suffix(model: str) -> str:
    return re.sub(r"-\d{4}-?\d\d-?\d\d$", "", model)
