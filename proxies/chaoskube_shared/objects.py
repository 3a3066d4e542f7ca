"""Reads the fields of Kubernetes objects that several modules need."""

from datetime import datetime
from typing import Any

from .kube import Json

MANAGER = "chaoskube-faults"  # our name in labels, in managed fields and at the start of our objects' names


def name_of(item: Json) -> str:
    return str(item["metadata"]["name"])


def title_of(item: Json) -> str:
    return f"{item['kind'].lower()}/{name_of(item)}"


def labels_of(item: Json) -> dict[str, str]:
    return item.get("metadata", {}).get("labels") or {}


def annotations_of(item: Json) -> dict[str, str]:
    return item.get("metadata", {}).get("annotations") or {}


def field_at(item: Json, keys: list[str]) -> Any:
    found: Any = item
    for key in keys:
        found = (found or {}).get(key)
    return found


def nested(keys: list[str], value: object) -> Json:
    """Build a merge patch that sets one field."""
    return {keys[0]: nested(keys[1:], value) if keys[1:] else value}


def controller_of(item: Json) -> Json | None:
    return next((owner for owner in item["metadata"].get("ownerReferences", ()) if owner.get("controller")), None)


def is_replaceable(pod: Json) -> bool:
    """Return whether a pod can be replaced. A Job's pod would lose its work, and a static pod cannot be deleted."""
    return (controller_of(pod) or {}).get("kind") not in (None, "Job", "Node")


def condition_of(item: Json, kind: str) -> Json:
    return next((found for found in item.get("status", {}).get("conditions") or () if found["type"] == kind), {})


def is_true(item: Json, condition: str) -> bool:
    return condition_of(item, condition).get("status") == "True"


def is_terminating(item: Json) -> bool:
    return "deletionTimestamp" in item["metadata"]


def is_ready(pod: Json) -> bool:
    return is_true(pod, "Ready") and not is_terminating(pod)


def is_finished(pod: Json) -> bool:
    return pod.get("status", {}).get("phase") in ("Succeeded", "Failed")


def container_statuses(pod: Json) -> list[Json]:
    status = pod.get("status", {})
    return [*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())]


def containers_of(pod_spec: Json) -> list[Json]:
    return [*pod_spec.get("initContainers", ()), *pod_spec["containers"]]


def waiting_states(pod: Json) -> list[Json]:
    return [status["state"]["waiting"] for status in container_statuses(pod) if "waiting" in status.get("state", {})]


def pod_slots_of(node: Json) -> int:
    return int(node["status"]["allocatable"]["pods"].replace("k", "000"))  # a thousand is written 1k


def epoch(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp).timestamp()


def created_at(item: Json) -> float:
    return epoch(item["metadata"]["creationTimestamp"])


def first_seen(event: Json) -> float:
    return epoch(event.get("eventTime") or event.get("firstTimestamp") or event["metadata"]["creationTimestamp"])


def last_seen(event: Json) -> float:
    latest = (event.get("series") or {}).get("lastObservedTime") or event.get("lastTimestamp")
    return epoch(latest) if latest else first_seen(event)


def event_order(event: Json) -> tuple[float, str]:
    """Return a key that sorts events by time. Ties are broken by the nanoseconds at the end of an event's name."""
    return last_seen(event), name_of(event).rpartition(".")[2]


def subject_of(event: Json) -> str:
    return f"{event['involvedObject'].get('kind', '').lower()}/{event['involvedObject'].get('name')}"


def events_by_subject(events: list[Json]) -> dict[str, list[Json]]:
    """Return each object's events by its uid, oldest first."""
    grouped: dict[str, list[Json]] = {}
    for event in sorted(events, key=event_order):
        grouped.setdefault(event["involvedObject"].get("uid", ""), []).append(event)
    return grouped
