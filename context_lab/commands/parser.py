"""The argument parser shared by the magic and the command line."""

import argparse
import inspect
import re
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from typing import Any, NoReturn

from context_lab import __version__
from context_lab.commands.registry import COMMANDS, Command
from context_lab.config import SETTINGS
from context_lab.config.model import SUGGESTED_SETTINGS
from context_lab.config.validators import suggest_name
from context_lab.errors import BadInput

SUBCOMMAND_MODULES = ("tutorial", "record", "inspect", "manage", "tune", "debug")
# One argument of a magic line: a quoted string, optionally after `--flag=`, or a word.
_TOKEN = re.compile(
    r"""(?P<flag>--[\w-]+=)?(?P<quote>["'])(?P<quoted>.*?)(?P=quote)(?=\s|$)|\S+""", re.S
)


class HelpPrinted(Exception):
    """Raised after printing the help or version, when there is no subcommand to run."""


class CommandParser(argparse.ArgumentParser):
    """An `ArgumentParser` that raises exceptions instead of exiting."""

    def error(self, message: str) -> NoReturn:
        raise BadInput(f"{message[0].upper()}{message[1:]}. See `{self.prog} --help`.")

    def format_help(self) -> str:
        # Intermixed parsing stores the usage as a %-format string, so escape "%context".
        usage, self.usage = self.usage, self.usage and self.usage.replace("%", "%%")
        try:
            return super().format_help()
        finally:
            self.usage = usage

    def exit(self, status: int = 0, message: str | None = None) -> NoReturn:
        raise HelpPrinted


def load_commands() -> dict[str, Command]:
    """Import and return the subcommands by name, in the order of the help."""
    for module in SUBCOMMAND_MODULES:
        import_module(f"context_lab.commands.subcommands.{module}")
    order = {
        f"context_lab.commands.subcommands.{module}": index
        for index, module in enumerate(SUBCOMMAND_MODULES)
    }
    return dict(sorted(COMMANDS.items(), key=lambda item: order[item[1].handler.__module__]))


def format_overview(prog: str) -> str:
    rows = "\n".join(f"  {name:<9}{command.summary}" for name, command in load_commands().items())
    return (
        f"Context Lab {__version__}: the debugger for LLM context windows.\n\n"
        f"usage: {prog} SUBCOMMAND [options]\n\n{rows}\n\n`{prog} SUBCOMMAND --help` says more."
    )


@cache
def get_parser(name: str, prog: str) -> CommandParser:
    command = load_commands()[name]
    epilog = f"Every setting is a flag too, as in --budget 8000: `{prog} config` lists them."
    parser = CommandParser(
        prog=f"{prog} {name}",
        description=inspect.getdoc(command.handler),
        epilog=epilog if command.accepts_settings else None,
        allow_abbrev=False,
    )
    for names, options in command.arguments:
        parser.add_argument(*names, **options)
    parser.add_argument(
        "--db", metavar="FILE", help="the lab's database file, if not the default one"
    )
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    if command.accepts_settings:
        parser.add_argument("--config", metavar="FILE", help="a YAML file of settings")
        parser.add_argument("--preset", help="a named set of settings to start from")
        _add_setting_flags(parser, multiple_values=name == "sweep")
    return parser


def _add_setting_flags(parser: CommandParser, *, multiple_values: bool) -> None:
    for name, setting in SETTINGS.items():
        flag_name = name.replace("_", "-")
        hidden_options: dict[str, Any] = {
            "dest": name,
            "default": argparse.SUPPRESS,
            "help": argparse.SUPPRESS,
        }
        if isinstance(setting.default, bool) or setting.default == "auto":
            parser.add_argument(
                f"--no-{flag_name}", action="store_const", const=False, **hidden_options
            )
            value_options: dict[str, Any] = (
                {"nargs": "+"} if multiple_values else {"nargs": "?", "const": True}
            )
        elif isinstance(setting.default, tuple):
            value_options = {"action": "append"}
        else:
            value_options = {"nargs": "+"} if multiple_values else {}
        parser.add_argument(f"--{flag_name}", **value_options, **hidden_options)


def get_flags(name: str, prog: str) -> dict[str, argparse.Action]:
    """Return the action of each flag of the subcommand `name`."""
    return {
        flag: action for action in get_parser(name, prog)._actions for flag in action.option_strings
    }


