"""Access to a cluster from the runner. The API layer itself is the one that the proxy pods use."""

import logging

from chaoskube_faults._inputs.redaction import OUTPUT
from chaoskube_shared import kube, objects, record, units
from chaoskube_shared.kube import Api, ApiError, Json, Resource, tolerating
from chaoskube_shared.view import Query, View, wait_until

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
