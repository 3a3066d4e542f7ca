"""Triggers the everyday events that meet a fault: a rollout and an eviction. They touch only the named workload."""

import time
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Annotated, NamedTuple

from pydantic import Field

from chaoskube_faults._faults import FaultError
from chaoskube_faults._faults.activities import guards
from chaoskube_faults._faults.activities.activity import Work, action
from chaoskube_faults._faults.activities.context import Context
from chaoskube_faults._faults.activities.probing import Stopwatch
from chaoskube_faults._faults.lifecycle.plan import Objection
from chaoskube_faults._faults.observers.readiness import TO_READ_BUDGETS
from chaoskube_faults._inputs import Missing, Refused
from chaoskube_faults._inputs.phrases import counted
from chaoskube_faults._inputs.toolkit import Values
from chaoskube_faults._inputs.values import Count, Namespace, Seconds, Text
from chaoskube_faults._kube import Json, Query, View, kube, log, objects, units
from chaoskube_faults._kube.model import Application, Workload
from chaoskube_faults._kube.owners import own_pods
from chaoskube_faults._kube.permissions import needs
from chaoskube_faults._kube.pod_state import State, state_of
from chaoskube_faults._kube.workloads import TO_READ_WORKLOADS, pod_query
from chaoskube_shared.replacement import evict

_ROLLING = (kube.DEPLOYMENTS, kube.STATEFUL_SETS, kube.DAEMON_SETS)
_TO_TRIGGER = TO_READ_WORKLOADS | TO_READ_BUDGETS | guards.TO_CHECK_GUARDS
_RESTARTED_AT = "kubectl.kubernetes.io/restartedAt"
_STUCK_SECONDS = 3


class _Own(NamedTuple):
    """This is a workload with its own pods, at one moment."""

    workload: Workload
    pods: list[Json]

    @property
    def ready(self) -> list[Json]:
        return [pod for pod in self.pods if objects.is_ready(pod)]

    def has_replaced(self, old_uids: set[str]) -> bool:
        """Return whether all old pods are replaced.

        The status is not enough, since the watch on the pods may lag behind.
        """
        old = [pod for pod in self.pods if pod["metadata"]["uid"] in old_uids]
        are_new = len(old) <= self.workload.update.partition
        are_ready = len(self.pods) == len(self.ready) == self.workload.replicas
        return self.workload.is_rolled_out and are_new and are_ready

    @property
    def obstacle(self) -> str | None:
        """Return why no new pod can come, if nothing else is still under way."""
        waiting = [pod for pod in self.pods if not objects.is_ready(pod)]
        if waiting:
            stuck = all(state_of(pod) == State.PULL_FAILED for pod in waiting)
            return f"{objects.title_of(waiting[0])} cannot pull its image" if stuck else None
        return objects.condition_of(self.workload.raw, "ReplicaFailure").get("message")


@action(_TO_TRIGGER | needs("target", "patch", *_ROLLING))
def roll_out(ctx: Context, ns: Namespace, workload: Text, patience: Seconds | None = None) -> Work:
    """Restart a workload as `kubectl rollout restart` does, and wait until its old pods are gone.

    It stops waiting when the rollout has made no progress for `patience`. By default that time follows from the
    workload's own probes and deadlines, and it also stops once new pods are rejected or cannot pull their image. A
    rollout that stalls does not fail this action, so check the outcome with a probe.
    """
    found = ctx.workload(ns, workload, with_budgets=True)
    title = found.title
    if refusal := found.why_it_cannot_restart():
        raise refusal
    _wanted_pods(found)

    def do() -> Values:
        path = found.template_source.resource.at(ns, found.template_source.name)
        stamp = {_RESTARTED_AT: datetime.now(UTC).isoformat()}
        old_uids = {pod["metadata"]["uid"] for own in _states(ctx, found, 0) for pod in own.pods}
        ctx.api.patch(path, {"spec": {"template": {"metadata": {"annotations": stamp}}}})
        ctx.run.changed(
            ns,
            title,
            "rollout",
            f"Restarted {title} in {ns} with a rollout. Its pod template keeps a new restartedAt annotation.",
        )
        stopwatch = Stopwatch()
        stalled = _await_rollout(ctx, found, old_uids, patience)
        if stalled:
            log.info("The rollout of %s has not finished: %s.", title, stalled)
        return {"finished": not stalled, "stalled_because": stalled, "seconds": stopwatch.seconds}

    return Work(
        summary=f"restart {title} with a rollout, during which its update strategy keeps {found.lowest_in_rollout} of "
        "its pods available",
        targets=[title],
        objections=[*guards.of_namespace(ctx, ns, found.selector), *_beyond_budget(found)],
        do=do,
    )


