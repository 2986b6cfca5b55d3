"""Reruns a recorded step, edited or on another model, as a new trace linked to its parent."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4

from context_lab.agent import edits
from context_lab.agent.edits import Target
from context_lab.agent.edits.locations import find_blocks
from context_lab.capture import use_labels
from context_lab.core import Block, Call, Change, Json, Trace, Window
from context_lab.errors import BadInput, NotFound
from context_lab.experiments.model_resolver import ExperimentModel
from context_lab.experiments.recorded_tools import (
    ToolResultProvider,
    ToolUse,
    get_recorded_turn,
    get_reply_calls,
)
from context_lab.experiments.similarity import format_reply
from context_lab.experiments.source_window import ExperimentSource, resolve_source
from context_lab.experiments.spend_limit import (
    DEFAULT_MAX_COST,
    ExperimentStopReason,
    Spending,
    SpendLimiter,
    require_positive_int,
)
from context_lab.experiments.translation import convert_window
from context_lab.formatting import pluralize
from context_lab.lab import Lab
from context_lab.providers import APIS, build_trace, measure
from context_lab.providers.conversion import get_tool_choice

DEFAULT_MAX_CALLS = 10
Targets = Target | Sequence[Target] | None


@dataclass(frozen=True, repr=False)
class Fork:
    """The result of `fork`.

    `original` and `answer` are the last reply of the recorded turn and of the new one, as text or
    as tool calls. `stopped` is None, max_calls, max_cost, interrupted, error, dry_run, or new_call
    if the model made a call that has no recorded result and whose tool was not supplied.
    """

    parent: Window  # the recorded step
    edited: Window  # the edited window, before it was sent
    trace: Trace
    original: str
    answer: str
    tools: tuple[ToolUse, ...]  # the source of each tool result
    estimate: Spending
    spent: Spending
    stopped: ExperimentStopReason | None = None

    def __repr__(self) -> str:
        step = "" if self.parent.step is None else f" of step {self.parent.step}"
        outcome = f"{'another' if self.changed else 'the same'} answer" if self.trace else "not run"
        stopped = f", stopped: {self.stopped}" if self.stopped else ""
        count = len(self.changes)
        return f"<Fork{step}: {pluralize(count, 'change')}, {outcome}{stopped}>"

    @property
    def window(self) -> Window:
        """The first step of the fork, or the edited window if nothing was sent."""
        return self.trace[0] if self.trace else self.edited

    @property
    def changes(self) -> tuple[Change, ...]:
        return () if self.edited.call.outcome != "unanswered" else self.edited.changes

    @property
    def text(self) -> str:
        """An alias of `answer`, matching `Result.text`."""
        return self.answer

    @property
    def changed(self) -> bool:
        return self.answer != self.original


def fork(
    window: Any,
    *,
    restore: Targets = None,
    drop: Targets = None,
    rewrite: Mapping[Target, str] | None = None,
    move: Mapping[Target, Target] | None = None,
    model: Any = None,
    client: Any = None,
    paid: bool = False,
    tools: Iterable[Callable[..., Any]] = (),
    name: str | None = None,
    max_calls: int = DEFAULT_MAX_CALLS,
    max_cost: float | None = DEFAULT_MAX_COST,
    dry_run: bool = False,
    trace: Trace | None = None,
    lab: Lab | None = None,
) -> Fork:
    """Resend a step, and follow its tool calls to the final answer.

    A block is identified by its index, a text in it, or the block itself. A call that also occurs
    in the parent's trace gets its recorded result. Any other call runs only if its function is in
    `tools`.
    """
    source = resolve_source(window, trace, lab)
    edited = _apply_restores(_apply_edits(source.window, drop, rewrite, move), restore, source)
    target_model = ExperimentModel(source.window, model, client, paid, source.config)
    request = convert_window(edited, target_model.api, target_model.model)
    call_count = require_positive_int("max_calls", max_calls) if request.get("tools") else 1
    limiter = SpendLimiter(
        "fork", target_model.estimate_call(edited.tokens) * call_count, max_calls, max_cost
    )
    runner = _ForkRunner(
        source, edited, target_model, limiter, ToolResultProvider(source, tools), name
    )
    if dry_run:
        limiter.stopped = "dry_run"
        return runner.build_result()
    target_model.check_authorized(limiter)
    with limiter.track_experiment(target_model.model, runner.save_result):
        runner.run_turn(request)
    return runner.build_result()


def _list_targets(targets: Any) -> list[Target]:
    if targets is None:
        return []
    is_collection = isinstance(targets, Iterable) and not isinstance(targets, str)
    return list(targets) if is_collection else [targets]


def _apply_edits(
    window: Window,
    drop: Targets,
    rewrite: Mapping[Target, str] | None,
    move: Mapping[Target, Target] | None,
) -> Window:
    """Apply the edits. An index refers to the original `window`, whatever the other edits do."""
    for parameter, pairs in (("rewrite", rewrite), ("move", move)):
        if not isinstance(pairs, Mapping | None):
            raise BadInput(f"{parameter} must be a dict keyed by block, such as {{3: ...}}.")

    def resolve_target(target: Target) -> Target:
        if isinstance(target, str | Block):
            return target
        find_blocks(window, target)  # raises for an index out of range
        return window.blocks[target]

    edited = window
    for target, to in (move or {}).items():
        edited = edits.move(edited, resolve_target(target), resolve_target(to))
    for target, text in (rewrite or {}).items():
        edited = edits.rewrite(edited, resolve_target(target), text)
    dropped = [resolve_target(target) for target in _list_targets(drop)]
    return edits.drop(edited, *dropped) if dropped else edited


def _apply_restores(window: Window, restore: Targets, source: ExperimentSource) -> Window:
    for target in _list_targets(restore):
        if not isinstance(target, str | Block):
            raise BadInput("restore takes a text, or a block such as trace[step].blocks[index].")
        try:
            window = edits.restore(window, target, source.trace or source.window)
        except NotFound as error:
            advice = "" if source.trace else " Pass trace= to search the steps before this one."
            raise NotFound(f"{error}{advice}") from None
    return window


@dataclass(eq=False, repr=False)
class _ForkRunner:
    """Sends the calls of one fork and builds its result."""

    source: ExperimentSource
    edited: Window
    target_model: ExperimentModel
    limiter: SpendLimiter
    tool_results: ToolResultProvider
    name: str | None
    thread: str = field(default_factory=lambda: f"fork-{uuid4().hex}")
    calls: list[Call] = field(default_factory=list)
    stored_trace: Trace | None = None

    def run_turn(self, request: Json) -> None:
        """Send `request`, and answer the model's tool calls until it makes none."""
        api = APIS[self.target_model.api]
        window = self._send_request(request, **self._get_edit_labels())
        # A request that forces a tool call would loop forever.
        while (tool_calls := get_reply_calls(window)) and not get_tool_choice(request):
            if (results := self.tool_results.answer_calls(tool_calls)) is None:
                self.limiter.stopped = "new_call"
                return
            reply_messages = [message.raw for message in window.reply]
            messages = [*api.get_messages(request), *reply_messages]
            request = api.replace_messages(request, messages + api.create_tool_results(results))
            window = self._send_request(request)

    def _get_edit_labels(self) -> Json:
        """Return the labels that describe the edits, unless the request is in another API."""
        edited = self.edited
        is_edited = edited.call.outcome == "unanswered" and edited.changes
        if not is_edited or self.target_model.api != edited.api:
            return {}
        return {"changes": edited.changes, "before": edited.labels.before_body}

    def _send_request(self, request: Json, **labels: Any) -> Window:
        parent = self.source.window
        estimate = self.target_model.estimate_call(measure(request, self.target_model.api).tokens)
        with use_labels(
            trace=self.name,
            thread=self.thread,
            forked_from=self.source.parent_step,
            agent=parent.agent,
            user=parent.labels.user,
            side=None,
            settings=self.edited.labels.settings,
            **labels,
        ):
            window = self.target_model.send_request(request, self.limiter, estimate)
        self.calls.append(window.call)
        return window

    def save_result(self) -> Fork:
        """Store the calls in the parent's lab, even if it is not recording; return the result."""
        if (lab := self.source.lab) is not None and self.calls:
            lab.add(self.calls)
            rows = lab.sql("select trace from calls where call = ?", [self.calls[0].id])
            self.stored_trace = next((lab.trace(trace) for trace in rows["trace"]), None)
        return self.build_result()

    def build_result(self) -> Fork:
        source, limiter = self.source, self.limiter
        trace = self.stored_trace or build_trace(
            self.calls, source.config, id=self.thread, name=self.name
        )
        return Fork(
            parent=source.window,
            edited=self.edited,
            trace=trace,
            original=format_reply(get_recorded_turn(source)[-1]),
            answer=format_reply(trace[-1]) if trace else "",
            tools=tuple(self.tool_results.uses),
            estimate=limiter.estimate,
            spent=limiter.spent,
            stopped=limiter.stopped,
        )
