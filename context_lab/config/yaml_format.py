"""Parse settings from YAML without YAML's implicit typing."""

import re
from difflib import get_close_matches
from typing import Any

import yaml

from context_lab.config.settings import SETTINGS
from context_lab.errors import BadSetting

SECTION_KEY = "context"
KNOWN_KEYS = (*SETTINGS, "preset", SECTION_KEY)
MISSPELLING_SIMILARITY = 0.75  # the difflib ratio from which a key counts as a misspelt setting
# The only tags that are still inferred.
_IMPLICIT_TAGS = ("tag:yaml.org,2002:null", "tag:yaml.org,2002:merge")


class _StringLoader(yaml.SafeLoader):
    """Loads scalars as strings, for each setting's validator to convert.

    YAML 1.1 would load `[0123, 1:30, 50.000, no]` as `[83, 90, 50.0, False]`. Only null, and a
    boolean that is the entire value of a setting, retain their types.
    """

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        tag = super().resolve(kind, value, implicit)
        is_typed_scalar = kind is yaml.ScalarNode and tag not in _IMPLICIT_TAGS
        return self.DEFAULT_SCALAR_TAG if is_typed_scalar else tag

    def compose_scalar_node(self, anchor: Any) -> yaml.ScalarNode:
        node = super().compose_scalar_node(anchor)
        if "\b" in node.value:
            raise BadSetting(
                f"line {node.start_mark.line + 1}: in double quotes, \\b is a backspace and not a "
                f"word boundary. Put {node.value!r} in single quotes."
            )
        # JSON escapes a character above U+FFFF as a surrogate pair, which PyYAML does not combine.
        node.value = node.value.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
        return node

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen_keys = set()
        for key, value in node.value:
            if str(key.value) in seen_keys:
                raise BadSetting(f"line {key.start_mark.line + 1}: {key.value} is given twice.")
            seen_keys.add(str(key.value))
            # `redact: true` must be rejected as a boolean, not accepted as the pattern "true".
            is_unquoted = isinstance(value, yaml.ScalarNode) and value.style is None
            is_setting = _normalize_key(key.value) in SETTINGS
            if is_setting and is_unquoted and value.value.lower() in self.bool_values:
                value.tag = "tag:yaml.org,2002:bool"
        return node


def parse_yaml(source: str | bytes) -> Any:
    """Return the only non-empty document in `source`, or None. Raises BadSetting."""
    try:
        documents = [item for item in yaml.load_all(source, _StringLoader) if item is not None]
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise BadSetting(f"invalid YAML: {' '.join(str(error).split())}") from None
    if len(documents) > 1:
        raise BadSetting(
            f"expected one YAML document, found {len(documents)}. Remove the `---` between them."
        )
    return documents[0] if documents else None


def parse_settings(source: str | bytes) -> dict[str, Any]:
    """Return the unvalidated settings at the top level of `source` and under `context:`.

    A file with a `context:` key may also contain another program's keys.
    """
    top_level = _normalize_keys(parse_yaml(source), "the file")
    if SECTION_KEY not in top_level:
        return top_level
    settings = _normalize_keys(top_level.pop(SECTION_KEY), f"`{SECTION_KEY}:`")
    for key, value in top_level.items():
        # A misspelt setting is included, so that validation reports it.
        if get_close_matches(key, KNOWN_KEYS, cutoff=MISSPELLING_SIMILARITY):
            if key in settings:
                raise BadSetting(f"{key} is given twice: under `{SECTION_KEY}:` and beside it.")
            settings[key] = value
    for key, value in top_level.items():
        if key not in settings:
            _reject_nested_settings(key, value, settings)
    return settings


def _reject_nested_settings(section_key: str, section: Any, settings: dict[str, Any]) -> None:
    """Raise if another program's section contains a setting that is absent from `settings`."""
    for key in map(_normalize_key, section if isinstance(section, dict) else ()):
        if key in KNOWN_KEYS and key not in settings:
            raise BadSetting(
                f"{key} has no effect under `{section_key}:`. Set it under `{SECTION_KEY}:`."
            )


def _normalize_keys(mapping: Any, location: str) -> dict[str, Any]:
    if not isinstance(mapping, dict | None):
        raise BadSetting(f"{location} must contain lines such as `budget: 50000`.")
    normalized: dict[str, Any] = {}
    for key, value in (mapping or {}).items():
        if (name := _normalize_key(key)) in normalized:
            raise BadSetting(f"{name} is given twice.")
        normalized[name] = value
    return normalized


def _normalize_key(key: object) -> str:
    return re.sub(r"[- ]", "_", str(key).strip().lower())
