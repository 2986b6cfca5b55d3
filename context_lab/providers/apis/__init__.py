"""One module or package per model API. Each defines `API`, which is collected in `APIS`."""

from importlib import import_module
from pkgutil import iter_modules

from context_lab.providers.api import Api

_discovered_apis = (
    import_module(f"{__name__}.{module.name}").API for module in iter_modules(__path__)
)
APIS: dict[str, Api] = {api.name: api for api in _discovered_apis}
