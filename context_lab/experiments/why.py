"""Finds the blocks that an answer depends on, by removing groups of them and asking again."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from context_lab.agent import edits
from context_lab.capture import use_labels
from context_lab.core import Block, Json, Window
from context_lab.errors import BadInput
from context_lab.experiments.ablation import AblationGroup, AblationSearch, estimate_call_count
from context_lab.experiments.model_resolver import ExperimentModel
from context_lab.experiments.recorded_tools import get_reply_calls
from context_lab.experiments.similarity import AnswerSimilarity, format_reply
from context_lab.experiments.source_window import resolve_source
from context_lab.experiments.spend_limit import (
    DEFAULT_MAX_COST,
    ExperimentStopReason,
    Spending,
    SpendLimiter,
    require_positive_int,
)
from context_lab.experiments.translation import convert_window
from context_lab.lab import Lab
from context_lab.local.prompt import render_tool_calls
from context_lab.providers import APIS
from context_lab.providers.conversion import create_chat_tool_call

NOISE_IN_NATS = 1.0  # shortening a window alone changes a log-probability this much
NOISE_IN_ANSWERS = 0.15  # a smaller drop in answer similarity (0 to 1) is random variation
MAX_SCORED_CHARACTERS = 600  # scoring a token is as slow as generating it
_UNTESTED_KINDS = ("unseen", "framing", "format", "reasoning")


@dataclass(frozen=True, slots=True)
class Influence:
    """The effect on the reply of removing one block."""

    index: int  # in `window.blocks`
    block: Block
    effect: float  # the effect of its group, divided by `group`
    group: int  # the number of blocks that were removed together


@dataclass(frozen=True, repr=False)
class Why:
    """The result of `why`.

    `effect` is in nats for the method log-probability, and from 0 to 1 for answer change. `stopped`
    is None, max_calls, max_cost, interrupted, error, dry_run, or unstable if the model does not
    repeat the answer even for the complete window.
    """

    window: Window
    model: str
    method: str  # "log-probability" or "answer change"
    influences: tuple[Influence, ...]  # largest first
    noise: float  # a smaller effect is treated as noise
    estimate: Spending
    spent: Spending
    stopped: ExperimentStopReason | None = None
    answer: str = ""  # the explained reply; requested first if the window had none

    def __repr__(self) -> str:
        top = self.top
        cause = f"block {top.index} ({top.block.segment})" if top else "no one block"
        stopped = f", stopped: {self.stopped}" if self.stopped else ""
        return f"<Why: {cause}, by {self.method} in {self.spent.calls} calls{stopped}>"

    @property
    def causes(self) -> tuple[Influence, ...]:
        """The blocks whose removal alone has an effect above `noise`."""
        return tuple(
            influence
            for influence in self.influences
            if influence.group == 1 and influence.effect > self.noise
        )

    @property
    def top(self) -> Influence | None:
        """The cause with the largest effect, or None."""
        return next(iter(self.causes), None)

    @property
    def heat(self) -> tuple[float | None, ...]:
        """The relative effect, 0 to 1, of each of `window.blocks`; None if it was not tested."""
        max_effect = max([self.noise, *(influence.effect for influence in self.influences)])
        heat_by_index = {
            influence.index: influence.effect / max_effect for influence in self.influences
        }
        return tuple(heat_by_index.get(index) for index in range(len(self.window.blocks)))


def why(
    window: Any,
    about: str | None = None,
    *,
    model: Any = None,
    client: Any = None,
    paid: bool = False,
    samples: int | None = None,
    max_calls: int | None = None,
    max_cost: float | None = DEFAULT_MAX_COST,
    dry_run: bool = False,
    lab: Lab | None = None,
) -> Why:
    """Rank the blocks by their effect on a window's reply, or on the part `about` quotes."""
    source = resolve_source(window, lab=lab)
    target_model = ExperimentModel(source.window, model, client, paid, source.config)
    runner = _WhyRunner(source.window, target_model, about, samples, max_calls, max_cost)
    if dry_run:
        runner.limiter.stopped = "dry_run"
        return runner.build_result()
    target_model.check_authorized(runner.limiter)
    with (
        use_labels(side="why", forked_from=source.parent_step, user=source.user),
        runner.limiter.track_experiment(target_model.model, runner.build_result),
    ):
        runner.run_ablation()
    return runner.build_result()


