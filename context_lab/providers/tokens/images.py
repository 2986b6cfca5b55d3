"""Count the tokens of an image from its size, by each model's documented resizing rule."""

from bisect import bisect_right
from collections.abc import Callable
from functools import partial
from math import ceil, floor, sqrt
from typing import Any

from context_lab.providers.tokens.families import match_model

# Returns the tokens of an image from its width and height in pixels and its `detail` option.
ImageCounter = Callable[[int, int, Any], int]
# By `detail` option: the maximum edge length in pixels, and the maximum number of patches.
ImageLimits = dict[str, tuple[int, int]]

_HIGH_LIMIT, _ORIGINAL_LIMIT, _LOW_LIMIT = (2048, 2500), (6000, 10_000), (512, 256)
_MAX_LIMIT = (65_535, 30_000)  # a larger image is rejected
_MINI_LIMITS: ImageLimits = {"auto": (2048, 1536)}
_GPT_5_2_LIMITS: ImageLimits = {"auto": (2048, 6144)}
_GPT_5_4_LIMITS: ImageLimits = {
    "auto": _HIGH_LIMIT,
    "low": (2048, 6144),
    "original": _ORIGINAL_LIMIT,
}
_GPT_5_5_LIMITS: ImageLimits = {"auto": _ORIGINAL_LIMIT, "low": _LOW_LIMIT, "high": _HIGH_LIMIT}
_GPT_5_6_LIMITS: ImageLimits = {"auto": _MAX_LIMIT, "low": _LOW_LIMIT, "high": _HIGH_LIMIT}
_GPT_6_LIMITS: ImageLimits = {"auto": _MAX_LIMIT, "low": _LOW_LIMIT, "high": (65_535, 2500)}


def _count_tile_tokens(
    base_tokens: int, tokens_per_tile: int, width: int, height: int, detail: Any
) -> int:
    """Count 512-pixel tiles, after scaling the long side to 2,048 and the short to 768 at most."""
    if detail == "low":
        return base_tokens
    scale = min(1, 2048 / max(width, height), 768 / min(width, height))
    return base_tokens + tokens_per_tile * _count_patches(512, width * scale, height * scale)


def _count_patches(patch_size: int, width: float, height: float) -> int:
    """Return the number of squares of `patch_size` pixels that cover the image."""
    return ceil(max(1, round(width)) / patch_size) * ceil(max(1, round(height)) / patch_size)


def _count_openai_patch_tokens(
    factor: float, limits: ImageLimits, width: int, height: int, detail: Any
) -> int:
    """Count 32-pixel patches, at `factor` tokens each.

    An image above the patch limit is scaled down until one side is a whole number of patches.
    """
    max_edge, max_patches = limits.get(str(detail), limits["auto"])
    scale = min(1, max_edge / max(width, height))
    if _count_patches(32, width * scale, height * scale) > max_patches:
        column_count = max(1, floor(sqrt(max_patches * width / height)))
        row_count = max(1, floor(sqrt(max_patches * height / width)))
        scale = min(column_count * 32 / width, row_count * 32 / height)
    return ceil(factor * min(max_patches, _count_patches(32, width * scale, height * scale)))


def _count_claude_patch_tokens(
    max_edge: int, max_patches: int, width: int, height: int, detail: Any
) -> int:
    """Count 28-pixel patches, plus 3 tokens per image.

    Claude scales an image to the largest size within `max_edge` and `max_patches`.
    """
    long_side, short_side = max(width, height), min(width, height)

    def count_scaled_patches(side: int) -> int:
        return _count_patches(28, side, side * short_side / long_side)

    return 3 + count_scaled_patches(
        bisect_right(range(1, min(long_side, max_edge) + 1), max_patches, key=count_scaled_patches)
    )


CLAUDE_IMAGE_COUNTERS: dict[str, ImageCounter] = {
    "claude3": partial(_count_claude_patch_tokens, 1568, 1568),
    "claude4_7": partial(_count_claude_patch_tokens, 2576, 4784),
}
# By model name pattern. The first match applies.
OPENAI_IMAGE_COUNTERS: tuple[tuple[str, ImageCounter], ...] = (
    (r"4o-mini", partial(_count_tile_tokens, 2833, 5667)),
    (r"4\.1-mini", partial(_count_openai_patch_tokens, 1.62, _GPT_5_2_LIMITS)),
    (r"4\.1-nano", partial(_count_openai_patch_tokens, 2.46, _MINI_LIMITS)),
    (r"o4-mini", partial(_count_openai_patch_tokens, 1.72, _MINI_LIMITS)),
    (r"gpt-5-nano", partial(_count_openai_patch_tokens, 1.5, _MINI_LIMITS)),
    (r"gpt-5-mini", partial(_count_openai_patch_tokens, 1.2, _MINI_LIMITS)),
    (r"gpt-5\.[23]", partial(_count_openai_patch_tokens, 1.2, _GPT_5_2_LIMITS)),
    (r"gpt-5\.4", partial(_count_openai_patch_tokens, 1.2, _GPT_5_4_LIMITS)),
    (r"gpt-5\.5", partial(_count_openai_patch_tokens, 1.2, _GPT_5_5_LIMITS)),
    (r"gpt-5\.[6-9]", partial(_count_openai_patch_tokens, 1.2, _GPT_5_6_LIMITS)),
    (r"gpt-[6-9]", partial(_count_openai_patch_tokens, 1.2, _GPT_6_LIMITS)),
    (r"gpt-5", partial(_count_tile_tokens, 70, 140)),
    (r"computer-use", partial(_count_tile_tokens, 65, 129)),
    (r"(?:^|/)o[13]", partial(_count_tile_tokens, 75, 150)),
)
DEFAULT_IMAGE_COUNTER: ImageCounter = partial(_count_tile_tokens, 85, 170)


def get_image_counter(model: str | None, family: str) -> ImageCounter:
    """Return the function that computes an image's tokens from width, height and `detail`."""
    return CLAUDE_IMAGE_COUNTERS.get(family) or match_model(
        OPENAI_IMAGE_COUNTERS, model, DEFAULT_IMAGE_COUNTER
    )
