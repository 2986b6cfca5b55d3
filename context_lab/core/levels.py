"""The five overflow levels."""

# The threshold of each level, in percent of the budget. Only overflow's is exclusive.
LEVELS = {"normal": 0, "warning": 70, "critical": 80, "emergency": 90, "overflow": 95}


def get_overflow_level(tokens: int, budget: int | None) -> str:
    """Return the level of a window of `tokens`, or "unknown" if `budget` is None."""
    if budget is None:
        return "unknown"
    if tokens * 100 > budget * LEVELS["overflow"]:
        return "overflow"
    for level in ("emergency", "critical", "warning"):
        if tokens * 100 >= budget * LEVELS[level]:
            return level
    return "normal"
