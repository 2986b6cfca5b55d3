"""The exceptions that Context Lab raises. Each message names the cause and the fix."""

from collections.abc import Mapping


class ContextLabError(Exception):
    """An error that the user can fix. Commands and notebooks print it without a traceback."""

    def _render_traceback_(self) -> list[str]:
        return [f"{type(self).__name__}: {self}"]


class BadInput(ContextLabError, ValueError):
    """A malformed request, file or argument, or one that exceeds a documented limit."""


class BadSetting(BadInput):
    """An unknown setting, or a value out of range."""


class NotFound(ContextLabError, IndexError, KeyError):
    """A trace, step, block or memory that does not exist."""

    __str__ = Exception.__str__


class StoreError(ContextLabError):
    """A lab file that cannot be opened or written."""


class ModelError(ContextLabError):
    """A model that cannot be downloaded, loaded or reached, or that rejected a call."""


class WontFit(ContextLabError):
    """The parts of a window that cannot be compacted exceed the budget."""

    def __init__(self, message: str, budget: int = 0, parts: Mapping[str, int] | None = None):
        super().__init__(message)
        self.budget = budget
        self.parts = dict(parts or {})
