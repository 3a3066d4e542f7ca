"""Holds the faults of the API server, as one workload sees it."""

from collections.abc import Iterator

from chaoskube_faults._faults.activities import guards
from chaoskube_faults._faults.activities.activity import fault
from chaoskube_faults._faults.activities.context import Context
from chaoskube_faults._faults.lifecycle.plan import Objection, Plan, Strength, reservation
from chaoskube_faults._faults.mechanisms.changes import to_add
from chaoskube_faults._inputs.phrases import counted, listed
from chaoskube_faults._inputs.selectors import EVERYTHING
from chaoskube_faults._inputs.values import Duration, Namespace, Text
from chaoskube_faults._kube import Json, Query, kube, objects
from chaoskube_faults._kube.model import Application, Pod, Workload
from chaoskube_faults._kube.owners import maker_of
from chaoskube_faults._kube.permissions import needs
from chaoskube_faults._kube.workloads import TO_READ_WORKLOADS
from chaoskube_shared.flow_control import ApiStall

from ._queueing import TO_COUNT, Queueing

__all__ = ["stall_api_requests"]


@fault(
    to_add("cluster", kube.FLOW_SCHEMAS)
    | to_add("cluster", kube.PRIORITY_LEVELS)
    | TO_COUNT
    | TO_READ_WORKLOADS
    | needs("target", "list", kube.CRON_JOBS)
    | needs("cluster", "list", kube.LEASES)
)
def stall_api_requests(ctx: Context, ns: Namespace, workload: Text, duration: Duration = 120) -> Plan:
    """Make a workload's requests to the API server hang, so that a leader-elected controller loses its lease.

    It acts on the workload's service account, and needs `allow: shared-account` if others use that too. Watches that
    are open go on. The result's `hits` counts the requests that were queued.
    """
    found = ctx.workload(ns, workload)
    account, pods = found.pod.service_account, ctx.existing_and_upcoming(Query(kube.PODS, ns))
    objections = list(guards.of_namespace(ctx, ns, found.selector))
    if others := sorted(set(_users_of(ctx, ns, account, pods)) - {found.title}):
        reason = f"{found.title} shares the service account {account} with {listed(others, 3)}, which would hang too"
        objections.append(Objection("shared-account", reason))
    lease = _lease_of(ctx, found, pods)
    queueing = Queueing(ctx.new_location(), ApiStall(ns=ns, account=account, lease=lease))
    queueing.hits_every_pod_of = [(ns, title) for title in (found.title, *others)]
    return Plan(
        mechanism=queueing,
        summary=f"the requests of {found.title} in {ns} to the API server hang",
        duration=duration,
        targets=[f"serviceaccount/{account} in {ns}", found.title, *others],
        objections=objections,
        notes=[f"{found.title} holds {lease}."] if lease else [],
        exclusive=reservation("api", ns, EVERYTHING, accounts=[account]),
        strength=lambda totals: [
            Strength(asked="no answer", measured=f"{counted(queueing.count(totals), 'request')} queued")
        ],
        needs_calls=True,
        if_no_hits=f"{found.title} sent no new request as serviceaccount/{account}. Watches that are open go on, "
        "so replace a pod during the fault, or give the workload something to do.",
    )


def _users_of(ctx: Context, ns: str, account: str, pods: list[Json]) -> Iterator[str]:
    """Name what runs under the account now, and what may start a pod under it during the fault."""
    cron_jobs = Application(ctx.existing_and_upcoming(Query(kube.CRON_JOBS, ns))).workloads
    yield from (one.title for one in [*ctx.workloads(ns), *cron_jobs] if one.pod.service_account == account)
    for pod in pods:
        if Pod(pod).service_account == account and not objects.is_finished(pod) and not objects.is_terminating(pod):
            yield maker_of(pod)


def _lease_of(ctx: Context, workload: Workload, pods: list[Json]) -> str:
    """Describe a lease that one of its pods holds. client-go names a holder by its host name, then `_` and an id."""
    own = {objects.name_of(pod) for pod in pods if maker_of(pod) == workload.title}
    for lease in Query(kube.LEASES).list(ctx.api):
        if (lease["spec"].get("holderIdentity") or "").partition("_")[0] in own:
            where, seconds = lease["metadata"]["namespace"], lease["spec"].get("leaseDurationSeconds")
            return f"{objects.title_of(lease)} in {where}" + (f", which lasts {seconds}s" if seconds else "")
    return ""
