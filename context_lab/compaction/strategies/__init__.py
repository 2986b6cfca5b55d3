"""The compaction strategies. Each is a module with one function, `shrink_rounds(context, rounds)`.

A strategy aims for `context.target` and retains protected rounds. It needs no checks of its own:
`budget_enforcement` reduces whatever it returns to the budget.
"""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

from context_lab.compaction.context import CompactionContext
from context_lab.compaction.custom_strategy import run_custom_strategy
from context_lab.compaction.rounds import Round

type Strategy = Callable[[CompactionContext, list[Round]], list[Round]]


def get_strategy(setting: str | Callable[..., Any]) -> Strategy:
    """Return the strategy for the `strategy` setting: a module's name or the user's function."""
    if callable(setting):
        return partial(run_custom_strategy, setting)
    strategy: Strategy = import_module(f"{__name__}.{setting}").shrink_rounds
    return strategy
