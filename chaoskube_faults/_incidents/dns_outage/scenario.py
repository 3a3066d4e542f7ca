"""The fault of `dns-outage`: no lookup of the workload succeeds for a while."""

from chaoskube_faults._faults.activities import guards
from chaoskube_faults._inputs import Refused
from chaoskube_faults.dns._detour import require_cluster_dns
from chaoskube_faults.dns.actions import fail_dns

from ..shared_steps.draft import WORKLOAD, Draft
from ..shared_steps.outages import ComesBackWithoutRestarts, OutageLasts, allow_unready_pods
from ..shared_steps.parts import Fault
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


DNS_OUTAGE = Scenario(
    name="dns-outage",
    description="The workload's DNS queries fail for a while, and are then answered again.",
    rounds=[Round(fault=LookupsFail(), trigger=OutageLasts(), criteria=[ComesBackWithoutRestarts()])],
)