def parse_arguments(argv: Sequence[str], prog: str) -> tuple[Command, argparse.Namespace]:
    """Return the subcommand and its arguments. Raise `HelpPrinted` after printing help."""
    if not argv or argv[0] in ("-h", "--help", "help", "--version"):
        print(__version__ if "--version" in argv else format_overview(prog))
        raise HelpPrinted
    commands = load_commands()
    index = _find_subcommand_index(argv)
    name = argv[index].lower() if index < len(argv) else "show"
    if name not in commands:
        hint = suggest_name(name, commands) or f" `{prog} --help` lists them."
        raise BadInput(f"There is no subcommand {argv[index]!r}.{hint}")
    flags, parser = get_flags(name, prog), get_parser(name, prog)
    arguments = [*argv[:index], *argv[index + 1 :]]
    has_remainder = any(
        options.get("nargs") == argparse.REMAINDER for _, options in commands[name].arguments
    )
    if has_remainder:
        return commands[name], parser.parse_args(arguments)
    arguments = [_normalize_flag(argument, flags) for argument in arguments]
    if commands[name].accepts_settings and name != "config" and not commands[name].has_free_text:
        arguments = _convert_assignments_to_flags(arguments, flags)
    args, unknown = parser.parse_known_intermixed_args(arguments)
    if unknown:
        raise BadInput(_describe_unknown_arguments(unknown, name, prog))
    return commands[name], args


def _describe_unknown_arguments(unknown: list[str], command_name: str, prog: str) -> str:
    """Return an error message that names the first unknown flag, and suggests a valid one."""
    unknown_flags = (argument for argument in unknown if argument.startswith("--"))
    argument = next(unknown_flags, unknown[0]).partition("=")[0]
    hint = ""
    if argument.startswith("-"):
        name = argument.lstrip("-")
        intended_name = SUGGESTED_SETTINGS.get(name.replace("-", "_"), name)
        hint = suggest_name(f"--{intended_name}", get_flags(command_name, prog))
    hint = hint or f" See `{prog} {command_name} --help`."
    return f"{command_name} does not take {argument!r}.{hint}"


def _find_subcommand_index(argv: Sequence[str]) -> int:
    """Return the index of the subcommand in `argv`, where --db and --json may precede it."""
    index = 0
    while index < len(argv) and argv[index].startswith("-"):
        index += 2 if argv[index] == "--db" else 1
    return index


def _normalize_flag(argument: str, flags: dict[str, argparse.Action]) -> str:
    """Return `argument` with dashes for underscores, if that makes it one of `flags`."""
    name, equals, value = argument.partition("=")
    dashed = name.replace("_", "-")
    return dashed + equals + value if dashed in flags else argument


def _convert_assignments_to_flags(argv: list[str], flags: dict[str, argparse.Action]) -> list[str]:
    """Convert `budget=8k` to `--budget=8k`, unless it is the value of the preceding flag."""
    value_flags = {flag for flag, action in flags.items() if action.nargs in (None, "+")}
    converted = []
    for previous, argument in zip(["", *argv], argv, strict=False):
        flag = _normalize_flag(f"--{argument}", flags)
        is_assignment = (
            "=" in argument and flag.partition("=")[0] in flags and previous not in value_flags
        )
        converted.append(flag if is_assignment else argument)
    return converted


def split_magic_line(line: str, prog: str) -> list[str]:
    """Split `line` into arguments. Backslashes and unpaired apostrophes are literal."""
    tokens = list(_TOKEN.finditer(line))
    name = tokens[0][0].lower() if tokens else ""
    if name in load_commands() and load_commands()[name].has_free_text:
        return [name, *_split_free_text(line, tokens[1:], get_flags(name, prog))]
    comment_index = next(
        (index for index, token in enumerate(tokens) if token[0] == "#"), len(tokens)
    )
    return [_unquote_token(token) for token in tokens[:comment_index]]


def _unquote_token(token: re.Match[str]) -> str:
    return (token["flag"] or "") + token["quoted"] if token["quote"] else token[0]


def _split_free_text(
    line: str, tokens: list[re.Match[str]], flags: dict[str, argparse.Action]
) -> list[str]:
    """Return the free text of `line` verbatim as one argument, followed by the flags."""
    argv, text_tokens, expects_value = [], [], False
    for token in tokens:
        action = flags.get(_normalize_flag(token[0], flags).partition("=")[0])
        if expects_value or action:
            argv.append(_unquote_token(token))
            expects_value = (
                not expects_value
                and action is not None
                and action.nargs is None
                and "=" not in token[0]
            )
        else:
            text_tokens.append(token)
    if len(text_tokens) <= 1:
        return [*map(_unquote_token, text_tokens), *argv]
    spaced_tokens = [
        line[len(line[: token.start()].rstrip()) : token.end()] for token in text_tokens
    ]
    return ["".join(spaced_tokens).strip(), *argv]
