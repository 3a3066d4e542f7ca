"""One adapter for each kind of workload. A subclass of `Workload` in a module of this folder is found by itself."""

import importlib
import pkgutil


def load() -> None:
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
