"""The tuning subcommands: replay, tune, sweep, doctor and check."""

import re
from argparse import Namespace
from concurrent.futures import ProcessPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from context_lab.commands.context import CommandContext, parse_setting_value
from context_lab.commands.registry import (
    TRACE_ARGUMENT,
    TRACES_ARGUMENT,
    define_argument,
    define_output_option,
    register_command,
)
from context_lab.config import SETTINGS
from context_lab.core import LEVELS
from context_lab.errors import BadInput


@register_command(
    "replay",
    TRACE_ARGUMENT,
    define_argument(
        "--client", "the SDK client for settings that need a model", metavar="VARIABLE"
    ),
    accepts_settings=True,
)
def run_replay(context: CommandContext, args: Namespace) -> Any:
    """Show what a trace would have sent under other settings, at no cost."""
    from context_lab.tuning.replay import replay

    trace = context.find_trace(args, context.select_lab(args), args.trace)
    return replay(trace, context.build_config(args), context.get_variable(args.client))


@register_command("tune", TRACE_ARGUMENT, accepts_settings=True)
def run_tune(context: CommandContext, args: Namespace) -> Any:
    """Adjust settings interactively, and compare the recorded and replayed timelines."""
    from context_lab.tuning.tuner import tune

    return tune(
        context.find_trace(args, context.select_lab(args), args.trace), context.build_config(args)
    )


@register_command(
    "sweep",
    TRACES_ARGUMENT,
    define_argument("--workers", "replay in this many processes", type=int, metavar="N"),
    define_argument("--dask", "replay on the Dask cluster with this scheduler", metavar="ADDRESS"),
    define_output_option("write the recommended settings as YAML"),
    accepts_settings=True,
)
def run_sweep(context: CommandContext, args: Namespace) -> Any:
    """Replay traces under a grid of settings, and recommend one.

    Give a setting several values to sweep it: --strategy smart truncate --budget 8k 16k. With none
    given, it tries every strategy at four budgets.
    """
    from context_lab.tuning.sweep import sweep

    grid_names = [
        name
        for name, value in vars(args).items()
        if name in SETTINGS and isinstance(value, list) and SETTINGS[name].default != ()
    ]
    grid = {
        name: [
            value
            for argument in vars(args).pop(name)
            for value in _parse_grid_values(name, argument)
        ]
        for name in grid_names
    }
    traces = list(context.find_traces(args, context.select_lab(args)))
    config = context.build_config(args)
    with _create_executor(args) as executor:
        result = sweep(traces, grid or None, executor, config)
    if args.output:
        Path(args.output).expanduser().write_text(result.best.to_yaml(), encoding="utf-8")
    return result


def _parse_grid_values(name: str, argument: str) -> list[Any]:
    """Return the comma-separated values in `argument`. Raise if a comma is ambiguous."""
    if isinstance(SETTINGS[name].default, dict) or re.fullmatch(r"\d{1,3}(,0\d\d)+", argument):
        return [parse_setting_value(name, argument)]
    if re.fullmatch(r"\d{1,3},\d{3}", argument):
        raise BadInput(
            f"{argument} could be one {name} or two. Remove the comma, or replace it with a space."
        )
    return [parse_setting_value(name, item) for item in argument.split(",") if item]


def _create_executor(args: Namespace) -> AbstractContextManager[Any]:
    if args.dask:
        try:
            from distributed import Client

            return Client(args.dask)  # type: ignore[no-untyped-call, no-any-return, unused-ignore]
        except ImportError:
            raise BadInput("--dask needs Dask: install this package's `dask` extra.") from None
        except (OSError, ValueError) as error:
            raise BadInput(f"Cannot reach the Dask scheduler {args.dask}: {error}") from None
    if args.workers is not None and args.workers < 1:
        raise BadInput("--workers must be 1 or more.")
    return (
        ProcessPoolExecutor(args.workers, get_context("spawn")) if args.workers else nullcontext()
    )


@register_command(
    "doctor",
    TRACES_ARGUMENT,
    define_argument(
        "--tools", "without traces: the number of tools of the agent", type=int, default=0
    ),
    define_argument("--turns", "without traces: turns per conversation", type=int, default=1),
    define_argument("--words", "without traces: words per input", type=int, default=100),
    define_argument("--questions", "without traces: questions per user", type=int),
    accepts_settings=True,
)
def run_doctor(context: CommandContext, args: Namespace) -> Any:
    """Find what makes an agent forget, overflow or cost too much, most severe first."""
    from context_lab.tuning.doctor import doctor

    config = context.build_config(args)
    traces = context.find_traces(args, context.select_lab(args, config))
    return doctor(
        traces,
        config,
        tools=args.tools,
        turns=args.turns,
        words=args.words,
        questions=args.questions,
    )


@register_command(
    "check",
    TRACES_ARGUMENT,
    define_argument(
        "--max-level", "the highest level that a window may reach", choices=tuple(LEVELS)
    ),
    define_argument("--max-tokens", "the maximum tokens in a window", type=int, metavar="N"),
    define_argument(
        "--max-cost", "the maximum US dollars per trace", type=float, metavar="DOLLARS"
    ),
    define_argument(
        "--max-facts-lost",
        "the maximum number of needed facts lost per trace",
        type=int,
        metavar="N",
    ),
    define_argument("--baseline", "a file that --output wrote earlier", metavar="FILE"),
    define_argument(
        "--max-growth",
        "the fraction by which a metric may exceed the baseline; by default 0.1",
        type=float,
        default=0.1,
        metavar="FRACTION",
    ),
    define_output_option("write the metrics as a baseline"),
    accepts_settings=True,
)
def run_check(context: CommandContext, args: Namespace) -> Any:
    """For CI: exit with status 1 if traces exceed a limit or a baseline."""
    from context_lab.tuning.check import check

    config = context.build_config(args)
    limits = {
        name: value
        for name, value in vars(args).items()
        if name.startswith("max_") and name not in SETTINGS
    }
    result = check(
        context.find_traces(args, context.select_lab(args, config)),
        **limits,
        baseline=args.baseline,
        config=config,
    )
    if args.output:
        result.save(Path(args.output).expanduser())
    context.exit_status = int(not result)
    return result
