"""The management subcommands: config, export, forget and memory."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from context_lab.commands.context import CommandContext, parse_setting_value, parse_trace_selector
from context_lab.commands.registry import (
    TRACES_ARGUMENT,
    define_argument,
    define_flag,
    define_output_option,
    register_command,
)
from context_lab.config import SETTINGS, Config
from context_lab.config.model import validate_setting
from context_lab.core.redaction.masking import SecretMasker
from context_lab.errors import BadInput, NotFound
from context_lab.formatting import pluralize


@register_command(
    "config",
    define_argument(
        "changes",
        "such as budget=8000; a name alone shows that setting",
        nargs="*",
        metavar="NAME=VALUE",
    ),
    define_flag("--reset", "restore the default settings"),
    define_output_option("write the settings as YAML"),
    accepts_settings=True,
)
def run_config(context: CommandContext, args: Namespace) -> Any:
    """Show the settings, or change them for this kernel's lab and subcommands."""
    assignments = _split_assignments(args.changes)
    changes = {
        name: parse_setting_value(name, value) for name, equals, value in assignments if equals
    }
    new_config = context.build_config(args, Config() if args.reset else None).replace(**changes)
    requested_names = [name for name, equals, _ in assignments if not equals]
    for name in requested_names:
        validate_setting(name, getattr(new_config, name, None))  # raises for an unknown name
    context.set_config(new_config)
    if args.output:
        Path(args.output).expanduser().write_text(new_config.to_yaml(), encoding="utf-8")
        context.print_message(f"Wrote {args.output}.")
    elif new_config.explicit_settings and not context.shell:
        context.epilogue = (
            "Nothing is kept between commands: write a file with --output, and give it as --config."
        )
    return (
        SecretMasker().mask_value({name: getattr(new_config, name) for name in requested_names})
        or new_config
    )


def _split_assignments(arguments: list[str]) -> list[tuple[str, str, str]]:
    """Return (name, "=" or "", value) per argument. A single one may be written `name value`."""
    assignments = [argument.partition("=") for argument in arguments if argument != "="]
    match assignments:
        case [(name, "", _), (value, "", _)] if value not in SETTINGS:
            assignments = [(name, "=", value)]
    return [(name.lower().replace("-", "_"), equals, value) for name, equals, value in assignments]


@register_command(
    "export",
    TRACES_ARGUMENT,
    define_output_option(
        "a .parquet, .csv or .jsonl file; by default context-lab.jsonl", default="context-lab.jsonl"
    ),
    define_argument("--format", "parquet, csv or jsonl, overriding the file extension"),
    define_argument("--view", "export this SQL view instead of the importable calls"),
    define_flag("--no-text", "omit all text, and keep the numbers"),
    define_flag("--no-mask", "do not mask API keys and other secrets"),
)
def export_traces(context: CommandContext, args: Namespace) -> Path:
    """Write traces as Parquet, CSV or JSON Lines."""
    lab = context.select_lab(args)
    if not lab.traces:  # a mistyped --db must not overwrite an earlier export
        raise NotFound(f"There is no trace in {lab.path} to export.")
    selected_traces = context.find_traces(args, lab) if args.traces else None
    return lab.export(
        args.output,
        selected_traces,
        format=args.format,
        view=args.view,
        text=not args.no_text,
        mask=not args.no_mask,
    )


@register_command(
    "forget",
    define_argument("traces", "each an id or id prefix, a name, or an index", nargs="*"),
    define_argument(
        "--before", "the traces from before this date, such as 2026-01-31", metavar="DATE"
    ),
    define_argument("--user", "the traces and memories of this user"),
    define_argument("--text", "the traces and memories that contain this text"),
    define_flag("--all", "everything in the lab"),
)
def forget_traces(context: CommandContext, args: Namespace) -> Any:
    """Erase the selected traces from the disk. A selector or --all is required."""
    if any((args.traces, args.before, args.user, args.text)) == args.all:
        raise BadInput(
            "Say what to forget: traces by id or name, --before, "
            "--user or --text; or else --all alone."
        )
    lab = context.select_lab(args)
    if args.db and not lab.traces and not lab.path.exists():
        raise NotFound(f"There is no lab at {lab.path}, so nothing was erased.")
    selectors = map(parse_trace_selector, args.traces)
    return lab.forget(
        *selectors, before=args.before, user=args.user, text=args.text, everything=args.all
    )


@register_command(
    "memory",
    define_argument(
        "action", "by default, list", nargs="?", choices=("list", "edit", "forget"), default="list"
    ),
    define_argument("id", "the memory to edit or forget", nargs="?"),
    define_argument("text", "its new text", nargs="*"),
    define_argument("--kind", "only this kind of memory"),
    define_argument("--agent", "only this agent's memories"),
    define_argument("--user", "only this user's memories"),
    define_flag("--all", "forget every memory"),
)
def run_memory(context: CommandContext, args: Namespace) -> Any:
    """List, edit or forget what agents remember."""
    from context_lab import memory

    notes = context.select_lab(args).notes
    filters = {"kind": args.kind, "agent": args.agent, "user": args.user}
    memory.wait_for_background_writes()
    if args.action == "edit":
        if not args.text:
            raise BadInput(f"Give the memory and its new text: {context.prog} memory edit ID TEXT.")
        memory.edit(notes, args.id, " ".join(args.text))
    elif args.action == "forget":
        if not (args.id or args.all or any(filters.values())):
            raise BadInput("Say what to forget: a memory's id, --kind, --agent, --user or --all.")
        count = memory.forget(notes, args.id, **filters, everything=args.all)
        context.print_message(f"Forgot {pluralize(count, 'memory', 'memories')}.")
    return memory.memories(notes, **filters)
