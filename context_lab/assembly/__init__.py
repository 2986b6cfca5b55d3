"""Builds each step's window from the conversation, knowledge and memory, then compacts it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from context_lab.assembly.pipeline import ContextPipeline

if TYPE_CHECKING:
    from context_lab.assembly.citations import Reference
    from context_lab.assembly.knowledge import Document, Entity, Term

__all__ = ["ContextPipeline", "Document", "Entity", "Reference", "Term"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = "citations" if name == "Reference" else "knowledge"
    return getattr(import_module(f"{__name__}.{module}"), name)
