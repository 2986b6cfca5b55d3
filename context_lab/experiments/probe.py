"""Measures a model's attention curve, by planting facts at several depths and asking for them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

from context_lab.analysis.attention import AttentionCurve, get_attention_curve
from context_lab.capture import use_labels
from context_lab.core import Json
from context_lab.errors import BadInput
from context_lab.experiments import haystack
from context_lab.experiments.attention_curve import (
    CurveShape,
    ProbeCell,
    build_curve,
    classify_curve_shape,
    merge_curves,
)
from context_lab.experiments.haystack import FACT_TOKENS, MAX_FACTS, PlantedFact
from context_lab.experiments.model_resolver import ExperimentModel
from context_lab.experiments.source_window import ExperimentSource, resolve_source
from context_lab.experiments.spend_limit import (
    DEFAULT_MAX_COST,
    ExperimentStopReason,
    Spending,
    SpendLimiter,
    require_positive_int,
)
from context_lab.experiments.translation import build_text_request
from context_lab.lab import Lab
from context_lab.providers import catalog

DEFAULT_DEPTHS = (0.0, 0.25, 0.5, 0.75, 1.0)
DEFAULT_TRIALS = 8
MIN_LENGTH = 200
_MAX_PLANTED_FRACTION = 0.1  # with more, the facts of adjacent depths would overlap
_USABLE_CONTEXT_FRACTION = 0.85  # the token count may be an estimate
_ANSWER_TOKENS = 24  # the output tokens allowed for one answer


@dataclass(frozen=True, repr=False)
class Probe:
    """The result of `probe`.

    `shape` is flat, U, recency, primacy, uneven, or unknown if there is too little data. `curve`
    and `shape` use only the completed lengths. `stopped` is None, max_calls, max_cost, interrupted,
    error or dry_run.
    """

    model: str
    lengths: tuple[int, ...]  # window sizes, in tokens
    depths: tuple[float, ...]  # fact positions, from 0 (the start) to 1 (the end)
    cells: tuple[ProbeCell, ...]  # the recall at each length and depth
    shape: CurveShape
    curve: AttentionCurve | None
    estimate: Spending
    spent: Spending
    stopped: ExperimentStopReason | None = None

    def __repr__(self) -> str:
        found = sum(cell.found for cell in self.cells)
        trials = sum(cell.trials for cell in self.cells)
        stopped = f", stopped: {self.stopped}" if self.stopped else ""
        return f"<Probe of {self.model}: {self.shape}, {found} of {trials} facts found{stopped}>"


def probe(
    window: Any = None,
    *,
    model: Any = None,
    client: Any = None,
    paid: bool = False,
    lengths: int | Sequence[int] | None = None,
    depths: int | Sequence[float] = DEFAULT_DEPTHS,
    trials: int = DEFAULT_TRIALS,
    seed: int = 0,
    max_calls: int | None = None,
    max_cost: float | None = DEFAULT_MAX_COST,
    dry_run: bool = False,
    lab: Lab | None = None,
) -> Probe:
    """Measure the model's recall at each depth of a window, and store the curve in the lab.

    If `window` is None or a model name, the facts are planted in filler text.
    """
    if isinstance(window, str):
        window, model = None, model or window
    source = resolve_source({"messages": []} if window is None else window, lab=lab)
    target_model = ExperimentModel(source.window, model, client, paid, source.config)
    runner = _ProbeRunner(
        source,
        target_model,
        lengths=_resolve_lengths(lengths, source, target_model.model),
        depths=_resolve_depths(depths),
        trials=require_positive_int("trials", trials),
        max_calls=max_calls,
        max_cost=max_cost,
    )
    if dry_run:
        runner.limiter.stopped = "dry_run"
        return runner.build_result()
    target_model.check_authorized(runner.limiter)
    with (
        use_labels(side="probe", forked_from=source.parent_step, user=source.user),
        runner.limiter.track_experiment(target_model.model, runner.save_result),
    ):
        runner.run_trials(Random(seed))
    return runner.build_result()


def _resolve_lengths(
    value: int | Sequence[int] | None, source: ExperimentSource, model: str
) -> tuple[int, ...]:
    window = source.window
    context_window = (
        window.context_window if model == window.model else catalog.get_context_window(model)
    )
    max_length = int(context_window * _USABLE_CONTEXT_FRACTION) if context_window else None
    if value is None:
        top_length = max(window.tokens, 2000) if window.messages else 4000
        top_length = min(top_length, max_length or top_length)
        return tuple(sorted({max(MIN_LENGTH, top_length // divisor) for divisor in (4, 2, 1)}))
    lengths = sorted({require_positive_int("A length", length) for length in _wrap_in_list(value)})
    if not lengths or lengths[0] < MIN_LENGTH or lengths[-1] > (max_length or lengths[-1]):
        allowed_range = (
            f"from {MIN_LENGTH} to {max_length:,}" if max_length else f"of {MIN_LENGTH} or more"
        )
        raise BadInput(f"{model} can be probed at lengths {allowed_range} tokens, not {value}.")
    return tuple(lengths)


def _wrap_in_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def _resolve_depths(value: int | Sequence[float]) -> tuple[float, ...]:
    count = value if isinstance(value, int) and value > 1 else 0
    depths = [step / (count - 1) for step in range(count)] or _wrap_in_list(value)
    is_valid = all(isinstance(depth, int | float) and 0 <= depth <= 1 for depth in depths)
    if not is_valid or not 2 <= len(set(depths)) <= MAX_FACTS:
        raise BadInput(f"depths must be a count from 2 to {MAX_FACTS}, or a list of values 0 to 1.")
    return tuple(sorted({float(depth) for depth in depths}))


class _ProbeRunner:
    """Sends the calls of one probe and builds its result."""

    def __init__(
        self,
        source: ExperimentSource,
        target_model: ExperimentModel,
        lengths: tuple[int, ...],
        depths: tuple[float, ...],
        trials: int,
        max_calls: int | None,
        max_cost: float | None,
    ):
        self.source, self.target_model = source, target_model
        self.lengths, self.depths, self.trials = lengths, depths, trials
        self.outcomes: dict[tuple[int, float], list[bool]] = {}
        estimate = Spending()
        for length in lengths:
            calls = len(depths) * trials
            if max_calls is not None:
                calls = min(calls, require_positive_int("max_calls", max_calls) - estimate.calls)
            estimate += target_model.estimate_call(length, _ANSWER_TOKENS) * calls
        self.limiter = SpendLimiter("probe", estimate, estimate.calls, max_cost)

    def run_trials(self, random: Random) -> None:
        chunks = haystack.split_into_chunks(self.source.window, self.target_model.model)
        for length in self.lengths:
            for facts in self._generate_fact_batches(length, random):
                # The requests of one batch differ only in the question, so their prefix is cached.
                messages = haystack.plant_facts(chunks, length, facts)
                for fact in facts:
                    is_found = fact.is_answered_by(self._ask_for_fact(messages, fact, length))
                    self.outcomes.setdefault((length, fact.depth), []).append(is_found)

    def _generate_fact_batches(self, length: int, random: Random) -> Iterator[list[PlantedFact]]:
        max_facts = min(int(length * _MAX_PLANTED_FRACTION) // FACT_TOKENS, MAX_FACTS)
        facts_per_depth = max(1, max_facts // len(self.depths))
        for completed_trials in range(0, self.trials, facts_per_depth):
            yield haystack.generate_facts(
                self.depths, min(facts_per_depth, self.trials - completed_trials), random
            )

    def _ask_for_fact(self, messages: list[Json], fact: PlantedFact, length: int) -> str:
        messages = [*messages, {"role": "user", "content": fact.question}]
        request = build_text_request(messages, self.target_model.api, self.target_model.model)
        if self.target_model.is_embedded:  # a provider's limit would count its reasoning too
            request["max_tokens"] = _ANSWER_TOKENS
        estimate = self.target_model.estimate_call(length, _ANSWER_TOKENS)
        return self.target_model.send_request(request, self.limiter, estimate).answer

    def save_result(self) -> Probe:
        """Merge the measured curve into the lab's stored curve, and return the result."""
        result = self.build_result()
        if curve := result.curve:
            lab = Lab() if self.source.lab is None else self.source.lab
            curve = merge_curves(get_attention_curve(self.target_model.model, lab.notes), curve)
            lab.notes.put("curve", "", self.target_model.model, curve.to_dict())
        return result

    def build_result(self) -> Probe:
        cells = tuple(
            ProbeCell(*length_and_depth, sum(hits), len(hits))
            for length_and_depth, hits in self.outcomes.items()
        )
        completed_cells = [cell for cell in cells if cell.trials == self.trials]
        rows = [
            [cell for cell in completed_cells if cell.length == length] for length in self.lengths
        ]
        rows = [row for row in rows if len(row) == len(self.depths)]
        model, limiter = self.target_model.model, self.limiter
        description = f"Probed on {model}, by asking for facts planted at each depth."
        return Probe(
            model=model,
            lengths=self.lengths,
            depths=self.depths,
            cells=cells,
            shape=classify_curve_shape(rows),
            curve=build_curve(rows, description),
            estimate=limiter.estimate,
            spent=limiter.spent,
            stopped=limiter.stopped,
        )
