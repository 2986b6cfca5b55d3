"""Cache the results of functions of a trace for as long as the trace exists."""

from collections.abc import Callable, Iterable
from functools import wraps
from weakref import finalize

from context_lab.core.trace import Trace
from context_lab.core.window import Window


def memoize_per_trace[T](
    compute: Callable[[Iterable[Window]], T],
) -> Callable[[Iterable[Window]], T]:
    """Decorate `compute` so that it runs once for each `Trace`. Other iterables are not cached.

    The key is the trace's identity, because equal traces may be counted under different settings.
    The result must not refer to the trace, or neither would ever be freed.
    """
    results: dict[int, T] = {}

    @wraps(compute)
    def get_result(windows: Iterable[Window]) -> T:
        if not isinstance(windows, Trace):
            return compute(windows)
        key = id(windows)
        if key not in results:
            results.setdefault(key, compute(windows))  # concurrent threads get the same result
            finalize(windows, results.pop, key, None).atexit = False
        return results[key]

    return get_result
