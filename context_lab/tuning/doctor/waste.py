"""Checks for tokens that were sent without benefit."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence

from context_lab.analysis.cache import CacheStep, cache_report
from context_lab.analysis.cost import CarriedBlock, carried
from context_lab.analysis.duplicates import count_duplicates
from context_lab.analysis.trace_totals import count_tool_calls
from context_lab.config import Config
from context_lab.core import Trace
from context_lab.core.pricing import sum_costs
from context_lab.formatting import pluralize
from context_lab.providers.full_history import iter_blocks
from context_lab.tuning.doctor.finding import Finding, Severity, estimate_input_cost
from context_lab.tuning.replay_input import get_replay_input
from context_lab.tuning.sweep import round_up_tokens

MIN_OVERSIZED_TOKENS = 2_000  # a smaller tool result is never reported
WARNING_FRACTION = 0.1  # of a trace's tokens; a smaller waste is only advice
MIN_TRACES_FOR_WARNING = 20  # with fewer, an unused tool is only advice
MIN_LOOP_REPEATS = 3  # identical calls with identical results that constitute a loop
LOOP_WINDOW_CALLS = 6  # consecutive calls within which the repeats are counted
CACHE_BREAK_ADVICE = {
    "expiry": "Send the next step sooner, or ask the provider for a longer cache lifetime.",
    "timestamp": "Move the time out of the instructions, to the end of the window.",
    "instructions": "Keep the instructions the same, and put what changes last.",
    "tools": "Send the same tools in the same order at every step.",
    "model": "Keep to one model within a conversation: each has its own cache.",
    "compaction": "Cut seldom and deeply, not a little at every step, as `cl.managed` does.",
    "edit": "Add to the end of the conversation, and leave earlier messages as they are.",
    "unmarked": "Set `cache_control`, so that the provider caches the prefix.",
    "lookback": "Set a second cache breakpoint after the part that was already sent.",
}


def find_oversized_results(trace: Trace, config: Config) -> Iterator[Finding]:
    """Yield a finding for each tool result that is too large for its window."""
    results = [item for item in carried(trace) if item.block.segment == "tool_results"]
    sizes, trace_tokens = sorted(item.block.tokens for item in results), trace.tokens
    for item in results:
        result_tokens, tool, window = item.block.tokens, item.block.tool, trace[item.first]
        if result_tokens < MIN_OVERSIZED_TOKENS:
            continue
        median_tokens = _get_median_without(sizes, result_tokens)
        window_fraction = result_tokens / max(window.tokens, 1)
        # Below `tool_output_max`, report only an outlier that also dominates its window.
        if result_tokens <= config.tool_output_max and (
            window_fraction < 0.3 or result_tokens < 8 * median_tokens
        ):
            continue
        trace_fraction = item.tokens / max(trace_tokens, 1)
        is_serious = (
            result_tokens >= 2 * MIN_OVERSIZED_TOKENS
            and window_fraction >= 0.4
            and (trace_fraction >= 0.25 or result_tokens > config.tool_output_max)
        )
        limits = sorted(
            {
                min(MIN_OVERSIZED_TOKENS, round_up_tokens(result_tokens / 4)),
                round_up_tokens(result_tokens / 2),
                round_up_tokens(result_tokens * 0.75),
            }
        )
        candidate_settings = [
            {"tool_limits": {tool: limit}} if tool else {"tool_output_max": limit}
            for limit in limits
        ]
        yield Finding(
            cause="oversized_result",
            symptom="costly",
            severity=_get_waste_severity(trace_fraction, is_serious=is_serious),
            evidence=(
                f"A result of {tool or 'a tool'} has {result_tokens:,} tokens, "
                f"{window_fraction:.0%} of step {item.first}, "
                f"and was sent {pluralize(item.steps, 'time')}."
            ),
            advice="Limit that tool's output.",
            tokens=item.tokens,
            cost=item.cost,
            subject=tool or "",
            settings=candidate_settings[0],
            fallback_settings=tuple(candidate_settings[1:]),
        ).with_location(window)


def _get_median_without(sorted_values: list[int], excluded: int) -> float:
    """Return the median of `sorted_values` without one occurrence of `excluded`, or 0."""
    count, excluded_index = len(sorted_values) - 1, bisect_left(sorted_values, excluded)
    if count == 0:
        return 0
    lower, upper = (
        sorted_values[index if index < excluded_index else index + 1]
        for index in ((count - 1) // 2, count // 2)
    )
    return (lower + upper) / 2


def _get_waste_severity(trace_fraction: float, *, is_serious: bool) -> Severity:
    if is_serious:
        return "serious"
    return "warning" if trace_fraction >= WARNING_FRACTION else "advice"


def find_duplicates(trace: Trace, config: Config) -> Iterator[Finding]:
    """Yield a finding if repeated passages are a significant part of `trace`."""
    step_duplicates = list(count_duplicates(trace))
    tokens = sum(step.in_window for step in step_duplicates)
    if tokens >= max(500, 0.02 * trace.tokens):
        step = max(range(len(step_duplicates)), key=lambda index: step_duplicates[index].in_window)
        trace_fraction = tokens / trace.tokens
        yield Finding(
            cause="duplicates",
            symptom="costly",
            severity=_get_waste_severity(trace_fraction, is_serious=trace_fraction >= 0.3),
            evidence=(
                f"Step {step} holds {step_duplicates[step].in_window:,} tokens that it already "
                f"has; copies are {trace_fraction:.0%} of the trace."
            ),
            advice="Send each text once: a compaction deduplicates.",
            tokens=tokens,
            cost=trace.cost and trace.cost * trace_fraction,
            settings={"deduplicate": True, "budget": round_up_tokens(trace[step].tokens)},
        ).with_location(trace[step])


def find_cache_breaks(trace: Trace, config: Config) -> Iterator[Finding]:
    """Yield a finding for each cause of prompt cache misses in `trace`."""
    by_cause: dict[str, list[CacheStep]] = defaultdict(list)
    for step in cache_report(trace, get_replay_input(trace).get_conditions(config)).breaks:
        # A log without usage data may omit the cache markers that were sent.
        window = trace[step.step]
        is_unverifiable = (
            step.cause == "unmarked" and window.labels.source and not window.usage.input
        )
        if step.cause in CACHE_BREAK_ADVICE and step.wasted != 0 and not is_unverifiable:
            by_cause[step.cause].append(step)
    for cause, steps in by_cause.items():
        lost_tokens = sum(step.lost for step in steps)
        worst_step = max(steps, key=lambda step: step.lost)
        trace_fraction = lost_tokens / max(trace.tokens, 1)
        # Every compaction invalidates the cache, so only large losses are reported.
        if cause == "compaction" and trace_fraction < 0.25:
            continue
        severity: Severity = "warning"
        if trace_fraction < 0.02:
            severity = "advice"
        elif trace_fraction >= 0.25 and cause not in ("compaction", "unmarked"):
            severity = "serious"
        yield Finding(
            cause="cache_expiry" if cause == "expiry" else "cache_break",
            symptom="costly",
            severity=severity,
            evidence=(
                f"The prompt cache missed {worst_step.lost:,} tokens at step {worst_step.step}: "
                f"{worst_step.detail} ({pluralize(len(steps), 'step')} in all)."
            ),
            advice=CACHE_BREAK_ADVICE[cause],
            tokens=lost_tokens,
            cost=sum_costs(step.wasted for step in steps),
            subject=cause,
        ).with_location(trace[worst_step.step])


def find_tool_loops(trace: Trace, config: Config) -> Iterator[Finding]:
    """Yield a finding for each tool that is repeatedly called with the same result."""
    call_hashes: dict[str | None, str] = {}
    recent_calls: list[tuple[str | None, str]] = []  # the hashes of a call and of its result
    loop_steps_by_tool: dict[str, list[int]] = defaultdict(list)
    for index, step in enumerate(get_replay_input(trace).steps):
        for block in iter_blocks(step.new_messages):
            if block.kind == "call":
                call_hashes[block.call_id] = block.hash
            elif block.kind == "result":
                recent_calls = [
                    *recent_calls[1 - LOOP_WINDOW_CALLS :],
                    (call_hashes.get(block.call_id), block.hash),
                ]
                if _ends_in_loop(recent_calls):
                    loop_steps_by_tool[block.tool or "a tool"].append(index)
            elif block.role == "user":
                recent_calls = []
    for tool, steps in loop_steps_by_tool.items():
        tokens = sum(trace[step].tokens for step in set(steps))
        yield Finding(
            cause="loop",
            symptom="slow",
            severity="serious" if len(steps) > 1 else "warning",
            evidence=(
                f"By step {steps[-1]}, {tool} was called {len(steps) + MIN_LOOP_REPEATS - 1} times "
                "with the same arguments and the same result."
            ),
            advice=(
                "Tell the model when it repeats itself, as `cl.Agent` does, or "
                "make the result say what to do next."
            ),
            tokens=tokens,
            cost=estimate_input_cost(trace[steps[0]], tokens),
            subject=tool,
        ).with_location(trace[steps[0]])


def _ends_in_loop(calls: list[tuple[str | None, str]]) -> bool:
    """Return whether the last of `calls` repeats, alternating with at most one other call."""
    distinct_calls = set(calls[calls.index(calls[-1]) :])
    return calls.count(calls[-1]) >= MIN_LOOP_REPEATS and len(distinct_calls) <= 2


def find_unused_tools(traces: Sequence[Trace]) -> Iterator[Finding]:
    """Yield a finding for the tools that no trace called.

    Few traces are weak evidence, so the severity is then only advice.
    """
    called_tools = {tool for trace in traces for tool in count_tool_calls(trace)}
    unused_by_trace: dict[str, list[CarriedBlock]] = {}
    for trace in traces:
        header_blocks = (*trace[0].header_blocks, *trace[-1].header_blocks)
        if any(block.tool and block.tool not in called_tools for block in header_blocks):
            unused_by_trace[trace.id] = [
                item
                for item in carried(trace)
                if item.block.kind == "tool" and item.block.tool not in called_tools
            ]
    items = [item for trace_items in unused_by_trace.values() for item in trace_items]
    schema_tokens = {item.block.tool or "": item.block.tokens for item in items}
    if schema_tokens:
        names = sorted(schema_tokens, key=lambda name: -schema_tokens[name])
        tokens = sum(item.tokens for item in items)
        input_fraction = tokens / max(1, sum(trace.tokens for trace in traces))
        percentage = f"{input_fraction:.0%}" if input_fraction >= 0.01 else "under 1%"
        is_warning = len(traces) >= MIN_TRACES_FOR_WARNING and input_fraction >= WARNING_FRACTION
        yield Finding(
            cause="unused_tools",
            symptom="costly",
            severity="warning" if is_warning else "advice",
            evidence=(
                f"{pluralize(len(names), 'tool')} went unused in "
                f"{pluralize(len(traces), 'trace')}, at "
                f"{sum(schema_tokens.values()):,} tokens a step: {', '.join(names)}."
            ),
            advice=f"Offer them only where they may be needed: they are {percentage} of all input.",
            tokens=tokens,
            cost=sum_costs(item.cost for item in items),
            trace=next(iter(unused_by_trace)),
            step=0,
            traces=tuple(unused_by_trace),
        )
