"""Parse the arguments, run the subcommand, and print JSON if --json is set."""

import json
from collections.abc import Sequence
from typing import Any

from context_lab.commands.context import CommandContext
from context_lab.commands.parser import HelpPrinted, parse_arguments
from context_lab.errors import BadInput


class _PrintedJson:
    """JSON that is already printed, so a notebook must not display it again."""

    def _ipython_display_(self) -> None:
        pass


class _PrintedDict(_PrintedJson, dict[str, Any]):
    pass


class _PrintedList(_PrintedJson, list[Any]):
    pass


def dispatch_command(context: CommandContext, argv: Sequence[str]) -> Any:
    """Run a subcommand and return its result. With --json, print and return its JSON value."""
    try:
        command, args = parse_arguments(argv, context.prog)
    except HelpPrinted:
        return None
    context.json_output, context.exit_status, context.selected_lab = args.json, 0, context.lab
    try:
        result = command.handler(context, args)
    except OSError as error:
        if not getattr(args, "output", None) or isinstance(error, ConnectionError):
            raise
        raise BadInput(f"Cannot write {args.output}: {error.strerror}.") from None
    if not args.json:
        return result
    from context_lab.commands.json_output import convert_to_json
    from context_lab.views.secret_scanning import create_masker

    masker = create_masker(result)
    data = convert_to_json(result, masker)
    allows_text = context.allows_text(context.selected_lab)
    print(
        json.dumps(
            data if allows_text else convert_to_json(result, masker, include_text=False), indent=2
        )
    )
    return _PrintedList(data) if isinstance(data, list) else _PrintedDict(data)
