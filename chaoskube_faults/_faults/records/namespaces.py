"""Removes a namespace that was made for a fault, on a sick cluster too."""

from chaoskube_faults._kube import Api, Json, Query, kube, objects, tolerating, wait_until
from chaoskube_shared.undo import NotYet

_CANNOT_LOOK = ("NamespaceDeletionDiscoveryFailure", "NamespaceDeletionContentFailure")
_STILL_FULL = ("NamespaceContentRemaining", "NamespaceFinalizersRemaining")


def await_removal(api: Api, name: str, seconds: float) -> None:
    """Wait until the namespace has gone, and raise `NotYet` if it does not.

    Kubernetes keeps every deleted namespace while any API is unavailable, since that one might have objects in it.

    Ours is minutes old and holds only what we put there. So once all that can be seen is gone, we finish the job.
    """
    query = Query.named(kube.NAMESPACES, name)
    wait_until(api, query, lambda found: not found or _is_stuck_though_empty(found[0]), seconds)
    if (namespace := api.find(kube.NAMESPACES.at(name=name))) and _is_stuck_though_empty(namespace):
        with tolerating(403, 404):
            api.request("PUT", kube.NAMESPACES.at(name=name, subresource="finalize"), namespace | {"spec": {}})
    if namespace := api.find(kube.NAMESPACES.at(name=name)):
        causes = [found["message"] for found in namespace["status"].get("conditions", ()) if found["status"] == "True"]
        raise NotYet(" ".join([f"namespace/{name} is still there", *(f"({cause})" for cause in causes)]))


def _is_stuck_though_empty(namespace: Json) -> bool:
    is_empty = all(objects.condition_of(namespace, kind).get("status") == "False" for kind in _STILL_FULL)
    return is_empty and any(objects.is_true(namespace, kind) for kind in _CANNOT_LOOK)
