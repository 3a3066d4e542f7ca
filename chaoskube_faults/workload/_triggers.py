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
from chaoskube_faults._inputs.selectors import LabelSelector
from chaoskube_faults._inputs.toolkit import Values
from chaoskube_faults._inputs.values import Count, Namespace, Seconds, Text
from chaoskube_faults._kube import Json, Query, View, kube, limits, log, objects, units
from chaoskube_faults._kube.owners import own_pods, resource_of
from chaoskube_faults._kube.permissions import needs
from chaoskube_faults._kube.pod_state import State, state_of
from chaoskube_faults._kube.readiness import is_rolled_out
from chaoskube_faults._kube.workloads import TO_READ_WORKLOADS, pod_query, wanted_replicas
from chaoskube_shared.replacement import evict

_ROLLING = (kube.DEPLOYMENTS, kube.STATEFUL_SETS, kube.DAEMON_SETS)
_TO_TRIGGER = TO_READ_WORKLOADS | TO_READ_BUDGETS | guards.TO_CHECK_GUARDS
_RESTARTED_AT = "kubectl.kubernetes.io/restartedAt"
_STUCK_SECONDS = 3


class _Own(NamedTuple):
    """This is a workload with its own pods, at one moment."""

    workload: Json
    pods: list[Json]

    @property
    def ready(self) -> list[Json]:
        return [pod for pod in self.pods if objects.is_ready(pod)]

    def has_replaced(self, old_uids: set[str]) -> bool:
        """Return whether all old pods are replaced.

        The status is not enough, since the watch on the pods may lag behind.
        """
        old = [pod for pod in self.pods if pod["metadata"]["uid"] in old_uids]
        are_new = len(old) <= limits.rolling_update_of(self.workload).get("partition", 0)
        are_ready = len(self.pods) == len(self.ready) == wanted_replicas(self.workload)
        return is_rolled_out(self.workload) and are_new and are_ready

    @property
    def obstacle(self) -> str | None:
        """Return why no new pod can come, if nothing else is still under way."""
        waiting = [pod for pod in self.pods if not objects.is_ready(pod)]
        if waiting:
            stuck = all(state_of(pod) == State.PULL_FAILED for pod in waiting)
            return f"{objects.title_of(waiting[0])} cannot pull its image" if stuck else None
        return objects.condition_of(self.workload, "ReplicaFailure").get("message")


@action(_TO_TRIGGER | needs("target", "patch", *_ROLLING))
def roll_out(ctx: Context, ns: Namespace, workload: Text, patience: Seconds | None = None) -> Work:
    """Restart a Deployment, StatefulSet or DaemonSet as `kubectl rollout restart` does, and wait for the outcome.

    It waits until the old pods have stopped, or until nothing has moved for `patience`. Unset, that comes from the
    workload's own probes and deadlines, and it also stops once new pods are refused or cannot pull. A rollout that
    stalls is no error: judge it with a probe.
    """
    found = ctx.workload(ns, workload)
    title = objects.title_of(found)
    _refuse_if_it_cannot_roll(found)

    def do() -> Values:
        path = resource_of(found).at(ns, objects.name_of(found))
        stamp = {_RESTARTED_AT: datetime.now(UTC).isoformat()}
        old_uids = {pod["metadata"]["uid"] for own in _states(ctx, found, 0) for pod in own.pods}
        changed = ctx.api.patch(path, {"spec": {"template": {"metadata": {"annotations": stamp}}}})
        ctx.run.changed(ns, title, "rollout", f"Rolled out {title} in {ns}, which keeps a new restartedAt annotation.")
        stopwatch = Stopwatch()
        stalled = _await_rollout(ctx, changed, old_uids, patience)
        if stalled:
            log.info("The rollout of %s has not finished: %s.", title, stalled)
        return {"finished": not stalled, "stalled_because": stalled, "seconds": stopwatch.seconds}

    return Work(
        summary=f"roll out {title}, whose strategy keeps {limits.lowest_in_rollout(found)} of its pods available",
        targets=[title],
        objections=[*_guards_of(ctx, ns, found), *_beyond_budget(ctx, ns, found)],
        do=do,
    )


