"""Reduce a window to its token budget while retaining what the model will need."""

from context_lab.compaction.compactor import Compaction, HistoryCompactor
from context_lab.compaction.invariants import check_invariants
from context_lab.compaction.limits import Limits, get_segment_allowances

__all__ = ["Compaction", "HistoryCompactor", "Limits", "check_invariants", "get_segment_allowances"]
