"""Uses up a namespace's quota."""

from typing import Annotated

from chaoskube_faults._faults.activities import guards
from chaoskube_faults._faults.activities.activity import fault
from chaoskube_faults._faults.activities.context import Context
from chaoskube_faults._faults.lifecycle.plan import Plan
from chaoskube_faults._faults.mechanisms.changes import Indicator, ObjectChanges, to_add, to_change
from chaoskube_faults._inputs.values import Duration, Namespace, Text, matching
from chaoskube_faults._kube import Json, Query, kube, objects
from chaoskube_faults._kube.permissions import needs
from chaoskube_faults._kube.workloads import event_query

_NAMES = (
    r"pods|services(\.nodeports|\.loadbalancers)?|secrets|configmaps|persistentvolumeclaims|replicationcontrollers"
    r"|cpu|memory|ephemeral-storage|(requests\.|limits\.|count/|hugepages-)[\w./-]+"
    r"|[\w.-]+\.storageclass\.storage\.k8s\.io/(requests\.storage|persistentvolumeclaims)"
)
_Resource = Annotated[Text, matching(_NAMES, "a resource of a quota, such as pods, requests.cpu or count/jobs.batch")]


@fault(to_change(to_add("target", kube.QUOTAS)) | needs("target", "list watch", kube.EVENTS, kube.REPLICA_SETS))
def exhaust_quota(ctx: Context, ns: Namespace, resource: _Resource = "pods", duration: Duration = 600) -> Plan:
    """Add a ResourceQuota that leaves no room for `resource` in `ns`, so that every request for more is rejected.

    Running pods keep running, but one that is deleted cannot be replaced. The result's `hits` counts the controllers
    that were refused.
    """
    location = ctx.new_location()

    def names_the_quota(report: Json) -> bool:
        return f"quota: {location.name}" in report.get("message", "")

    changes = ObjectChanges(
        location,
        # Admission goes by the status, which the quota controller writes.
        confirmed_by=Indicator(Query.named(kube.QUOTAS, location.name, ns), lambda quota: quota["status"].get("used")),
        hits=[
            Indicator(event_query(ns), names_the_quota, lambda event: event["involvedObject"].get("uid", "")),
            # Events are rate-limited, so a ReplicaSet's condition counts too.
            Indicator(
                Query(kube.REPLICA_SETS, ns), lambda item: names_the_quota(objects.condition_of(item, "ReplicaFailure"))
            ),
        ],
    )
    changes.add(kube.QUOTAS, ns, {"spec": {"hard": {resource: "0"}}})
    return Plan(
        mechanism=changes,
        summary=f"the ResourceQuota for {resource} in {ns} is used up",
        duration=duration,
        targets=[f"whatever asks for {resource} in {ns}"],
        objections=list(guards.of_namespace(ctx, ns)),
        if_no_hits=f"No controller asked for more {resource}, so the quota rejected nothing. Start a rollout or "
        "replace a pod during the fault.",
    )
