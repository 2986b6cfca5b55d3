"""Agent memory: the user profile, observations, saved facts and the memory file."""

from context_lab.memory.entries import KINDS, Memory, edit, forget, memories
from context_lab.storage.background_writes import wait_for_background_writes

__all__ = ["KINDS", "Memory", "edit", "forget", "memories", "wait_for_background_writes"]
