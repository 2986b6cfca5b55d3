"""The prices of a model's tokens."""

from collections.abc import Iterable
from dataclasses import dataclass

from context_lab.core.call import Usage


@dataclass(frozen=True, slots=True)
class Rates:
    """US dollars per million tokens."""

    input: float
    output: float
    cache_read: float
    cache_write: float
    cache_write_1h: float

    def compute_input_cost(
        self,
        tokens: int,
        cache_read_tokens: int = 0,
        cache_write_tokens: int = 0,
        one_hour_tokens: int = 0,
    ) -> float:
        """Return the US dollars for a window of `tokens`.

        `one_hour_tokens` is the part of `cache_write_tokens` that has a one-hour lifetime.
        """
        one_hour_tokens = min(cache_write_tokens, one_hour_tokens)
        uncached_tokens = max(0, tokens - cache_read_tokens - cache_write_tokens)
        write_cost = (cache_write_tokens - one_hour_tokens) * self.cache_write
        write_cost += one_hour_tokens * self.cache_write_1h
        read_cost = cache_read_tokens * self.cache_read
        return (uncached_tokens * self.input + read_cost + write_cost) / 1e6

    def compute_cost(self, usage: Usage) -> float:
        """Return the US dollars for the input and output of one call."""
        input_cost = self.compute_input_cost(
            usage.input or 0, usage.cached or 0, usage.cache_write or 0, usage.cache_write_1h or 0
        )
        return input_cost + (usage.output or 0) * self.output / 1e6


@dataclass(frozen=True, slots=True)
class Pricing:
    """Rates by window size: some models charge more for every token of a long window."""

    # Pairs of a size and the rates above it, in ascending order.
    tiers: tuple[tuple[int, Rates], ...]

    def get_rates(self, tokens: int) -> Rates:
        for threshold, rates in reversed(self.tiers):
            if tokens > threshold:
                return rates
        return self.tiers[0][1]


def sum_costs(costs: Iterable[float | None]) -> float | None:
    """Return the sum of `costs`, or None if any of them is unknown."""
    costs = list(costs)
    return None if None in costs else sum(cost or 0.0 for cost in costs)
