"""Writes the experiment behind `inject`, and the one that plays again what was done under it."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from chaoskube_faults._families import FAMILIES
from chaoskube_faults._faults.activities.activity import Activity
from chaoskube_faults._faults.activities.context import Context
from chaoskube_faults._faults.steering.steering_log import LogEntry
from chaoskube_faults._inputs import Refused, suggestion
from chaoskube_faults._inputs.toolkit import Document, Values, activity
from chaoskube_faults._kube import objects
from chaoskube_faults._kube.readiness import is_rolled_out
from chaoskube_faults._kube.workloads import wanted_replicas
from chaoskube_faults._runs import CONTROL
from chaoskube_faults._runs.result import Result

MAX_CHECKED = 20
_SERVING_KINDS = ("Deployment", "StatefulSet", "DaemonSet")
_SPARE_SECONDS = 60
_ONE_COMMAND = 2  # pods that were deleted within this many seconds went together


class NamedFault(NamedTuple):
    path: str  # as `toolkit.activity` takes it
    definition: Activity


FAULTS = {
    fault.name: NamedFault(f"{family.name}.actions.{fault.name}", fault)
    for family in FAMILIES.values()
    for fault in family.faults
}


def find_fault(typed: str) -> NamedFault:
    if not (found := FAULTS.get(name := typed.strip().lower().replace("-", "_"))):
        raise Refused(f"There is no fault {typed}{suggestion(name, FAULTS)}")
    return found


def checks_for(ctx: Context, namespaces: Sequence[str], services: Sequence[str]) -> list[Document]:
    """Build the probes that `inject` checks.

    A workload that is unwell already is left out, since it could tell nothing.
    """
    well = [
        (ns, objects.title_of(workload))
        for ns in namespaces
        for workload in ctx.workloads(ns)
        if workload["kind"] in _SERVING_KINDS and wanted_replicas(workload) and is_rolled_out(workload)
    ]
    checks = [
        activity(f"service/{name} answers", "traffic.probes.requests_succeed", ns=namespaces[0], service=name)
        for name in services
    ]
    checks += [
        activity(f"{title} in {ns} stays available", "workload.probes.stays_available", ns=ns, workload=title)
        for ns, title in well[:MAX_CHECKED]
    ]
    return [check | {"tolerance": True} for check in checks]


def experiment_of(fault: NamedFault, arguments: Values, checks: list[Document]) -> Document:
    name = fault.definition.name
    content: Document = {
        "title": " ".join([name, *(f"{key}={value}" for key, value in arguments.items())]),
        "description": "Made by `chaoskube-faults inject`.",
        "controls": [{"name": "chaoskube", "provider": {"type": "python", "module": CONTROL}}],
    }
    if checks:
        content["steady-state-hypothesis"] = {"title": "Users notice nothing", "probes": checks}
    return content | {"method": [activity(name, fault.path, **arguments)]}


def replay_of(fault: NamedFault, arguments: Values, checks: list[Document], result: Result) -> Document:
    """Build an experiment with the same changes of strength, rollouts and deletions of pods, at the same intervals."""
    (played,) = result["faults"]
    began, ended = played["began"] or 0, played["ended"] or result["ended"]
    # A step lifts it, so its duration is only a bound.
    arguments = {key: value for key, value in arguments.items() if key != "duration"}
    if (needed := math.ceil(ended - began) + _SPARE_SECONDS) > fault.definition.model.model_fields["duration"].default:
        arguments["duration"] = f"{needed}s"
    healthy = activity("the nodes are healthy", "node.probes.nodes_healthy") | {"tolerance": True}
    content = experiment_of(fault, arguments, [*checks, healthy])
    timed = [(began, content["method"][0]), (ended, activity("lift the fault", "actions.lift_faults"))]
    for made in played.get("adjustments", ()):
        if strengths := {key: value for key, value in made["arguments"].items() if key != "duration"}:
            timed.append((made["at"], activity("change its strength", "actions.adjust_fault", **strengths)))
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
            yield entry["at"], activity(f"roll out {title}", "workload.actions.roll_out", **target)
        elif (earlier := latest.get(str(target))) and entry["at"] - earlier[0] < _ONE_COMMAND:
            earlier[1]["provider"]["arguments"]["count"] += 1
        else:
            step = activity(f"evict pods of {title}", "workload.actions.evict_pods", **target, count=1)
            latest[str(target)] = entry["at"], step
            yield entry["at"], step
