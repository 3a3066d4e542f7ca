"""Access to a cluster from the runner. The API layer itself is the one that the proxy pods use."""

from chaoskube_faults._proxies.faultproxy import kube, objects, record, units
from chaoskube_faults._proxies.faultproxy.kube import Api, ApiError, Json, Resource, tolerating
from chaoskube_faults._proxies.faultproxy.view import Query, View, wait_until

__all__ = [
    "Api",
    "ApiError",
    "Json",
    "Query",
    "Resource",
    "View",
    "kube",
    "objects",
    "record",
    "tolerating",
    "units",
    "wait_until",
]
