"""The page of a diff or a compaction: an inspector of the windows before and after."""

from typing import TYPE_CHECKING

from context_lab.analysis.diff import Diff, diff
from context_lab.core import Trace
from context_lab.views.page import Inspector, Page

if TYPE_CHECKING:
    from context_lab.compaction.compactor import Compaction


def build_page(result: Diff | Compaction) -> Page:
    window_diff = result if isinstance(result, Diff) else diff(result)
    before, after = window_diff.before, window_diff.after
    step_names = ["Before", "After"]
    if None not in (before.step, after.step) and before.step != after.step:
        step_names = [f"Step {before.step}", f"Step {after.step}"]
    trace = Trace("", (before, after), name="Before and after")
    inspector = Inspector(trace, tab="changes", diffs={1: window_diff}, step_names=step_names)
    return Page(parts=(inspector,))
