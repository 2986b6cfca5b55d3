"""Reduce one trace to rows of totals, which can be stored and summed over any set of traces."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from itertools import chain

from context_lab.analysis.cache_simulation import get_step_conditions
from context_lab.analysis.cost import carried
from context_lab.analysis.duplicates import count_duplicates
from context_lab.core import Block, Trace, Window
from context_lab.core.window import scale_to_total
from context_lab.providers.full_history import build_full_history, iter_blocks
from context_lab.providers.prompt_cache import BlockPrefix

FAILED_STATUSES = ("error", "overflow")
# A block is the input at one step and history at the next, so these segments share one price.
_DIALOGUE_SEGMENTS = ("history", "input")


class Dimension(StrEnum):
    """What the name of a row of totals refers to. The values are stored."""

    AGENT = "agent"
    LEVEL = "level"
    SEGMENT = "segment"
    TOOL_SCHEMA = "tool_schema"
    TOOL_CALL = "tool_call"
    TOOL_RESULT = "tool_result"


# A dimension, and the name of the agent, level, segment or tool.
type TotalsKey = tuple[Dimension, str | None]

_DIMENSION_BY_BLOCK_KIND = {"tool": Dimension.TOOL_SCHEMA, "call": Dimension.TOOL_CALL}


@dataclass(slots=True)
class Totals:
    """The totals of one agent, level, segment or tool. The fields are columns of a lab's table."""

    count: int = 0  # the steps of an agent or a level, or the calls of a tool
    tokens: int = 0
    max_tokens: int = 0  # of an agent's largest window, or of a tool's largest result
    cached_tokens: int = 0
    output_tokens: int = 0
    duplicate_tokens: int = 0  # each repeated passage, counted once per copy
    wasted_tokens: int = 0  # repeated passages at every step that sent them, and failed calls
    cost: float | None = 0.0  # US dollars; None if any price is unknown

    def add_cost(self, cost: float | None) -> None:
        self.cost = None if self.cost is None or cost is None else self.cost + cost

    def add_totals(self, other: Totals) -> None:
        self.count += other.count
        self.tokens += other.tokens
        self.max_tokens = max(self.max_tokens, other.max_tokens)
        self.cached_tokens += other.cached_tokens
        self.output_tokens += other.output_tokens
        self.duplicate_tokens += other.duplicate_tokens
        self.wasted_tokens += other.wasted_tokens
        self.add_cost(other.cost)


class TotalsTable(dict[TotalsKey, Totals]):
    """Totals by dimension and name, in order of first use. A missing row is created as zero."""

    def __missing__(self, key: TotalsKey) -> Totals:
        totals = self[key] = Totals()
        return totals

    def get_rows(self, dimension: Dimension) -> dict[str | None, Totals]:
        return {name: totals for (other, name), totals in self.items() if other == dimension}


def sum_trace_totals(traces: Iterable[Trace]) -> TotalsTable:
    table = TotalsTable()
    for trace in traces:
        for key, totals in compute_trace_totals(trace).items():
            table[key].add_totals(totals)
    return table


def compute_trace_totals(trace: Trace) -> TotalsTable:
    """Return the totals of `trace`. A change to them requires a new `RULES_VERSION` in storage."""
    table = TotalsTable()
    _add_step_totals(table, trace)
    _add_segment_totals(table, trace)
    _add_tool_totals(table, trace)
    return table


def count_tool_calls(trace: Trace) -> Counter[str]:
    """Return the number of calls of each tool, including those from before the recording began."""
    steps = build_full_history(trace)
    last_reply = steps[-1].window.reply if steps else ()
    messages = chain(chain.from_iterable(step.new_messages for step in steps), last_reply)
    return Counter(
        block.tool for block in iter_blocks(messages) if block.kind == "call" and block.tool
    )


def _add_step_totals(table: TotalsTable, trace: Trace) -> None:
    steps = zip(trace, get_step_conditions(trace), count_duplicates(trace), strict=True)
    for window, conditions, duplicates in steps:
        table[Dimension.LEVEL, window.level].count += 1
        totals, tokens = table[Dimension.AGENT, window.agent], window.tokens
        totals.count += 1
        totals.tokens += tokens
        totals.max_tokens = max(totals.max_tokens, tokens)
        totals.cached_tokens += window.usage.cached or 0
        totals.output_tokens += conditions.output_tokens
        totals.duplicate_tokens += duplicates.added + duplicates.cross_agent
        totals.wasted_tokens += tokens if window.status in FAILED_STATUSES else duplicates.in_window
    for window in (*trace, *trace.side_calls):
        table[Dimension.AGENT, window.agent].add_cost(window.cost)


def _add_segment_totals(table: TotalsTable, trace: Trace) -> None:
    for window in trace:
        for segment, tokens in window.segments.items():
            table[Dimension.SEGMENT, segment].tokens += tokens
    rows = table.get_rows(Dimension.SEGMENT)
    dialogue_rows = [rows[segment] for segment in _DIALOGUE_SEGMENTS if segment in rows]
    dialogue_tokens = sum(totals.tokens for totals in dialogue_rows)
    dialogue = Totals()
    for item in carried(trace):
        if item.block.segment == "history":
            dialogue.add_cost(item.cost)
        elif item.block.segment in rows:
            rows[item.block.segment].add_cost(item.cost)
    for totals in dialogue_rows:
        totals.cost = dialogue.cost and dialogue.cost * totals.tokens / max(dialogue_tokens, 1)


def _add_tool_totals(table: TotalsTable, trace: Trace) -> None:
    for item in carried(trace):
        if item.block.tool:
            totals = _register_tool_block(table, item.block)
            totals.tokens += item.tokens
            totals.add_cost(item.cost)
    # Like the segments, tools count the unbilled steps too, such as a log's unanswered last one.
    steps = get_step_conditions(trace)
    _add_unbilled_tool_tokens(table, (step.recorded for step in steps if not step.is_billed))
    for tool, count in count_tool_calls(trace).items():
        table[Dimension.TOOL_CALL, tool].count += count


def _add_unbilled_tool_tokens(table: TotalsTable, windows: Iterable[Window]) -> None:
    prefix = BlockPrefix()
    tokens_by_segment: dict[str, Counter[TotalsKey]] = defaultdict(Counter)
    for window in windows:
        unchanged_count, removed_blocks = prefix.update_window(window)
        for block in removed_blocks:
            tokens_by_segment[block.segment][_get_tool_key(block)] -= block.tokens
        for block in prefix.blocks[unchanged_count:]:
            tokens_by_segment[block.segment][_get_tool_key(block)] += block.tokens
            if block.tool:
                _register_tool_block(table, block)
        for segment, counts in tokens_by_segment.items():
            scaled = scale_to_total(
                counts.values(), counts.total(), window.segments.get(segment, 0)
            )
            for (dimension, tool), tokens in zip(counts, scaled, strict=True):
                if tool:
                    table[dimension, tool].tokens += tokens


def _get_tool_key(block: Block) -> TotalsKey:
    return _DIMENSION_BY_BLOCK_KIND.get(block.kind, Dimension.TOOL_RESULT), block.tool


def _register_tool_block(table: TotalsTable, block: Block) -> Totals:
    """Update `max_tokens` of the totals that `block` belongs to, and return them."""
    totals = table[_get_tool_key(block)]
    totals.max_tokens = max(totals.max_tokens, block.tokens)
    return totals
