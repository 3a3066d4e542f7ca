"""Stops runs and ends their faults from outside: for `cleanup`, the watchdog, and what dead runners left."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

from chaoskube_faults._faults import log
from chaoskube_faults._faults.steering import requests
from chaoskube_faults._inputs.settings import Settings
from chaoskube_faults._kube import Json, Query, View, kube, objects, record, wait_until
from chaoskube_faults._kube.client.connect import Cluster

from .cleanup import Cleanup
from .inventory import RECORD_ROLES, RecordStatus, describe, holds_record
from .writer import who_am_i


@dataclass(frozen=True, kw_only=True)
class Cleaned(RecordStatus):
    notes: list[str] = field(default_factory=list)
    residue: list[str] = field(default_factory=list)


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
            return replace(
                cleaned,
                notes=[
                    "The fault was undone by its own pods. This version of chaoskube-faults cannot read its undo "
                    "steps, and so did not verify that."
                ],
            )
        return replace(cleaned, residue=[f"The fault {cleaned.name} was asked to end, and has not: {error}"])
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
        log.warning(
            "%s",
            " ".join(cleaned.residue)
            or f"Removed {cleaned.name}, which an earlier run had left behind when it was killed.",
        )
