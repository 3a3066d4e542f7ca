"""Makes volumes attach or detach late, on any CSI driver."""

from chaoskube_faults._faults.activities import guards
from chaoskube_faults._faults.activities.activity import fault
from chaoskube_faults._faults.activities.context import Context
from chaoskube_faults._faults.lifecycle.plan import Plan, delay_strength, reservation
from chaoskube_faults._faults.mechanisms.admission import TO_MUTATE, AdmissionProxy, rule
from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.selectors import EVERYTHING, LabelSelector
from chaoskube_faults._inputs.values import Duration, Name, Namespace, Selector, Text
from chaoskube_faults._kube import Query, Resource, kube, objects, units
from chaoskube_faults._kube.permissions import needs
from chaoskube_faults._kube.workloads import selection_name
from chaoskube_shared.attachments import Claims
from chaoskube_shared.behaviours.attaching import Attaching
from chaoskube_shared.behaviours.detaching import Detaching
from chaoskube_shared.undo import ReleaseAttachments

from ._classes import storage_classes

_DRIVERS = Resource("storage.k8s.io/v1", "csidrivers", "CSIDriver")
# All across the cluster: a Role would go with its namespace, whose deletion detaches volumes.
_TO_SELECT = needs("cluster", "get", kube.VOLUMES) | needs("cluster", "list", kube.CLAIMS)
_TO_SELECT |= needs("cluster", "list watch", kube.ATTACHMENTS)
_TO_PLAN = TO_MUTATE | _TO_SELECT | needs("cluster", "list", _DRIVERS, kube.STORAGE_CLASSES)
_TO_RELEASE = {
    Attaching: needs("cluster", "patch", kube.ATTACHMENTS, sub="status"),
    Detaching: needs("cluster", "patch", kube.ATTACHMENTS),
}


@fault(_TO_PLAN | _TO_RELEASE[Attaching])
def delay_attachment(
    ctx: Context,
    ns: Namespace,
    delay: Duration,
    duration: Duration = 600,
    storage_class: Name | None = None,
    label_selector: Selector = EVERYTHING,
    error: Text | None = None,
) -> Plan:
    """Make CSI volumes attach to their nodes `delay` later, so that the pods that use them start late.

    With `error`, the attachment fails with that text during the delay. `label_selector` and `storage_class` select
    PersistentVolumeClaims, not pods. The result's `hits` counts the attachments that were delayed.
    """
    claims = Claims(ns=ns, labels=str(label_selector), storage_class=storage_class)
    verb = "fail to attach for" if error else "attach to their nodes late, by"
    advice = (
        "No selected volume was attached to a node. During the fault, start a pod that uses one, or move such a "
        "pod to another node."
    )
    return _plan(ctx, Attaching(claims=claims, delay=delay, error=error), label_selector, verb, duration, advice)


@fault(_TO_PLAN | _TO_RELEASE[Detaching])
def delay_detachment(
    ctx: Context,
    ns: Namespace,
    delay: Duration,
    duration: Duration = 600,
    storage_class: Name | None = None,
    label_selector: Selector = EVERYTHING,
) -> Plan:
    """Make CSI volumes detach from their nodes `delay` later, so that a pod that moves waits with `Multi-Attach error`.

    `label_selector` and `storage_class` select PersistentVolumeClaims, not pods. The result's `hits` counts the
    detachments that were delayed.
    """
    claims = Claims(ns=ns, labels=str(label_selector), storage_class=storage_class)
    advice = (
        "No selected volume was detached from a node. During the fault, move a pod that uses one to another "
        "node, for example with drain_node."
    )
    return _plan(
        ctx, Detaching(claims=claims, delay=delay), label_selector, "detach from their nodes late, by", duration, advice
    )


def _plan(
    ctx: Context, behaviour: Attaching | Detaching, selector: LabelSelector, verb: str, duration: float, if_no_hits: str
) -> Plan:
    ns, chosen_class = behaviour.claims.ns, behaviour.claims.storage_class
    classes = storage_classes(ctx.api, chosen_class)
    drivers = {objects.name_of(item): item["spec"]["attachRequired"] for item in Query(_DRIVERS).list(ctx.api)}
    if not any(drivers.values()) and not ctx.api.get(kube.ATTACHMENTS.at(), limit=1)["items"]:
        raise Refused(
            "No CSI driver in this cluster attaches volumes to nodes, so there is no attachment or detachment to "
            "delay. To slow down new volumes, use delay_provisioning."
        )
    location, name = ctx.new_location(), selection_name(ns, selector)
    grants = _TO_SELECT | _TO_RELEASE[type(behaviour)]
    proxy = AdmissionProxy(location, behaviour, grants=grants, then_undo=[ReleaseAttachments(fault=location.name)])
    written = "volumeattachments/status" if isinstance(behaviour, Attaching) else "volumeattachments"
    proxy.add_webhook("hold", [rule(kube.ATTACHMENTS, "UPDATE") | {"resources": [written]}], EVERYTHING)
    return Plan(
        mechanism=proxy,
        summary=f"volumes for {name} {verb} {units.format_seconds(behaviour.delay)}",
        duration=duration,
        targets=[f"volumes of claims for {name}" + (f" of class {chosen_class}" if chosen_class else "")],
        objections=list(guards.of_namespace(ctx, ns, selector)),
        notes=[
            f"Volumes of the storage class {objects.name_of(item)} are never attached to a node, so this fault does "
            "not affect them."
            for item in classes
            if drivers.get(item["provisioner"]) is False
        ],
        exclusive=reservation(behaviour.behaviour, ns, selector, classes=[chosen_class] if chosen_class else []),
        strength=delay_strength(behaviour.delay),
        if_no_hits=if_no_hits,
    )
