"""The inspection subcommands: traces, show, diff, stats, sql and report."""

from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from context_lab import views
from context_lab.commands.context import CommandContext
from context_lab.commands.registry import (
    STEP_ARGUMENTS,
    TRACES_ARGUMENT,
    define_argument,
    define_flag,
    define_output_option,
    register_command,
)
from context_lab.core import Trace, Window
from context_lab.core.history import EMPTY_HISTORY
from context_lab.errors import BadInput, NotFound
from context_lab.views.page import Code, Page, Quote
from context_lab.views.registry import build_result_page


@register_command(
    "traces",
    define_flag("--mine", "only the traces that this kernel recorded"),
    accepts_settings=True,
)
def list_traces(context: CommandContext, args: Namespace) -> Any:
    """List the lab's traces, oldest first."""
    lab = context.select_lab(args, context.build_config(args))
    return lab.own_traces() if args.mine else lab.traces


@register_command(
    "show",
    *STEP_ARGUMENTS,
    define_argument(
        "--block",
        "print the text of the block at this index in the window",
        type=int,
        metavar="N",
    ),
    define_flag("--watch", "in a notebook, follow the calls of other processes too"),
    accepts_settings=True,
)
def show_trace(context: CommandContext, args: Namespace) -> Any:
    """Open the inspector on a trace, or on one step of it."""
    lab = context.select_lab(args, context.build_config(args))
    if args.watch:
        if not context.shell:
            raise BadInput("--watch is for a notebook: `%context show --watch`.")
        return views.show(
            lab, trace=args.trace or next(iter(args.trace_and_steps), None), watch=True
        )
    trace, steps = context.find_trace_and_steps(args, lab)
    step = steps[0] if steps else None
    window = trace[-1 if step is None else step]
    if args.block is not None:
        return _show_block(context, trace, window, args.block)
    if context.json_output:
        return trace if step is None else window
    if context.shell:
        return views.show(trace, step=step, save_text=context.allows_text(lab))
    return build_result_page(trace, step)


def _show_block(context: CommandContext, trace: Trace, window: Window, index: int) -> Any:
    from context_lab.views.secret_scanning import create_masker

    if not -len(window.blocks) <= index < len(window.blocks):
        raise NotFound(
            f"Step {window.step} has no block {index}: its blocks "
            f"are 0 to {len(window.blocks) - 1}."
        )
    text = create_masker(trace).mask_text(window.blocks[index].text)
    if context.json_output:
        return {"text": text}
    if context.in_notebook:
        return views.show(Page(parts=[Code(repr(window.blocks[index]), Quote(text))]))
    return context.print_message(text) if context.shell else text


@register_command("diff", *STEP_ARGUMENTS, accepts_settings=True)
def run_diff(context: CommandContext, args: Namespace) -> Any:
    """Compare two steps; or show one step's changes, by default the latest compaction's."""
    from context_lab.analysis.diff import diff, find_compactions

    trace, steps = context.find_trace_and_steps(
        args, context.select_lab(args, context.build_config(args)), max_steps=2
    )
    if len(steps) == 2:
        return diff(trace[steps[0]], trace[steps[1]])
    compactions = find_compactions(trace)
    step = trace[steps[0] if steps else max(compactions, default=-1)].step or 0
    return compactions.get(step) or diff(trace[max(step - 1, 0)], trace[step])


@register_command("stats", TRACES_ARGUMENT, accepts_settings=True)
def run_stats(context: CommandContext, args: Namespace) -> Any:
    """Show tokens and cost by agent, segment and tool, with duplicates and waste."""
    from context_lab.analysis.stats import stats

    return stats(context.find_traces(args, context.select_lab(args, context.build_config(args))))


@register_command(
    "sql",
    define_argument("query", "such as: from steps where level = 'overflow'", nargs="+"),
    has_free_text=True,
)
def run_sql(context: CommandContext, args: Namespace) -> Any:
    """Query the lab's views with DuckDB. Secrets in the result are masked."""
    from context_lab.commands.tables import escape_frame, mask_frame

    lab = context.select_lab(args)
    frame = mask_frame(lab.sql(" ".join(args.query)), lab.path)
    in_terminal_shell = context.shell and not context.in_notebook and not context.json_output
    return escape_frame(frame) if in_terminal_shell else frame


@register_command(
    "report",
    define_argument(
        "traces", "each an id or id prefix, a name, or an index; by default the latest", nargs="*"
    ),
    define_output_option("the output file; by default report.html", default="report.html"),
    define_flag("--all", "every trace of the lab"),
    define_flag("--no-text", "omit all text, and keep the numbers"),
    define_flag("--no-mask", "do not mask API keys and other secrets"),
    accepts_settings=True,
)
def write_report(context: CommandContext, args: Namespace) -> Path:
    """Write the inspector as one HTML file that opens with no network."""
    lab = context.select_lab(args, context.build_config(args))
    selected_traces = (
        context.find_traces(args, lab)
        if args.traces or args.all
        else [context.find_trace(args, lab, None)]
    )
    if not args.no_text:
        _check_redaction(selected_traces, lab.config.redact)
    return views.report(selected_traces, args.output, text=not args.no_text, mask=not args.no_mask)


def _check_redaction(traces: Iterable[Trace], patterns: tuple[str, ...]) -> None:
    """Raise if `patterns` match stored text, because redaction applies only to new calls."""
    from context_lab.storage.sanitize import create_redactor

    if not (redact := create_redactor(patterns)):
        return
    for trace in traces:
        if any(redact(text) != text for text in _collect_block_texts(trace)):
            raise BadInput(
                f"Trace {trace.id} was stored without these `redact` patterns, and has text that "
                "they match. Pass --no-text, or import its export into a new lab with the patterns."
            )


def _collect_block_texts(trace: Trace) -> set[str]:
    """Return the text of every block of `trace`, visiting each shared message once."""
    texts: set[str] = set()
    previous_messages = EMPTY_HISTORY
    for window in (*trace, *trace.side_calls):
        new_messages = window.messages[window.messages.common_prefix(previous_messages) :]
        for message in (*new_messages, *window.reply):
            texts.update(block.text for block in message.blocks)
        texts.update(block.text for block in window.header_blocks)
        previous_messages = window.messages
    return texts