class _WhyRunner:
    """Sends the calls of one ablation search and builds its result."""

    def __init__(
        self,
        window: Window,
        target_model: ExperimentModel,
        about: str | None,
        samples: int | None,
        max_calls: int | None,
        max_cost: float | None,
    ):
        self.window, self.target_model, self.about = window, target_model, about
        self.samples = None if samples is None else require_positive_int("samples", samples)
        self.answer = window if format_reply(window) else None
        if about is not None and (
            not about.strip() or (self.answer and about not in format_reply(window))
        ):
            raise BadInput(f"The reply does not say {about!r:.80}: quote a part of it.")
        self.question_index = _find_question_index(window)
        self.candidate_indexes = _find_candidate_indexes(window)
        if not self.candidate_indexes:
            raise BadInput("This window contains only its question: there is no block to test.")
        self.noise = NOISE_IN_NATS if target_model.is_embedded else NOISE_IN_ANSWERS
        self.search: AblationSearch | None = None
        if max_calls is None:
            calls_per_score = 1 if target_model.is_embedded else samples or 2
            max_calls = estimate_call_count(len(self.candidate_indexes)) * calls_per_score
        require_positive_int("max_calls", max_calls)
        estimate = target_model.estimate_call(window.tokens) * max_calls
        self.limiter = SpendLimiter("why", estimate, max_calls, max_cost)

    def run_ablation(self) -> None:
        answer = self.answer = self.answer or self._send_without(frozenset())
        if not format_reply(answer):
            self.limiter.stopped = "unstable"
        elif self.target_model.is_embedded:
            score = self._create_log_probability_scorer(answer)
            self._search_candidates(score, score(frozenset()))
        elif score_answer := self._create_similarity_scorer(answer):
            self._search_candidates(score_answer, 1.0)

    def _search_candidates(self, score: Callable[[frozenset[int]], float], baseline: float) -> None:
        self.search = AblationSearch(self.candidate_indexes, score, self.noise)
        self.search.find_causes(baseline)

    def _create_log_probability_scorer(self, answer: Window) -> Callable[[frozenset[int]], float]:
        prefix, text = _split_scored_text(answer, self.about)

        def score(removed: frozenset[int]) -> float:
            request, tokens = self._build_request_without(removed)
            return self.target_model.score_text(request, prefix, text, self.limiter, tokens)

        return score

    def _create_similarity_scorer(self, answer: Window) -> Callable[[frozenset[int]], float] | None:
        """Return a function that scores the removal of blocks, or None if answers vary too much."""
        repeats = [
            format_reply(self._send_without(frozenset())) for _ in range(max(2, self.samples or 2))
        ]
        # If the model gives one answer every time, a second sample would add nothing.
        samples = self.samples or (1 if len(set(repeats)) == 1 else 2)
        texts = [self.window.blocks[index].text for index in self.candidate_indexes]
        question = (
            "" if self.question_index is None else self.window.blocks[self.question_index].text
        )
        similarity = AnswerSimilarity(self.about or format_reply(answer), repeats, texts, question)
        if similarity.stable_fraction < self.noise:
            self.limiter.stopped = "unstable"
            return None

        def score(removed: frozenset[int]) -> float:
            scores = [similarity(format_reply(self._send_without(removed)))]
            if scores[0] < 1 - self.noise:  # only a change needs confirming
                scores += [
                    similarity(format_reply(self._send_without(removed)))
                    for _ in range(samples - 1)
                ]
            return fmean(scores) if self.samples else max(scores)

        return score

    def _send_without(self, removed: frozenset[int]) -> Window:
        request, tokens = self._build_request_without(removed)
        # A model may reject the field, so it is set only if the recorded request had it.
        if "temperature" in request and APIS[self.target_model.api].allows_temperature(request):
            request["temperature"] = 0
        return self.target_model.send_request(
            request, self.limiter, self.target_model.estimate_call(tokens)
        )

    def _build_request_without(self, removed: frozenset[int]) -> tuple[Json, int]:
        window = _remove_blocks(self.window, removed)
        return convert_window(window, self.target_model.api, self.target_model.model), window.tokens

    def build_result(self) -> Why:
        groups: list[AblationGroup] = self.search.groups if self.search else []
        influences = [
            Influence(
                index=index,
                block=self.window.blocks[index],
                effect=max(0.0, group.effect) / len(group.items),
                group=len(group.items),
            )
            for group in groups
            for index in group.items
            if group.is_measured or (group.effect and len(group.items) > 1)
        ]
        influences.sort(key=lambda influence: (-influence.effect, influence.index))
        return Why(
            window=self.window,
            model=self.target_model.model,
            method="log-probability" if self.target_model.is_embedded else "answer change",
            influences=tuple(influences),
            noise=self.noise,
            estimate=self.limiter.estimate,
            spent=self.limiter.spent,
            stopped=self.limiter.stopped,
            answer=format_reply(self.answer or self.window),
        )


def _find_question_index(window: Window) -> int | None:
    return max(
        (index for index, block in enumerate(window.blocks) if block.segment == "input"),
        default=None,
    )


def _find_candidate_indexes(window: Window) -> list[int]:
    """Return the indexes of the blocks to test.

    The question and the called tools are excluded, because removing them changes any reply.
    """
    called_tools = {block.tool for message in window.reply for block in message.blocks}
    question_index = _find_question_index(window)
    return [
        index
        for index, block in enumerate(window.blocks)
        if index != question_index and block.text and block.kind not in _UNTESTED_KINDS
        if not (block.kind == "tool" and block.tool in called_tools)
    ]


def _remove_blocks(window: Window, removed: frozenset[int]) -> Window:
    """Remove blocks by index. A call whose result is retained only loses its arguments."""
    blocks = window.blocks
    retained_result_ids = {
        block.call_id
        for index, block in enumerate(blocks)
        if block.kind == "result" and index not in removed
    }
    emptied = {
        index
        for index in removed
        if blocks[index].kind == "call" and blocks[index].call_id in retained_result_ids
    }
    edited = window  # negative indexes stay valid if an edit adds or removes the unseen block
    for index in emptied:
        edited = edits.rewrite(edited, index - len(blocks), "{}")
    dropped = [index - len(blocks) for index in removed - emptied]
    return edits.drop(edited, *dropped) if dropped else edited


def _split_scored_text(answer: Window, about: str | None) -> tuple[str, str]:
    """Return the prefix that the reply is forced to start with, and the text to score."""
    forms = [answer.answer]
    if calls := get_reply_calls(answer):
        forms.insert(0, render_tool_calls([create_chat_tool_call(call) for call in calls]))
    if about is None:
        return "", forms[0][:MAX_SCORED_CHARACTERS]
    form = next((form for form in forms if about in form), about)
    prefix = form.partition(about)[0].rstrip(" ")  # a token starts with its space
    return prefix, form[len(prefix) : form.index(about) + len(about)]
