"""Checks for limits that are too high or too low, and initial settings without a trace."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from context_lab.config import Config
from context_lab.config.settings import MAX_RELIABLE_TOKENS
from context_lab.core import Trace, Window
from context_lab.formatting import pluralize
from context_lab.scoring.block_index import BlockPositions
from context_lab.tuning.doctor.finding import Finding, estimate_input_cost
from context_lab.tuning.replay_input import get_replay_input
from context_lab.tuning.sweep import round_up_tokens, sweep

MIN_SAVING_FRACTION = 0.1  # of the recording's cost
MIN_COMPACTABLE_TOKENS = 4_000  # with fewer, no lower budget is tried


def find_step_limit_stops(trace: Trace, config: Config) -> Iterator[Finding]:
    """Yield a finding if an agent's run stopped at `max_steps`."""
    runs = _split_runs(trace)
    stopped_runs = [run for run in runs if _is_step_limit_call(run[-1])]
    if stopped_runs:
        last_window, limit = stopped_runs[0][-1], len(stopped_runs[0]) - 1
        tokens = sum(window.tokens for run in stopped_runs for window in run)
        yield Finding(
            cause="step_limit",
            symptom="unfinished tasks",
            severity="serious",
            evidence=(
                f"{len(stopped_runs)} of {pluralize(len(runs), 'run')} stopped at the "
                f"limit of {pluralize(limit, 'step')}."
            ),
            advice="Raise `max_steps`. A replay cannot say how many more it takes.",
            tokens=tokens,
            cost=estimate_input_cost(last_window, tokens),
            settings={"max_steps": 2 * limit},
        ).with_location(last_window)


def _is_step_limit_call(window: Window) -> bool:
    """Return whether `window` is the tool-free final call that an agent makes at its limit."""
    has_tools_disabled = window.call.body.get("tool_choice") == "none"
    return has_tools_disabled and any(change.reason == "max_steps" for change in window.changes)


def find_missized_limits(traces: Sequence[Trace], config: Config) -> Iterator[Finding]:
    """Yield findings if `budget`, `history_limit` or `max_steps` is too high or too low."""
    trace_ids = tuple(trace.id for trace in traces)
    for finding in (
        *_check_budget(traces, config),
        *_check_history_limit(traces, config),
        *_check_max_steps(traces),
    ):
        yield replace(finding, traces=trace_ids)


def _check_budget(traces: Sequence[Trace], config: Config) -> Iterator[Finding]:
    """Yield findings if windows may exceed `MAX_RELIABLE_TOKENS` or a lower budget is cheaper."""
    largest_window = max(
        (window for trace in traces for window in trace), key=lambda window: window.tokens
    )
    peak_tokens, fixed_tokens = largest_window.tokens, largest_window.fixed_tokens
    if max(peak_tokens, largest_window.labels.settings.get("budget") or 0) > MAX_RELIABLE_TOKENS:
        yield Finding(
            cause="budget",
            symptom="forgetting",
            severity="warning",
            evidence=(
                f"Windows may pass {MAX_RELIABLE_TOKENS:,} tokens, where quality gets "
                f"unpredictable; the largest has {peak_tokens:,}."
            ),
            advice="Set a lower budget.",
            tokens=max(0, peak_tokens - MAX_RELIABLE_TOKENS),
            cost=estimate_input_cost(largest_window, max(0, peak_tokens - MAX_RELIABLE_TOKENS)),
            subject="high",
            settings={"budget": MAX_RELIABLE_TOKENS},
        ).with_location(largest_window)
    if peak_tokens - fixed_tokens < MIN_COMPACTABLE_TOKENS:
        return
    budgets = sorted(
        {
            round_up_tokens(fixed_tokens + (peak_tokens - fixed_tokens) * fraction)
            for fraction in (0.4, 0.7)
        }
    )
    sweep_result = sweep(traces, {"budget": budgets}, config=config)
    best, recorded = sweep_result.recommended, sweep_result.recorded
    if (
        not best.lost
        and not best.wont_fit
        and best.price <= (1 - MIN_SAVING_FRACTION) * recorded.price
    ):
        cost_saved = (
            None if best.cost is None or recorded.cost is None else recorded.cost - best.cost
        )
        yield Finding(
            cause="budget",
            symptom="costly",
            severity="advice",
            evidence=(
                f"Windows grow to {peak_tokens:,} tokens, and a smaller budget loses "
                "no needed fact."
            ),
            advice="Lower the budget.",
            tokens=recorded.tokens - best.tokens,
            cost=cost_saved,
            subject="low",
            settings={"budget": best.config.budget},
        ).with_location(largest_window)


