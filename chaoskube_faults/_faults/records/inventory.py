"""Lists the records of all runs in a cluster, and says what state each is in.

Teams run mixed releases, so a record may hold more than this one understands.
"""

from dataclasses import dataclass, field
from typing import Literal

from chaoskube_faults._inputs import Refused, suggestion
from chaoskube_faults._kube import Json, Query, kube, objects, record
from chaoskube_faults._kube.client.connect import Cluster

RECORD_ROLES = Query(kube.CLUSTER_ROLES, labels=f"{record.MANAGED_BY}={objects.MANAGER}")


type RecordState = Literal[
    "starting", "in force", "observing", "temporary", "running", "ending", "abandoned", "unreadable"
]


@dataclass(frozen=True, kw_only=True)
class RecordStatus:
    name: str
    state: RecordState
    action: str | None = None
    summary: str
    run: str | None = None
    started_by: str | None = None
    hits: int | None = None
    seconds_left: int | None = None
    step: str | None = None
    namespaces: list[str] = field(default_factory=list)
    heard_at: float = 0
    title: str = ""
    act: str = ""
    waiting: bool = False
    listens: bool = False
    served: list[record.RequestCounts] = field(default_factory=list)

    @property
    def is_live(self) -> bool:
        return self.state not in ("ending", "abandoned", "unreadable")


def holds_record(role: Json) -> bool:
    """Return whether a ClusterRole holds a record. A label alone does not make a role ours."""
    return record.RECORD in objects.annotations_of(role)


def describe(record_role: Json, now: float) -> RecordStatus:
    try:
        fault, beat = record.Record.of(record_role), record.Heartbeat.of(record_role)
    except ValueError as error:
        return RecordStatus(name=objects.name_of(record_role), state="unreadable", summary=str(error))
    silence = max(now - beat.at, 0)
    if objects.is_terminating(record_role):
        state: RecordState = "ending"
    elif silence > beat.silence:
        state = "abandoned"
    elif not fault.proxy:
        state = "running" if beat.bare else "temporary"
    elif beat.observing:
        state = "observing"
    else:
        state = "in force" if beat.counting else "starting"
    return RecordStatus(
        name=fault.name,
        state=state,
        action=fault.action,
        summary=f"the run of {beat.title}" if beat.bare else fault.summary,
        run=fault.run,
        started_by=fault.started_by,
        hits=beat.hits,
        seconds_left=round(max(beat.left - silence, 0)) if state == "in force" else None,
        step=beat.step,
        namespaces=beat.namespaces,
        heard_at=beat.at,
        title=beat.title,
        act=beat.act,
        waiting=beat.waiting,
        listens=beat.listens,
        served=beat.served,
    )


def list_records(api: Cluster) -> list[RecordStatus]:
    return [describe(record_role, api.now()) for record_role in RECORD_ROLES.list(api) if holds_record(record_role)]


def choose_fault(api: Cluster, found: list[RecordStatus], name: str) -> RecordStatus:
    """Return the fault with that name, or the only one in force that an action of that name started."""
    name = name.strip()
    chosen = [fault for fault in found if name == fault.name]
    chosen = chosen or [
        fault for fault in found if name.replace("-", "_") == fault.action and fault.state == "in force"
    ]
    if len(chosen) > 1:
        listing = "".join(f"\n  {fault.name}: {fault.summary}" for fault in chosen)
        raise Refused(f"{len(chosen)} faults were started by {name}. Name one:{listing}")
    if not chosen:
        known = {fault.name for fault in found} | {f.action for f in found if f.action and f.state == "in force"}
        raise Refused(f"No fault on {api} is called {name}{suggestion(name, known)}")
    return chosen[0]
