"""Run the replays of a sweep, in this process or on an executor, and sum their totals."""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import as_completed
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any

from context_lab.config import Config
from context_lab.core import Trace
from context_lab.tuning.replay_totals import (
    ReplayTotals,
    compute_recorded_totals,
    get_replay_totals,
)

TARGET_TASK_COUNT = 32  # with fewer traces, an executor's tasks are also split by config


@dataclass(frozen=True)
class RecordedBaseline:
    """A placeholder in a list of configs that requests the recording's own totals."""

    config: Config


type SweepConfigs = Sequence[Config | RecordedBaseline]


class _SweepTask:
    """Replays one trace under several configs, of which the first is at `start_index`.

    It is a plain object, not a dataclass or a tuple, so that Dask does not traverse it.
    """

    def __init__(self, trace: Trace, configs: SweepConfigs, start_index: int) -> None:
        self.trace, self.configs, self.start_index = trace, configs, start_index

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "trace": Trace(self.trace.id, tuple(self.trace))}

    def __call__(self) -> list[ReplayTotals]:
        return [
            compute_recorded_totals(self.trace, config.config)
            if isinstance(config, RecordedBaseline)
            else get_replay_totals(self.trace, config)
            for config in self.configs
        ]


def compute_sweep_totals(
    traces: Sequence[Trace], configs: SweepConfigs, executor: Any = None, *, show_progress: bool
) -> list[ReplayTotals]:
    """Return the totals of each of `configs` over all `traces`."""
    from tqdm.auto import tqdm

    chunk_count = max(1, TARGET_TASK_COUNT // len(traces)) if executor else len(configs)
    chunk_size = math.ceil(len(configs) / chunk_count)
    tasks = [
        _SweepTask(trace, configs[start : start + chunk_size], start)
        for trace in traces
        for start in range(0, len(configs), chunk_size)
    ]
    results: dict[_SweepTask, list[ReplayTotals]] = {}
    with tqdm(
        total=len(traces) * len(configs),
        desc="Sweep",
        unit=" replays",
        delay=1,
        leave=False,
        disable=not show_progress,
    ) as progress_bar:
        for task, task_totals in _run_tasks(tasks, executor):
            results[task] = task_totals
            progress_bar.update(len(task.configs))
    # Sum in trace order, so that floating-point results do not depend on the executor.
    totals_by_config: list[list[ReplayTotals]] = [[] for _ in configs]
    for task in tasks:
        for config_index, totals in enumerate(results[task], task.start_index):
            totals_by_config[config_index].append(totals)
    return [reduce(add, totals) for totals in totals_by_config]


def _run_tasks(
    tasks: list[_SweepTask], executor: Any
) -> Iterator[tuple[_SweepTask, list[ReplayTotals]]]:
    if executor is None:
        yield from ((task, task()) for task in tasks)
        return
    if hasattr(executor, "get_executor"):  # a Dask client
        executor = executor.get_executor(pure=False)
    futures = {executor.submit(task): task for task in tasks}
    try:
        yield from ((futures[future], future.result()) for future in as_completed(futures))
    finally:
        for future in futures:
            future.cancel()
