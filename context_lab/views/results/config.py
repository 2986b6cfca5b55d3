"""The page of a config: every setting, and the explicit ones as Python and YAML."""

import json
from collections.abc import Iterable
from itertools import groupby
from typing import Any

from context_lab.config import SETTINGS, Config
from context_lab.config.settings import MAX_RELIABLE_TOKENS
from context_lab.views.page import (
    Code,
    Columns,
    Heading,
    Page,
    PagePart,
    Paragraph,
    Quote,
    Table,
    TableCell,
)
from context_lab.views.results.text_formats import strip_backticks

# These often contain conversation text, so they are displayed as a `Quote`.
PRIVATE_SETTINGS = frozenset({"pinned", "expect", "redact"})


def build_page(config: Config) -> Page:
    parts: list[PagePart] = [
        build_config_snippets(config)
        if config.explicit_settings
        else Paragraph("Every setting is at its default.", "plain")
    ]
    if (config.budget or 0) > MAX_RELIABLE_TOKENS:
        parts.append(
            Paragraph(f"Above {MAX_RELIABLE_TOKENS:,} tokens, quality gets unpredictable.", "warn")
        )
    for group, settings in groupby(SETTINGS.values(), lambda setting: setting.group):
        rows = [
            (
                setting.name,
                build_setting_cell(config, setting.name),
                "set" if setting.name in config.explicit_settings else "",
                strip_backticks(setting.description),
            )
            for setting in settings
        ]
        parts += (Heading(group), Table(("Setting", "Value", "Set", "Meaning"), rows))
    return Page("Settings", parts)


def build_config_snippets(config: Config) -> Columns:
    """Return the explicit settings as Python and, unless `strategy` is a function, as YAML."""
    texts = {"Python": config.to_python()}
    if not callable(config.strategy):
        texts["YAML"] = config.to_yaml()
    is_private = any(config[name] for name in PRIVATE_SETTINGS)
    return Columns(
        [Code(language, Quote(text) if is_private else text) for language, text in texts.items()]
    )


def build_setting_cell(config: Config, name: str) -> TableCell:
    formatted = _format_setting(config, name)
    return Quote(formatted) if name in PRIVATE_SETTINGS and config[name] else formatted


def format_assignments(config: Config, names: Iterable[str]) -> str:
    """Return text such as "strategy=smart, budget=8,000". Private values are omitted."""
    return ", ".join(
        f"{name}={'…' if name in PRIVATE_SETTINGS else _format_setting(config, name)}"
        for name in names
    )


def _format_setting(config: Config, name: str) -> str:
    value: Any = config[name]
    match value:
        case None:
            return "unset"
        case bool():
            return "on" if value else "off"
        case int() | float():
            return f"{value:,}"
        case str():
            return value
        case _ if callable(value):
            return str(getattr(value, "__name__", "a function"))
    serialized = Config(**{name: value}).to_dict()[name]
    return json.dumps(serialized, ensure_ascii=False) if serialized else "none"
