"""Holds the faults of pod termination."""

import math
from typing import Annotated

from pydantic import Field

from chaoskube_faults._faults import FaultError, log
from chaoskube_faults._faults.activities import guards
from chaoskube_faults._faults.activities.activity import Work, action, fault
from chaoskube_faults._faults.activities.context import Context
from chaoskube_faults._faults.activities.probing import Stopwatch
from chaoskube_faults._faults.lifecycle.fixtures import RUN_LABEL
from chaoskube_faults._faults.lifecycle.plan import Objection, Plan, Strength, reservation
from chaoskube_faults._faults.mechanisms import TO_GRANT
from chaoskube_faults._faults.mechanisms.admission import TO_MUTATE, AdmissionProxy, rule
from chaoskube_faults._inputs.phrases import counted
from chaoskube_faults._inputs.selectors import LabelSelector
from chaoskube_faults._inputs.toolkit import Values
from chaoskube_faults._inputs.values import Count, Duration, Namespace, Seconds, Selector, Whole
from chaoskube_faults._kube import Json, Query, View, kube, objects, units
from chaoskube_faults._kube.permissions import needs
from chaoskube_faults._kube.workloads import TO_READ_WORKLOADS, Selection, selection_name, slim_pod
from chaoskube_shared.behaviours.grace import Grace
from chaoskube_shared.replacement import INJECTED_GRACE_LABEL
from chaoskube_shared.undo import ReplacePods

from ._holding import hold_deletion
from ._overflow import INT64_MAX, INT64_MIN, explain, longest_stop

__all__ = ["churn_pods", "delete_pods", "hold_deletion", "inject_grace_period"]

_TO_REPLACE = needs("target", "list watch", kube.PODS) | needs("target", "create", kube.PODS, sub="eviction")
_LONG_STOP = 3600
_START_SECONDS = 120


@fault(TO_MUTATE | TO_GRANT | TO_READ_WORKLOADS | _TO_REPLACE)
def inject_grace_period(
    ctx: Context,
    ns: Namespace,
    label_selector: Selector,
    seconds: Annotated[Whole, Field(ge=INT64_MIN, le=INT64_MAX)],
    hold: Annotated[Seconds, Field(le=600)] = 15,
    duration: Duration = 600,
    bare_pods: bool = False,
) -> Plan:
    """Give the selected new pods a `terminationGracePeriodSeconds` of `seconds`, which may be extreme.

    Containers with no `preStop` hook also get one that sleeps for `hold`, so that they are slow to stop. When the fault
    ends, those pods are evicted with their ordinary grace period. Pods of a Job or of no controller are left out unless
    `bare_pods` is true, because their work would be lost. The result's `hits` counts the pods that were changed.
    """
    selection, name = Selection.read(ctx.api, ns, label_selector), selection_name(ns, label_selector)
    sleep, count = max(min(math.ceil(hold), seconds), 0), len(selection.pods)
    objections = [*guards.of_namespace(ctx, ns, label_selector), *guards.of_selector(label_selector, ns)]
    for workload in ctx.workloads_behind(ns, label_selector, with_budgets=True):
        for guard, reason in guards.of_evictions(workload):
            objections.append(
                Objection(
                    guard,
                    f"{reason}, so its pods could not be replaced when the fault ends, and would keep the injected "
                    "grace period",
                )
            )
    if longest_stop(seconds) > duration and not _only_ours(ctx, selection):
        reason = (
            "A pod that ignores SIGTERM would stay Terminating after the fault has ended, and nothing can shorten that"
        )
        objections.append(Objection("unbounded-stop", f"{explain(seconds)} {reason}"))
    location, behaviour = ctx.new_location(), Grace(seconds=seconds, hold=sleep, bare_pods=bare_pods)
    replacing = ReplacePods(ns=ns, fault=location.name)
    proxy = AdmissionProxy(location, behaviour, grants=_TO_REPLACE, target_ns=ns, then_undo=[replacing])
    proxy.add_webhook("grace", [rule(kube.PODS, "CREATE")], guards.namespace_selector(ctx, ns), label_selector)
    # Pods go one at a time. Each sleeps first, and the next waits for its replacement.
    proxy.undo_seconds = sleep + min(sleep * count + _START_SECONDS * max(count - 1, 0), _LONG_STOP)
    return Plan(
        mechanism=proxy,
        summary=f"new pods for {name} get a grace period of {seconds} s",
        duration=duration,
        targets=[f"new pods of {item.title}" for item in selection.workloads] or [f"new pods for {name}"],
        objections=objections,
        notes=[explain(seconds)],
        exclusive=reservation("grace", ns, label_selector),
        strength=lambda totals: [Strength(asked=f"{seconds} s", measured=f"on {counted(proxy.count(totals), 'pod')}")],
        if_no_hits="No selected pod was created, and only new pods get the grace period. Replace some during the "
        "fault, for example with churn_pods.",
    )


