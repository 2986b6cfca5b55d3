"""`Config`: all settings in one validated, immutable value."""

from context_lab.config.model import Config
from context_lab.config.settings import SETTINGS, STRATEGIES, SettingDefinition

__all__ = ["SETTINGS", "STRATEGIES", "Config", "SettingDefinition"]
