"""Drains a node through the eviction API. Undo uncordons it."""

import threading
from collections.abc import Callable, Iterator

from chaoskube_faults._faults.activities import guards
from chaoskube_faults._faults.activities.activity import fault
from chaoskube_faults._faults.activities.context import Context
from chaoskube_faults._faults.activities.probing import Stopwatch
from chaoskube_faults._faults.lifecycle.plan import Objection, Plan, Strength, reservation
from chaoskube_faults._faults.mechanisms.changes import ObjectChanges, to_edit
from chaoskube_faults._faults.records.installation import Installation
from chaoskube_faults._inputs.phrases import counted, some_of
from chaoskube_faults._inputs.selectors import EVERYTHING
from chaoskube_faults._inputs.values import Duration, Namespace, Seconds, Selector, Text
from chaoskube_faults._kube import ApiError, Json, Query, View, kube, objects, units
from chaoskube_faults._kube.model.pods import Pod
from chaoskube_faults._kube.model.stores import takes_its_data_along
from chaoskube_faults._kube.owners import maker_of
from chaoskube_faults._kube.permissions import needs
from chaoskube_shared.replacement import evict

from ._targets import find_node, is_control_plane, objections_to, pods_on, would_move

_RETRY_SECONDS = 1


class _Drain(ObjectChanges):
    """The proxy keeps the cordon. The runner evicts, so that evictions stop with it."""

    def __init__(self, ctx: Context, node: Json, pods: Query, patience: float) -> None:
        super().__init__(ctx.new_location())
        self.edit(kube.NODES, node, ["spec", "unschedulable"], True)
        self.avoids = [objects.name_of(node)]
        self.seconds: float | None = None  # until the last pod had gone
        self._ctx, self._pods, self._patience = ctx, pods, patience
        self._blockers: dict[str, str] = {}  # for each pod that is still there

    def proceed(self, installation: Installation, in_force: Callable[[], bool]) -> list[str]:
        worker = threading.Thread(target=self._evict_all, args=(installation, in_force), daemon=True)
        worker.start()
        worker.join(self._patience)
        if blockers := list(self._blockers.values()):
            return [
                f"{self.avoids[0]} was not drained within {units.format_seconds(self._patience)}: {some_of(blockers)}"
            ]
        return []

    def _evict_all(self, installation: Installation, in_force: Callable[[], bool]) -> None:
        """Evict the node's pods. As kubectl does, keep asking for as long as a budget refuses."""
        stopwatch, asked, refusals = Stopwatch(), dict[str, float](), dict[str, str | None]()
        with View(installation.api, self._pods) as view:
            for (found,) in view.states(float("inf"), tick=_RETRY_SECONDS / 2):
                pods = {pod["metadata"]["uid"]: pod for pod in found if would_move(pod)}
                for uid, pod in pods.items():
                    is_due = uid not in asked or (refusals[uid] and stopwatch.seconds - asked[uid] >= _RETRY_SECONDS)
                    if is_due and in_force() and not objects.is_terminating(pod):
                        asked[uid], refusals[uid] = stopwatch.seconds, self._evict(pod)
                        self._subjects.add(uid)
                self._blockers = {uid: _blocker(pod, refusals.get(uid)) for uid, pod in pods.items()}
                self.seconds = None if pods else stopwatch.seconds
                installation.proxies.announce()
                if not pods or not in_force():
                    return

    def _evict(self, pod: Json) -> str | None:
        ns = pod["metadata"]["namespace"]
        try:
            refusal = evict(self._ctx.api, pod, as_written=True)
        except ApiError as error:  # such as for a pod under two budgets
            return str(error)
        if not refusal:
            text = f"Evicted {objects.title_of(pod)} in {ns} from {self.avoids[0]}."
            self._ctx.run.changed(ns, maker_of(pod), "eviction", text)
        return refusal


