"""Keeps new pods from getting their sandbox. A webhook marks them, and undo takes the mark off."""

from collections.abc import Sequence
from dataclasses import replace

from chaoskube_faults._faults.activities import guards
from chaoskube_faults._faults.activities.activity import fault
from chaoskube_faults._faults.activities.context import Context
from chaoskube_faults._faults.lifecycle.mechanism import ProxyLocation
from chaoskube_faults._faults.lifecycle.plan import Plan, Strength, reservation
from chaoskube_faults._faults.mechanisms import TO_GRANT
from chaoskube_faults._faults.mechanisms.admission import TO_MUTATE, AdmissionProxy, rule
from chaoskube_faults._faults.mechanisms.nodes import runs_containerd
from chaoskube_faults._faults.records.installation import Installation
from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.phrases import counted, listed
from chaoskube_faults._inputs.values import Duration, Namespace, Selector
from chaoskube_faults._kube import Json, Query, View, kube, objects
from chaoskube_faults._kube.permissions import needs
from chaoskube_faults._kube.workloads import TO_READ_WORKLOADS, Selection, event_query, selection_name
from chaoskube_shared.behaviours.no_sandbox import NoSandbox
from chaoskube_shared.lines import Totals
from chaoskube_shared.pod_sandboxes import MISSING_RUNTIME, marked_pods
from chaoskube_shared.undo import AllowPodSandboxes

_TO_UNMARK = needs("target", "list watch patch", kube.PODS)


class _Marking(AdmissionProxy):
    """A marked pod counts only once its kubelet has reported the failure."""

    def __init__(self, location: ProxyLocation, ns: str) -> None:
        behaviour, undo = NoSandbox(ns=ns, fault=location.name), AllowPodSandboxes(ns=ns, fault=location.name)
        super().__init__(location, behaviour, grants=_TO_UNMARK, target_ns=ns, then_undo=[undo])
        self._queries = marked_pods(ns, location.name), event_query(ns, reason="FailedCreatePodSandBox")
        self._marked: set[str] = set()
        self._failed: set[str] = set()
        self._failures: View | None = None

    def engage(self, installation: Installation) -> None:
        def notice(item: Json, gone: bool) -> None:
            if item["kind"] == "Pod":
                self._marked.add(item["metadata"]["uid"])
            else:
                self._failed.add(item["involvedObject"].get("uid", ""))
            installation.proxies.announce()

        queries = (replace(query, listed=False) for query in self._queries)
        self._failures = View(installation.api, *queries, listener=notice).__enter__()
        super().engage(installation)

    def count(self, totals: Sequence[Totals]) -> int:
        return len(self._marked & self._failed)

    def close(self) -> None:
        super().close()
        if self._failures:
            self._failures.close()


@fault(TO_MUTATE | TO_GRANT | TO_READ_WORKLOADS | _TO_UNMARK)
def fail_pod_sandbox(ctx: Context, ns: Namespace, label_selector: Selector, duration: Duration = 600) -> Plan:
    """Keep new pods in `ContainerCreating` with `FailedCreatePodSandBox`, as when a node has no addresses left.

    Pods that run already are left alone, and the stuck ones start once it ends. It needs containerd. The result's
    `hits` counts the pods whose sandbox failed.
    """
    notes = _check_nodes(Query(kube.NODES).list(ctx.api))
    selection, name = Selection.read(ctx.api, ns, label_selector), selection_name(ns, label_selector)
    marking = _Marking(ctx.new_location(), ns)
    marking.add_webhook("no-sandbox", [rule(kube.PODS, "CREATE")], guards.namespace_selector(ctx, ns), label_selector)
    return Plan(
        mechanism=marking,
        summary=f"new pods for {name} get no sandbox",
        duration=duration,
        targets=[f"new pods of {item.title}" for item in selection.workloads] or [f"new pods for {name}"],
        objections=[*guards.of_namespace(ctx, ns, label_selector), *guards.of_selector(label_selector, ns)],
        notes=notes,
        exclusive=reservation("pod-sandbox", ns, label_selector),
        strength=lambda totals: [_strength(counted(marking.count(totals), "pod"))],
        if_no_hits="No pod that matches the selector was created and scheduled while the fault lasted. Start a "
        "rollout or replace a pod during the fault.",
    )


def _check_nodes(nodes: list[Json]) -> list[str]:
    """Refuse nodes on which a marked pod would run in another way, and return a note on those that ignore the mark."""
    for node in nodes:
        if any(handler.get("name") == MISSING_RUNTIME for handler in node["status"].get("runtimeHandlers", ())):
            raise Refused(
                f"The containerd of {objects.title_of(node)} has a runtime named {MISSING_RUNTIME}. This fault asks "
                "for that runtime, so pods would start under it and not fail. Rename that runtime, or use another "
                "cluster."
            )
    others = [objects.name_of(node) for node in nodes if not runs_containerd(node)]
    if len(others) == len(nodes):
        raise Refused("No node runs containerd, and other runtimes ignore the annotation that this fault sets.")
    return [f"Pods start as usual on nodes that do not run containerd: {listed(others, 5)}."] if others else []


def _strength(pods: str) -> Strength:
    return Strength(asked="no sandbox", measured=f"for {pods}", told=f"The kubelet could create no sandbox for {pods}")
