"""String comparisons that the standard library lacks."""


def count_common_prefix(first: str, second: str) -> int:
    """Return the number of leading characters that `first` and `second` share."""
    pairs = enumerate(zip(first, second, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(first), len(second)))
