"""Format counts, percentages and dollar amounts for messages and views."""

from collections.abc import Callable, Iterable

MIN_DISPLAYED_DOLLARS = 0.0001


def pluralize(count: int, noun: str, plural: str | None = None) -> str:
    """Return `count` with `noun` if it is 1, and otherwise with `plural` (by default noun + s)."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def format_signed(number: int) -> str:
    """Return `number` with a plus or a typographic minus sign."""
    return f"{number:+,}".replace("-", "−")


def format_percent(part: float, total: float = 1) -> str:
    """Return `part` of `total` to the nearest percent, reserving 0% and 100% for exact values."""
    percentage = part * 100 / total if total else 0
    if 0 < percentage < 1:
        return "<1%"
    return "99%" if 99 < percentage < 100 else f"{int(percentage + 0.5):,}%"


def format_utilization(tokens: int, budget: int) -> str:
    """Return `tokens` as a percentage of `budget`.

    It is rounded down, so that a window just below a level's threshold does not appear to reach it.
    """
    return format_percent(tokens * 100 // budget or tokens * 100 / budget, 100)


def format_relative_change(current: float | None, baseline: float | None) -> str:
    """Return the percentage change from `baseline` to `current`, or "" if it is undefined."""
    if current is None or not baseline:
        return ""
    fraction = current / baseline - 1
    if abs(fraction) < 0.0005:
        return "0%"
    decimals = 1 if abs(fraction) < 0.01 else 0
    return f"{fraction:+.{decimals}%}".replace("-", "−")


def format_dollars(dollars: float | None, *, precise: bool = False) -> str:
    """Return `dollars` with two decimals, or with four if `precise` or it is under ten cents.

    None is an unknown cost. A positive amount is never displayed as zero.
    """
    if dollars is None:
        return "unknown"
    if 0 < dollars < MIN_DISPLAYED_DOLLARS:
        return f"<${MIN_DISPLAYED_DOLLARS}"
    decimals = 4 if precise or 0 < dollars < 0.1 else 2
    return f"${dollars:,.{decimals}f}"


def create_cost_formatter(costs: Iterable[float | None]) -> Callable[[float | None], str]:
    """Return a function that formats all `costs` with the same precision, for comparison."""
    precise = max(filter(None, costs), default=1) < 10
    return lambda dollars: format_dollars(dollars, precise=precise)
