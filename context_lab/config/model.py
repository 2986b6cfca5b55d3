"""`Config`: construction, merging and serialization."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NoReturn

from context_lab.config.settings import SETTINGS, DefaultSettings
from context_lab.config.validators import InvalidValue, suggest_name, validate_pattern
from context_lab.errors import BadSetting, NotFound

# Names from other libraries, for which spelling similarity would suggest the wrong setting.
SUGGESTED_SETTINGS = {
    "max_tokens": "budget",
    "max_input_tokens": "budget",
    "window": "context_window",
}


def validate_setting(name: str, value: Any) -> Any:
    """Return the normalized `value` of the setting `name`. Raises BadSetting."""
    if name not in SETTINGS:
        hint = suggest_name(SUGGESTED_SETTINGS.get(name, name), SETTINGS)
        raise BadSetting(f"There is no setting {name!r}.{hint or ' `%context config` lists them.'}")
    setting = SETTINGS[name]
    if value is None and setting.default is None:
        return None
    try:
        return setting.validate(value)
    except InvalidValue as error:
        raise BadSetting(f"{name} must be {error}") from None


class Config(DefaultSettings):
    """All settings, validated and immutable. It records which ones were set explicitly."""

    def __init__(self, /, **settings: Any) -> None:
        vars(self).update({name: validate_setting(name, value) for name, value in settings.items()})

    def __setattr__(self, name: str, value: Any = None) -> NoReturn:
        raise AttributeError(f"A Config cannot be changed: use config.replace({name}=...).")

    __delattr__ = __setattr__

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Config) and self._get_values() == other._get_values()

    def __hash__(self) -> int:
        return hash(self._get_values())

    def __repr__(self) -> str:
        arguments = (f"{name}={_format_python_value(value)}" for name, value in vars(self).items())
        return f"Config({', '.join(arguments)})"

    def _get_values(self) -> tuple[Any, ...]:
        return tuple(getattr(self, name) for name in SETTINGS)

    @property
    def explicit_settings(self) -> frozenset[str]:
        """The names of the settings that were set explicitly, even to their default."""
        return frozenset(vars(self))

    def keys(self) -> tuple[str, ...]:
        """Return the names of the explicit settings, so that `**config` passes them as keywords."""
        return tuple(vars(self))

    def __getitem__(self, name: str) -> Any:
        if name not in SETTINGS:
            raise NotFound(f"There is no setting {name!r}.{suggest_name(name, SETTINGS)}")
        return getattr(self, name)

    def __iter__(self) -> Iterator[str]:
        return iter(vars(self))

    def replace(self, /, **settings: Any) -> Config:
        """Return a copy in which `settings` override the current values."""
        config = Config(**settings)
        validated = dict(vars(config))
        vars(config).clear()
        vars(config).update({**vars(self), **validated})
        return config

    @classmethod
    def from_source(cls, config: ConfigLike = None, /, **settings: Any) -> Config:
        """Return a Config from a Config, a mapping or a YAML path, overridden by `settings`."""
        if config is None:
            return cls(**settings)
        if isinstance(config, Mapping):
            config = cls(**config)
        elif isinstance(config, str | os.PathLike):
            config = cls.from_yaml(config)
        elif not isinstance(config, Config):
            raise BadSetting(
                f"config must be a Config, a dict or a YAML file, not {type(config).__name__}. "
                "Give single settings by name, as in budget=8000."
            )
        return config.replace(**settings) if settings else config

    @classmethod
    def preset(cls, name: str, **settings: Any) -> Config:
        """Return the preset called `name`, overridden by `settings`."""
        from context_lab.config.presets import PRESETS

        if name.lower() not in PRESETS:
            hint = suggest_name(name, PRESETS) or f" The presets are {', '.join(PRESETS)}."
            raise BadSetting(f"There is no preset {name!r}.{hint}")
        return cls(**{**PRESETS[name.lower()], **settings})

    @classmethod
    def from_yaml(cls, path: str | os.PathLike[str]) -> Config:
        """Read a YAML file whose settings are at the top level or under a `context:` key."""
        from context_lab.config.yaml_format import parse_settings

        try:
            settings = parse_settings(Path(path).expanduser().read_bytes())
            base = cls.preset(str(settings.pop("preset"))) if "preset" in settings else cls()
            return base.replace(**settings)
        except OSError as error:
            raise BadSetting(f"Cannot read {path}: {error.strerror}.") from None
        except BadSetting as error:
            raise BadSetting(f"{path}: {error}") from None

    def to_dict(self) -> dict[str, Any]:
        """Return the explicit settings as JSON values, omitting those that are functions."""
        return {
            name: _to_json_value(value) for name, value in vars(self).items() if not callable(value)
        }

    def to_yaml(self) -> str:
        """Return the explicit settings as a YAML document that `from_yaml` reads."""
        import yaml

        if callable(self.strategy):
            raise BadSetting("YAML cannot hold a strategy that is a function: use to_python().")
        document = {"context": self.to_dict()}
        # Unless it is escaped, PyYAML writes U+0085 as a line break that loads as a space.
        allow_unicode = "\\x85" not in repr(document)
        return yaml.safe_dump(document, sort_keys=False, allow_unicode=allow_unicode)

    def to_python(self) -> str:
        """Return a Python expression that constructs this Config."""
        return f"cl.{self!r}"

    def compute_budget(
        self, context_window: int | None, output_limit: int | None = None
    ) -> int | None:
        """Return the maximum input tokens for `context_window` and a request's `output_limit`."""
        window = self.context_window or context_window
        if window is None:
            return self.budget
        reserve = self.output_reserve
        if "output_reserve" not in vars(self):
            # The default reserve is at most a quarter of the window.
            reserve = min(reserve, window // 4)
        available_tokens = max(1, window - (output_limit or reserve))
        return min(self.budget or available_tokens, available_tokens)


# A Config, a mapping of settings, the path of a YAML file, or None for the defaults.
ConfigLike = Config | Mapping[str, Any] | str | os.PathLike[str] | None


def _to_json_value(value: Any) -> Any:
    if isinstance(value, re.Pattern):
        return {"pattern": validate_pattern(value)}
    if isinstance(value, Mapping):
        return {name: _to_json_value(item) for name, item in value.items()}
    return [_to_json_value(item) for item in value] if isinstance(value, tuple) else value


def _format_python_value(value: Any) -> str:
    return (
        getattr(value, "__name__", repr(value)) if callable(value) else repr(_to_json_value(value))
    )
