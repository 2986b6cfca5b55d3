"""Checks for content that the model did not receive."""

from collections.abc import Iterator

from context_lab.analysis.diff import REMOVING_ACTIONS, Diff, find_compactions
from context_lab.config import Config
from context_lab.core import Trace
from context_lab.formatting import pluralize
from context_lab.scoring.fact_recall import Fact
from context_lab.tuning.doctor.finding import Finding, estimate_input_cost
from context_lab.tuning.replay_input import get_replay_input
from context_lab.tuning.sweep import round_up_tokens

MAX_QUOTES = 5
FACT_KIND_NOUNS = {"constraint": "constraint", "value": "needed value", "expected": "expected text"}


def find_provider_truncation(trace: Trace, config: Config) -> Iterator[Finding]:
    """Yield a finding if the provider read only part of an input."""
    truncated_windows = [window for window in trace if window.status == "cut"]
    if truncated_windows:
        first = truncated_windows[0]
        sent_tokens = sum(window.counted_tokens for window in truncated_windows)
        read_tokens = max(window.tokens for window in truncated_windows)
        yield Finding(
            cause="provider_cut",
            symptom="forgetting",
            severity="serious",
            evidence=(
                f"At step {first.step} the provider read {first.tokens:,} "
                f"of the {first.counted_tokens:,} "
                f"tokens sent, and it cut {pluralize(len(truncated_windows), 'step')} in all."
            ),
            advice="Raise the server's context length, or compact to fit it.",
            tokens=sent_tokens,
            cost=estimate_input_cost(first, sent_tokens),
            settings={"budget": read_tokens},
        ).with_location(first)


def find_overflows(trace: Trace, config: Config) -> Iterator[Finding]:
    """Yield a finding if a window was refused as too long or exceeded its budget."""
    refused_windows = [window for window in trace if window.status == "overflow"]
    oversized_windows = refused_windows or [
        window
        for window in trace
        if window.budget and window.tokens > window.budget and window.status != "cut"
    ]
    if not oversized_windows:
        return
    first, tokens = oversized_windows[0], sum(window.tokens for window in oversized_windows)
    max_accepted_tokens = max(
        (
            window.tokens
            for window in trace
            if window.status == "ok" and window.tokens < first.tokens
        ),
        default=0,
    )
    budget = first.budget if first.budget and first.budget < first.tokens else max_accepted_tokens
    problem = (
        "the provider refused it as too long" if refused_windows else f"the budget is {budget:,}"
    )
    yield Finding(
        cause="overflow",
        symptom="limit exceeded",
        severity="serious" if refused_windows or first.labels.settings.get("budget") else "warning",
        evidence=(
            f"Step {first.step} has {first.tokens:,} tokens, and {problem} "
            f"({pluralize(len(oversized_windows), 'step')} in all)."
        ),
        advice="Compact before sending, with `cl.managed`.",
        tokens=tokens,
        cost=estimate_input_cost(first, tokens),
        settings={"budget": budget} if budget else {},
    ).with_location(first)


def find_lossy_compaction(trace: Trace, config: Config) -> Iterator[Finding]:
    """Yield a finding for the compaction that lost the most facts.

    Its impact is all the tokens sent from that step on.
    """
    compactions = find_compactions(trace)
    if not compactions:
        return
    replay_input = get_replay_input(trace)
    losses = replay_input.get_recorded_facts(replay_input.resolve_config(config)).losses
    candidate_steps = sorted({min(compactions), *(step for step in losses if step in compactions)})
    step = max(candidate_steps, key=lambda step: len(losses.get(step, ())))
    lost_facts, task_loss_step = losses.get(step, ()), None
    if not lost_facts:
        task_loss_step = next(
            (index for index in compactions if _is_task_missing(trace, index)), None
        )
        step = step if task_loss_step is None else task_loss_step
    step_diff = compactions[step]
    # Truncation by the provider has its own finding.
    if "framework" not in step_diff.reasons and not lost_facts:
        return
    counts = step_diff.counts
    is_summary = "summarised" in counts
    removed_count = sum(counts.get(action, 0) for action in REMOVING_ACTIONS)
    loss = _describe_lost_facts(lost_facts) if task_loss_step is None else "the task itself"
    loss_clause = f", and lost {loss}" if loss else ""
    tokens = sum(window.tokens for window in trace[step:])
    peak_tokens = max(window.tokens for window in trace)
    is_already_smart = "smart" in step_diff.reasons
    settings = {
        "strategy": "smart",
        "budget": round_up_tokens(peak_tokens * (2 if is_already_smart else 1)),
    }
    yield Finding(
        cause="summary" if is_summary else "trim",
        symptom="forgetting",
        severity="serious" if lost_facts or (loss and not is_summary) else "warning",
        evidence=(
            f"At step {step}, {_format_reasons(step_diff)} {'summarised' if is_summary else 'cut'} "
            f"{pluralize(removed_count, 'block')}{loss_clause}."
        ),
        advice=(
            "Raise the budget, or pin what must stay."
            if is_already_smart
            else "Use the `smart` strategy, or pin what must stay."
        ),
        tokens=tokens,
        cost=estimate_input_cost(trace[step], tokens),
        settings=settings,
        quotes=tuple(dict.fromkeys(fact.text for fact in lost_facts))[:MAX_QUOTES],
    ).with_location(trace[step])


def _is_task_missing(trace: Trace, step: int) -> bool:
    first_window = next(window for window in trace if window.agent == trace[step].agent)
    task = next((message for message in first_window.messages if message.is_user_input), None)
    return task is not None and not any(
        task.hash == candidate.hash or (candidate.role != "tool" and task.text in candidate.text)
        for candidate in trace[step].messages
    )


def _format_reasons(step_diff: Diff) -> str:
    return " and ".join(
        f"the {reason}" if reason in ("framework", "provider") else f"`{reason}`"
        for reason in step_diff.reasons
    )


def _describe_lost_facts(lost_facts: tuple[Fact, ...]) -> str:
    counts = {
        noun: len({fact.text for fact in lost_facts if fact.kind == kind})
        for kind, noun in FACT_KIND_NOUNS.items()
    }
    return " and ".join(pluralize(count, noun) for noun, count in counts.items() if count)
