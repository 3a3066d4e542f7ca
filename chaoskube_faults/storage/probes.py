"""Holds the probes for volumes, and for the scale-up that a slow one can cause."""

from contextlib import suppress
from typing import NamedTuple

from chaoskube_faults._faults.activities.activity import probe
from chaoskube_faults._faults.activities.context import Context
from chaoskube_faults._faults.activities.probing import (
    ProbeOutcome,
    nothing_matches,
    nothing_to_check,
    over_limit,
    settle,
)
from chaoskube_faults._inputs.phrases import counted, some_of
from chaoskube_faults._inputs.selectors import EVERYTHING
from chaoskube_faults._inputs.values import Duration, Namespace, Seconds, Selector
from chaoskube_faults._kube import Json, Query, kube, objects, units
from chaoskube_faults._kube.permissions import needs
from chaoskube_faults._kube.pod_state import WITHOUT_NODE, state_of
from chaoskube_faults._kube.symptoms import Symptom
from chaoskube_faults._kube.workloads import event_query, node_query, selection_name

from ._autoscaler import TO_FIND_AUTOSCALER, autoscaler_of, decision_in

__all__ = ["claims_bound_within", "no_scale_up", "no_scale_up_exposure"]

SCALE_UP_DELAY = "cluster-autoscaler.kubernetes.io/pod-scale-up-delay"
_RISK = (
    " (no autoscaler runs in this cluster, so this shows exposure only: older versions of Cluster Autoscaler added a "
    "node for such a pod, and today's Cluster Autoscaler and Karpenter usually do not)"
)
_FOR_A_VOLUME = ("unbound immediate PersistentVolumeClaims", "persistent volumes to bind")


class _Binding(NamedTuple):
    seconds: int
    pending: bool
    title: str


@probe(needs("target", "list watch", kube.CLAIMS) | needs("cluster", "list watch", kube.VOLUMES))
def claims_bound_within(
    ctx: Context, limit: Duration, ns: Namespace = "default", label_selector: Selector = EVERYTHING
) -> ProbeOutcome:
    """True if each selected PersistentVolumeClaim was bound at most `limit` after it was created.

    It checks the claims that were created during the run, or all claims if there are none, and waits for those that are
    pending.
    """

    def judge(lists: list[list[Json]]) -> ProbeOutcome:
        if not (claims := ctx.newest([claim for claim in lists[0] if not objects.is_terminating(claim)])):
            return nothing_to_check(
                f"no PersistentVolumeClaim matches {selection_name(ns, label_selector)}. Check the probe's `ns` and "
                "`label_selector`, which selects claims and not pods"
            )
        volumes = {objects.name_of(volume): volume for volume in lists[1]}

        def binding(claim: Json) -> _Binding:
            volume = volumes.get(claim["spec"].get("volumeName", ""))
            end, pending = ctx.api.now(), True
            if volume and volume["status"].get("phase") == claim["status"].get("phase") == "Bound":
                stamp = volume["status"].get("lastPhaseTransitionTime") or volume["metadata"]["creationTimestamp"]
                end, pending = objects.epoch(stamp), False
            return _Binding(max(int(end - objects.created_at(claim)), 0), pending, objects.title_of(claim))

        bindings = list(map(binding, claims))
        waiting = [found for found in bindings if found.pending]
        taken, pending, title = max(bindings) if max(bindings).seconds > limit else max(waiting or bindings)
        ok = not pending and taken <= limit
        message = f"{title} {'has been pending for' if pending else 'was bound in'} {units.format_seconds(taken)}"
        message += over_limit(taken, limit)
        return ProbeOutcome(
            ok, message, taken, limit, symptom=None if ok else Symptom.VOLUME, final=ok or taken > limit
        )

    return settle(ctx.api, [Query(kube.CLAIMS, ns, str(label_selector)), Query(kube.VOLUMES)], judge, limit + 2)


