"""The debugging subcommands: break, blame, fork, why and probe."""

import re
from argparse import Namespace
from typing import Any

from context_lab.commands.context import CommandContext
from context_lab.commands.registry import (
    STEP_ARGUMENTS,
    define_argument,
    define_flag,
    register_command,
)
from context_lab.commands.subcommands.record import SCRIPT_ARGUMENTS, run_script
from context_lab.core import LEVELS
from context_lab.errors import BadInput
from context_lab.lab import Lab

SPENDING_OPTIONS = (
    define_argument("--model", "the model to call; by default the recorded one"),
    define_argument("--client", "the notebook variable with the SDK client", metavar="VARIABLE"),
    define_flag("--paid", "allow calls to a paid provider, with the SDK's default client"),
    define_argument("--max-calls", "stop after this many calls", type=int, metavar="N"),
    define_argument(
        "--max-cost",
        "stop before the cost exceeds this many US dollars",
        type=float,
        metavar="DOLLARS",
    ),
    define_flag("--dry-run", "estimate the calls and the cost, and send nothing"),
)


@register_command(
    "break",
    define_argument(
        "script", "a Python file to run with the breakpoint, or `off` to remove it", nargs="?"
    ),
    SCRIPT_ARGUMENTS,
    define_argument("--level", "when a window reaches this level", choices=tuple(LEVELS)),
    define_argument("--tokens", "when it has this many tokens", type=int, metavar="N"),
    define_argument("--tool", "when it has a new result of this tool"),
    define_flag("--compaction", "when compaction removes content from it"),
    define_argument("--leaves", "when this text is no longer in it", metavar="TEXT"),
    define_argument(
        "--when", "when this notebook function returns true for it", metavar="VARIABLE"
    ),
    accepts_settings=True,
)
def set_breakpoint(context: CommandContext, args: Namespace) -> Any:
    """Stop in IPython's debugger before a model call is sent, to inspect its window."""
    from context_lab.agent.breakpoints import Breakpoint, break_before_calls

    if not context.shell and args.script in (None, "off"):
        raise BadInput("Give the script to run: context-lab break --level critical script.py.")
    config = context.build_config(args)
    condition = Breakpoint(
        level=args.level,
        tokens=args.tokens,
        tool=args.tool,
        compaction=args.compaction,
        leaves=args.leaves,
        when=context.get_variable(args.when),
    )
    if context.remove_breakpoint:
        context.remove_breakpoint()
        context.remove_breakpoint = None
    if args.script == "off":
        context.print_message("The breakpoint is off.")
    elif args.script:
        remove_breakpoint = break_before_calls(condition, config)
        try:
            return run_script(
                context, context.select_lab(args, config), args.script, args.arguments
            )
        finally:
            remove_breakpoint()
    else:
        context.remove_breakpoint = break_before_calls(condition, config)
        context.print_message("The breakpoint is set. `%context break off` removes it.")
    return {"set": context.remove_breakpoint is not None} if context.json_output else None


@register_command(
    "blame",
    define_argument("text", "the text to search for; no quotes are needed", nargs="+"),
    define_argument("--trace", "an id or id prefix, a name, or an index; by default the latest"),
    define_flag("--regex", "the text is a regular expression"),
    has_free_text=True,
)
def run_blame(context: CommandContext, args: Namespace) -> Any:
    """Show which step added a text, and which step and setting removed it."""
    from context_lab.analysis.attention import get_attention_curve
    from context_lab.analysis.blame import blame

    lab, text = context.select_lab(args), " ".join(args.text)
    trace = context.find_trace(args, lab, args.trace)
    try:
        pattern = re.compile(text) if args.regex else text
    except re.error as error:
        raise BadInput(f"{text!r} is not a regular expression: {error}.") from None
    result = blame(trace, pattern, get_attention_curve(trace[-1].model, lab.notes))
    if not (result.sightings or result.action or args.trace) and len(lab.traces) > 1:
        context.print_message("Only the latest trace was searched: name another with --trace.")
    return result


@register_command(
    "fork",
    *STEP_ARGUMENTS,
    define_argument(
        "--restore",
        "restore the earlier block that contains this text",
        action="append",
        metavar="TEXT",
    ),
    define_argument(
        "--drop", "remove the block that contains this text", action="append", metavar="TEXT"
    ),
    define_argument(
        "--rewrite",
        "replace the text of the block that contains TEXT with NEW",
        action="append",
        nargs=2,
        metavar=("TEXT", "NEW"),
    ),
    define_argument("--name", "the new trace's name"),
    *SPENDING_OPTIONS,
)
def run_fork(context: CommandContext, args: Namespace) -> Any:
    """Run a step again, with edits or another model, and compare the answers."""
    from context_lab.experiments.fork import fork

    lab = context.select_lab(args)
    edits = {
        "restore": args.restore,
        "drop": args.drop,
        "rewrite": dict(args.rewrite or ()) or None,
    }
    with lab.record():
        return fork(
            context.find_window(args, lab),
            **edits,
            name=args.name,
            **_get_spending_options(context, args, lab),
        )


@register_command(
    "why",
    *STEP_ARGUMENTS,
    define_argument("--about", "the part of the reply to explain", metavar="TEXT"),
    *SPENDING_OPTIONS,
)
def run_why(context: CommandContext, args: Namespace) -> Any:
    """Rank the blocks that a step's reply depended on, by removing them and calling again."""
    from context_lab.experiments.why import why

    lab = context.select_lab(args)
    with lab.record():
        return why(
            context.find_window(args, lab), args.about, **_get_spending_options(context, args, lab)
        )


@register_command(
    "probe",
    *STEP_ARGUMENTS,
    define_flag("--plain", "insert the facts into filler text, not in a recorded window"),
    define_argument("--lengths", "window lengths in tokens", type=int, nargs="+", metavar="N"),
    define_argument("--depths", "the number of positions to test", type=int, metavar="N"),
    define_argument("--trials", "facts per position and length", type=int, metavar="N"),
    *SPENDING_OPTIONS,
)
def run_probe(context: CommandContext, args: Namespace) -> Any:
    """Measure a model's recall by position, and save the curve for risk estimates."""
    from context_lab.experiments.probe import probe

    lab = context.select_lab(args)
    window = (
        None
        if args.plain or not (args.trace_and_steps or args.trace or lab.traces)
        else context.find_window(args, lab)
    )
    grid = {
        name: getattr(args, name)
        for name in ("lengths", "depths", "trials")
        if getattr(args, name) is not None
    }
    with lab.record():
        return probe(window, **grid, **_get_spending_options(context, args, lab))


def _get_spending_options(context: CommandContext, args: Namespace, lab: Lab) -> dict[str, Any]:
    values = {
        name: getattr(args, name) for name in ("model", "paid", "max_calls", "max_cost", "dry_run")
    }
    options = {name: value for name, value in values.items() if value is not None}
    return {**options, "client": context.get_variable(args.client), "lab": lab}
