"""Diagnose recorded traces, and rank the findings by severity and impact."""

from collections import defaultdict
from typing import Any

from context_lab.analysis.trace_source import list_traces
from context_lab.config import Config
from context_lab.config.model import ConfigLike
from context_lab.tuning.doctor.finding import Finding, get_sort_key, merge_findings
from context_lab.tuning.doctor.losses import (
    find_lossy_compaction,
    find_overflows,
    find_provider_truncation,
)
from context_lab.tuning.doctor.remedy import measure_remedy
from context_lab.tuning.doctor.sizing import (
    find_missized_limits,
    find_step_limit_stops,
    suggest_initial_settings,
)
from context_lab.tuning.doctor.waste import (
    find_cache_breaks,
    find_duplicates,
    find_oversized_results,
    find_tool_loops,
    find_unused_tools,
)

__all__ = ["Diagnosis", "Finding", "doctor"]

TRACE_CHECKS = (
    find_provider_truncation,
    find_overflows,
    find_lossy_compaction,
    find_step_limit_stops,
    find_oversized_results,
    find_duplicates,
    find_cache_breaks,
    find_tool_loops,
)


class Diagnosis(tuple[Finding, ...]):
    """The findings of `doctor`, most severe first."""

    def __repr__(self) -> str:
        return (
            "\n".join(f"{number}. {finding!r}" for number, finding in enumerate(self, 1))
            or "Nothing to report."
        )

    @property
    def serious(self) -> tuple[Finding, ...]:
        return tuple(finding for finding in self if finding.serious)


def doctor(
    traces: Any = (),
    config: ConfigLike = None,
    *,
    tools: int = 0,
    turns: int = 1,
    words: int = 100,
    questions: int | None = None,
    **settings: Any,
) -> Diagnosis:
    """Return the problems in `traces`, each with evidence, a remedy and its measured effect.

    Without traces, suggest initial settings from the numbers of `tools`, `turns`, `words` per input
    and `questions`.
    """
    from tqdm.auto import tqdm

    selected_traces = [trace for trace in list_traces(traces) if len(trace)]
    config = Config.from_source(config, **settings)
    if not selected_traces:
        return Diagnosis([suggest_initial_settings(tools, turns, words, questions)])
    findings_by_cause: dict[tuple[str, str], list[Finding]] = defaultdict(list)
    for trace in tqdm(selected_traces, desc="Doctor", unit=" traces", delay=1, leave=False):
        for run_check in TRACE_CHECKS:
            for finding in run_check(trace, config):
                findings_by_cause[finding.cause, finding.subject].append(finding)
    findings = [
        *map(merge_findings, findings_by_cause.values()),
        *find_unused_tools(selected_traces),
        *find_missized_limits(selected_traces, config),
    ]
    costs = [finding.cost for finding in findings]
    is_priced = None not in costs and any(costs)
    findings.sort(key=lambda finding: get_sort_key(finding, by_cost=is_priced))
    return Diagnosis(measure_remedy(finding, selected_traces, config) for finding in findings)
