"""Estimates and limits an experiment's spending, and retains its result if it is stopped."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

from context_lab.errors import BadInput, ModelError
from context_lab.formatting import format_dollars, pluralize

DEFAULT_MAX_COST = 1.0  # US dollars

type ExperimentStopReason = Literal[
    "max_calls", "max_cost", "interrupted", "error", "dry_run", "new_call", "unstable"
]

_last_result: Any = None


def last_experiment() -> Any:
    """Return the result of the latest fork, why or probe, even if it was interrupted."""
    return _last_result


@dataclass(frozen=True, slots=True)
class Spending:
    """Model calls, their input tokens, and US dollars (None where the price is unknown)."""

    calls: int = 0
    tokens: int = 0
    cost: float | None = 0.0

    def __add__(self, other: Spending) -> Spending:
        cost = None if self.cost is None or other.cost is None else self.cost + other.cost
        return Spending(self.calls + other.calls, self.tokens + other.tokens, cost)

    def __mul__(self, factor: int) -> Spending:
        return Spending(self.calls * factor, self.tokens * factor, self.cost and self.cost * factor)

    def __str__(self) -> str:
        if self.cost is None:
            price = "price unknown"
        else:
            price = format_dollars(self.cost) if self.cost else "no cost"
        return f"{pluralize(self.calls, 'call')}, {self.tokens:,} input tokens, {price}"


def require_positive_int(name: str, value: object) -> int:
    """Return `value`. Raises BadInput, naming `name`, unless it is a positive integer."""
    if not isinstance(value, int) or isinstance(value, bool) or value < 1:
        raise BadInput(f"{name} must be an integer of 1 or more, not {value!r}.")
    return value


class _LimitReached(Exception):
    def __init__(self, limit_name: ExperimentStopReason) -> None:
        self.limit_name = limit_name


class SpendLimiter:
    """Counts one experiment's calls and cost against `max_calls` and `max_cost`."""

    def __init__(
        self, experiment_name: str, estimate: Spending, max_calls: int, max_cost: float | None
    ):
        if max_cost is not None and not (isinstance(max_cost, int | float) and max_cost >= 0):
            raise BadInput(f"max_cost must be US dollars, 0 or more, or None, not {max_cost!r}.")
        self.experiment_name = experiment_name
        self.estimate = estimate
        self.spent = Spending()
        self.max_calls = require_positive_int("max_calls", max_calls)
        self.max_cost = max_cost
        self.stopped: ExperimentStopReason | None = None
        self._progress_bar: Any = None

    def describe_estimate(self, model: str) -> str:
        limit_note = ""
        if self.max_cost is not None and (self.estimate.cost or 0) > self.max_cost:
            limit_note = f" It stops at max_cost, ${self.max_cost:g}."
        return f"{self.experiment_name} on {model}: up to {self.estimate}.{limit_note}"

    def check_limits(self, call: Spending) -> None:
        """Raise `_LimitReached` if `call` would exceed a limit, or BadInput if it is the first."""
        total = self.spent + call
        if total.calls > self.max_calls:
            raise _LimitReached("max_calls")
        if self.max_cost is not None and (total.cost or 0) > self.max_cost:
            if not self.spent.calls:
                raise BadInput(
                    f"One call would cost {format_dollars(call.cost)}, "
                    f"and max_cost is ${self.max_cost:g}. Raise it to continue."
                )
            raise _LimitReached("max_cost")

    def record_call(self, call: Spending) -> None:
        self.spent += call
        self._progress_bar.update()

    @contextmanager
    def track_experiment(self, model: str, get_result: Callable[[], object]) -> Iterator[None]:
        """Show progress while the calls run, then store `get_result()` for `last_experiment`."""
        global _last_result
        from tqdm.auto import tqdm

        print(self.describe_estimate(model), file=sys.stderr)
        self._progress_bar = tqdm(
            desc=self.experiment_name, total=self.estimate.calls, unit="call", leave=False
        )
        try:
            yield
        except _LimitReached as limit:
            self.stopped = limit.limit_name
            self._report_stop(f"stopped at {limit.limit_name}", "Raise it to go further.")
        except (KeyboardInterrupt, ModelError) as error:
            self.stopped = "error" if isinstance(error, ModelError) else "interrupted"
            if self.spent.calls:
                self._report_stop(
                    "ended early", "context_lab.last_experiment() returns its partial result."
                )
            raise
        finally:
            self._progress_bar.close()
            _last_result = get_result()

    def _report_stop(self, outcome: str, advice: str) -> None:
        self._progress_bar.close()
        print(f"{self.experiment_name} {outcome} after {self.spent}. {advice}", file=sys.stderr)
