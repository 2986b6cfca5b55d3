"""The page of a `Replay`: its totals, timelines and lost facts, beside the recording's."""

from collections.abc import Iterator

from context_lab.errors import WontFit
from context_lab.formatting import (
    create_cost_formatter,
    format_dollars,
    format_relative_change,
    format_signed,
    pluralize,
)
from context_lab.scoring.fact_recall import Facts
from context_lab.tuning.replay import Payback, Replay
from context_lab.views.page import (
    Columns,
    Inspector,
    Page,
    PagePart,
    Paragraph,
    Quote,
    StatsRow,
    Table,
    TableCell,
    Timeline,
)
from context_lab.views.renderers.plotly import compute_y_max
from context_lab.views.results.config import format_assignments
from context_lab.views.results.text_formats import FACT_RECALL_CAVEAT, format_steps, join_with_and

FACT_KIND_LABELS = {
    "values": "Values kept",
    "constraints": "Constraints kept",
    "expected": "Expected kept",
}


def build_page(replay: Replay) -> Page:
    settings = format_assignments(replay.config, replay.config) or "the default settings"
    parts: list[PagePart] = [
        StatsRow({"Trace": build_trace_name_cell(replay)}),
        Paragraph(f"Under {settings}."),
        Table(("Total", "Recorded", "Replayed", "Change"), list(_compare_totals(replay))),
        build_timelines(replay),
        _build_payback_table(replay),
        *describe_outcome(replay),
        build_loss_table(replay),
        Paragraph(f"{replay.caveat} {FACT_RECALL_CAVEAT}"),
    ]
    if replay.windows:
        parts.append(build_inspector(replay))
    return Page("Replay", parts)


def build_trace_name_cell(replay: Replay) -> TableCell:
    """Return the trace's id, or its name as a `Quote`, since a name may contain message text."""
    return Quote(replay.recorded.name) if replay.recorded.name else replay.recorded.id


def build_summary_row(replay: Replay) -> StatsRow:
    """Return the totals of `replay`, each with its change from the recording."""
    totals = _compare_totals(replay, is_summary=True)
    items = {
        name: f"{current} ({change})" if change.strip("0%") else current
        for name, _, current, change in totals
    }
    return StatsRow({**items, "Trace": build_trace_name_cell(replay)})


def build_timelines(replay: Replay) -> Columns:
    windows_by_label = {"Recorded": tuple(replay.recorded), "Replayed": replay.windows}
    y_max = max(map(compute_y_max, windows_by_label.values()))
    return Columns([Timeline(label, windows, y_max) for label, windows in windows_by_label.items()])


def describe_outcome(replay: Replay) -> Iterator[Paragraph]:
    if overflow_steps := replay.wont_fit:
        error = next(outcome for outcome in replay.outcomes if isinstance(outcome, WontFit))
        yield Paragraph(f"Nothing can be sent at {format_steps(overflow_steps)}. {error}", "bad")
    elif replay.lost:
        yield Paragraph(
            f"Loses {pluralize(len(replay.lost), 'needed fact')} that the recording kept.", "bad"
        )
    elif replay.facts.all:
        yield Paragraph("Keeps every needed fact that the recording kept.", "good")
    else:
        yield Paragraph("No step needed an earlier fact, so what a cut loses is unknown.", "plain")
    if replay.skipped:
        names = join_with_and(replay.skipped)
        yield Paragraph(
            f"Replayed without {names}: give a client to call a model for that.", "warn"
        )


def build_loss_table(replay: Replay) -> Table:
    """Return the lost facts, each linked to the step that lost it."""
    newly_lost = set(replay.lost)
    losses = [(step, fact) for step, facts in replay.losses.items() for fact in facts]
    losses.sort(key=lambda loss: loss[1] not in newly_lost)
    rows = [
        (fact.kind, step, fact.step, "kept" if fact in newly_lost else "lost", Quote(fact.text))
        for step, fact in losses
    ]
    steps = [step for step, _ in losses]
    return Table(("Lost", "Cut at step", "Needed at step", "Recording", "Text"), rows, steps)


def build_inspector(replay: Replay) -> Inspector:
    """Return an inspector at the first step that lost a fact, or else at the first compaction."""
    step = next(iter((*replay.losses, *replay.compactions)), None)
    return Inspector(replay.trace, step, has_static_summary=False)


def _compare_totals(
    replay: Replay, *, is_summary: bool = False
) -> Iterator[tuple[str, str, str, str]]:
    """Yield (label, recorded value, replayed value, change) for each total."""
    baseline, current = replay.recorded_tokens, replay.tokens
    yield "Input tokens", f"{baseline:,}", f"{current:,}", format_relative_change(current, baseline)
    recorded_cost, cost = replay.recorded_cost, replay.cost
    format_cost = create_cost_formatter((recorded_cost, cost))
    yield (
        "Cost" if is_summary else "Cost, with the cache",
        format_cost(recorded_cost),
        format_cost(cost),
        format_relative_change(cost, recorded_cost),
    )
    recorded_peak = max((window.tokens for window in replay.recorded), default=0)
    yield (
        "Largest window",
        f"{recorded_peak:,}",
        f"{replay.peak:,}",
        format_relative_change(replay.peak, recorded_peak),
    )
    yield from _compare_fact_recall(replay.recorded_facts, replay.facts)
    if is_summary:
        yield "Compactions", "", f"{len(replay.compactions):,}", ""


def _compare_fact_recall(recorded: Facts, replayed: Facts) -> Iterator[tuple[str, str, str, str]]:
    for kind, label in FACT_KIND_LABELS.items():
        baseline, current = getattr(recorded, kind), getattr(replayed, kind)
        if baseline.total or current.total:
            difference = current.kept - baseline.kept
            yield (
                label,
                str(baseline),
                str(current),
                format_signed(difference) if difference else "",
            )


def _build_payback_table(replay: Replay) -> Table:
    """Return a row per compaction, with the steps until its savings cover its extra cost."""
    rows = [_build_payback_row(payback, len(replay.windows) - 1) for payback in replay.paybacks]
    columns = ("Compaction", "Tokens saved", "Extra cost", "Pays for itself")
    return Table(columns, rows, replay.compactions)


def _build_payback_row(payback: Payback, last_step: int) -> tuple[TableCell, ...]:
    if payback.extra_cost is None:
        break_even = "unknown"
    elif payback.steps is None:
        break_even = "never"
    elif not payback.steps:
        break_even = "at once"
    else:
        break_even = f"after {pluralize(payback.steps, 'step')}"
        if payback.step + payback.steps > last_step:
            break_even += ", past the end"
    extra_cost = payback.extra_cost and max(payback.extra_cost, 0)
    return f"at step {payback.step:,}", payback.tokens_saved, format_dollars(extra_cost), break_even
