"""Matching is tested through a lab, which stores the links between calls."""

from tests.storage.conftest import lab

__all__ = ["lab"]
