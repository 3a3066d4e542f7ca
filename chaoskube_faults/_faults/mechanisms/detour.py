"""Leads what pods ask for through an admission proxy that also relays it.

The proxy first passes everything on unharmed. The fault begins only once the detour is confirmed, and the pods that
would escape it have been replaced.
"""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

from chaoskube_faults._faults import FaultError
from chaoskube_faults._faults.activities import guards
from chaoskube_faults._faults.activities.context import Context
from chaoskube_faults._faults.lifecycle.mechanism import ProxyLocation
from chaoskube_faults._faults.observers.readiness import TO_READ_BUDGETS
from chaoskube_faults._faults.records.installation import Installation
from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.phrases import counted, listed, some_of
from chaoskube_faults._kube import Json, Query, Resource, View, kube, log, objects, tolerating, units
from chaoskube_faults._kube.model import Workload
from chaoskube_faults._kube.owners import maker_of
from chaoskube_faults._kube.permissions import Needs, needs
from chaoskube_faults._kube.workloads import TO_READ_WORKLOADS, pod_query
from chaoskube_shared.admission import Behaviour
from chaoskube_shared.replacement import replace_pods
from chaoskube_shared.spans import Span
from chaoskube_shared.undo import UndoStep

from . import TO_GRANT
from .admission import TO_MUTATE, AdmissionProxy

TO_EVICT = needs("target", "list watch", kube.PODS) | needs("target", "create", kube.PODS, sub="eviction")
TO_DETOUR = TO_MUTATE | TO_GRANT | TO_EVICT | TO_READ_WORKLOADS | TO_READ_BUDGETS
NETWORK_POLICIES = Resource("networking.k8s.io/v1", "networkpolicies", "NetworkPolicy")
_ROUTING_SECONDS = 2  # for the nodes to send requests to the last new pod, which cannot be watched


class Detour(AdmissionProxy):
    def __init__(
        self,
        addon: str,
        location: ProxyLocation,
        behaviour: Behaviour,
        ns: str,
        *,
        grants: Needs,
        then_undo: Sequence[UndoStep],
        replacing: Sequence[Workload],
    ) -> None:
        super().__init__(
            location, replace(behaviour, has_begun=False), grants=grants, target_ns=ns, then_undo=then_undo
        )
        self.addon = addon
        self._workloads = replacing
        for objection in (objection for workload in replacing for objection in guards.of_evictions(workload)):
            raise Refused(
                f"{objection.reason}, and the fault must replace its pods. Add a replica, or give the budget "
                "maxUnavailable: 1."
            )

    def divert(self, installation: Installation) -> None:
        """Put the detour in place, once the webhook is in force, and wait until that is confirmed."""

    def check_new_pod(self, pod: Json) -> None:
        """Raise a `FaultError` if a pod that replaced another would escape the fault."""

    def engage(self, installation: Installation) -> None:
        super().engage(installation)
        self.divert(installation)
        if self._workloads:
            self.replaced_pods = Span(time.time(), math.inf)
            for workload in self._workloads:
                self._replace_pods(installation, workload)
            installation.wait(lambda: False, _ROUTING_SECONDS)
            self.replaced_pods = Span(self.replaced_pods.began, time.time())
        assert isinstance(self.rules, Behaviour)
        self.rules = replace(self.rules, has_begun=True, revision=self.rules.revision + 1)
        installation.change(self.rules, self.undo_steps())

    def _replace_pods(self, installation: Installation, workload: Workload) -> None:
        def own(pods: list[Json]) -> list[Json]:
            return [pod for pod in pods if maker_of(pod) == workload.title and not objects.is_finished(pod)]

        def is_old(pod: Json) -> bool:
            installation.check()  # no further pod goes once the fault is called off
            return pod["metadata"]["uid"] in old

        query = pod_query(workload.ns, workload.selector)
        with View(installation.api, query, listener=lambda *_: installation.proxies.wake()) as view:
            old = {pod["metadata"]["uid"]: pod for pod in own(*view.lists())}
            ready, limit = sum(map(objects.is_ready, old.values())), seconds_to_replace(workload)
            log.info("Replacing %s of %s, before the fault begins.", counted(len(old), "pod"), workload.title)
            deadline = time.monotonic() + limit
            while remaining := replace_pods(installation.api, workload.ns, is_old, "is still there"):
                if time.monotonic() > deadline:
                    raise _not_replaced(workload, some_of([pod.text for pod in remaining]))

            def are_ready() -> bool:
                return sum(objects.is_ready(pod) and not is_old(pod) for pod in own(*view.lists())) >= ready

            if not installation.wait(are_ready, max(deadline - time.monotonic(), workload.start_seconds)):
                raise _not_replaced(workload, "its new pods did not get Ready")
            for pod in own(*view.lists()):
                if not is_old(pod):
                    self.check_new_pod(pod)


def seconds_to_replace(workload: Workload) -> float:
    return workload.step_seconds * max(workload.replicas, 1)


def _not_replaced(workload: Workload, why: str) -> FaultError:
    return FaultError(
        f"The pods of {workload.title} were not replaced within {units.format_seconds(seconds_to_replace(workload))}, "
        f"so the fault did not begin: {why}."
    )


def note_on_replacement(workload: Workload, when: str) -> str:
    note = f"The pods of {workload.title} are evicted {when}, one at a time and within their PodDisruptionBudgets."
    return note + (
        " It has only one pod, so it is down until the replacement is Ready." if workload.replicas == 1 else ""
    )


def notes_on_policies(ctx: Context, ns: str) -> Iterator[str]:
    """Warn if NetworkPolicies limit where the namespace's pods may connect."""
    with tolerating(403):
        found = Query(NETWORK_POLICIES, ns).list(ctx.api)
        if limiting := [objects.title_of(one) for one in found if "Egress" in one["spec"].get("policyTypes", ())]:
            yield (
                f"{listed(limiting, 3)} may keep pods from reaching the fault's proxy pod, which would be an outage. "
                "Allow egress to "
                "pods with the label app.kubernetes.io/managed-by=chaoskube-faults in any namespace."
            )