@action(needs("target", "list watch delete", kube.PODS) | guards.TO_CHECK_GUARDS)
def churn_pods(
    ctx: Context,
    ns: Namespace,
    label_selector: Selector,
    count: Annotated[Count, Field(le=1000)] = 10,
    duration: Annotated[Duration, Field(le=3600)] = 120,
    patience: Seconds = 20,
) -> Work:
    """Delete the newest selected pod, wait for its replacement to be Ready, and repeat.

    It stops after `count` deletions, after `duration`, or when a replacement takes longer than `patience`. It never
    forces a deletion, and leaves pods of a Job or of no controller alone.

    With `inject_grace_period`, the first deletion only creates a pod that has the injected grace period. The action
    fails if it stops before it has deleted such a pod.
    """
    query, name = Query(kube.PODS, ns, str(label_selector), keep=_keep_pod), selection_name(ns, label_selector)
    pods = list(filter(objects.is_replaceable, query.list(ctx.api)))
    objections = [*guards.of_namespace(ctx, ns, label_selector), *guards.of_selector(label_selector, ns)]
    injected = any(isinstance(fault.mechanism.rules, Grace) for fault in ctx.run.in_force())
    for pod in [] if injected else pods:
        if longest_stop(seconds := pod["spec"].get("terminationGracePeriodSeconds", 0)) > _LONG_STOP:
            objections.append(
                Objection(
                    "unbounded-stop",
                    f"{objects.title_of(pod)} could stay Terminating for over an hour once it is deleted. "
                    f"{explain(seconds)[:-1]}",
                )
            )

    def do() -> Values:
        deleted, stopwatch, because = dict[str, Json](), Stopwatch(), "it reached its count"

        def ready(found: list[Json]) -> list[Json]:
            live = [pod for pod in found if objects.is_ready(pod) and pod["metadata"]["uid"] not in deleted]
            return list(filter(objects.is_replaceable, live))

        with View(ctx.api, query) as view:
            if not (wanted := len(ready(*view.lists()))):
                raise FaultError(
                    "churn_pods has nothing to delete: no Ready pod that a controller would replace matches "
                    f"{name}. Check its `ns` and `label_selector`."
                )
            known = {pod["metadata"]["uid"] for pod in view.lists()[0]}
            while len(deleted) < count:
                if ctx.run.stop_reason or stopwatch.seconds >= duration:
                    because = ctx.run.stop_reason or "its duration ran out"
                    break
                candidates = ready(*view.lists())
                pod = max(candidates, key=lambda pod: (pod["metadata"]["uid"] not in known, objects.created_at(pod)))
                _delete_gracefully(ctx, pod)
                deleted[pod["metadata"]["uid"]] = pod
                if not view.until(
                    lambda found: len(ready(found)) >= wanted, min(patience, duration - stopwatch.seconds)
                ):
                    because = "a replacement was not Ready in time"
                    break
            if any(pod["carries"] for pod in view.lists()[0]) and not any(pod["carries"] for pod in deleted.values()):
                raise FaultError(
                    "No pod with the injected grace period was stopped, so that grace period was not tested. "
                    f"churn_pods ended first, because {because}. Raise its `count` or `patience`."
                )
        ctx.run.changed(ns, name, "deletion", f"Deleted {counted(len(deleted), 'pod')} for {name}.")
        log.info("churn_pods deleted %s, and stopped because %s.", counted(len(deleted), "pod"), because)
        return {"deleted": list(map(objects.name_of, deleted.values())), "stopped_because": because}

    return Work(
        summary=f"delete up to {counted(count, 'pod')} for {name}, one after another, within "
        f"{units.format_seconds(duration)}",
        targets=[objects.title_of(pod) for pod in pods],
        objections=objections,
        do=do,
    )


@action(needs("target", "list delete", kube.PODS) | guards.TO_CHECK_GUARDS)
def delete_pods(
    ctx: Context, ns: Namespace, label_selector: Selector, count: Annotated[Count, Field(le=1000)] = 1
) -> Work:
    """Delete `count` of the selected pods at once, even if a PodDisruptionBudget would forbid their eviction.

    It never forces a deletion, and leaves pods of a Job or of no controller alone, since nothing would replace them.
    """
    name = selection_name(ns, label_selector)
    live = [
        pod
        for pod in Query(kube.PODS, ns, str(label_selector), keep=slim_pod).list(ctx.api)
        if not objects.is_terminating(pod)
    ]
    pods = [pod for pod in live if objects.is_replaceable(pod) and not objects.is_finished(pod)][:count]

    def do() -> Values:
        if not pods:
            raise FaultError(
                f"delete_pods has nothing to delete: no pod that a controller would replace matches {name}. Check "
                "its `ns` and `label_selector`."
            )
        for pod in pods:
            _delete_gracefully(ctx, pod)
        ctx.run.changed(ns, name, "deletion", f"Deleted {', '.join(map(objects.title_of, pods))} in {ns}.")
        return {"deleted": list(map(objects.name_of, pods))}

    return Work(
        summary=f"delete {counted(count, 'pod')} for {name}",
        targets=[objects.title_of(pod) for pod in pods],
        objections=[*guards.of_namespace(ctx, ns, label_selector), *guards.of_selector(label_selector, ns)],
        do=do,
    )


def _keep_pod(pod: Json) -> Json:
    return slim_pod(pod) | {"carries": INJECTED_GRACE_LABEL in objects.labels_of(pod)}


def _delete_gracefully(ctx: Context, pod: Json) -> None:
    """Delete a pod, never by force. With a grace period of 0, a plain delete would be a forced one."""
    grace = {"gracePeriodSeconds": 1} if pod["spec"].get("terminationGracePeriodSeconds") == 0 else {}
    path = kube.PODS.at(pod["metadata"]["namespace"], objects.name_of(pod))
    ctx.api.delete(path, preconditions={"uid": pod["metadata"]["uid"]}, **grace)


def _only_ours(ctx: Context, selection: Selection) -> bool:
    """Return whether the selector picks only workloads that the experiment itself creates."""
    selector: LabelSelector = selection.selector
    ours = [item for item in selection.workloads if item.labels.get(RUN_LABEL) == ctx.run.id]
    foreign = len(ours) < len(selection.workloads) or not all(map(objects.controller_of, selection.pods))
    return bool(selector and (ours or ctx.upcoming_behind(selector)) and not foreign)
