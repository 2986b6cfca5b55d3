"""The environment of a subcommand: its lab, its settings, and a notebook or terminal."""

import re
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from context_lab.config import SETTINGS, Config
from context_lab.core import Trace, Window
from context_lab.errors import BadInput, BadSetting, NotFound
from context_lab.lab import Lab
from context_lab.views import show
from context_lab.views.escaping import escape_unprintable

_INDEX_PATTERN = re.compile(r"-?\d{1,5}")  # a longer number may be an id prefix


class CommandContext:
    """State shared by subcommands. `shell` is the IPython shell, or None on the command line."""

    def __init__(self, shell: Any = None) -> None:
        self.shell = shell
        self.prog = "%context" if shell else "context-lab"
        self.lab = Lab()
        self.selected_lab = self.lab  # the lab of the latest subcommand
        self.json_output = False  # with --json, only JSON goes to standard output
        self.exit_status = 0
        self.epilogue = ""  # printed after the result, on the command line
        # The agents that `ask` created, by lab path, model, URL, instructions and config.
        self.agents: dict[tuple[Any, ...], Any] = {}
        self.remove_breakpoint: Callable[[], None] | None = None
        self.on_configure: Callable[[Config], None] = lambda config: None

    @property
    def in_notebook(self) -> bool:
        return hasattr(self.shell, "kernel")

    def allows_text(self, lab: Lab) -> bool:
        """Return whether output may contain message text. A notebook saves output to disk."""
        return lab.config.save_text or not self.in_notebook

    def print_message(self, message: str) -> None:
        """Print `message` escaped, to standard error if --json is set."""
        print(
            escape_unprintable(message),
            file=sys.stderr if self.json_output else sys.stdout,
            flush=True,
        )

    def set_config(self, config: Config) -> None:
        self.lab.config = config
        self.on_configure(config)

    def select_lab(self, args: Namespace, config: Config | None = None) -> Lab:
        """Select and return the lab of --db, by default this context's, opened with `config`."""
        config = self.lab.config if config is None else config
        lab = Lab(args.db or self.lab.path, config)
        is_unchanged = lab.path == self.lab.path and config.to_dict() == self.lab.config.to_dict()
        self.selected_lab = self.lab if is_unchanged else lab
        return self.selected_lab

    def build_config(self, args: Namespace, base: Config | None = None) -> Config:
        """Return `base`, or the lab's config, overridden by --preset, --config and flags."""
        config = self.lab.config if base is None else base
        for layer in (
            args.preset and Config.preset(args.preset),
            args.config and Config.from_source(args.config),
        ):
            if isinstance(layer, Config):
                config = config.replace(
                    **{name: getattr(layer, name) for name in layer.explicit_settings}
                )
        return config.replace(
            **{
                name: parse_setting_value(name, value)
                for name, value in vars(args).items()
                if name in SETTINGS
            }
        )

    def find_trace(self, args: Namespace, lab: Lab, selector: str | None) -> Trace:
        """Return the trace of `selector`, or the latest. A notebook's latest is always its own."""
        if selector is not None:
            return lab.trace(parse_trace_selector(selector))
        if latest := lab.latest():
            return latest
        if not lab.traces:
            raise NotFound(
                f"There is no trace in {lab.path} yet: record one, or run `{self.prog} sample`."
            )
        if self.shell and not args.db:
            raise NotFound(
                "This kernel has no trace yet: name one of those that `%context traces` lists."
            )
        return lab.traces[-1]

    def find_traces(self, args: Namespace, lab: Lab) -> Sequence[Trace]:
        """Return the traces that `args` selects, by default all."""
        return [self.find_trace(args, lab, selector) for selector in args.traces] or lab.traces

    def find_trace_and_steps(
        self, args: Namespace, lab: Lab, max_steps: int = 1
    ) -> tuple[Trace, list[int]]:
        """Return the trace that `args` selects, and up to `max_steps` step numbers."""
        arguments, selector = list(args.trace_and_steps), args.trace
        if args.step is not None:
            arguments.append(str(args.step))
        if (
            selector is None
            and arguments
            and (len(arguments) > max_steps or not _INDEX_PATTERN.fullmatch(arguments[0]))
        ):
            selector = arguments.pop(0)
        if len(arguments) > max_steps or not all(
            re.fullmatch(r"-?\d+", argument) for argument in arguments
        ):
            expected = "one step number" if max_steps == 1 else "two step numbers"
            raise BadInput(f"Expected {expected} after the trace, not {' '.join(arguments)!r}.")
        return self.find_trace(args, lab, selector), [int(argument) for argument in arguments]

    def find_window(self, args: Namespace, lab: Lab) -> Window:
        trace, steps = self.find_trace_and_steps(args, lab)
        return trace[steps[0] if steps else -1]

    def get_variable(self, name: str | None) -> Any:
        """Return the notebook variable `name`, or None if `name` is None."""
        if name is not None and (not self.shell or name not in self.shell.user_ns):
            raise NotFound(f"There is no variable {name!r}: this option names one in a notebook.")
        return None if name is None else self.shell.user_ns[name]

    @contextmanager
    def show_live_trace(self, lab: Lab, name: str) -> Iterator[None]:
        """In a notebook, display the trace `name` live for the duration of the block."""
        if self.json_output or not self.in_notebook:
            yield
            return
        from IPython.display import display

        view = show(lab, trace=name)
        handle = display(view, display_id=True)  # type: ignore[no-untyped-call]
        yield
        handle.update({"text/plain": ""}, raw=True)
        view.close()


def parse_setting_value(name: str, value: Any) -> Any:
    """Parse the command-line `value` of setting `name`. Mappings and lists are YAML or JSON."""
    if not isinstance(value, str):
        return value
    if value.lower() in ("none", "null"):
        return None
    if (
        name in SETTINGS
        and isinstance(SETTINGS[name].default, dict)
        and re.match(r"[\w./-]+=", value)
    ):
        return dict(pair.partition("=")[::2] for pair in re.split(r",\s*(?=[\w./-]+=)", value))
    if value.startswith(("{", "[")):
        from context_lab.config.yaml_format import parse_yaml

        try:
            return parse_yaml(value)
        except BadSetting as error:
            raise BadSetting(f"{name}={value}: {error}") from None
    return {"true": True, "false": False}.get(value.lower(), value)


def parse_trace_selector(argument: str) -> int | str:
    """Return `argument` as a trace index, or unchanged if it is an id or a name."""
    return int(argument) if _INDEX_PATTERN.fullmatch(argument) else argument
