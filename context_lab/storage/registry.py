"""The process-wide state of storage: open stores, labs, and background writes in progress."""

import os
import threading
from concurrent.futures import Future
from pathlib import Path
from typing import TYPE_CHECKING, Protocol
from weakref import WeakKeyDictionary, WeakValueDictionary

from context_lab.config import Config
from context_lab.storage.key_value import KeyValueStore
from context_lab.storage.store import Store

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop


class RegisteredLab(Protocol):
    """The members of `Lab` that the layers below it use."""

    path: Path

    @property
    def config(self) -> Config: ...

    @property
    def notes(self) -> KeyValueStore: ...


class ProcessRegistry:
    """Keeps alive only the labs that are recording.

    Attributes:
        background_jobs: The unfinished jobs that write to a key-value store.
        side_call_loops: The event loop of each side call that a background job waits for.
    """

    def __init__(self) -> None:
        self.background_jobs: set[Future[None]] = set()
        self.side_call_loops: list[AbstractEventLoop] = []
        self._stores: WeakValueDictionary[Path, Store] = WeakValueDictionary()
        self._key_value_stores: WeakValueDictionary[Path, KeyValueStore] = WeakValueDictionary()
        self._open_labs: WeakKeyDictionary[RegisteredLab, None] = WeakKeyDictionary()
        self._recording_labs: list[RegisteredLab] = []  # one entry per nested start
        self._lock = threading.RLock()

    def get_store(self, path: Path) -> Store:
        """Return this process's store for the absolute `path`, creating it if necessary."""
        with self._lock:
            return self._stores.get(path) or self._stores.setdefault(path, Store(path))

    def get_key_value_store(self, path: Path) -> KeyValueStore:
        """Return this process's key-value store for the absolute `path`."""
        with self._lock:
            return self._key_value_stores.setdefault(path, KeyValueStore(self.get_store(path)))

    def add_lab(self, lab: RegisteredLab) -> None:
        self._open_labs[lab] = None

    def add_recording(self, lab: RegisteredLab) -> None:
        """Make `lab` the active lab."""
        with self._lock:
            self._recording_labs = [*self._recording_labs, lab]

    def remove_recording(self, lab: RegisteredLab, *, force: bool = False) -> None:
        """Undo the latest `add_recording(lab)`, or all of them with `force`."""
        with self._lock:
            labs = self._recording_labs
            indexes = [index for index, other in enumerate(labs) if other is lab]
            removed = indexes if force else indexes[-1:]
            self._recording_labs = [
                other for index, other in enumerate(labs) if index not in removed
            ]

    def get_active_lab(self) -> RegisteredLab | None:
        """Return the recording lab that started last, or None."""
        return next(reversed(self._recording_labs), None)

    def list_labs(self) -> list[RegisteredLab]:
        """Return the labs that are recording, then the other open labs, each newest first."""
        labs = [*self._open_labs, *self._recording_labs]
        return list(dict.fromkeys(reversed(labs)))

    def list_redact_patterns(self, config: Config) -> list[str]:
        """Return the `redact` patterns of `config` and of every recording lab.

        In a notebook, the extension's lab records too, and must not store what the user's redacts.
        """
        configs = [config, *(lab.config for lab in self._recording_labs)]
        return [pattern for lab_config in configs for pattern in lab_config.redact]

    def reset_after_fork(self) -> None:
        self._lock = threading.RLock()
        for store in list(self._stores.values()):
            store.reset_after_fork()


REGISTRY = ProcessRegistry()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=REGISTRY.reset_after_fork)
