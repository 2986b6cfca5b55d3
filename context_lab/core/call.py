"""The stored facts of one model call, from which everything else is derived."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, Self

from context_lab.core.block import Json, Segment
from context_lab.core.linked_sequence import LinkedSequence

Action = Literal[
    "kept",
    "added",
    "clipped",
    "summarised",
    "deduplicated",
    "hidden",
    "dropped",
    "moved",
    "rewritten",
]
# "incomplete" is a stream that ended early.
Outcome = Literal["ok", "error", "incomplete", "unanswered"]


def expand_body(body: Json) -> Json:
    """Return `body` as plain JSON, with a list in place of each `LinkedSequence` field."""
    lists = {key: list(value) for key, value in body.items() if type(value) is LinkedSequence}
    return body | lists if lists else body


class _BodyField[T]:
    """A dataclass field that stores a request in `attribute` as given, and returns plain JSON."""

    def __init__(self, attribute: str, *, is_optional: bool = False) -> None:
        self._attribute, self._is_optional = attribute, is_optional

    def __get__(self, instance: object, owner: type) -> T:
        if instance is None and not self._is_optional:
            raise AttributeError("the field has no default")  # dataclass reads it from the class
        body: Any = getattr(instance, self._attribute, None)
        return expand_body(body) if isinstance(body, dict) else body  # type: ignore[return-value]

    def __set__(self, instance: object, value: T) -> None:
        object.__setattr__(instance, self._attribute, value)


@dataclass(frozen=True, slots=True)
class Usage:
    """The tokens that the provider reported. `input` includes cache reads and writes."""

    input: int | None = None
    cached: int | None = None
    cache_write: int | None = None
    output: int | None = None
    reasoning: int | None = None
    # The part of `cache_write` that has a one-hour lifetime.
    cache_write_1h: int | None = None
    # The log had a placeholder, so `output` is a local count.
    output_estimated: bool = False


@dataclass(frozen=True, slots=True)
class Change:
    """What one setting did to one block.

    `reason` is the name of the setting, or another cause: framework, provider or edit.
    `before` and `after` are block hashes, and None where the block is absent on that side.
    """

    action: Action
    reason: str
    segment: Segment
    role: str
    tool: str | None = None
    before: str | None = None
    after: str | None = None
    tokens_before: int = 0
    tokens_after: int = 0
    note: str = ""


@dataclass(frozen=True, repr=False)
class Labels:
    """The metadata of a call."""

    trace: str | None = None  # the user's name for the trace
    thread: str | None = None  # a framework's, an Agent's or a log's id for the conversation
    agent: str | None = None
    user: str | None = None
    # The purpose of a call that is not a step, such as summary, observer or why.
    side: str | None = None
    forked_from: tuple[str, int] | None = None  # the id of a trace, and a step of it
    kernel: str | None = None
    cell: str | None = None
    source: str | None = None  # the name of an imported file
    partial: bool = False  # the log omits part of the request
    settings: Mapping[str, Any] = field(default_factory=dict, repr=False)  # from `Config.to_dict`
    # The request before assembly and compaction, if they changed it.
    before: _BodyField[Json | None] = _BodyField("before_body", is_optional=True)
    changes: tuple[Change, ...] = ()  # those first made at this step
    extra: Mapping[str, Any] = field(default_factory=dict, repr=False)

    if TYPE_CHECKING:

        @property
        def before_body(self) -> Json | None:
            """`before` as it was given. Its message list may be a shared `LinkedSequence`."""

    def __repr__(self) -> str:
        names = ("trace", "thread", "agent", "user", "side", "forked_from", "source")
        values = ((name, getattr(self, name)) for name in names)
        return f"Labels({', '.join(f'{name}={value!r}' for name, value in values if value)})"

    def replace(self, **changes: Any) -> Self:
        """Like `dataclasses.replace`, but without expanding `before_body`."""
        fields = dict(vars(self))
        return type(self)(**{"before": fields.pop("before_body"), **fields, **changes})


@dataclass(frozen=True, eq=False, repr=False)
class Call:
    """A request and its response.

    `response` has the API's unstreamed shape, with its raw usage, or is the error body.
    `request` is plain JSON, which takes linear time to build if calls share their message list.
    `body` is the same request in constant time, with that list as a `LinkedSequence`.
    """

    api: str
    request: _BodyField[Json] = _BodyField("body")
    response: Json | None = None
    id: str = ""
    time: float | None = None  # seconds since the epoch, when it was sent
    latency: float | None = None  # seconds
    outcome: Outcome = "ok"
    http_status: int | None = None
    endpoint: str | None = None  # scheme, host and path: no user, password or query
    labels: Labels = Labels()

    if TYPE_CHECKING:

        @property
        def body(self) -> Json:
            """`request` as it was given. Its message list may be a shared `LinkedSequence`."""

    def replace(self, **changes: Any) -> Self:
        """Like `dataclasses.replace`, but without expanding `body`."""
        fields = dict(vars(self))
        return type(self)(**{"request": fields.pop("body"), **fields, **changes})

    def __repr__(self) -> str:
        return f"<Call {self.api} {self.body.get('model')}: {self.outcome}>"
