"""Estimate from a conversation's reported usage how local token counts deviate from it."""

from bisect import insort
from collections import deque

from context_lab.core import Json, Window
from context_lab.providers.tokens.smollm import MAX_CUE_TOKENS
from context_lab.providers.tokens.tokenizer import get_encoding_name

MIN_STEP_GROWTH = 20  # tokens; a smaller growth is mostly framing
MIN_TOTAL_GROWTH = 100  # tokens required before the ratio is applied
PLAUSIBLE_RATIO_RANGE = (0.5, 2.5)  # outside it, hidden content changed between the steps
MAX_SAMPLES = 64  # the ratio is the weighted median of this many recent steps


class Calibration:
    """The ratio of reported to counted tokens, and the tokens that requests do not show.

    The ratio is estimated from the growth between steps, because totals also include content that a
    log omits.
    """

    def __init__(self) -> None:
        self.ratio = 1.0  # billed tokens per counted token
        self._last_window: Window | None = None
        self._samples: deque[tuple[float, int]] = deque()  # (ratio, token growth), oldest first
        self._sorted_samples: list[tuple[float, int]] = []

    @property
    def hidden_tokens(self) -> int:
        """The tokens of the last reported usage that are not visible in its request."""
        last_window = self._last_window
        if last_window is None:
            return 0
        visible_tokens = round(sum(last_window.counted_segments.values()) * self.ratio)
        return last_window.count_unseen_tokens(visible_tokens)

    def get_correction(self, request: Json) -> tuple[int, float]:
        """Return the hidden tokens and the ratio with which to fit `request` to a budget."""
        model = request.get("model")
        if isinstance(model, str) and get_encoding_name(model) == "smollm2":
            # The embedded model's answer instruction varies by step, so reserve its maximum size.
            return MAX_CUE_TOKENS, 1.0
        return self.hidden_tokens, self.ratio

    def add_window(self, window: Window) -> None:
        """Update the estimates from the next `window`. A window without usage is ignored."""
        if window.usage.input is None or window.status == "cut" or window.removed_tokens:
            return
        previous, self._last_window = self._last_window, window
        if previous is None or not _is_extension(window, previous):
            return
        growth = sum(window.counted_segments.values()) - sum(previous.counted_segments.values())
        if window.has_exact_tokenizer or growth < MIN_STEP_GROWTH:
            return
        ratio = (window.tokens - previous.tokens) / growth
        if PLAUSIBLE_RATIO_RANGE[0] <= ratio <= PLAUSIBLE_RATIO_RANGE[1]:
            self._add_sample(ratio, growth)

    def _add_sample(self, ratio: float, growth: int) -> None:
        """Add a sample, and set `ratio` to the median of the samples weighted by growth."""
        self._samples.append((ratio, growth))
        insort(self._sorted_samples, (ratio, growth))
        if len(self._samples) > MAX_SAMPLES:
            self._sorted_samples.remove(self._samples.popleft())
        total_growth = sum(growth for _, growth in self._sorted_samples)
        if total_growth < MIN_TOTAL_GROWTH:
            return
        cumulative_growth = 0
        for sample_ratio, sample_growth in self._sorted_samples:
            cumulative_growth += sample_growth
            if 2 * cumulative_growth >= total_growth:
                self.ratio = round(sample_ratio, 3)
                return


def _is_extension(window: Window, previous: Window) -> bool:
    """Return whether `window` only appends messages to `previous`."""
    previous_length = len(previous.messages)
    return (
        window.model == previous.model
        and 0 < previous_length < len(window.messages)
        and window.messages[previous_length - 1].hash == previous.messages[-1].hash
        and window.header_blocks == previous.header_blocks
    )
