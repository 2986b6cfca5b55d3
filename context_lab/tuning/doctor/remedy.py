"""Measure the effect of the settings that a finding suggests, by replaying the affected traces."""

from collections.abc import Sequence
from dataclasses import replace

from context_lab.config import Config
from context_lab.core import Trace
from context_lab.formatting import pluralize
from context_lab.tuning.doctor.finding import Finding
from context_lab.tuning.replay_totals import ReplayTotals, get_wont_fit_steps
from context_lab.tuning.sweep import Sweep, sweep

MAX_REPLAYED_TRACES = 20  # per finding
CANNOT_FIT_ADVICE = (
    "Compaction never cuts the instructions, the tools or the current input: "
    "shorten those, or give the model a larger window."
)
LOST_FACTS_CAVEAT = "So the saving has a price: `replay` lists what is lost."


def measure_remedy(finding: Finding, traces: Sequence[Trace], config: Config) -> Finding:
    """Return `finding` with the candidate settings that lose the fewest facts, and their effect."""
    if not finding.settings or "max_steps" in finding.settings:
        return finding
    trace_ids = set(finding.traces)
    affected_traces = sorted(
        (trace for trace in traces if trace.id in trace_ids),
        key=lambda trace: (trace.id != finding.trace, -len(trace)),
    )[:MAX_REPLAYED_TRACES]
    trials = []
    for settings in (finding.settings, *finding.fallback_settings):
        result = sweep(affected_traces, {}, config=config.replace(**settings), progress=False)
        trials.append((settings, result))
        if not result.rows[0].lost:
            break
    settings, result = min(trials, key=lambda trial: trial[1].rows[0].lost)
    return _add_effect(replace(finding, settings=settings, fallback_settings=()), result)


def _add_effect(finding: Finding, result: Sweep) -> Finding:
    """Add the replay's effect to `finding`, or withdraw the remedy if its step cannot fit."""
    [totals] = result.rows
    if totals.wont_fit and finding.step in get_wont_fit_steps(result.traces[0], totals.config):
        return replace(finding, advice=CANNOT_FIT_ADVICE, settings={})
    effect = f"Replayed on {pluralize(len(result.traces), 'trace')}: "
    if totals.wont_fit:  # the totals include steps that cannot be sent, so are not comparable
        effect += f"{pluralize(totals.wont_fit, 'step')} cannot fit. {CANNOT_FIT_ADVICE}"
    else:
        effect += f"{_compare_totals(totals, result.recorded)}."
        if totals.lost:
            effect += f" {LOST_FACTS_CAVEAT}"
    return replace(finding, effect=effect)


def _compare_totals(replayed: ReplayTotals, recorded: ReplayTotals) -> str:
    parts = [f"{replayed.tokens / max(recorded.tokens, 1) - 1:+.0%} tokens"]
    if replayed.cost is not None and recorded.cost:
        parts.append(f"{replayed.cost / recorded.cost - 1:+.0%} cost")
    missing_count = replayed.missing_fact_count
    loss = f"{pluralize(missing_count, 'needed fact') if missing_count else 'no needed fact'} lost"
    if missing_count or recorded.missing_fact_count:
        loss += f" (the recording lost {recorded.missing_fact_count:,})"
    return ", ".join([*parts, loss])
