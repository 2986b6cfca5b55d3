"""Write the reference pages from the code: `python docs/generate.py`."""

import argparse
import inspect
import tempfile
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import context_lab as cl
from context_lab.commands.parser import get_parser, load_commands
from context_lab.config import SETTINGS
from context_lab.config.presets import PRESETS

GENERATED_NOTICE = "<!-- Written by docs/generate.py. -->"


def render_command_page() -> Iterator[str]:
    yield "# Commands\n"
    yield (
        "`%context SUBCOMMAND` in a notebook and `context-lab "
        "SUBCOMMAND` in a terminal are the same. "
        "The magic returns the object that the Python call would. Bare `%context` shows this "
        "kernel's latest trace, live, and `%%context [NAME]` records a cell as one trace.\n\n"
        "Each takes `--db FILE` and `--json`. Those marked *settings* also take `--config FILE`, "
        "`--preset NAME` and every [setting](settings.md) as a flag, such as `--budget 8k` "
        "(or `budget=8k`), "
        "`--no-deduplicate` or `--tool-limits search=500`. The "
        "command line exits with 1 if a check "
        "fails and with 2 on bad input.\n"
    )
    for name, command in load_commands().items():
        marker = " *(settings)*" if command.accepts_settings else ""
        yield f"## {name}\n\n{inspect.getdoc(command.handler)}{marker}\n"
        common_names = ("help", "db", "json", "config", "preset", *SETTINGS)
        actions = [
            action
            for action in get_parser(name, "context-lab")._actions
            if action.dest not in common_names
        ]
        if actions:
            yield "| Argument | Meaning |\n|---|---|"
            yield from (f"| `{_format_usage(action)}` | {action.help} |" for action in actions)
            yield ""


def _format_usage(action: argparse.Action) -> str:
    choices = action.choices and "{" + ",".join(action.choices) + "}"
    value = action.metavar or choices or action.dest.upper()
    words = list(action.option_strings[:1])
    if action.nargs != 0:
        words += [value] if isinstance(value, str) else value
    if action.nargs in ("*", "+", "...") and action.dest != "place":
        words.append("...")
    return " ".join(words)


def render_settings_page() -> Iterator[str]:
    yield "# Settings\n"
    yield (
        "The same names work as keywords, in `cl.Config(...)`, in "
        "YAML (bare, or under `context:`), "
        "as flags, in `%context config budget=8k` and in `%config ContextLab.budget = 8000`. The "
        "last two set them for the kernel's lab and subcommands; "
        "they do not change an `Agent` or a "
        "managed client.\n\n"
        "The defaults under Assembly and Memory are an `Agent`'s. "
        "`compact`, `Compactor`, `managed`, "
        "`replay` and `sweep` use those settings only when you name them.\n\n"
        "In YAML, the setting determines a value's type: `expect: [0123, no, 1:30]` is three "
        "strings. A count can be written `50000`, `50,000` or `50k`, and a fraction `0.8` or "
        "`80%`. An ambiguous number (`budget: 50.000`), a duplicate or unknown key and a second "
        "document are errors. Settings beside `context:` also apply; other keys there are left "
        "to other programs, unless they resemble or contain a setting.\n"
    )
    for group, settings in groupby(SETTINGS.values(), key=lambda setting: setting.group):
        yield f"## {group}\n\n| Setting | Default | Meaning |\n|---|---|---|"
        for setting in settings:
            default = "unset" if setting.default in (None, (), {}) else f"`{setting.default!r}`"
            yield f"| `{setting.name}` | {default} | {setting.description} |"
        yield ""
    yield "## Presets\n\n[Compaction](compact.md#presets) gives their sources.\n"
    yield "| `Config.preset(name)` | Settings |\n|---|---|"
    for name in PRESETS:
        yield f"| `{name}` | `{repr(cl.Config.preset(name)).removeprefix('Config(')[:-1]}` |"
    yield ""


def render_sql_page() -> Iterator[str]:
    yield "# SQL views\n"
    yield (
        "`lab.sql(...)` and `%context sql` query these views, and so "
        "can any DuckDB client that opens "
        "the file. Tables whose names begin with `_` are the store's own, and may change.\n\n"
        "`lab.sql` runs one read-only query: `SELECT` (also starting with `WITH` or `FROM`), "
        "`PIVOT`, `DESCRIBE`, `SUMMARIZE`, `SHOW`, or `EXPLAIN` of one of these. It can read "
        "local files, as in `from 'grades.csv'`. It rejects other statements and table functions "
        "with side effects, and loads no extension. Use `lab.export` to write a file.\n"
    )
    with tempfile.TemporaryDirectory() as directory:
        lab = cl.Lab(Path(directory) / "lab.duckdb")
        views = lab.sql(
            "select view_name, comment from duckdb_views() where comment is not null order by 1"
        )
        columns = lab.sql("from duckdb_columns() order by column_index")
    for view, comment in views.itertuples(index=False):
        yield f"## {view}\n\n{comment}\n\n| Column | Type | Meaning |\n|---|---|---|"
        for column in columns[columns.table_name == view].itertuples():
            yield f"| `{column.column_name}` | {column.data_type.lower()} | {column.comment} |"
        yield ""


def render_pages() -> dict[str, str]:
    renderers = {
        "commands.md": render_command_page,
        "settings.md": render_settings_page,
        "sql.md": render_sql_page,
    }
    return {name: "\n".join([GENERATED_NOTICE, *render()]) for name, render in renderers.items()}


if __name__ == "__main__":
    for name, page in render_pages().items():
        Path(__file__).with_name(name).write_text(page, encoding="utf-8")
