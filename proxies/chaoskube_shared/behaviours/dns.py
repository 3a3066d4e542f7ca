"""Gives a workload's new pods the proxy as their name server, and marks them so that undo can replace them."""

from dataclasses import dataclass, field
from typing import Literal

from ..admission import AdmissionState, Admit, Answer, Behaviour, Call, pointer
from ..kube import Json
from ..names import DNS_LABEL
from ..objects import controller_of, labels_of

Outcome = Literal["servfail", "nxdomain", "drop"]
SETTINGS = "settings"  # of the proxy's own resolver, in its state's memory


def uses_cluster_dns(pod_spec: Json) -> bool:
    policy = pod_spec.get("dnsPolicy", "ClusterFirst")
    return bool(policy == "ClusterFirstWithHostNet" or (policy == "ClusterFirst" and not pod_spec.get("hostNetwork")))


@dataclass(frozen=True, kw_only=True)
class DnsDetour(Behaviour):
    ns: str
    controller: str  # the name of the pods' controller, but for the value of `revision_label`
    revision_label: str | None = None
    own_config: Json = field(default_factory=dict)  # the workload's dnsConfig
    server: str = ""  # the address of the proxy's Service
    names: list[str] = field(default_factory=list)  # with none, all
    outcome: Outcome | None = None  # with none, queries are only delayed

    async def answer(self, call: Call, state: AdmissionState) -> Answer:
        pod = call.request["object"]
        if not state.in_force or not self._is_the_workloads(pod) or not uses_cluster_dns(pod["spec"]):
            return Admit()
        config = state.memory[SETTINGS].dns_config(self.ns, self.server, pod["spec"].get("dnsConfig") or {})
        changes = {
            pointer("spec", "dnsPolicy"): "None",
            pointer("spec", "dnsConfig"): config,
            pointer("metadata", "labels"): labels_of(pod) | {DNS_LABEL: state.fault},
        }
        return Admit([{"op": "add", "path": path, "value": value} for path, value in changes.items()])

    def _is_the_workloads(self, pod: Json) -> bool:
        """Go by the pod's controller, since another workload's pods may have the same labels."""
        revision = f"-{labels_of(pod).get(self.revision_label)}" if self.revision_label else ""
        return (controller_of(pod) or {}).get("name") == self.controller + revision
