"""Reads and ends the records of all runs in a cluster, for `status`, `cleanup`, conflicts and dead runners.

Teams run mixed releases, so a record may hold more than this one understands.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Literal

from chaoskube_faults._faults import log
from chaoskube_faults._faults.steering import requests
from chaoskube_faults._inputs import Refused, suggestion
from chaoskube_faults._inputs.settings import Settings
from chaoskube_faults._kube import Json, Query, View, kube, objects, record, wait_until
from chaoskube_faults._kube.client.connect import Cluster

from .cleanup import Cleanup
from .writer import who_am_i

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


@dataclass(frozen=True, kw_only=True)
class Cleaned(RecordStatus):
    notes: list[str] = field(default_factory=list)
    residue: list[str] = field(default_factory=list)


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
    elif silence > record.SILENCE_SECONDS:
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


def stop_runs(api: Cluster, records: list[RecordStatus]) -> None:
    """Ask the runs to stop. A stepped run goes on when one of its faults ends, so it must be told."""
    for found in records:
        if found.listens and found.state in ("running", "temporary"):
            requests.post(api, found.name, requests.RunRequest(kind=requests.STOP, by=who_am_i(api)))


def clean_up(api: Cluster, names: list[str] | None = None, run: str | None = None) -> list[Cleaned]:
    """End the named records, one run's, or all. Faults go first: they could hold up the removal of workloads."""
    timeout = Settings.load().undo_timeout
    chosen = [
        record_role
        for record_role in filter(holds_record, RECORD_ROLES.list(api))
        if (names is None or objects.name_of(record_role) in names)
        and (not run or f"-{run}-" in objects.name_of(record_role))
    ]
    fixtures = [record_role for record_role in chosen if objects.name_of(record_role).endswith(record.FIXTURES_SUFFIX)]
    faults = [record_role for record_role in chosen if record_role not in fixtures]
    with ThreadPoolExecutor(16) as pool:
        return [
            done for group in (faults, fixtures) for done in pool.map(lambda found: _end(api, found, timeout), group)
        ]


def _end(api: Cluster, record_role: Json, timeout: float) -> Cleaned:
    cleaned = Cleaned(**vars(describe(record_role, api.now())))
    if cleaned.state == "running":  # it owns nothing
        api.delete(kube.CLUSTER_ROLES.at(name=cleaned.name))
        return cleaned
    try:
        ending = Cleanup(api, record_role, record.Record.of(record_role), timeout)
    except ValueError as error:
        # In every format, deleting the record asks the fault's own proxies to end it.
        api.delete(kube.CLUSTER_ROLES.at(name=cleaned.name))
        if wait_until(api, Query.named(kube.CLUSTER_ROLES, cleaned.name), lambda found: not found, timeout):
            return replace(cleaned, notes=["Its undo was left to its proxies, and could not be verified."])
        return replace(cleaned, residue=[f"{cleaned.name} was asked to end, and has not: {error}"])
    residue = ending.undo() or ending.remove_objects()
    return replace(cleaned, notes=sorted(ending.notes), residue=residue)


def sweep(api: Cluster) -> None:
    """Remove what dead runners left. Clocks can differ, so a heartbeat must also be seen to stand still."""

    def beats(record_roles: list[Json]) -> set[tuple[str, str]]:
        old = [
            record_role
            for record_role in filter(holds_record, record_roles)
            if describe(record_role, api.now()).state == "abandoned"
        ]
        return {
            (objects.name_of(record_role), objects.annotations_of(record_role)[record.HEARTBEAT]) for record_role in old
        }

    with View(api, RECORD_ROLES) as view:
        suspects = beats(*view.lists())
        view.until(lambda record_roles: not suspects & beats(record_roles), 2 * record.BEAT_SECONDS)
        dead = [name for name, _ in suspects & beats(*view.lists())]
    for cleaned in clean_up(api, dead) if dead else ():
        log.warning("%s", " ".join(cleaned.residue) or f"Removed {cleaned.name}, which a dead run had left.")


def check_conflicts(
    api: Cluster, name: str, exclusive: list[record.Reservation], *, among_living: bool = False
) -> None:
    """Refuse if another record reserves the same target.

    Call it again once ours exists, for runs that start together.
    """
    for record_role in filter(holds_record, RECORD_ROLES.list(api) if exclusive else ()):
        if (other_name := objects.name_of(record_role)) == name:
            continue
        if among_living and describe(record_role, api.now()).state in ("abandoned", "ending"):
            continue  # gone by the time that the fault is injected
        remedy = f"Wait for it, or end it with: chaoskube-faults cleanup {other_name}"
        try:
            other = record.Record.of(record_role)
        except ValueError as error:
            raise Refused(f"{other_name} may act on the same target, but {error}. {remedy}") from error
        if any(overlap(ours, theirs) for ours in exclusive for theirs in other.exclusive):
            raise Refused(
                f"{other_name}, started by {other.started_by}, already acts on the same target: {other.summary}. "
                + remedy
            )


def overlap(ours: record.Reservation, theirs: record.Reservation) -> bool:
    return all(not ours[key] or not theirs[key] or set(ours[key]) & set(theirs[key]) for key in ours.keys() & theirs)
