"""The public building blocks of a lesson: page parts, controls and saved recordings."""

from context_lab.teaching.controls import explore
from context_lab.teaching.recordings import Recording, dump_recording, parse_recording
from context_lab.views.page import Chart, Code, Page, StatsRow, Table, Timeline

__all__ = [
    "Chart",
    "Code",
    "Page",
    "Recording",
    "StatsRow",
    "Table",
    "Timeline",
    "dump_recording",
    "explore",
    "parse_recording",
]