@action(_TO_TRIGGER | needs("target", "create", kube.PODS, sub="eviction"))
def evict_pods(
    ctx: Context, ns: Namespace, workload: Text, count: Annotated[Count, Field(le=1000)] = 1, within: Seconds = 30
) -> Work:
    """Evict `count` of the workload's Ready pods through the eviction API, as a drain would, oldest first.

    While a disruption budget forbids the next eviction, it waits for up to `within`, and then says so. It fails if no
    pod could be evicted. It does not wait for the replacements.
    """
    found = ctx.workload(ns, workload)
    title, wanted = objects.title_of(found), _wanted_pods(found)
    for objection in guards.of_evictions(ctx, ns, found):
        raise Refused(f"{objection.reason}, and would block a drain too. Add a replica, or give it maxUnavailable: 1.")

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
            text += f" {counted(len(victims), 'more pod')} could not be: {refusal}"
        ctx.run.changed(ns, title, "eviction", text)
        return {"evicted": evicted, "blocked_because": refusal}

    return Work(
        summary=f"evict {min(count, wanted)} of the {counted(wanted, 'pod')} of {title}",
        targets=[title],
        objections=list(_guards_of(ctx, ns, found)),
        do=do,
    )


def _wanted_pods(workload: Json) -> int:
    if not (wanted := wanted_replicas(workload)):
        # As `Missing`, because an earlier action may yet scale it up.
        raise Missing(f"{objects.title_of(workload)} wants no pod, so there is none to replace. Scale it up.")
    return wanted


def _refuse_if_it_cannot_roll(workload: Json) -> None:
    title = objects.title_of(workload)
    if resource_of(workload) not in _ROLLING or limits.strategy_of(workload) == "OnDelete":
        raise Refused(f"{title} replaces its pods only when they are deleted. Use evict_pods.")
    if workload["spec"].get("paused"):
        raise Missing(f"{title} is paused, so it would not roll out. Resume it: kubectl rollout resume {title}")
    if limits.rolling_update_of(workload).get("partition", 0) >= _wanted_pods(workload):
        raise Refused(f"The partition of {title} keeps all its pods from rolling out. Lower it, or use evict_pods.")


def _guards_of(ctx: Context, ns: str, workload: Json) -> Iterator[Objection]:
    return guards.of_namespace(ctx, ns, LabelSelector.parse(workload["spec"]["selector"]))


def _beyond_budget(ctx: Context, ns: str, workload: Json) -> Iterator[Objection]:
    """Object to a rollout that goes below a budget. Kubernetes holds only evictions to a budget."""
    lowest = limits.lowest_in_rollout(workload)
    for budget in limits.budgets_of(workload, ctx.budgets(ns)):
        if lowest < (demand := limits.budget_floor(workload, [budget], ctx.workloads(ns))):
            yield Objection(
                "budget",
                f"The strategy of {objects.title_of(workload)} lets a rollout go down to {counted(lowest, 'pod')}, "
                f"and {objects.title_of(budget)} demands {demand}",
            )


def _states(ctx: Context, workload: Json, seconds: float) -> Iterator[_Own]:
    ns, selector = workload["metadata"]["namespace"], LabelSelector.parse(workload["spec"]["selector"])
    itself = Query.named(resource_of(workload), objects.name_of(workload), ns)
    with View(ctx.api, itself, Query(kube.REPLICA_SETS, ns), pod_query(ns, selector)) as view:
        for found, replica_sets, pods in view.states(seconds, tick=0.5):
            if not found:
                raise FaultError(f"Someone deleted {objects.title_of(workload)}.")
            yield _Own(found[0], own_pods(found[0], replica_sets, pods))


def _await_rollout(ctx: Context, workload: Json, old_uids: set[str], patience: float | None) -> str | None:
    """Wait for the rollout, and return why it has not finished, if it has not."""
    limit = limits.step_seconds(workload) if patience is None else patience
    furthest: set[tuple[str, str]] = set()  # what each pod has reached. One that flaps makes no further progress.
    moved = time.monotonic()
    for own in _states(ctx, workload, limit * 3 * (wanted_replicas(workload) + 1)):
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
    return ctx.run.stop_reason or f"nothing moved for {units.format_seconds(limit)}"
