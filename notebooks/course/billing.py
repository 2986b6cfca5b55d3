"""The lessons' cost model: a new token costs 1, and a cached one `cached_price`."""

import context_lab as cl


def bill(windows, cached_price=0.1):
    steps = cl.cache_report(windows)
    return sum(step.tokens - step.prefix + cached_price * step.prefix for step in steps)
