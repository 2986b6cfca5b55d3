"""One module or package per log format. The `Importer` that each defines is discovered here."""

import pkgutil
from importlib import import_module

from context_lab.importers.base import Importer


def _discover_importers() -> list[type[Importer]]:
    modules = [
        import_module(f"{__name__}.{module_info.name}")
        for module_info in pkgutil.iter_modules(__path__)
    ]
    return [
        value
        for module in modules
        for value in vars(module).values()
        if isinstance(value, type)
        and issubclass(value, Importer)
        and value.__module__ == module.__name__
    ]


IMPORTERS = tuple(sorted(_discover_importers(), key=lambda importer: importer.rank))
FORMATS = tuple(importer.name for importer in IMPORTERS)
