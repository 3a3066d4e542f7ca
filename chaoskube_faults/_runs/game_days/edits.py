"""Says who changed what in an object, from two of its versions. All of it is pure."""

import hashlib
from collections.abc import Iterator
from typing import Any

from chaoskube_faults._inputs.phrases import listed
from chaoskube_faults._kube import Json
from chaoskube_faults._kube.workloads import only

RESTARTED = "restarted"
_RESTARTED_AT = "kubectl.kubernetes.io/restartedAt"
_METADATA = ("name", "namespace", "uid", "labels", "ownerReferences", "creationTimestamp", "deletionTimestamp")
_SHOWN_TEXT = ("image", "type", "imagePullPolicy", "failurePolicy", "maxUnavailable", "minAvailable", "maxSurge")


def essence_of(item: Json) -> Json:
    """Return what people set, and who wrote last. Of a ConfigMap's values only a digest is kept."""
    content = only(item, "spec", "webhooks")
    if data := item.get("data"):
        content["data"] = {key: hashlib.sha256(str(value).encode()).hexdigest() for key, value in data.items()}
    writers = [entry for entry in item["metadata"].get("managedFields", ()) if entry.get("subresource") != "status"]
    return {
        "kind": item["kind"],
        "metadata": only(item["metadata"], *_METADATA),
        "status": item.get("status", {}) if "spec" in item and item["kind"] != "Node" else {},
        "content": content,
        "writers": {
            (entry["manager"], entry.get("subresource")): (entry.get("time", ""), len(str(entry.get("fieldsV1"))))
            for entry in writers
        },
    }


def writer_of(before: Json | None, after: Json) -> str:
    """Return the field manager whose stamp is new, or who has gained fields. To remove a field leaves no trace."""
    earlier = before["writers"] if before else {}
    for key, (at, size) in sorted(after["writers"].items(), key=lambda item: item[1], reverse=True):
        if key not in earlier or at != earlier[key][0] or size > earlier[key][1]:
            return str(key[0])
    return ""


def told(before: Json, after: Json) -> str:
    """Describe the change, such as `spec.replicas 3 → 5`. Free text may hold a secret, so it is only named."""
    return listed(list(_differences([], before["content"], after["content"])), 3)


def _differences(path: list[str], old: Any, new: Any) -> Iterator[str]:
    if old == new:
        return
    if path[-1:] == [_RESTARTED_AT]:
        yield RESTARTED if (new or "") > (old or "") else "rolled back"
    elif isinstance(old or {}, dict) and isinstance(new or {}, dict) and dict in (type(old), type(new)):
        for key in sorted((old or {}).keys() | (new or {}).keys()):
            yield from _differences([*path, key], (old or {}).get(key), (new or {}).get(key))
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from _differences([*path[:-1], f"{path[-1]}[{index}]"], *pair)
    elif (path[-1] in _SHOWN_TEXT and path[0] != "data") or all(isinstance(v, int | None) for v in (old, new)):
        yield f"{'.'.join(path)} {_value(old)} → {_value(new)}"
    else:
        yield ".".join(path)


def _value(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return "unset" if value is None else str(value)