def _blocker(pod: Json, refusal: str | None) -> str:
    title = f"{objects.title_of(pod)} in {pod['metadata']['namespace']}"
    if not objects.is_terminating(pod):
        return f"{title} cannot be evicted: {refusal}" if refusal else f"{title} is still there"
    finalizers = pod["metadata"].get("finalizers")
    return f"{title} waits on the finalizer {finalizers[0]}" if finalizers else f"{title} is still stopping"


def _has_an_empty_dir(pod: Json) -> bool:
    return any("emptyDir" in volume for volume in Pod(pod).volumes)


def _is_a_store_in_an_empty_dir(pod: Json) -> bool:
    return _has_an_empty_dir(pod) and takes_its_data_along(Pod(pod))


def _objections_to_losses(pods: list[Json]) -> Iterator[Objection]:
    if lost := [objects.title_of(pod) for pod in pods if not objects.is_replaceable(pod)]:
        yield Objection("lost-work", f"The drain would delete {some_of(lost)}, and no controller would replace them")
    if erased := [objects.title_of(pod) for pod in pods if _is_a_store_in_an_empty_dir(pod)]:
        yield Objection(
            "lost-work",
            f"The drain would erase the data of {some_of(erased)}: a database or other store that has an emptyDir and "
            "no PersistentVolumeClaim loses its data with its pod",
        )


def _notes_on(node: Json, pods: list[Json]) -> Iterator[str]:
    if node["spec"].get("unschedulable"):
        yield f"The node {objects.name_of(node)} is cordoned already, and will stay cordoned after the fault."
    if emptied := [objects.title_of(pod) for pod in pods if _has_an_empty_dir(pod)]:
        yield (
            f"The drain deletes what is in the emptyDir volumes of {some_of(emptied)}, as kubectl drain does with "
            "--delete-emptydir-data."
        )


@fault(
    to_edit("cluster", kube.NODES)
    | needs("cluster", "list watch", kube.PODS)
    | needs("target", "create", kube.PODS, sub="eviction"),
    on_a_node=True,
)
def drain_node(
    ctx: Context,
    name: Text,
    duration: Duration = 600,
    ns: Namespace | None = None,
    label_selector: Selector = EVERYTHING,
    patience: Seconds = 60,
) -> Plan:
    """Cordon a node and evict its pods, or only those in `ns` and for `label_selector`. Undo uncordons it.

    It waits for up to `patience`, then names the budget or finalizer in the way and goes on in the background. A drain
    that is blocked is no error: judge it with `node_drains_within`. The result's `hits` counts the pods whose eviction
    was asked for.
    """
    node = find_node(ctx, name)
    name, query = objects.name_of(node), pods_on(node, ns, str(label_selector))
    pods = [pod for pod in query.list(ctx.api) if would_move(pod) and not objects.is_finished(pod)]
    objections = [*objections_to(ctx, node, pods), *(guards.of_place(ctx, ns) if ns and not pods else ())]
    if is_control_plane(node):
        objections.append(Objection("control-plane", f"{name} belongs to the control plane"))
    objections += _objections_to_losses(pods)
    drain = _Drain(ctx, node, query, patience)

    def taken(_: object) -> list[Strength]:
        seconds = "not finished" if drain.seconds is None else units.format_seconds(drain.seconds)
        pods = counted(drain.count(()), "pod")
        ending = "did not finish" if drain.seconds is None else f"took {seconds}"
        told = f"The drain asked to evict {pods}, and {ending}"
        return [Strength(asked="a drain", measured=f"{pods}, {seconds}", told=told)]

    return Plan(
        mechanism=drain,
        summary=f"{name} is drained"
        + (f" of pods in {ns}" if ns else "")
        + (f" for {label_selector}" if label_selector else ""),
        duration=duration,
        targets=[
            objects.title_of(node),
            *(f"{objects.title_of(pod)} in {pod['metadata']['namespace']}" for pod in pods),
        ],
        objections=objections,
        notes=list(_notes_on(node, pods)),
        exclusive=reservation("drain", None, EVERYTHING, nodes=[name]),
        strength=taken,
        if_no_hits=f"The node {name} ran no selected pod that a drain would evict. Choose a node that runs one.",
    )
