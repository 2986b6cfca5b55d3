"""Aggregate tokens and cost by agent, segment and tool."""

from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

from context_lab.analysis.trace_source import list_traces
from context_lab.analysis.trace_totals import Dimension, Totals, TotalsTable, sum_trace_totals
from context_lab.core import LEVELS, SEGMENTS
from context_lab.core.pricing import sum_costs
from context_lab.formatting import format_dollars

_TOOL_DIMENSIONS = (Dimension.TOOL_SCHEMA, Dimension.TOOL_CALL, Dimension.TOOL_RESULT)


@dataclass(frozen=True, slots=True)
class AgentStats:
    """One agent's totals.

    `duplicates` counts each copy of a passage once; `wasted` counts it at every step that sends it.
    """

    agent: str | None
    steps: int
    tokens: int
    output_tokens: int
    cost: float | None  # includes side calls
    duplicates: int  # tokens
    wasted: int  # tokens; includes all the tokens of failed calls


@dataclass(frozen=True, slots=True)
class SegmentStats:
    """One segment's input tokens and their cost."""

    segment: str
    tokens: int
    cost: float | None


@dataclass(frozen=True, slots=True)
class ToolStats:
    """One tool's totals. Tokens are counted at every step that sent them."""

    tool: str
    calls: int
    schema_tokens: int
    call_tokens: int
    result_tokens: int
    largest_result: int  # tokens
    cost: float | None

    @property
    def tokens(self) -> int:
        return self.schema_tokens + self.call_tokens + self.result_tokens


@dataclass(frozen=True, repr=False)
class Stats:
    """The result of `stats`.

    Tokens are input tokens, except `output_tokens`. A cost is None if any price in it is unknown.
    """

    traces: int
    steps: int
    tokens: int
    cached_tokens: int
    output_tokens: int
    peak_tokens: int  # the tokens of the largest window
    cost: float | None
    duplicates: int
    wasted: int
    levels: dict[str, int]  # the number of steps at each budget utilization level
    agents: tuple[AgentStats, ...]
    segments: tuple[SegmentStats, ...]
    tools: tuple[ToolStats, ...]

    def __repr__(self) -> str:
        cost = "unknown cost" if self.cost is None else format_dollars(self.cost, precise=True)
        return (
            f"<Stats: {self.traces:,} traces, {self.steps:,} steps, {self.tokens:,} tokens, {cost}>"
        )


@runtime_checkable
class StoredTotalsSource(Protocol):
    """A lab's traces, whose totals are summed by SQL without loading any window."""

    def read_totals(self) -> tuple[int, TotalsTable]:
        """Return the number of traces and the sum of their totals."""


def stats(traces: Any) -> Stats:
    """Return the totals of `traces`: one trace, an iterable of traces or a lab."""
    source = getattr(traces, "traces", traces)
    if isinstance(source, StoredTotalsSource):
        trace_count, table = source.read_totals()
    else:
        selected_traces = list_traces(source)
        trace_count, table = len(selected_traces), sum_trace_totals(selected_traces)
    agents, levels = table.get_rows(Dimension.AGENT), table.get_rows(Dimension.LEVEL)
    segments = table.get_rows(Dimension.SEGMENT)
    overall = Totals()
    for totals in agents.values():
        overall.add_totals(totals)
    return Stats(
        traces=trace_count,
        steps=overall.count,
        tokens=overall.tokens,
        cached_tokens=overall.cached_tokens,
        output_tokens=overall.output_tokens,
        peak_tokens=overall.max_tokens,
        cost=overall.cost,
        duplicates=overall.duplicate_tokens,
        wasted=overall.wasted_tokens,
        levels={level: levels[level].count for level in (*LEVELS, "unknown") if level in levels},
        agents=tuple(_build_agent_stats(agent, totals) for agent, totals in agents.items()),
        segments=tuple(
            SegmentStats(segment, segments[segment].tokens, segments[segment].cost)
            for segment in SEGMENTS
            if segment in segments
        ),
        tools=_build_tool_stats(table),
    )


def _build_agent_stats(agent: str | None, totals: Totals) -> AgentStats:
    return AgentStats(
        agent=agent,
        steps=totals.count,
        tokens=totals.tokens,
        output_tokens=totals.output_tokens,
        cost=totals.cost,
        duplicates=totals.duplicate_tokens,
        wasted=totals.wasted_tokens,
    )


def _build_tool_stats(table: TotalsTable) -> tuple[ToolStats, ...]:
    """Return the totals of each tool, in descending order of tokens."""
    tools = [name for dimension, name in table if name and dimension in _TOOL_DIMENSIONS]
    rows = []
    for tool in dict.fromkeys(tools):
        schemas, calls, results = (table[dimension, tool] for dimension in _TOOL_DIMENSIONS)
        rows.append(
            ToolStats(
                tool=tool,
                calls=calls.count,
                schema_tokens=schemas.tokens,
                call_tokens=calls.tokens,
                result_tokens=results.tokens,
                largest_result=results.max_tokens,
                cost=sum_costs((schemas.cost, calls.cost, results.cost)),
            )
        )
    return tuple(sorted(rows, key=lambda row: -row.tokens))
