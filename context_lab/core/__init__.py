"""The core values: blocks, messages, histories, calls, windows and traces."""

from context_lab.core.block import (
    FIXED_SEGMENTS,
    SEGMENTS,
    Block,
    BlockKind,
    Json,
    Message,
    Segment,
    hash_texts,
)
from context_lab.core.call import Action, Call, Change, Labels, Outcome, Usage
from context_lab.core.history import EMPTY_HISTORY, History
from context_lab.core.levels import LEVELS, get_overflow_level
from context_lab.core.linked_sequence import LinkedSequence
from context_lab.core.trace import Trace
from context_lab.core.window import Status, Window

__all__ = [
    "EMPTY_HISTORY",
    "FIXED_SEGMENTS",
    "LEVELS",
    "SEGMENTS",
    "Action",
    "Block",
    "BlockKind",
    "Call",
    "Change",
    "History",
    "Json",
    "Labels",
    "LinkedSequence",
    "Message",
    "Outcome",
    "Segment",
    "Status",
    "Trace",
    "Usage",
    "Window",
    "get_overflow_level",
    "hash_texts",
]
