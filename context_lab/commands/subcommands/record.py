"""The recording subcommands: on, off, run and import."""

import argparse
import runpy
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

from context_lab.commands.context import CommandContext
from context_lab.commands.registry import define_argument, register_command
from context_lab.errors import BadInput, NotFound
from context_lab.formatting import pluralize
from context_lab.lab import Lab
from context_lab.storage.traces import AddedTraces

SCRIPT_ARGUMENTS = define_argument(
    "arguments", "the script's own arguments", nargs=argparse.REMAINDER
)


@register_command("on")
def start_recording(context: CommandContext, args: Namespace) -> Any:
    """Resume recording this kernel's model calls; with --db, into another lab."""
    _require_shell(context)
    if (lab := context.select_lab(args)) is not context.lab:
        from context_lab import views

        context.lab.stop()
        context.lab = lab
        views.register(context.shell, lab)
    lab.start()
    return _report_recording_state(context, f"Recording model calls to {lab.path}.")


@register_command("off")
def stop_recording(context: CommandContext, args: Namespace) -> Any:
    """Stop recording. Existing traces are kept."""
    _require_shell(context)
    context.lab.stop()
    return _report_recording_state(context, "Recording is off. `%context on` starts it again.")


@register_command(
    "run", define_argument("script", "a Python file"), SCRIPT_ARGUMENTS, accepts_settings=True
)
def record_script(context: CommandContext, args: Namespace) -> AddedTraces | None:
    """Run a Python script and record its model calls. Options go before the script.

    A notebook can follow it live with `%context show --watch`.
    """
    return run_script(
        context, context.select_lab(args, context.build_config(args)), args.script, args.arguments
    )


def run_script(
    context: CommandContext, lab: Lab, script: str, arguments: list[str]
) -> AddedTraces | None:
    """Run `script` as `__main__`, recording to `lab`, and set the exit status from it."""
    path = Path(script).expanduser()
    if not path.exists():
        raise NotFound(f"There is no script {script}.")
    existing_ids, saved_sys_state = set(lab.own_traces().ids), (sys.argv, sys.path[:])
    sys.argv = [script, *arguments]
    sys.path.insert(0, str(path.resolve().parent))
    try:
        with lab.record():
            runpy.run_path(str(path), run_name="__main__")
    except SystemExit as exit_request:
        if not isinstance(exit_request.code, int | None):
            print(exit_request.code, file=sys.stderr)
        context.exit_status = (
            exit_request.code
            if isinstance(exit_request.code, int)
            else int(exit_request.code is not None)
        )
    finally:
        sys.argv, sys.path[:] = saved_sys_state
    added = AddedTraces(trace for trace in lab.own_traces() if trace.id not in existing_ids)
    if context.shell or context.json_output:
        return added
    steps, traces = pluralize(sum(map(len, added)), "step"), pluralize(len(added), "trace")
    print(f"Recorded {steps} in {traces} to {lab.path}.", file=sys.stderr)
    return None


@register_command(
    "import",
    define_argument(
        "paths", "log files, directories of logs, or exports", nargs="+", metavar="PATH"
    ),
    accepts_settings=True,
)
def import_logs(context: CommandContext, args: Namespace) -> AddedTraces:
    """Import logs. The format is detected from the content, and only new calls are added."""
    lab = context.select_lab(args, context.build_config(args))
    results = [lab.load(path) for path in args.paths]
    added = AddedTraces(trace for result in results for trace in result)
    added.problems = [problem for result in results for problem in result.problems]
    return added


def _require_shell(context: CommandContext) -> None:
    if not context.shell:
        raise BadInput(
            "on and off are for a notebook. Record a script with `context-lab run script.py`."
        )


def _report_recording_state(context: CommandContext, message: str) -> Any:
    context.print_message(message)
    return (
        {"recording": context.lab.recording, "path": context.lab.path}
        if context.json_output
        else None
    )