@action(_TO_TRIGGER | needs("target", "create", kube.PODS, sub="eviction"))
def evict_pods(
    ctx: Context, ns: Namespace, workload: Text, count: Annotated[Count, Field(le=1000)] = 1, within: Seconds = 30
) -> Work:
    """Evict `count` of the workload's Ready pods, oldest first, through the eviction API as a node drain would.

    If a PodDisruptionBudget forbids the next eviction, it waits up to `within`, and then reports that. It fails only if
    no pod could be evicted. It does not wait for the replacements.
    """
    found = ctx.workload(ns, workload, with_budgets=True)
    title, wanted = found.title, _wanted_pods(found)
    for objection in guards.of_evictions(found):
        raise Refused(
            f"{objection.reason}, so evict_pods cannot work, and a node drain would be blocked too. Add a replica to "
            "the workload, or give the budget maxUnavailable: 1."
        )

    def do() -> Values:
        evicted: list[str] = []
        refusal, victims = None, None
        for own in _states(ctx, found, within):
            if victims is None:
                victims = sorted(own.ready, key=objects.created_at)[:count]
            while victims and not (refusal := evict(ctx.api, victims[0], as_written=True)):
                evicted.append(objects.title_of(victims.pop(0)))
            if not victims or ctx.run.stop_reason:
                break
        if not evicted:
            raise FaultError(f"No pod of {title} could be evicted: {refusal or 'none is Ready'}")
        text = f"Evicted {', '.join(evicted)} of {title} in {ns}."
        if victims:
            text += f" {counted(len(victims), 'more pod')} could not be evicted: {refusal}"
        ctx.run.changed(ns, title, "eviction", text)
        return {"evicted": evicted, "blocked_because": refusal}

    return Work(
        summary=f"evict {min(count, wanted)} of the {counted(wanted, 'pod')} of {title}",
        targets=[title],
        objections=list(guards.of_namespace(ctx, ns, found.selector)),
        do=do,
    )


def _wanted_pods(workload: Workload) -> int:
    if not workload.replicas:
        # As `Missing`, because an earlier action may yet scale it up.
        raise Missing(
            f"{workload.title} wants no pod (it is scaled to zero), so there is none to restart or evict. Scale it up "
            "first."
        )
    return workload.replicas


def _beyond_budget(workload: Workload) -> Iterator[Objection]:
    """Object to a rollout that goes below a budget, since Kubernetes holds only evictions to one."""
    for budget in workload.budgets:
        if (lowest := workload.lowest_in_rollout) < (kept := workload.pods_kept_by(budget)):
            yield Objection(
                "budget",
                f"A rollout would break a PodDisruptionBudget: the update strategy of {workload.title} lets it go "
                f"down to {counted(lowest, 'pod')}, and {budget.title} demands {kept}",
            )


def _states(ctx: Context, workload: Workload, seconds: float) -> Iterator[_Own]:
    ns = workload.ns
    itself = [Query.named(one.resource, one.name, ns) for one in {workload, workload.template_source}]
    with View(ctx.api, Query(kube.REPLICA_SETS, ns), pod_query(ns, workload.selector), *itself) as view:
        for replica_sets, pods, *found in view.states(seconds, tick=0.5):
            if not (now := Application(item for items in found for item in items).workload(workload.identity)):
                raise FaultError(f"{workload.title} was deleted by someone else while this action was working on it.")
            yield _Own(now, own_pods(now, replica_sets, pods))


def _await_rollout(ctx: Context, workload: Workload, old_uids: set[str], patience: float | None) -> str | None:
    """Wait for the rollout, and return why it has not finished, if it has not."""
    limit = workload.step_seconds if patience is None else patience
    furthest: set[tuple[str, str]] = set()  # what each pod has reached. One that flaps makes no further progress.
    moved = time.monotonic()
    for own in _states(ctx, workload, limit * 3 * (workload.replicas + 1)):
        if own.has_replaced(old_uids):
            return None
        stages = {(pod["metadata"]["uid"], str(state_of(pod))) for pod in own.pods} | {("count", str(len(own.pods)))}
        if not stages <= furthest:
            furthest, moved = furthest | stages, time.monotonic()
        idle = time.monotonic() - moved
        if patience is None and own.obstacle and idle >= _STUCK_SECONDS:
            return own.obstacle
        if idle >= limit or ctx.run.stop_reason:
            break
    return ctx.run.stop_reason or f"its pods made no progress for {units.format_seconds(limit)}"
