"""The IPython extension: `%context`, `%%context`, and the settings under `%config ContextLab`."""

from typing import Any

from IPython.core.error import UsageError
from IPython.core.magic import Magics, line_cell_magic, magics_class, no_var_expand
from traitlets import Any as AnyTrait
from traitlets import TraitError

from context_lab import views
from context_lab.commands.context import CommandContext
from context_lab.config import SETTINGS, Config
from context_lab.config.model import validate_setting
from context_lab.errors import BadSetting, ContextLabError


class _SettingTrait(AnyTrait):
    """A trait that validates its value as `Config` does."""

    def validate(self, obj: Any, value: Any) -> Any:
        try:
            return validate_setting(self.name or "", value)
        except BadSetting as error:
            raise TraitError(str(error)) from None


_SETTING_TRAITS = {
    name: _SettingTrait(setting.default, help=setting.description).tag(config=True)
    for name, setting in SETTINGS.items()
}
_SettingsMagics: Any = type("Settings", (Magics,), {**_SETTING_TRAITS, "__module__": __name__})


@magics_class
class ContextLab(_SettingsMagics):  # type: ignore[misc]
    """The `%context` magic, with a configurable trait for each setting."""

    def __init__(self, shell: Any) -> None:
        self.command_context = CommandContext(shell)
        self._is_syncing = False
        self.observe(self._handle_trait_change, list(SETTINGS))
        super().__init__(shell)
        self.command_context.on_configure = self._sync_traits

    def _handle_trait_change(self, change: Any) -> None:
        if not self._is_syncing:
            self.command_context.lab.config = self.command_context.lab.config.replace(
                **{change.name: change.new}
            )

    def _sync_traits(self, config: Config) -> None:
        """Copy `config` to the traits, without triggering `_handle_trait_change`."""
        self._is_syncing = True
        try:
            for name in SETTINGS:
                setattr(self, name, getattr(config, name))
        finally:
            self._is_syncing = False

    @no_var_expand
    @line_cell_magic
    def context(self, line: str = "", cell: str | None = None) -> Any:
        """Inspect the context windows that this kernel sends.

        %context              the latest trace, live
        %context SUBCOMMAND   `%context --help` lists them
        %%context [NAME]      record the cell as one trace, and show it
        %%context sql         the cell is the query; likewise for `ask`
        """
        from context_lab.commands.dispatch import dispatch_command
        from context_lab.commands.parser import split_magic_line

        try:
            if cell is not None and line.split()[:1] not in (["sql"], ["ask"]):
                return self._record_cell(line.strip().strip("\"'"), cell)
            argv = split_magic_line(line, self.command_context.prog)
            if cell is not None:
                argv.append(cell)
            return (
                dispatch_command(self.command_context, argv)
                if argv
                else views.show(self.command_context.lab)
            )
        except ContextLabError as error:
            from context_lab.core.redaction.credentials import mask_secrets
            from context_lab.views.escaping import escape_unprintable

            raise UsageError(escape_unprintable(mask_secrets(str(error)))) from None

    def _record_cell(self, name: str, cell: str) -> None:
        from IPython.display import display

        from context_lab.capture.labels import trace

        name, lab = name or f"cell {self.shell.execution_count}", self.command_context.lab
        in_kernel = hasattr(self.shell, "kernel")
        if in_kernel:
            display(views.show(lab, trace=name))  # type: ignore[no-untyped-call]
        with lab.record(), trace(name):
            outcome = self.shell.run_cell(cell)
        if not in_kernel:
            print(views.text(lab))
        if error := outcome.error_before_exec or outcome.error_in_exec:
            # The traceback is already displayed, so only mark the cell as failed.
            error._render_traceback_ = list
            raise error


def _complete_command(shell: Any, event: Any) -> list[str]:
    from IPython.core.error import TryNext

    from context_lab.commands.parser import get_flags, load_commands

    argv = event.text_until_cursor.split()[1:]
    completed_arguments = argv[:-1] if event.symbol else argv
    if not completed_arguments:
        return list(load_commands())
    if argv[0] in load_commands() and argv[-1].startswith("-") and event.symbol:
        return list(get_flags(argv[0], "%context"))
    if argv[0] == "config":
        return [f"{name}=" for name in SETTINGS]
    raise TryNext


def load_ipython_extension(shell: Any) -> None:
    if "ContextLab" in shell.magics_manager.registry:
        return
    magics = ContextLab(shell)
    shell.register_magics(magics)
    shell.set_hook("complete_command", _complete_command, str_key="%context")
    lab = magics.command_context.lab.start()
    views.register(shell, lab)
    print(f"Context Lab is recording model calls to {lab.path}. `%context` shows them.")


def unload_ipython_extension(shell: Any) -> None:
    magics = shell.magics_manager.registry.pop("ContextLab", None)
    if magics is None:
        return
    magics.command_context.lab.stop()
    if magics.command_context.remove_breakpoint:
        magics.command_context.remove_breakpoint()
    for table in shell.magics_manager.magics.values():
        table.pop("context", None)
    shell.strdispatchers["complete_command"].strs.pop("%context", None)
    shell.configurables[:] = [
        configurable for configurable in shell.configurables if configurable is not magics
    ]
    views.unregister(shell)
