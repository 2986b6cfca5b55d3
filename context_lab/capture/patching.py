"""Patches methods of third-party libraries, immediately or when they are imported."""

import importlib.util
import sys
from collections.abc import Callable, Mapping
from functools import partial
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

type WrapperFactory = Callable[[Any], Any]
type WrappersByModule = dict[str, Mapping[str, WrapperFactory]]


class MethodPatcher:
    """Applies `wrappers`, which maps module names to `{"Class.method": wrapper_factory}`.

    `on_missing` receives a description of each method that does not exist. The instance is also an
    import hook, so it never imports a library itself.
    """

    def __init__(self, wrappers: WrappersByModule, on_missing: Callable[[str], None]):
        self._wrappers, self._on_missing = wrappers, on_missing
        # The original method (None if inherited) and its wrapper, by class and method name.
        self._applied: dict[tuple[type, str], tuple[Any, Any]] = {}
        self._modules_being_found: set[str] = set()

    def apply_patches(self) -> None:
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)
        for name in self._wrappers:
            if module := sys.modules.get(name):
                self._patch_module(name, module)

    def remove_patches(self) -> None:
        if self in sys.meta_path:
            sys.meta_path.remove(self)
        for (owner, method), (original, wrapper) in list(self._applied.items()):
            # Ours must stay under another library's wrapper. It is inert without listeners.
            if getattr(owner, method) is wrapper:
                if original is None:
                    delattr(owner, method)
                else:
                    setattr(owner, method, original)
                del self._applied[owner, method]

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        """Patch the module `name` once it has been imported. The import system calls this."""
        if name not in self._wrappers or name in self._modules_being_found:
            return None
        self._modules_being_found.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._modules_being_found.discard(name)
        if spec and spec.loader:
            loader: Any = _CallbackLoader(spec.loader, partial(self._patch_module, name))
            spec.loader = loader
        return spec

    def _patch_module(self, name: str, module: ModuleType) -> None:
        for target, create_wrapper in self._wrappers[name].items():
            class_name, method = target.split(".")
            owner: Any = getattr(module, class_name, None)
            if not hasattr(owner, method):
                self._on_missing(f"{name} {getattr(module, '__version__', '')} has no {target}")
            elif (owner, method) not in self._applied:
                wrapper = create_wrapper(getattr(owner, method))
                self._applied[owner, method] = vars(owner).get(method), wrapper
                setattr(owner, method, wrapper)


class _CallbackLoader:
    """Wraps a module's loader, and calls `callback` after the module has executed."""

    def __init__(self, loader: Any, callback: Callable[[ModuleType], None]) -> None:
        self._loader, self._callback = loader, callback

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._callback(module)
