"""The page model: each result defines its parts once, and every renderer draws them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from context_lab.core import Trace, Window

if TYPE_CHECKING:
    from context_lab.analysis.diff import Diff


@dataclass(frozen=True, repr=False)
class Quote:
    """Text from a conversation. Shown live, but saved only with `save_text`, and then masked."""

    text: str


TableCell = str | int | float | Quote | None
Tone = Literal["good", "warn", "bad", "plain"]  # selects the color of a callout


@dataclass(frozen=True)
class Heading:
    """A section heading."""

    text: str


@dataclass(frozen=True)
class Paragraph:
    """A short text. With a `tone`, it is displayed as a callout."""

    text: str | Quote
    tone: Tone | None = None


@dataclass(frozen=True)
class Code:
    """Preformatted text to copy."""

    label: str
    text: str | Quote


@dataclass(frozen=True)
class StatsRow:
    """A row of summary values, by label."""

    items: Mapping[str, TableCell]


@dataclass(frozen=True)
class Table:
    """A table. With `steps`, clicking a row selects that step in the page's `Inspector`."""

    columns: Sequence[str]
    rows: Sequence[Sequence[TableCell]]
    steps: Sequence[int] | None = None


@dataclass(frozen=True, eq=False)
class Chart:
    """A Plotly figure as a dict. It needs JavaScript, so also put its values in a table.

    It is saved with the notebook, so it must contain no text from a conversation.
    """

    label: str
    figure: Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Timeline:
    """Stacked segments by step. Timelines with the same `y_max` share a scale."""

    label: str
    windows: Sequence[Window]
    y_max: int | None = None  # tokens at the top of the y axis; None to fit the data


@dataclass(frozen=True, eq=False)
class Gauge:
    """A window's budget utilization, by segment."""

    window: Window


@dataclass(frozen=True)
class Control:
    """A selection from `options`, a slider over `range` (min, max, step), a checkbox or a field."""

    name: str
    label: str
    value: str | float | bool
    options: Sequence[str] | None = None
    range: tuple[float, float, float] | None = None


@dataclass(frozen=True, eq=False)
class Controls:
    """A control panel. After a change, `on_change` maps all values, by name, to the new page."""

    controls: Sequence[Control]
    on_change: Callable[[dict[str, Any]], Page]


@dataclass(frozen=True, eq=False)
class Columns:
    """Parts laid out side by side, if the width allows."""

    parts: Sequence[PagePart]


@dataclass(frozen=True, eq=False)
class Inspector:
    """The interactive inspector, opened at `step` (by default the last) and `tab`.

    `heat` has a value from 0 to 1, or None, for each block of that step. `diffs` replace the
    compactions detected in the trace, and `step_names` replace the step numbers.
    """

    trace: Trace
    step: int | None = None
    tab: str | None = None
    heat: Sequence[float | None] | None = None
    diffs: Mapping[int, Diff] | None = None
    step_names: Sequence[str] = ()
    search: Quote | None = None  # the initial search query
    has_static_summary: bool = True  # whether the text and HTML renderers summarize it

    @property
    def step_index(self) -> int:
        return len(self.trace) - 1 if self.step is None else self.step


# The parts that `serialize_text_part` converts for every renderer.
TextPart = Heading | Paragraph | Code | StatsRow | Table
PagePart = TextPart | Chart | Timeline | Gauge | Controls | Columns | Inspector


@dataclass(frozen=True, eq=False)
class Page:
    """A titled sequence of parts."""

    title: str = ""
    parts: Sequence[PagePart] = field(default_factory=tuple)
    result: Any = field(default=None, repr=False)  # scanned for secrets to mask

    @classmethod
    def from_trace(cls, trace: Trace | None) -> Page:
        """Return a page with only an inspector of `trace`, or an empty page if it has no steps."""
        return cls(parts=(Inspector(trace),) if trace else ())

    @property
    def inspectors(self) -> list[Inspector]:
        return [part for part in self.iterate_parts() if isinstance(part, Inspector)]

    def iterate_parts(self) -> Iterator[PagePart]:
        """Yield every part, flattening `Columns`."""
        for part in self.parts:
            if isinstance(part, Columns):
                yield from Page(parts=part.parts).iterate_parts()
            else:
                yield part
