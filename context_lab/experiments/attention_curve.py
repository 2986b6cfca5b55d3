"""Build an attention curve, the risk of missing a fact by its position, from probe results."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import sqrt
from random import Random
from statistics import fmean
from typing import Literal

from context_lab.analysis.attention import AttentionCurve

# Where recall is highest: everywhere equally (flat), at both ends (U), at the end (recency), at the
# start (primacy), or in another pattern (uneven).
type CurveShape = Literal["flat", "U", "recency", "primacy", "uneven", "unknown"]

_Z_SCORE = 1.96  # for a 95% confidence interval
_PERMUTATION_COUNT = 2000
_SIGNIFICANCE_LEVEL = 0.05
_MIN_TRIALS_FOR_FLAT = 20  # with fewer, even a steep curve would test as flat


@dataclass(frozen=True, slots=True)
class ProbeCell:
    """The recall of the facts planted at one depth, in windows of one length."""

    length: int  # of the window, in tokens
    depth: float  # from 0 (the start of the window) to 1 (its end)
    found: int  # number of facts that the model recalled
    trials: int  # number of facts that it was asked for

    @property
    def accuracy(self) -> float:
        return self.found / self.trials

    @property
    def low(self) -> float:
        """The lower bound of the 95% Wilson confidence interval of `accuracy`."""
        return max(0.0, self._compute_wilson_bound(-_Z_SCORE))

    @property
    def high(self) -> float:
        """The upper bound of that interval."""
        return min(1.0, self._compute_wilson_bound(_Z_SCORE))

    def _compute_wilson_bound(self, z: float) -> float:
        trials, accuracy = self.trials, self.accuracy
        center = accuracy + z * z / (2 * trials)
        margin = z * sqrt(accuracy * (1 - accuracy) / trials + (z / (2 * trials)) ** 2)
        return (center + margin) / (1 + z * z / trials)


CellRows = Sequence[Sequence[ProbeCell]]  # one row per length, ordered by depth


def classify_curve_shape(rows: CellRows) -> CurveShape:
    """Return the curve's shape: flat if depth has no significant effect, unknown if unclear."""
    if not any(cell.found for row in rows for cell in row):
        return "unknown"
    if not _is_depth_significant(rows):
        has_enough_trials = sum(cell.trials for row in rows for cell in row) >= _MIN_TRIALS_FOR_FLAT
        return "flat" if has_enough_trials else "unknown"
    start, *middle, end = (
        fmean(cell.accuracy for cell in column) for column in zip(*rows, strict=True)
    )
    accuracy_by_depth = [start, *middle, end]
    # A shape must account for at least a third of the range of accuracies, or half for a slope.
    min_difference = (max(accuracy_by_depth) - min(accuracy_by_depth)) / 3
    # The mean accuracy of the worse half of the middle depths.
    middle_accuracy = fmean(sorted(middle)[: (len(middle) + 1) // 2]) if middle else min(start, end)
    if min(start, end) - middle_accuracy >= min_difference:
        return "U"
    if abs(end - start) >= 1.5 * min_difference:
        return "recency" if end > start else "primacy"
    return "uneven"


def build_curve(rows: CellRows, source: str) -> AttentionCurve | None:
    """Return the attention curve of `rows`, or None if its shape is unknown."""
    shape = classify_curve_shape(rows)
    if shape == "unknown":
        return None
    risks = tuple(_compute_risks(row, is_flat=shape == "flat") for row in rows)
    depths, lengths = tuple(cell.depth for cell in rows[0]), tuple(row[0].length for row in rows)
    return AttentionCurve(depths, lengths, risks, source)


def merge_curves(old: AttentionCurve, new: AttentionCurve) -> AttentionCurve:
    """Return `new`, extended with the lengths that only `old` measured."""
    measured_lengths = old.lengths if old.measured else ()
    rows = {
        length: tuple(old.risk(position, length) for position in new.positions)
        for length in measured_lengths
    }
    rows.update(zip(new.lengths, new.risks, strict=True))
    lengths = tuple(sorted(rows))
    return replace(new, lengths=lengths, risks=tuple(rows[length] for length in lengths))


def _compute_risks(row: Sequence[ProbeCell], *, is_flat: bool) -> tuple[float, ...]:
    """Return each depth's loss of accuracy relative to the best depth, from 0 to 1."""
    if not (best_accuracy := max(cell.accuracy for cell in row)):
        return (1.0,) * len(row)
    return tuple(0.0 if is_flat else 1 - cell.accuracy / best_accuracy for cell in row)


def _is_depth_significant(rows: CellRows) -> bool:
    """Return whether recall depends on depth.

    It uses a permutation test, because the counts are too small for a chi-squared test.
    """
    random = Random(0)
    observed = _compute_test_statistic([[cell.found for cell in row] for row in rows])
    extreme_count = sum(
        _compute_test_statistic([_permute_hits(row, random) for row in rows]) >= observed
        for _ in range(_PERMUTATION_COUNT)
    )
    return extreme_count < _SIGNIFICANCE_LEVEL * _PERMUTATION_COUNT


def _compute_test_statistic(hit_counts: list[list[int]]) -> int:
    """Return the sum of squared hits per depth, which is larger the more unevenly they fall."""
    return sum(sum(column) ** 2 for column in zip(*hit_counts, strict=True))


def _permute_hits(row: Sequence[ProbeCell], random: Random) -> list[int]:
    """Return the hits per depth after reassigning the hits of `row` to random trials."""
    depth_indexes = [index for index, cell in enumerate(row) for _ in range(cell.trials)]
    hits = random.sample(depth_indexes, sum(cell.found for cell in row))
    return [hits.count(index) for index in range(len(row))]
