"""Lookups in genai-prices, cached on disk: its import takes longer than most commands."""

import json
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache, lru_cache, wraps
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from context_lab.core import hash_texts

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

# (name, value) pairs that select a price variant, such as ("service_tier", "flex").
BillingTerms = tuple[tuple[str, str], ...]

RATE_NAMES = ("input", "output", "cache_read", "cache_write", "cache_write_1h")
DAY, HALF_HOUR = 86_400, 1800  # seconds
MAX_CACHED_RESULTS = 5000


def cache_on_disk[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Cache the results of `function`, whose arguments and result are JSON values.

    Once genai-prices is imported the cache is bypassed, so that price updates apply.
    """

    @wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        key, cached_results = hash_texts(function.__name__, repr(args)), _load_cached_results()
        if key in cached_results and "genai_prices" not in sys.modules:
            result: T = cached_results[key]
            return result
        result = function(*args, **kwargs)
        if (
            key not in cached_results
            and len(cached_results) < MAX_CACHED_RESULTS
            and _uses_bundled_prices()
        ):
            cached_results[key] = result
            with suppress(OSError):
                _get_cache_path().parent.mkdir(parents=True, exist_ok=True)
                with _get_cache_path().open("a", encoding="utf-8") as cache_file:
                    cache_file.write(f"{json.dumps([key, result])}\n")
        return result

    return wrapper


@cache_on_disk
def find_provider(model: str | None, endpoint: str | None) -> str | None:
    """Return the id of the provider of `endpoint` or `model`, or None."""
    from genai_prices.data_snapshot import get_snapshot

    try:
        return get_snapshot().find_provider(model, None, endpoint).id
    except LookupError:
        return None


@cache_on_disk
def find_context_window(model: str, provider: str | None) -> int | None:
    model_info = _find_model_info(model, provider)
    return model_info.context_window if model_info else None


@cache_on_disk
def find_price_period(model: str, provider: str | None) -> int | None:
    """Return the seconds for which a price is constant: 0 for always, None if unlisted."""
    model_info = _find_model_info(model, provider)
    if model_info is None:
        return None
    constraints = [variant.constraint for variant in model_info.price_variants or ()]
    if isinstance(model_info.prices, list):
        constraints += (variant.constraint for variant in model_info.prices)
    periods = [
        DAY if hasattr(constraint, "start_date") else HALF_HOUR
        for constraint in constraints
        if constraint
    ]
    return min(periods, default=0)


@cache_on_disk
def find_price_tiers(
    model: str, provider: str | None, time: int, terms: BillingTerms
) -> list[list[float]]:
    """Return one row per price tier: its token threshold, then the rates in `RATE_NAMES`."""
    model_info = _find_model_info(model, provider)
    prices = model_info and model_info.get_prices(datetime.fromtimestamp(time, UTC), dict(terms))
    list_rates = [getattr(prices, f"{name}_mtok", None) for name in RATE_NAMES]
    if list_rates[0] is None:
        return []
    starts = {tier.start for rate in list_rates for tier in getattr(rate, "tiers", ())}
    return [[start, *_get_tier_rates(start, list_rates)] for start in sorted({0, *starts})]


def _get_tier_rates(start: int, list_rates: list[Any]) -> tuple[float, ...]:
    def resolve_rate(rate: Any, default: float) -> float:
        if rate is None:
            return default
        tier_prices = [tier.price for tier in getattr(rate, "tiers", ()) if tier.start <= start]
        return float(tier_prices[-1] if tier_prices else getattr(rate, "base", rate))

    input_rate = resolve_rate(list_rates[0], 0.0)
    write_rate = resolve_rate(list_rates[3], input_rate)
    return (
        input_rate,
        resolve_rate(list_rates[1], 0.0),
        resolve_rate(list_rates[2], input_rate),
        write_rate,
        resolve_rate(list_rates[4], write_rate),
    )


@lru_cache(maxsize=256)
def _find_model_info(model: str, provider: str | None) -> ModelInfo | None:
    from genai_prices.data_snapshot import get_snapshot

    try:
        return get_snapshot().find_provider_model(model, None, provider, None)[1]
    except LookupError:
        return None


def _uses_bundled_prices() -> bool:
    from genai_prices.data import providers
    from genai_prices.data_snapshot import get_snapshot

    return get_snapshot().providers is providers


@cache
def _get_cache_path() -> Path:
    """Return the cache file's path, which changes when the prices or this module change."""
    from platformdirs import user_cache_path

    spec = find_spec("genai_prices")
    prices_path = Path(spec.origin if spec and spec.origin else __file__).with_name("data.py")
    versions = (
        f"{status.st_size} {status.st_mtime_ns}"
        for status in (prices_path.stat(), Path(__file__).stat())
    )
    cache_directory = os.environ.get("CONTEXT_LAB_CACHE") or user_cache_path("context-lab")
    return Path(cache_directory) / f"prices-{hash_texts(*versions)}.jsonl"


@cache
def _load_cached_results() -> dict[str, Any]:
    results = {}
    with suppress(OSError):
        for line in _get_cache_path().read_bytes().splitlines():
            with suppress(ValueError, TypeError):  # a partially written line
                key, value = json.loads(line)
                results[key] = value
    return results
