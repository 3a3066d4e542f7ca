"""The fault of `dns-outage`: no lookup of the workload succeeds for a while."""

from chaoskube_faults._faults.activities import guards
from chaoskube_faults._inputs import Refused
from chaoskube_faults.dns._detour import require_cluster_dns
from chaoskube_faults.dns.actions import fail_dns, restore_dns
from chaoskube_faults.workload.probes import no_restarts, pods_ready

from ..shared_steps.draft import READY_LIMIT, SELECTION, WORKLOAD, Draft
from ..shared_steps.outages import OutageLasts, allow_unready_pods
from ..shared_steps.parts import Criterion, Fault
from ..shared_steps.scenario import Round, Scenario


class LookupsFail(Fault):
    def write(self, draft: Draft) -> None:
        require_cluster_dns(draft.workload)
        for objection in guards.of_evictions(draft.workload):
            raise Refused(
                f"{objection.reason}, and a DNS fault must replace its pods. Change that PodDisruptionBudget first."
            )
        allow_unready_pods(draft, 1)
        draft.notes.append(
            "The workload's pods are evicted before the outage and again after it, within their PodDisruptionBudgets."
        )
        chosen = {"outcome": draft.variable("outcome", "servfail"), "names": draft.variable("names", "")}
        draft.do("make its lookups fail", fail_dns, **WORKLOAD, **chosen)


class SamePodsComeBack(Criterion):
    """The fault's end replaces the pods, which would hide a program that never recovers by itself."""

    def write(self, draft: Draft) -> None:
        draft.expect("no container restarts", no_restarts, **WORKLOAD)
        draft.do("answer its lookups again", restore_dns)
        draft.demand("the same pods are Ready again", pods_ready, **SELECTION, within=READY_LIMIT)


DNS_OUTAGE = Scenario(
    name="dns-outage",
    description="The workload's DNS queries fail for a while, and are then answered again. The test checks that "
    "the same pods recover.",
    rounds=[Round(fault=LookupsFail(), trigger=OutageLasts(), criteria=[SamePodsComeBack()])],
)