@probe(needs("target", "list watch", kube.PODS, kube.EVENTS) | TO_FIND_AUTOSCALER)
def no_scale_up_exposure(
    ctx: Context,
    ns: Namespace = "default",
    label_selector: Selector = EVERYTHING,
    scale_up_delay: Seconds = 0,
    within: Seconds = 120,
) -> ProbeOutcome:
    """True unless the cluster's autoscaler added a node for a pod that was only waiting for its volume.

    In a cluster with no autoscaler, it checks whether an older Cluster Autoscaler would have: it is false if such a pod
    was `Unschedulable` for longer than `scale_up_delay`, or than its own `pod-scale-up-delay` annotation if that is
    longer. It waits up to `within` for pods to be scheduled, and reports the smallest delay that would have been safe.
    """
    autoscaler, exposed = autoscaler_of(ctx.api), set[str]()

    def judge(lists: list[list[Json]]) -> ProbeOutcome:
        if not (pods := ctx.newest(lists[0])):
            return nothing_matches(selection_name(ns, label_selector))
        events, now = objects.events_by_subject(lists[1]), ctx.api.now()
        unplaced = [pod for pod in pods if state_of(pod) in WITHOUT_NODE]
        for pod in pods:
            told = [objects.condition_of(pod, "PodScheduled"), *events.get(pod["metadata"]["uid"], ())]
            if any(text in said.get("message", "") for said in told for text in _FOR_A_VOLUME):
                exposed.add(pod["metadata"]["uid"])
        exposures = [
            (_unscheduled_for(pod, now), _delay_for(pod, scale_up_delay), objects.title_of(pod))
            for pod in pods
            if pod["metadata"]["uid"] in exposed
        ]
        if not exposures:
            if unplaced:
                return ProbeOutcome(False, f"{objects.title_of(unplaced[0])} is not scheduled yet", final=False)
            return ProbeOutcome(
                True,
                f"no selected pod ({len(pods)} in all) was Unschedulable while it waited for a volume",
                0,
                scale_up_delay,
            )
        age, delay, title = max(exposures, key=lambda exposure: exposure[0] - exposure[1])
        safe = max(exposures)[0] + 1  # timestamps have whole seconds
        message = f"{title} was Unschedulable for its volume for {age}s{' so far' if unplaced else ''}"
        decisions = [found for uid in exposed for event in events.get(uid, ()) if (found := decision_in(event))]
        details = {"smallest_safe_delay": safe, "exposure_only": not (autoscaler or decisions)}
        if autoscaler or decisions:
            added = next((found.text for found in decisions if found.adds_a_node), None)
            message += (
                f", and the autoscaler added a node for it: {added}"
                if added
                else f", and {autoscaler or 'the autoscaler'} added no node"
            )
            ok = not added and not unplaced
            return ProbeOutcome(
                ok, message, age, symptom=None if ok else Symptom.VOLUME, final=not unplaced, details=details
            )
        ok = age < delay and not unplaced
        message += (
            f", and an autoscaler is taken to add a node after {units.format_seconds(delay)}; the smallest safe delay "
            f"(--new-pod-scale-up-delay) is {safe}s"
        ) + _RISK
        return ProbeOutcome(
            ok, message, age, delay, symptom=None if ok else Symptom.VOLUME, final=not unplaced, details=details
        )

    queries = Query(kube.PODS, ns, str(label_selector)), event_query(ns)
    return settle(ctx.api, queries, judge, within)


@probe(
    needs("target", "list", kube.EVENTS)
    | needs("cluster", "get list", kube.NODES, kube.NAMESPACES)
    | TO_FIND_AUTOSCALER
)
def no_scale_up(ctx: Context, ns: Namespace = "default", look_back: Duration | None = None) -> ProbeOutcome:
    """True if no pod in `ns` made an autoscaler add a node, and no node joined the cluster.

    It looks at the time since the run began, or at the last `look_back`.
    """
    since = ctx.since(look_back) if look_back else ctx.started
    if not ctx.api.find(kube.NAMESPACES.at(name=ns)):
        return nothing_to_check(f"the namespace {ns} does not exist")
    nodes = node_query(EVERYTHING).list(ctx.api)
    signs = [
        found.text
        for event in event_query(ns).list(ctx.api)
        if objects.last_seen(event) >= since and (found := decision_in(event)) and found.adds_a_node
    ]
    signs += [
        f"{objects.title_of(node)} is new in the cluster, so a scale-up took place"
        for node in nodes
        if objects.created_at(node) >= since
    ]
    if signs:
        return ProbeOutcome(False, some_of(signs), symptom=Symptom.VOLUME)
    return ProbeOutcome(
        True,
        f"no node was added, and the cluster still has {counted(len(nodes), 'node')}"
        + ("" if autoscaler_of(ctx.api) else " (no autoscaler was found)"),
    )


def _unscheduled_for(pod: Json, now: float) -> int:
    """Return how long a pod was unscheduled from its creation, which is where the autoscaler counts from."""
    scheduled = objects.condition_of(pod, "PodScheduled")
    end = objects.epoch(scheduled["lastTransitionTime"]) if scheduled.get("status") == "True" else now
    return int(end - objects.created_at(pod))


def _delay_for(pod: Json, given: float) -> float:
    """Return a pod's scale-up delay. The autoscaler ignores an annotation that is shorter, or that has no unit."""
    text = objects.annotations_of(pod).get(SCALE_UP_DELAY, "")
    with suppress(ValueError):
        return max(units.parse_seconds(text), given) if text.endswith(("s", "m", "h")) else given
    return given
