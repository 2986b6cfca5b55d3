"""The `Finding` type, and functions that rank and merge findings."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from context_lab.core import Window
from context_lab.core.pricing import sum_costs

type Severity = Literal["serious", "warning", "advice"]
type Symptom = Literal[
    "limit exceeded", "forgetting", "unfinished tasks", "slow", "costly", "none yet"
]

SEVERITIES: tuple[Severity, ...] = ("serious", "warning", "advice")


@dataclass(frozen=True, kw_only=True, repr=False)
class Finding:
    """One cause, aggregated over all the affected traces.

    `cause` is provider_cut, overflow, trim, summary, loop, step_limit, oversized_result,
    duplicates, cache_expiry, cache_break, unused_tools, budget, history_limit, max_steps or start.
    `evidence` describes the worst case, at `trace` and `step`. Only `quotes` contains conversation
    text.
    """

    cause: str
    symptom: Symptom  # the problem as a user observes it
    severity: Severity
    evidence: str
    advice: str
    tokens: int = 0  # tokens affected
    cost: float | None = None  # US dollars affected
    subject: str = ""  # the tool, or the kind of cache break
    trace: str | None = None
    step: int | None = None
    traces: tuple[str, ...] = ()  # the ids of all affected traces
    settings: Mapping[str, Any] = field(default_factory=dict)  # the suggested settings
    # tried in order if `settings` lose facts
    fallback_settings: tuple[Mapping[str, Any], ...] = ()
    effect: str = ""  # the effect of `settings`, measured by a replay
    quotes: tuple[str, ...] = ()  # the texts of lost facts

    def __repr__(self) -> str:
        effect = f" {self.effect}" if self.effect else ""
        cause = self.cause.replace("_", " ")
        assignments = ", ".join(f"{name}={value!r}" for name, value in self.settings.items())
        remedy = f" Try {assignments}." if assignments else ""
        return f"{self.severity}, {cause}: {self.evidence} {self.advice}{remedy}{effect}"

    @property
    def serious(self) -> bool:
        return self.severity == "serious"

    def with_location(self, window: Window) -> Finding:
        """Return a copy that cites the trace and step of `window`."""
        return replace(self, trace=window.trace, step=window.step, traces=(window.trace or "",))


def get_sort_key(finding: Finding, *, by_cost: bool = False) -> tuple[int, float]:
    """Return a key that sorts by severity, then by cost if `by_cost`, or else by tokens."""
    impact = (finding.cost or 0) if by_cost else finding.tokens
    return SEVERITIES.index(finding.severity), -impact


def merge_findings(findings: list[Finding]) -> Finding:
    """Return the most severe of `findings`, with the tokens, cost and traces of them all."""
    return replace(
        min(findings, key=get_sort_key),
        tokens=sum(finding.tokens for finding in findings),
        cost=sum_costs(finding.cost for finding in findings),
        traces=tuple(
            dict.fromkeys(trace_id for finding in findings for trace_id in finding.traces)
        ),
    )


def estimate_input_cost(window: Window, tokens: int) -> float | None:
    """Return the US dollars for `tokens` at the uncached input price of `window`."""
    if window.pricing is None:
        return None
    return window.pricing.get_rates(window.tokens).compute_input_cost(tokens)
