"""Imports the log files of other tools as `Call` records."""

from context_lab.importers.formats import FORMATS
from context_lab.importers.loader import read_calls

__all__ = ["FORMATS", "read_calls"]
