"""The windows of one conversation or task."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import overload

from context_lab.core.redaction.credentials import mask_secrets
from context_lab.core.window import Window
from context_lab.errors import NotFound
from context_lab.formatting import pluralize


@dataclass(frozen=True, eq=False, repr=False)
class Trace(Sequence[Window]):
    """A sequence of windows, one for each step. `windows` may be loaded lazily."""

    id: str
    windows: Sequence[Window]
    name: str | None = None
    side_calls: Sequence[Window] = ()  # summarisers and the like; `parent` is the step before
    forked_from: tuple[str, int] | None = None

    def __repr__(self) -> str:
        label = repr(mask_secrets(self.label))[1:-1]  # repr escapes control characters
        return f"<Trace {label}: {pluralize(len(self), 'step')}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Trace) and (self.id, len(self)) == (other.id, len(other))

    def __hash__(self) -> int:
        return hash(self.id)

    def __len__(self) -> int:
        return len(self.windows)

    def __iter__(self) -> Iterator[Window]:
        return iter(self.windows)

    @overload
    def __getitem__(self, step: int) -> Window: ...
    @overload
    def __getitem__(self, step: slice) -> Sequence[Window]: ...
    def __getitem__(self, step: int | slice) -> Window | Sequence[Window]:
        if isinstance(step, int) and not -len(self) <= step < len(self):
            steps = f"its steps are 0 to {len(self) - 1}" if len(self) else "it has no steps"
            raise NotFound(f"Trace {self.label} has no step {step}: {steps}.")
        return self.windows[step]

    @property
    def label(self) -> str:
        return self.name or self.id

    @property
    def tokens(self) -> int:
        """Input tokens over all steps."""
        return sum(window.tokens for window in self)

    @property
    def cost(self) -> float | None:
        """US dollars over all steps and side calls, or None if any price is unknown."""
        costs = [window.cost for window in (*self, *self.side_calls)]
        return None if None in costs else sum(cost or 0.0 for cost in costs)
