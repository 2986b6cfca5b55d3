"""Context Lab: the debugger for LLM context windows.

Public names are imported on first use, so that importing the package costs almost nothing.
"""

from importlib import import_module
from typing import Any

__version__ = "0.2.0.dev0"

_NAMES_BY_MODULE = {
    "agent": "Agent Approval Breakpoint Manager Parallel Result "
    "Routed Sequential Tool ask_user progress tool",
    "agent.demo": "sample",
    "experiments.spend_limit": "last_experiment",
    "experiments.fork": "fork",
    "experiments.probe": "probe",
    "experiments.why": "why",
    "analysis.attention": "attention",
    "analysis.blame": "blame",
    "analysis.cache": "cache_report",
    "analysis.cost": "carried",
    "analysis.diff": "diff",
    "scoring.fact_recall": "facts",
    "assembly": "Document Entity Reference Term",
    "assembly.compactor": "Compactor compact",
    "assembly.managed_client": "managed",
    "capture.labels": "trace",
    "commands.lessons": "lessons",
    "commands.magic": "load_ipython_extension unload_ipython_extension",
    "compaction": "Compaction check_invariants",
    "config": "Config",
    "errors": "BadInput BadSetting ContextLabError ModelError NotFound StoreError WontFit",
    "lab": "Lab",
    "providers": "measure",
    "tuning.check": "check",
    "tuning.doctor": "doctor",
    "tuning.replay": "Replay replay",
    "analysis.stats": "stats",
    "tuning.sweep": "sweep",
    "tuning.tuner": "tune",
    "views": "figure report show",
    "core": "Block Change Trace Window",
}
_MODULE_BY_NAME = {
    name: module for module, names in _NAMES_BY_MODULE.items() for name in names.split()
}
__all__ = sorted(_MODULE_BY_NAME)


def __getattr__(name: str) -> Any:
    if name in ("local", "memory"):
        return import_module(f"context_lab.{name}")
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module 'context_lab' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"context_lab.{_MODULE_BY_NAME[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
