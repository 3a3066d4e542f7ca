"""Access to a cluster from the runner. The API layer itself is the one that the proxy pods use."""

import logging
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

from chaoskube_faults._inputs.redaction import OUTPUT
from chaoskube_shared import kube, objects, units
from chaoskube_shared.kube import Api, ApiError, Json, Resource, tolerating
from chaoskube_shared.view import Query, View, wait_until

if TYPE_CHECKING:
    from chaoskube_shared import record
else:

    def __getattr__(name: str) -> ModuleType:
        """Import `record` only for those who ask. It loads all that a proxy does, which a prediction has no use for."""
        if name != "record":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return import_module("chaoskube_shared.record")


__all__ = [
    "Api",
    "ApiError",
    "Json",
    "Query",
    "Resource",
    "View",
    "kube",
    "log",
    "objects",
    "record",
    "tolerating",
    "units",
    "wait_until",
]

log = logging.getLogger("chaostoolkit.chaoskube-faults")
OUTPUT.guard(log)
