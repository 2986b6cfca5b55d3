"""The support code of the lessons: recordings, charts and the checks of the exercises.

`context-lab lessons` replaces these Python files with those of the installed release.
"""

from context_lab.teaching import Code, Page, Table, Timeline, explore
from context_lab.teaching import StatsRow as Stats

from .billing import bill
from .charts import cache_chart, depth_chart
from .exercises import check
from .story_recordings import recording

__all__ = [
    "Code",
    "Page",
    "Stats",
    "Table",
    "Timeline",
    "bill",
    "cache_chart",
    "check",
    "depth_chart",
    "explore",
    "recording",
]