def _check_history_limit(traces: Sequence[Trace], config: Config) -> Iterator[Finding]:
    """Check `history_limit` only where it is set, because no limit is the safe default."""
    limit = _get_max_setting(traces, "history_limit")
    max_distance = max(_measure_fact_distance(trace, config) for trace in traces) if limit else 0
    if limit and not max_distance <= limit <= 2 * max_distance + 10:
        yield Finding(
            cause="history_limit",
            symptom="forgetting" if max_distance > limit else "costly",
            severity="warning" if max_distance > limit else "advice",
            evidence=(
                f"`history_limit` is {limit}, and needed facts lie up to "
                f"{pluralize(max_distance, 'message')} back."
            ),
            advice="Set it to cover them.",
            cost=0.0,
            settings={"history_limit": round_up_tokens(1.25 * max_distance + 2)},
        )


def _measure_fact_distance(trace: Trace, config: Config) -> int:
    """Return the largest number of messages between a needed fact and its use."""
    replay_input = get_replay_input(trace)
    facts_by_step = replay_input.get_needed_facts(config).by_step
    positions_by_agent: dict[str | None, BlockPositions] = defaultdict(BlockPositions)
    max_distance = 0
    for step, facts in zip(replay_input.steps, facts_by_step, strict=True):
        positions = positions_by_agent[step.window.agent]
        positions.set_messages(step.body)
        for fact in facts:
            last_use = step if fact.kind == "value" else replay_input.steps[-1]
            indexes = [positions.indexes_by_hash[block.hash][-1] for block in fact.source_blocks]
            if indexes:
                max_distance = max(max_distance, len(last_use.body) - 1 - max(indexes))
    return max_distance


def _get_max_setting(traces: Sequence[Trace], name: str) -> int:
    """Return the highest value of the setting `name` at the last step of `traces`, or 0."""
    return max(trace[-1].labels.settings.get(name) or 0 for trace in traces)


def _check_max_steps(traces: Sequence[Trace]) -> Iterator[Finding]:
    limit = _get_max_setting(traces, "max_steps")
    run_lengths = [len(run) for trace in traces for run in _split_runs(trace)]
    if len(run_lengths) >= 5 and limit > max(10, 3 * max(run_lengths)):
        yield Finding(
            cause="max_steps",
            symptom="slow",
            severity="advice",
            evidence=(
                f"`max_steps` is {limit}, and the longest of {len(run_lengths):,} runs "
                f"took {max(run_lengths)}."
            ),
            advice="A lower limit ends a loop sooner.",
            cost=0.0,
            settings={"max_steps": max(5, 2 * max(run_lengths))},
        )


def _split_runs(trace: Trace) -> list[list[Window]]:
    """Group the windows of `trace` by the user message that they respond to."""
    runs: list[list[Window]] = []
    for step in get_replay_input(trace).steps:
        if not runs or any(message.is_user_input for message in step.new_messages):
            runs.append([])
        runs[-1].append(step.window)
    return runs


def suggest_initial_settings(
    tools: int = 0, turns: int = 1, words: int = 100, questions: int | None = None
) -> Finding:
    """Suggest settings from the numbers of `tools`, `turns`, input `words` and `questions`."""
    budget = max(
        _select_by_threshold(tools, {2: 16_000, 5: 50_000, 10: 100_000}, 128_000),
        _select_by_threshold(turns, {1: 16_000, 20: 50_000, 50: 100_000}, 128_000),
        _select_by_threshold(words, {499: 16_000, 2_000: 100_000}, 128_000),
    )
    settings = {
        "budget": budget,
        "max_steps": _select_by_threshold(tools, {2: 5, 5: 10, 10: 15}, 20),
    }
    if questions is not None:
        settings["history_limit"] = _select_by_threshold(questions, {3: 20, 15: 50, 30: 100}, 200)
    return Finding(
        cause="start",
        symptom="none yet",
        severity="advice",
        evidence=(
            f"There is no trace yet, so this is a rule of thumb for {pluralize(tools, 'tool')}, "
            f"{pluralize(turns, 'turn')} and {pluralize(words, 'word')} per input."
        ),
        advice="Start with these settings, record, and ask again.",
        settings=settings,
    )


def _select_by_threshold(value: int, choices_by_maximum: dict[int, int], default: int) -> int:
    """Return the choice of the first maximum that `value` does not exceed, or `default`."""
    return next(
        (choice for maximum, choice in choices_by_maximum.items() if value <= maximum), default
    )
