"""The page of a `Sweep` over settings: the recommendation, a chart and a table of outcomes."""

from context_lab.formatting import create_cost_formatter, format_relative_change, pluralize
from context_lab.tuning.replay_totals import ReplayTotals
from context_lab.tuning.sweep import Sweep
from context_lab.views.page import Page, PagePart, Paragraph, StatsRow, Table, TableCell
from context_lab.views.results.charts import LazyChart
from context_lab.views.results.config import (
    build_config_snippets,
    build_setting_cell,
    format_assignments,
)
from context_lab.views.results.frontier import build_frontier_figure, has_prices
from context_lab.views.results.replay import FACT_KIND_LABELS
from context_lab.views.results.text_formats import FACT_RECALL_CAVEAT, format_counts


def build_page(sweep: Sweep) -> Page:
    x_label = "Cost" if has_prices(sweep) else "Tokens"
    parts: list[PagePart] = [
        _describe_recommendation(sweep),
        _build_summary_row(sweep.recommended, sweep.recorded),
        LazyChart(
            f"{x_label} against needed facts kept (hollow: loses a fact)",
            lambda: build_frontier_figure(sweep),
        ),
        build_config_snippets(sweep.best),
        _build_outcome_table(sweep),
        Paragraph(f"{sweep.caveat} {FACT_RECALL_CAVEAT}"),
    ]
    return Page(
        f"Sweep of {format_counts(setting=len(sweep.rows), trace=len(sweep.traces))}", parts
    )


def _describe_recommendation(sweep: Sweep) -> Paragraph:
    best, recorded = sweep.recommended, sweep.recorded
    settings = format_assignments(best.config, sweep.names) or "these settings"
    if best.wont_fit:
        steps = pluralize(best.wont_fit, "step")
        return Paragraph(
            f"No setting fits every step. Nearest: {settings}, where {steps} cannot.", "bad"
        )
    if best.lost:
        loss = f"Every setting loses facts that the recording kept. Nearest: {settings}"
        return Paragraph(f"{loss}, which loses {best.lost:,}. Try a larger budget.", "warn")
    if not any(getattr(recorded, kind).total for kind in FACT_KIND_LABELS):
        unknown = "No step needed an earlier fact, so what it loses is unknown."
        return Paragraph(f"Cheapest: {settings}. {unknown}", "warn")
    advice = f"Recommended: {settings}, the cheapest that loses nothing that the recording kept."
    if best.price > recorded.price * 1.001:  # ignore a difference within 0.1%
        advice += " The recording itself was cheaper."
    return Paragraph(advice, "good")


def _build_summary_row(best: ReplayTotals, recorded: ReplayTotals) -> StatsRow:
    totals = {
        "Input tokens": (f"{best.tokens:,}", format_relative_change(best.tokens, recorded.tokens)),
        "Cost": (
            create_cost_formatter([best.cost])(best.cost),
            format_relative_change(best.cost, recorded.cost),
        ),
        "Largest window": (f"{best.peak:,}", format_relative_change(best.peak, recorded.peak)),
    }
    items: dict[str, TableCell] = {
        name: f"{value} ({change})" if change else value for name, (value, change) in totals.items()
    }
    recall_items = {
        name: str(recall)
        for kind, name in FACT_KIND_LABELS.items()
        if (recall := getattr(best, kind)).total
    }
    return StatsRow(items | recall_items)


def _build_outcome_table(sweep: Sweep) -> Table:
    """Return a row for the recording, then a row per outcome in order of recommendation."""
    recorded, best = sweep.recorded, sweep.recommended
    frontier_ids = set(map(id, sweep.frontier))
    kinds = [kind for kind in FACT_KIND_LABELS if getattr(recorded, kind).total]
    format_cost = create_cost_formatter(outcome.cost for outcome in (recorded, *sweep.rows))
    has_overflow = any(outcome.wont_fit for outcome in sweep.rows)

    def build_metric_cells(outcome: ReplayTotals) -> list[TableCell]:
        retained_counts = (getattr(outcome, kind).kept for kind in kinds)
        counts = [outcome.lost, outcome.compactions]
        if has_overflow:
            counts.append(outcome.wont_fit)
        return [
            outcome.tokens,
            format_cost(outcome.cost),
            *retained_counts,
            *([None] * len(counts) if outcome is recorded else counts),
        ]

    def build_setting_cells(outcome: ReplayTotals) -> list[TableCell]:
        rank = "frontier" if id(outcome) in frontier_ids else ""
        if outcome is best:
            rank = "best"
        return [rank, *(build_setting_cell(outcome.config, name) for name in sweep.names)]

    ranked = sorted(
        sweep.rows,
        key=lambda outcome: (outcome is not best, outcome.wont_fit, outcome.lost, outcome.price),
    )
    rows = [["recorded", *[None] * len(sweep.names), *build_metric_cells(recorded)]]
    rows += [build_setting_cells(outcome) + build_metric_cells(outcome) for outcome in ranked]
    columns = ["Rank", *sweep.names, "Tokens", "Cost", *(kind.title() for kind in kinds)]
    columns += ("Lost", "Compactions")
    if has_overflow:
        columns.append("Cannot fit")
    return Table(columns, rows)
