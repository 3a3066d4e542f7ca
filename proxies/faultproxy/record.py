"""A fault's record in the cluster: a ClusterRole that owns all else that the fault creates.

One annotation holds the record and another the runner's heartbeat. While the fault is armed, the owner carries one
finalizer for each proxy. Deleting the owner therefore asks the fault to end, and the owner goes only when every proxy
has undone its part. The format is versioned and described in docs/formats.md.
"""

import json
from dataclasses import asdict, dataclass, field
from typing import Self

from .kube import CLUSTER_ROLES, STRATEGIC_PATCH, Api, Json, tolerating
from .objects import annotations_of

VERSION = 1
MANAGED_BY = "app.kubernetes.io/managed-by"
MANAGER = "chaoskube-faults"
FAULT_LABEL = "chaoskube-faults/fault"
RECORD = "chaoskube-faults/record"
HEARTBEAT = "chaoskube-faults/heartbeat"
_FINALIZER = "chaoskube-faults/proxy-"

BEAT_SECONDS = 2
SILENCE_SECONDS = 15  # without a heartbeat for this long, a fault ends


@dataclass(frozen=True, kw_only=True)
class Record:
    version: int = VERSION
    name: str
    action: str
    summary: str
    run: str
    started_by: str
    proxy: Json | None = None  # enough to start the proxies again; None for a run's temporary objects
    rules: Json = field(default_factory=dict)
    undo: list[Json] = field(default_factory=list)
    exclusive: list[Json] = field(default_factory=list)  # what no other fault may act on meanwhile

    @classmethod
    def of(cls, owner: Json) -> Self:
        fields = json.loads(annotations_of(owner)[RECORD])
        if fields["version"] > VERSION:
            raise ValueError(f"it has record format {fields['version']}, which needs a newer chaoskube-faults")
        return cls(**fields)

    @property
    def annotation(self) -> dict[str, str]:
        return {RECORD: json.dumps(asdict(self))}

    @property
    def path(self) -> str:
        return CLUSTER_ROLES.at(name=self.name)


def scene_name(run: str) -> str:
    """The owner of a run's temporary workloads."""
    return f"{MANAGER}-{run}-scene"


def heartbeat_of(owner: Json) -> Json:
    """`at` by the runner's clock, the seconds `left`, and the `hits` so far."""
    beat: Json = json.loads(annotations_of(owner)[HEARTBEAT])
    return beat


def finalizer(index: int) -> str:
    return f"{_FINALIZER}{index}"


def pending_proxies(owner: Json) -> list[int]:
    """The proxies that are armed and have not yet undone their part."""
    finalizers = owner["metadata"].get("finalizers", ())
    return [int(name.removeprefix(_FINALIZER)) for name in finalizers if name.startswith(_FINALIZER)]


def release(api: Api, record: Record, index: int) -> None:
    with tolerating(404):
        api.patch(
            record.path, {"metadata": {"$deleteFromPrimitiveList/finalizers": [finalizer(index)]}}, STRATEGIC_PATCH
        )
