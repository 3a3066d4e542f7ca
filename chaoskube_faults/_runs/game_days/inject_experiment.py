"""Writes the experiment behind `inject`, and the one that plays again what was done under it."""

import itertools
import math
from collections.abc import Iterator, Sequence

from chaoskube_faults._families import FAMILIES
from chaoskube_faults._faults.activities.activity import Activity, activity_behind
from chaoskube_faults._faults.activities.context import Context
from chaoskube_faults._faults.steering.steering_log import LogEntry
from chaoskube_faults._inputs import Refused, suggestion
from chaoskube_faults._inputs.toolkit import Document, Values
from chaoskube_faults._runs import CONTROL
from chaoskube_faults._runs.result import Result
from chaoskube_faults.actions import adjust_fault, lift_faults
from chaoskube_faults.node.probes import nodes_healthy
from chaoskube_faults.traffic.probes import requests_succeed
from chaoskube_faults.workload.actions import evict_pods, roll_out
from chaoskube_faults.workload.probes import stays_available

MAX_CHECKED = 20
_SPARE_SECONDS = 60
_ONE_COMMAND = 2  # pods that were deleted within this many seconds went together


FAULTS = {fault.name: fault for family in FAMILIES.values() for fault in family.faults}


def find_fault(typed: str) -> Activity:
    if not (found := FAULTS.get(name := typed.strip().lower().replace("-", "_"))):
        raise Refused(
            f"There is no fault called {typed} (`chaoskube-faults inject --help` lists them){suggestion(name, FAULTS)}"
        )
    return found


def requests_check(ns: str, service: str, fault: Activity, arguments: Values) -> Document:
    """Build the probe for `--service`. The client starts before the fault, which kept connections would escape."""
    target = arguments.get("ns"), str(arguments.get("service")).rpartition("/")[2]
    name = service.rpartition("/")[2]
    would_escape = "reconnect" in fault.model.model_fields and target == (ns, name)
    sending = {"connections": "fresh"} if would_escape else {}
    step = activity_behind(requests_succeed).as_step(f"service/{name} answers", ns=ns, service=service, **sending)
    return step | {"tolerance": True}


def availability_checks(ctx: Context, namespaces: Sequence[str]) -> list[Document]:
    """Build the probes for the workloads that `inject` watches.

    A workload that is unwell already is left out, since it could tell nothing.
    """
    well = [
        (ns, workload.title)
        for ns in namespaces
        for workload in ctx.workloads(ns)
        if workload.replicas and workload.is_rolled_out
    ]
    checks = [
        activity_behind(stays_available).as_step(f"{title} in {ns} stays available", ns=ns, workload=title)
        for ns, title in well[:MAX_CHECKED]
    ]
    return [check | {"tolerance": True} for check in checks]


def experiment_of(fault: Activity, arguments: Values, checks: list[Document]) -> Document:
    name = fault.name
    content: Document = {
        "title": " ".join([name, *(f"{key}={value}" for key, value in arguments.items())]),
        "description": "Made by `chaoskube-faults inject`.",
        "controls": [{"name": "chaoskube", "provider": {"type": "python", "module": CONTROL}}],
    }
    if checks:
        content["steady-state-hypothesis"] = {"title": "Users notice nothing", "probes": checks}
    return content | {"method": [fault.as_step(name, **arguments)]}


def replay_of(fault: Activity, arguments: Values, checks: list[Document], result: Result) -> Document:
    """Build an experiment with the same changes of strength, rollouts and deletions of pods, at the same intervals."""
    (played,) = result["faults"]
    began, ended = played["began"] or 0, played["ended"] or result["ended"]
    # A step lifts it, so its duration is only a bound.
    arguments = {key: value for key, value in arguments.items() if key != "duration"}
    if (needed := math.ceil(ended - began) + _SPARE_SECONDS) > fault.model.model_fields["duration"].default:
        arguments["duration"] = f"{needed}s"
    healthy = activity_behind(nodes_healthy).as_step("the nodes are healthy") | {"tolerance": True}
    content = experiment_of(fault, arguments, [*checks, healthy])
    timed = [(began, content["method"][0]), (ended, activity_behind(lift_faults).as_step("end the fault"))]
    for made in played.get("adjustments", ()):
        if strengths := {key: value for key, value in made["arguments"].items() if key != "duration"}:
            timed.append((made["at"], activity_behind(adjust_fault).as_step("adjust the fault", **strengths)))
    changes = [entry for entry in result["debrief"]["logbook"] if began < entry["at"] < ended]
    timed = sorted([*timed, *_triggers(changes)], key=lambda pair: pair[0])
    for (at, step), (next_at, _) in itertools.pairwise(timed):
        if seconds := round(next_at - at):
            step["pauses"] = {"after": seconds}
    return content | {"method": [step for _, step in timed]}


def _triggers(entries: Sequence[LogEntry]) -> Iterator[tuple[float, Document]]:
    latest: dict[str, tuple[float, Document]] = {}  # each workload's eviction
    for entry in entries:
        if not (trigger := entry.get("trigger")):
            continue
        target, title = {"ns": trigger["ns"], "workload": trigger["workload"]}, trigger["workload"]
        if trigger["kind"] != "deletion":
            yield entry["at"], activity_behind(roll_out).as_step(f"roll out {title}", **target)
        elif (earlier := latest.get(str(target))) and entry["at"] - earlier[0] < _ONE_COMMAND:
            earlier[1]["provider"]["arguments"]["count"] += 1
        else:
            step = activity_behind(evict_pods).as_step(f"evict pods of {title}", **target, count=1)
            latest[str(target)] = entry["at"], step
            yield entry["at"], step
