"""Estimate the attention risk at each position, and find the key blocks at high risk.

Models recall the middle of a long window worse than its start and end. The trough is the range of
positions with the highest risk.
"""

import math
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from context_lab.config import Config
from context_lab.config.pinning import matches_pin
from context_lab.core import Block, Window
from context_lab.providers.full_history import iter_blocks
from context_lab.scoring.constraints import find_constraints

MIN_TROUGH_RISK = 0.10  # a lower risk is never in the trough
MIN_TROUGH_DEPTH = 0.05  # a curve whose risks span less than this has no trough


@dataclass(frozen=True)
class AttentionCurve:
    """Risk by position (0 is the window's start, 1 its end) at several window lengths.

    Risk is the fraction of correct answers lost, relative to the best position. It is interpolated
    on a log scale between the lengths, and is constant beyond them.
    """

    positions: tuple[float, ...]
    lengths: tuple[int, ...]  # window lengths in tokens, ascending
    risks: tuple[tuple[float, ...], ...]  # one row per length, one column per position
    source: str  # where the values come from, as displayed to the user
    measured: bool = True  # whether it was measured on the model that it is applied to

    def at(self, tokens: int) -> tuple[float, ...]:
        """Return the risk at each of `positions` in a window of `tokens` tokens."""
        log_lengths = [math.log(length) for length in self.lengths]
        columns = zip(*self.risks, strict=True)
        return tuple(
            _interpolate(math.log(max(tokens, 1)), log_lengths, column) for column in columns
        )

    def risk(self, position: float, tokens: int) -> float:
        """Return the risk at `position` in a window of `tokens` tokens."""
        return _interpolate(position, self.positions, self.at(tokens))

    def get_trough_threshold(self, tokens: int) -> float | None:
        """Return the lowest risk in the trough, or None if a window of `tokens` has none."""
        risks = self.at(tokens)
        min_risk, max_risk = min(risks), max(risks)
        if max_risk < MIN_TROUGH_RISK or max_risk - min_risk < MIN_TROUGH_DEPTH:
            return None
        # The trough is the top 30% of the range of risks.
        return max(MIN_TROUGH_RISK, min_risk + 0.7 * (max_risk - min_risk))

    def to_dict(self) -> dict[str, Any]:
        """Return the stored form. Its keys must not change."""
        return {
            "positions": self.positions,
            "lengths": self.lengths,
            "risks": self.risks,
            "source": self.source,
            "measured": self.measured,
        }

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> AttentionCurve:
        """Create a curve from the result of `to_dict`."""
        risks = tuple(tuple(row) for row in data["risks"])
        return cls(
            tuple(data["positions"]),
            tuple(data["lengths"]),
            risks,
            data["source"],
            data["measured"],
        )


# `_RELATIVE_RISKS` is the mean of Liu et al.'s curves for 20 and 30 documents. Peaks are mean risks
# at the middle for 10 documents, for 20 and 30 documents, and for 140 key-value pairs. The first
# length is an assumption: position has no effect in a window of a few hundred tokens.
_RELATIVE_RISKS = (0.16, 0.96, 1.0, 0.9, 0.44)
_PEAK_RISK_BY_LENGTH = {300: 0.0, 1_500: 0.133, 3_700: 0.159, 8_800: 0.355}
PUBLISHED = AttentionCurve(
    positions=(0.0, 0.25, 0.5, 0.75, 1.0),
    lengths=tuple(_PEAK_RISK_BY_LENGTH),
    risks=tuple(
        tuple(peak_risk * fraction for fraction in _RELATIVE_RISKS)
        for peak_risk in _PEAK_RISK_BY_LENGTH.values()
    ),
    source='Liu et al. 2023, "Lost in the Middle": the mean of 2023 models at up to 10k tokens. '
    "Unmeasured for this model; `%context probe` measures it.",
    measured=False,
)


@dataclass(frozen=True, slots=True)
class KeyBlock:
    """A block that the model must read: the task, a constraint, a pin or a needed fact."""

    reason: str  # "task", "constraint", "pinned" or "needed fact"
    block: Block
    index: int  # index in `window.blocks`
    position: float  # of the block's midpoint: 0 is the window's start, 1 its end
    risk: float  # the fraction of correct answers lost at `position`
    in_trough: bool


@dataclass(frozen=True, repr=False)
class Attention:
    """The attention risk of every block of one window."""

    curve: AttentionCurve
    tokens: int
    risks: tuple[float, ...]  # one per block of the window
    key_blocks: tuple[KeyBlock, ...]

    def __repr__(self) -> str:
        return (
            f"<Attention: {len(self.at_risk)} of {len(self.key_blocks)} key blocks in the trough>"
        )

    @property
    def at_risk(self) -> tuple[KeyBlock, ...]:
        """The key blocks that lie in the trough."""
        return tuple(key_block for key_block in self.key_blocks if key_block.in_trough)


def get_attention_curve(model: str | None, key_value_store: Any = None) -> AttentionCurve:
    """Return the curve that `probe` stored for `model`, or else the published curve."""
    data = (
        key_value_store.get("curve", "", model) if key_value_store is not None and model else None
    )
    return AttentionCurve.from_dict(data) if data else PUBLISHED


def classify_key_block(block: Block, config: Config) -> str | None:
    """Return `pinned` or `constraint` if `block` is either, and None otherwise."""
    if matches_pin(config.pinned, block):
        return "pinned" if block.kind != "tool" else None
    return "constraint" if find_constraints(block) else None


def find_key_blocks(window: Window, config: Config | None = None) -> dict[str, str]:
    """Map the hash of each key block of `window` to the reason that it is one."""
    config = Config.from_source(config, **window.labels.settings)
    blocks = iter_blocks(window.messages)
    reasons = {
        block.hash: reason for block in blocks if (reason := classify_key_block(block, config))
    }
    task = next((message for message in window.messages if message.is_user_input), None)
    return reasons | {
        task_block.hash: "task"
        for task_block in (task.blocks if task else ())
        if task_block.segment == "history"
    }


def attention(
    window: Window,
    curve: AttentionCurve = PUBLISHED,
    config: Config | None = None,
    facts: Iterable[str] = (),
) -> Attention:
    """Return the attention risk of each block of `window`.

    `facts` are the hashes of the blocks that contain needed facts.
    """
    reasons = dict.fromkeys(facts, "needed fact") | find_key_blocks(window, config)
    profile, threshold = curve.at(window.tokens), curve.get_trough_threshold(window.tokens)
    risks, key_blocks, token_offset = [], [], 0
    for index, block in enumerate(window.blocks):
        position = (token_offset + block.tokens / 2) / max(window.tokens, 1)
        token_offset += block.tokens
        risks.append(risk := _interpolate(position, curve.positions, profile))
        if reason := reasons.get(block.hash):
            is_in_trough = threshold is not None and risk >= threshold
            key_blocks.append(KeyBlock(reason, block, index, position, risk, is_in_trough))
    return Attention(curve, window.tokens, tuple(risks), tuple(key_blocks))


def _interpolate(x: float, xs: Sequence[float], ys: Sequence[float]) -> float:
    """Interpolate linearly at `x`. Outside the range of `xs`, return the nearest of `ys`."""
    right_index = bisect_right(xs, x)
    if right_index in (0, len(xs)):
        return ys[right_index - 1 if right_index else 0]
    fraction = (x - xs[right_index - 1]) / (xs[right_index] - xs[right_index - 1])
    return ys[right_index - 1] + fraction * (ys[right_index] - ys[right_index - 1])
