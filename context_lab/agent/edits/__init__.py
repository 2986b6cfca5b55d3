"""Edits to a window of any API. Each returns a new, unanswered window with a valid request.

A target is an index into `window.blocks`, a block, or a text that the block contains.
"""

from context_lab.agent.edits.blocks import drop, move, pin, rewrite
from context_lab.agent.edits.locations import Target
from context_lab.agent.edits.restoration import restore

__all__ = ["Target", "drop", "move", "pin", "restore", "rewrite"]
