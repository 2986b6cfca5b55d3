"""The `context-lab` command."""

import errno
import io
import os
import sys
from collections.abc import Sequence
from typing import Any

from context_lab.commands.context import CommandContext
from context_lab.commands.dispatch import dispatch_command
from context_lab.core.redaction.credentials import mask_secrets
from context_lab.errors import ContextLabError
from context_lab.views.escaping import escape_unprintable


def main(argv: Sequence[str] | None = None) -> int:
    """Run a subcommand. Return 0 on success, 1 if a check failed, or 2 on invalid input."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # On Windows, a pipe or file defaults to the ANSI code page, which lacks block characters.
        encoding = None if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    try:
        context = CommandContext()
        result = dispatch_command(context, sys.argv[1:] if argv is None else argv)
        if result is not None and not context.json_output and (text := _render_result(result)):
            _print_output(text)
        if context.epilogue:
            context.print_message(f"\n{context.epilogue}")
    except ContextLabError as error:
        print(f"context-lab: {escape_unprintable(mask_secrets(str(error)))}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("context-lab: Interrupted. What was recorded until now is kept.", file=sys.stderr)
        return 130
    except BrokenPipeError:
        # As with `| head`. Redirect stdout, or the flush at exit fails too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return context.exit_status


def _print_output(text: str) -> None:
    try:
        print(text, flush=True)
    except OSError as error:
        if error.errno == errno.EINVAL:  # how Windows reports a closed pipe
            raise BrokenPipeError from None
        raise


def _render_result(result: Any) -> str:
    from context_lab import views
    from context_lab.views.page import Page
    from context_lab.views.registry import get_result_type

    if get_result_type(result) or isinstance(result, Page):
        return views.text(result, save_text=True)
    if type(result).__name__ == "DataFrame":
        from context_lab.commands.tables import escape_frame

        return str(escape_frame(result).to_string(index=False)) if len(result) else "No rows."
    return escape_unprintable(mask_secrets(str(result)))
