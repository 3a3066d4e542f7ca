"""Every run's records in a cluster: for `status`, `cleanup`, conflicts, and what dead runners left."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from chaoskube_faults._cluster import Json, Query, View, kube, objects, record
from chaoskube_faults._cluster.connect import Cluster
from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.settings import Settings

from . import log
from .ending import Ending

OWNERS = Query(kube.CLUSTER_ROLES, labels=f"{record.MANAGED_BY}={record.MANAGER}")


def is_record(owner: Json) -> bool:
    """A label alone does not make a role ours."""
    return record.RECORD in objects.annotations_of(owner)


def describe(owner: Json, now: float) -> Json:
    try:
        fault, beat = record.Record.of(owner), record.heartbeat_of(owner)
    except (ValueError, KeyError, TypeError) as error:
        blank = dict.fromkeys(("action", "run", "started_by", "hits", "seconds_left", "step"))
        return blank | {"name": objects.name_of(owner), "state": "unreadable", "summary": str(error), "namespaces": []}
    silence = max(now - beat["at"], 0)
    state = "temporary" if not fault.proxy else "in force" if beat["counting"] else "starting"
    if objects.is_terminating(owner):
        state = "ending"
    elif silence > record.SILENCE_SECONDS:
        state = "abandoned"
    return {
        "name": fault.name,
        "state": state,
        "action": fault.action,
        "summary": fault.summary,
        "run": fault.run,
        "started_by": fault.started_by,
        "hits": beat["hits"],
        "seconds_left": round(max(beat["left"] - silence, 0)) if state == "in force" else None,
        "step": beat["step"],
        "namespaces": beat["namespaces"],
    }


def list_records(api: Cluster) -> list[Json]:
    return [describe(owner, api.now()) for owner in OWNERS.list(api) if is_record(owner)]


def clean_up(api: Cluster, names: list[str] | None = None, run: str | None = None) -> list[Json]:
    """End the named records, one run's, or all. Faults go first: they could hold up the removal of workloads."""
    timeout = Settings.load().undo_timeout

    def end(owner: Json) -> Json:
        found = describe(owner, api.now())
        if found["state"] == "unreadable":
            return found | {"notes": [], "residue": [f"{found['name']}: {found['summary']}"]}
        ending = Ending(api, owner, timeout)
        residue = ending.undo() or ending.remove_objects()
        return found | {"notes": sorted(ending.notes), "residue": residue}

    chosen = [
        owner
        for owner in filter(is_record, OWNERS.list(api))
        if (names is None or objects.name_of(owner) in names) and (not run or f"-{run}-" in objects.name_of(owner))
    ]
    scenes = [owner for owner in chosen if objects.name_of(owner).endswith("-scene")]
    with ThreadPoolExecutor(16) as pool:
        return [*pool.map(end, [owner for owner in chosen if owner not in scenes]), *pool.map(end, scenes)]


def sweep(api: Cluster) -> None:
    """Remove what dead runners left. Clocks can differ, so a heartbeat must also be seen to stand still."""

    def beats(owners: list[Json]) -> set[tuple[str, str]]:
        old = [owner for owner in filter(is_record, owners) if describe(owner, api.now())["state"] == "abandoned"]
        return {(objects.name_of(owner), objects.annotations_of(owner)[record.HEARTBEAT]) for owner in old}

    with View(api, OWNERS) as view:
        suspects = beats(*view.lists())
        view.until(lambda owners: not suspects & beats(owners), 2 * record.BEAT_SECONDS)
        dead = [name for name, _ in suspects & beats(*view.lists())]
    for cleaned in clean_up(api, dead) if dead else ():
        log.warning("%s", " ".join(cleaned["residue"]) or f"Removed {cleaned['name']}, which a dead run had left.")


def check_conflicts(api: Cluster, name: str, exclusive: list[Json], *, among_living: bool = False) -> None:
    """Called again once our own record exists, so that two runs that start together cannot both miss each other."""
    for owner in filter(is_record, OWNERS.list(api) if exclusive else ()):
        if among_living and describe(owner, api.now())["state"] in ("abandoned", "ending"):
            continue  # gone by the time that the fault is injected
        with suppress(ValueError):
            other = record.Record.of(owner)
            if other.name != name and any(overlap(ours, theirs) for ours in exclusive for theirs in other.exclusive):
                raise Refused(
                    f"{other.name}, started by {other.started_by}, already acts on the same target: {other.summary}. "
                    f"Wait for it, or end it with: chaoskube-faults cleanup {other.name}"
                )


def overlap(ours: Json, theirs: Json) -> bool:
    """Claims give a list of values for each key, where an empty or absent list stands for all."""
    return all(not ours[key] or not theirs[key] or set(ours[key]) & set(theirs[key]) for key in ours.keys() & theirs)
