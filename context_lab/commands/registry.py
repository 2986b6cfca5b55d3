"""The subcommand registry, and the arguments that subcommands share."""

from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from context_lab.commands.context import CommandContext

CommandHandler = Callable[["CommandContext", Namespace], Any]
Argument = tuple[tuple[str, ...], dict[str, Any]]  # the names and options for `add_argument`


@dataclass(frozen=True)
class Command:
    """A registered subcommand."""

    name: str
    handler: CommandHandler
    arguments: tuple[Argument, ...]
    accepts_settings: bool  # whether every setting is also a flag
    has_free_text: bool  # whether its magic line is free text, with quotes and spaces preserved

    @property
    def summary(self) -> str:
        return (self.handler.__doc__ or "").partition("\n")[0]


COMMANDS: dict[str, Command] = {}


def register_command(
    name: str, *arguments: Argument, accepts_settings: bool = False, has_free_text: bool = False
) -> Callable[[CommandHandler], CommandHandler]:
    """Return a decorator that registers a subcommand. The handler's docstring is its help."""

    def register(handler: CommandHandler) -> CommandHandler:
        COMMANDS[name] = Command(name, handler, arguments, accepts_settings, has_free_text)
        return handler

    return register


def define_argument(name: str, help: str, **options: Any) -> Argument:
    return (name,), {"help": help, **options}


def define_flag(name: str, help: str) -> Argument:
    return define_argument(name, help, action="store_true")


def define_output_option(help: str, **options: Any) -> Argument:
    return ("--output", "-o"), {"help": help, "metavar": "FILE", **options}


_SELECTOR_HELP = "an id or id prefix, a name, or an index such as -2"
TRACE_ARGUMENT = define_argument("trace", f"{_SELECTOR_HELP}; by default the latest", nargs="?")
TRACES_ARGUMENT = define_argument("traces", f"each {_SELECTOR_HELP}; by default all", nargs="*")
STEP_ARGUMENTS = (
    define_argument(
        "trace_and_steps",
        "a trace (by default the latest), then a step; a single number is a step",
        nargs="*",
        metavar="[TRACE] STEP",
    ),
    define_argument("--trace", _SELECTOR_HELP),
    define_argument("--step", "a step, from 0; -1 is the last", type=int),
)
MODEL_OPTION = define_argument(
    "--model", "a model's name, or a GGUF file or repository; by default the embedded model"
)
