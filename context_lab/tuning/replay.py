"""Compute what a trace would have sent under other settings, with the replies fixed."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from context_lab.analysis.cache import CacheReport, cache_report
from context_lab.analysis.cost import predict_cost
from context_lab.assembly import ContextPipeline
from context_lab.compaction import Compaction
from context_lab.config import Config
from context_lab.config.model import ConfigLike
from context_lab.core import EMPTY_HISTORY, Trace, Usage, Window
from context_lab.core.pricing import sum_costs
from context_lab.errors import BadInput, WontFit
from context_lab.formatting import format_dollars
from context_lab.providers.full_history import iter_blocks
from context_lab.scoring.fact_recall import Fact, Facts, score_facts
from context_lab.tuning.replay_input import ReplayInput, get_replay_input

MODEL_SETTINGS = ("llm_summarize", "personalization", "long_term_memory")  # need model calls
CLOCK_SETTINGS = ("lookback_hours", "timezone")  # need the time of each message
REPLAY_CAVEAT = (
    "The model's replies are held fixed: with other windows it might have answered otherwise."
)


@dataclass(frozen=True, slots=True)
class Payback:
    """The break-even point of a compaction, which rewrites the cache and then saves tokens."""

    step: int
    tokens_saved: int
    extra_cost: float | None  # US dollars at this step, relative to not compacting
    steps: int | None  # later steps until the extra cost is recovered; None if unpriced


@dataclass(frozen=True, eq=False, repr=False)
class Replay:
    """The result of `replay`.

    `config` contains the effective settings, and `skipped` names those that required a model.
    """

    recorded: Trace
    config: Config
    skipped: tuple[str, ...]
    replay_input: ReplayInput
    outcomes: tuple[Compaction | WontFit, ...]  # one for each step
    caveat = REPLAY_CAVEAT

    def __repr__(self) -> str:
        cost = "unknown cost" if self.cost is None else format_dollars(self.cost, precise=True)
        return f"<Replay: {self.tokens:,} tokens, {cost}, facts kept {self.facts.values}>"

    @cached_property
    def _sent_windows(self) -> tuple[Window, ...]:
        """The windows as sent. A step that cannot fit has its full window."""
        pairs = zip(self.outcomes, self.replay_input.get_full_windows(self.config), strict=True)
        return tuple(
            full_window if isinstance(outcome, WontFit) else outcome.after
            for outcome, full_window in pairs
        )

    @cached_property
    def windows(self) -> tuple[Window, ...]:
        """The windows that would have been sent."""
        return tuple(map(self._build_window, range(len(self.outcomes))))

    @cached_property
    def trace(self) -> Trace:
        return Trace(f"{self.recorded.id}~replay", self.windows, f"{self.recorded.label}, replayed")

    @cached_property
    def tokens(self) -> int:
        return sum(window.tokens for window in self._sent_windows)

    @property
    def peak(self) -> int:
        """The tokens of the largest window."""
        return max((window.tokens for window in self._sent_windows), default=0)

    @cached_property
    def cost(self) -> float | None:
        """US dollars, with the prompt cache; None where the price is unknown."""
        return predict_cost(self._sent_windows, self.replay_input.get_conditions(self.config))

    @cached_property
    def cache(self) -> CacheReport:
        return cache_report(self._sent_windows, self.replay_input.get_conditions(self.config))

    @cached_property
    def facts(self) -> Facts:
        """The needed facts. A step that cannot fit sends nothing, so it loses all of its facts."""
        windows = list(self._sent_windows)
        for step in self.wont_fit:
            windows[step] = windows[step].replace(messages=EMPTY_HISTORY, header_blocks=())
        return score_facts(self.replay_input.get_needed_facts(self.config), windows)

    @property
    def facts_kept(self) -> float | None:
        """The fraction of needed values that were kept, or None if none was needed."""
        return self.facts.values.kept_fraction

    @cached_property
    def lost(self) -> tuple[Fact, ...]:
        """The needed facts of every kind that the recording kept and this replay does not."""
        recorded_loss_steps = {fact.needed_fact: fact.step for fact in self.recorded_facts.lost}
        return tuple(
            lost_fact
            for lost_fact in self.facts.lost
            if lost_fact.step < recorded_loss_steps.get(lost_fact.needed_fact, lost_fact.step + 1)
        )

    @cached_property
    def losses(self) -> dict[int, tuple[Fact, ...]]:
        """All lost facts, by the step whose compaction removed them."""
        return Facts(self.facts.all, self.windows).losses

    @property
    def wont_fit(self) -> tuple[int, ...]:
        """The steps that cannot fit the budget."""
        return tuple(
            step for step, outcome in enumerate(self.outcomes) if isinstance(outcome, WontFit)
        )

    @property
    def compactions(self) -> tuple[int, ...]:
        """The steps that compact."""
        return tuple(
            step
            for step, outcome in enumerate(self.outcomes)
            if isinstance(outcome, Compaction) and outcome.compacted
        )

    @cached_property
    def paybacks(self) -> tuple[Payback, ...]:
        """The break-even point of each compaction."""
        return tuple(map(self._compute_payback, self.compactions))

    @property
    def recorded_tokens(self) -> int:
        return sum(window.tokens for window in self.replay_input.recorded)

    @property
    def recorded_cost(self) -> float | None:
        return self.replay_input.get_recorded_cost(self.config)

    @property
    def recorded_facts(self) -> Facts:
        return self.replay_input.get_recorded_facts(self.config)

    @cached_property
    def _settings(self) -> dict[str, Any]:
        return self.config.to_dict()

    @cached_property
    def _has_cache_reads(self) -> bool:
        return any(cache_step.read for cache_step in self.cache)

    def _build_window(self, step: int) -> Window:
        """Return the sent window of `step` with the recording's call, reply and position."""
        outcome, window = self.outcomes[step], self._sent_windows[step]
        recorded = self.replay_input.recorded[step]
        full_window = self.replay_input.get_full_windows(self.config)[step]
        labels = recorded.labels.replace(
            settings=self._settings,
            changes=outcome.changes if isinstance(outcome, Compaction) else (),
            before=None if window.messages == full_window.messages else full_window.call.body,
        )
        cache_step = self.cache[step]
        return window.replace(
            call=recorded.call.replace(request=window.call.body, labels=labels),
            budget=outcome.budget if isinstance(outcome, WontFit) else window.budget,
            reply=recorded.reply,
            usage=Usage(),
            status="wont_fit" if isinstance(outcome, WontFit) else "ok",
            cost=sum_costs((cache_step.cost, cache_step.output_cost)),
            provider=recorded.provider,
            pricing=self.replay_input.get_conditions(self.config)[step].pricing,
            trace=f"{self.recorded.id}~replay",
            step=step,
            parent=recorded.parent,
        )

    def _compute_payback(self, step: int) -> Payback:
        full_windows = self.replay_input.get_full_windows(self.config)
        parent_tokens, added_tokens = 0, full_windows[step].tokens
        if (parent := self.replay_input.steps[step].parent) is not None:
            parent_tokens = self._sent_windows[parent].tokens
            added_tokens -= full_windows[parent].tokens
        uncompacted_tokens, cache_step = parent_tokens + added_tokens, self.cache[step]
        tokens_saved = uncompacted_tokens - cache_step.tokens
        pricing = self.replay_input.get_conditions(self.config)[step].pricing
        if pricing is None or cache_step.cost is None:
            return Payback(step, tokens_saved, None, None)
        rates = pricing.get_rates(uncompacted_tokens)
        extra_cost = cache_step.cost - rates.compute_input_cost(
            uncompacted_tokens,
            cache_read_tokens=parent_tokens if self._has_cache_reads else 0,
            cache_write_tokens=added_tokens if cache_step.written else 0,
        )
        if extra_cost <= 0:
            return Payback(step, tokens_saved, extra_cost, 0)
        price = rates.cache_read if self._has_cache_reads else rates.input
        saving_per_step = tokens_saved * price / 1e6
        step_count = math.ceil(extra_cost / saving_per_step) if saving_per_step > 0 else None
        return Payback(step, tokens_saved, extra_cost, step_count)


