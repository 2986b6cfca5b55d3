"""Adjust the settings of a replay interactively."""

from typing import Any

from context_lab.config import Config
from context_lab.config.model import ConfigLike
from context_lab.core import Trace
from context_lab.tuning.replay import Replay, replay


class Tuner:
    """A replay with adjustable settings. `config` and `replay` follow the notebook controls."""

    def __init__(self, initial_replay: Replay) -> None:
        self.replay = initial_replay

    def __repr__(self) -> str:
        return f"<Tuner {self.config!r}: {self.replay!r}>"

    @property
    def trace(self) -> Trace:
        return self.replay.recorded

    @property
    def config(self) -> Config:
        return self.replay.config

    def set(self, **settings: Any) -> Replay:
        """Replay the trace with `settings` changed, as moving a control does."""
        self.replay = replay(self.trace, self.config, **settings)
        return self.replay


def tune(trace: Trace, config: ConfigLike = None, **settings: Any) -> Tuner:
    """Return a `Tuner` that replays `trace`, starting from `config` and `settings`."""
    return Tuner(replay(trace, config, **settings))
