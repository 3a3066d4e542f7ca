"""Plans a fault that has one workload's pods ask the proxy in place of the cluster's DNS."""

from dataclasses import replace
from typing import Any

from chaoskube_faults._faults import FaultError
from chaoskube_faults._faults.activities import guards
from chaoskube_faults._faults.activities.context import Context
from chaoskube_faults._faults.lifecycle.plan import Measure, Plan, reservation
from chaoskube_faults._faults.mechanisms.admission import rule
from chaoskube_faults._faults.mechanisms.detour import (
    TO_EVICT,
    Detour,
    note_on_replacement,
    notes_on_policies,
    seconds_to_replace,
)
from chaoskube_faults._faults.records.installation import Installation
from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.phrases import listed
from chaoskube_faults._inputs.selectors import EVERYTHING
from chaoskube_faults._kube import Json, kube, objects
from chaoskube_faults._kube.model import Workload
from chaoskube_shared.behaviours.dns import DnsDetour, uses_cluster_dns
from chaoskube_shared.names import DNS_LABEL
from chaoskube_shared.undo import ReplaceDnsPods

_USUAL_NDOTS = "5"


def ndots_of(workload: Workload) -> str:
    options = workload.pod.spec.get("dnsConfig", {}).get("options", ())
    return next((str(option.get("value")) for option in options if option.get("name") == "ndots"), _USUAL_NDOTS)


def require_cluster_dns(workload: Workload) -> None:
    if not uses_cluster_dns(spec := workload.pod.spec):
        setting = "hostNetwork" if spec.get("dnsPolicy", "ClusterFirst") == "ClusterFirst" else "dnsPolicy"
        raise Refused(
            f"{workload.title} does not ask the cluster's DNS, because of its {workload.pod.field}.{setting}. DNS "
            "faults work only for pods that do."
        )


class _DnsProxy(Detour):
    rules: DnsDetour

    def prepare(self, installation: Installation) -> None:
        service = installation.api.get(kube.SERVICES.at(self.location.namespace, self.location.name))
        self.rules = replace(self.rules, server=service["spec"]["clusterIP"])
        installation.amend(self.rules)

    def check_new_pod(self, pod: Json) -> None:
        if objects.labels_of(pod).get(DNS_LABEL) != self.location.name:
            raise FaultError(
                f"The new {objects.title_of(pod)} was not given the fault's proxy as its name server, so the fault did "
                "not "
                "begin. The API server may have given up on the webhook, or another webhook sets the pod's dnsPolicy."
            )


def plan_detour(ctx: Context, workload: Workload, effect: str, duration: float, strength: Measure, **harm: Any) -> Plan:
    """`harm` holds fields of the rules, and `effect` says what they do to a query."""
    require_cluster_dns(workload)
    ns, location, own_config = workload.ns, ctx.new_location(), workload.pod.spec.get("dnsConfig", {})
    rules = DnsDetour(
        ns=ns, controller=workload.name, revision_label=workload.revision_label, own_config=own_config, **harm
    )
    undo = [ReplaceDnsPods(ns=ns, fault=location.name)]
    proxy = _DnsProxy("dns", location, rules, ns, grants=TO_EVICT, then_undo=undo, replacing=[workload])
    proxy.add_webhook("dns", [rule(kube.PODS, "CREATE")], guards.namespace_selector(ctx, ns), workload.selector)
    proxy.undo_seconds, proxy.undo_replaces_pods = seconds_to_replace(workload), True
    notes = [note_on_replacement(workload, "before the fault and again after it"), *notes_on_policies(ctx, ns)]
    if servers := own_config.get("nameservers"):
        notes.append(
            f"The workload's pods also list name servers of their own in dnsConfig.nameservers ({listed(servers, 3)}). "
            "Those still answer, which may hide the fault. To test a full DNS outage, remove them first."
        )
    names = f" for {listed(rules.names, 3)}" if rules.names else ""
    share = "" if rules.share == 1 else f"{rules.share * 100:g}% of "
    return Plan(
        mechanism=proxy,
        summary=f"{share}DNS queries of {workload.title} in {ns}{names} {effect}",
        duration=duration,
        targets=[workload.title],
        objections=list(guards.of_namespace(ctx, ns, workload.selector)),
        notes=notes,
        exclusive=reservation("dns", ns, EVERYTHING, workload=[workload.title]),
        strength=strength,
        needs_calls=True,
        if_no_hits=f"The workload's pods looked up no {'such ' if rules.names else ''}name. A program may do so "
        "only when it "
        "starts or gets a request, so add the action roll_out or the probe requests_succeed. A program that names "
        "its own DNS server, as nginx's `resolver` does, is not affected at all.",
    )
