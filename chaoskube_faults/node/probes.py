"""Holds the steady-state probes for nodes."""

from collections.abc import Iterator

from chaoskube_faults._faults.activities.activity import probe
from chaoskube_faults._faults.activities.context import Context
from chaoskube_faults._faults.activities.probing import ProbeOutcome, nothing_matches, settle
from chaoskube_faults._inputs.phrases import counted, some_of
from chaoskube_faults._inputs.selectors import EVERYTHING
from chaoskube_faults._inputs.values import Seconds, Selector
from chaoskube_faults._kube import Json, Query, kube, objects, units
from chaoskube_faults._kube.permissions import needs
from chaoskube_faults._kube.symptoms import Symptom
from chaoskube_faults._kube.workloads import node_query

__all__ = ["nodes_healthy"]

_TROUBLES = ("MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable")


@probe(needs("cluster", "list watch", kube.NODES, kube.LEASES))
def nodes_healthy(
    ctx: Context, label_selector: Selector = EVERYTHING, within: Seconds = 10, hold_for: Seconds = 0
) -> ProbeOutcome:
    """True once every selected node is Ready, is under no pressure, and has renewed its lease in time.

    With `hold_for`, that must then stay true for that long.
    """
    waited, counts_from = ctx.waited(), ctx.run.clock.counts_from()

    def judge(lists: list[list[Json]]) -> ProbeOutcome:
        nodes, leases = lists[0], {objects.name_of(lease): lease["spec"] for lease in lists[1]}
        if not nodes:
            return nothing_matches(f"the node selector {label_selector}")
        problems = [
            f"{objects.title_of(node)} {problem}"
            for node in nodes
            for problem in _problems(node, leases.get(objects.name_of(node), {}), ctx.api.now())
        ]
        if problems:
            return ProbeOutcome(False, some_of(problems), symptom=Symptom.NODE, final=False)
        for node in nodes if waited > within else ():
            if (taken := _ready_at(node) - ctx.api.clock_skew - counts_from) > within and objects.created_at(
                node
            ) < ctx.started:
                late = f"{objects.title_of(node)} was Ready only {units.format_seconds(taken)} after the last action"
                return ProbeOutcome(False, late, symptom=Symptom.NODE)
        return ProbeOutcome(True, f"{counted(len(nodes), 'node')} healthy")

    return settle(
        ctx.api,
        [node_query(label_selector), Query(kube.LEASES, "kube-node-lease")],
        judge,
        max(within - waited, 0),
        hold_for,
    )


def _ready_at(node: Json) -> float:
    stamp = objects.condition_of(node, "Ready").get("lastTransitionTime")
    return objects.epoch(stamp) if stamp else 0


def _problems(node: Json, lease: Json, now: float) -> Iterator[str]:
    if not objects.is_true(node, "Ready"):
        yield f"is not Ready: {objects.condition_of(node, 'Ready').get('message', 'it has reported no status')}"
    yield from (f"has {trouble}" for trouble in _TROUBLES if objects.is_true(node, trouble))
    if "renewTime" not in lease:
        yield "has no lease"
    elif (age := now - objects.epoch(lease["renewTime"])) > lease.get("leaseDurationSeconds", 40):
        yield f"last renewed its lease {units.format_seconds(age)} ago"
