"""Defines the rules of a fault that keeps deleted objects with a finalizer, and adds and removes that finalizer."""

from dataclasses import dataclass

from .kube import CLAIMS, PODS, STRATEGIC_PATCH, Api, Json, Resource, tolerating
from .objects import MANAGER, name_of
from .rules import Rules, StoredSeconds

HOLDABLE = {resource.plural: resource for resource in (PODS, CLAIMS)}


@dataclass(frozen=True, kw_only=True)
class Holds(Rules):
    ns: str
    resources: list[str]
    labels: str
    delay: StoredSeconds | None = None  # None holds until the fault ends


def finalizer_of(fault: str) -> str:
    return f"{MANAGER}/{fault}"


def carries(item: Json, finalizer: str) -> bool:
    return finalizer in item["metadata"].get("finalizers", ())


def add_finalizer(api: Api, resource: Resource, item: Json, finalizer: str) -> None:
    with tolerating(404, 422):  # 422: its deletion has just begun
        api.patch(_path(resource, item), {"metadata": {"finalizers": [finalizer]}}, STRATEGIC_PATCH)


def remove_finalizer(api: Api, resource: Resource, item: Json, finalizer: str) -> None:
    with tolerating(404):
        patch = {"metadata": {"$deleteFromPrimitiveList/finalizers": [finalizer]}}
        api.patch(_path(resource, item), patch, STRATEGIC_PATCH)


def _path(resource: Resource, item: Json) -> str:
    return resource.at(item["metadata"]["namespace"], name_of(item))