def replay(trace: Trace, config: ConfigLike = None, client: Any = None, **settings: Any) -> Replay:
    """Run the full history of `trace` through other settings.

    No model is called unless an SDK `client` is passed for the settings that require one.
    """
    if not isinstance(trace, Trace):
        raise BadInput(
            f"replay takes one trace, such as lab.traces[-1], not a {type(trace).__name__}."
        )
    replay_input = get_replay_input(trace)
    config = replay_input.resolve_config(Config.from_source(config, **settings))
    skipped = tuple(name for name in MODEL_SETTINGS if getattr(config, name) and client is None)
    if skipped:
        config = config.replace(**dict.fromkeys(skipped, False))
    return Replay(
        trace, config, skipped, replay_input, tuple(_run_pipeline(replay_input, config, client))
    )


def _run_pipeline(
    replay_input: ReplayInput, config: Config, client: Any
) -> Iterator[Compaction | WontFit]:
    """Yield the compaction of each step's full window, or its `WontFit` error."""
    from context_lab.compaction.summarizer.llm import create_summarizer

    needs_timestamps = any(getattr(config, name) is not None for name in CLOCK_SETTINGS)
    pipelines: dict[str | None, ContextPipeline] = {}
    current_time = 0.0

    def get_current_time() -> float:
        return current_time

    for index, window in enumerate(replay_input.get_full_windows(config)):
        recorded = replay_input.recorded[index]
        current_time = recorded.call.time or current_time
        if window.agent not in pipelines:
            call_model = None if client is None else create_summarizer(client, window.api)
            pipelines[window.agent] = ContextPipeline(
                config, api=window.api, clock=get_current_time, call_model=call_model
            )
        pipeline = pipelines[window.agent]
        try:
            yield pipeline(window, replay_input.message_times[index] if needs_timestamps else None)
        except WontFit as error:
            yield error.with_traceback(None)
        if client is not None and not _has_tool_call(recorded):
            pipeline.record_answer([message.raw for message in recorded.reply])
            pipeline.wait_for_memory()


def _has_tool_call(window: Window) -> bool:
    return any(block.kind == "call" for block in iter_blocks(window.reply))
