"""Probes for volumes, and for the scale-up that a slow one can cause."""

from contextlib import suppress
from typing import NamedTuple

from chaoskube_faults._activities.activity import probe
from chaoskube_faults._activities.context import Context
from chaoskube_faults._activities.findings import Finding, counted, nothing_matches, settle, some_of
from chaoskube_faults._cluster import Json, Query, kube, objects, tolerating, units
from chaoskube_faults._cluster.permissions import needs
from chaoskube_faults._cluster.workloads import event_query, node_query, selection_name
from chaoskube_faults._inputs.selectors import EVERYTHING
from chaoskube_faults._inputs.values import Duration, Namespace, Seconds, Selector

__all__ = ["claims_bound_within", "no_scale_up", "no_scale_up_exposure"]

SCALE_UP_DELAY = "cluster-autoscaler.kubernetes.io/pod-scale-up-delay"
_FOR_A_VOLUME = ("unbound immediate PersistentVolumeClaims", "persistent volumes to bind")
_AUTOSCALER_STATUS = "cluster-autoscaler-status"
_TO_FIND_AUTOSCALER = needs("cluster", "get", kube.CONFIG_MAPS, name=_AUTOSCALER_STATUS)


class _Binding(NamedTuple):
    seconds: int
    pending: bool
    title: str


@probe(needs("target", "list watch", kube.CLAIMS) | needs("cluster", "list watch", kube.VOLUMES))
def claims_bound_within(
    ctx: Context, limit: Duration, ns: Namespace = "default", label_selector: Selector = EVERYTHING
) -> Finding:
    """True if each claim was bound at most `limit` after its creation.

    It judges the claims made during the run, or all if there are none, and waits for those that are pending.
    """

    def judge(lists: list[list[Json]]) -> Finding:
        if not (claims := ctx.newest([claim for claim in lists[0] if not objects.is_terminating(claim)])):
            return nothing_matches(f"a claim for {selection_name(ns, label_selector)}")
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
        return Finding(ok, message, taken, limit, symptom=None if ok else "volume", final=ok or taken > limit)

    return settle(ctx.api, [Query(kube.CLAIMS, ns, str(label_selector)), Query(kube.VOLUMES)], judge, limit + 2)


@probe(needs("target", "list watch", kube.PODS, kube.EVENTS) | _TO_FIND_AUTOSCALER)
def no_scale_up_exposure(
    ctx: Context,
    ns: Namespace = "default",
    label_selector: Selector = EVERYTHING,
    scale_up_delay: Seconds = 0,
    within: Seconds = 120,
) -> Finding:
    """True unless a pod was `Unschedulable` for its volume when older than the autoscaler's scale-up delay.

    The delay is `scale_up_delay`, or the pod's own annotation if that is longer. It waits up to `within` for pods to
    be scheduled, and names the smallest delay that would have been safe.
    """
    remark = _without_autoscaler(ctx)

    def judge(lists: list[list[Json]]) -> Finding:
        if not (pods := ctx.newest(lists[0])):
            return nothing_matches(selection_name(ns, label_selector))
        events, now = objects.events_by_subject(lists[1]), ctx.api.now()
        unplaced = [pod for pod in pods if not pod["spec"].get("nodeName")]
        exposures = [
            (_unscheduled_for(pod, now), _delay_for(pod, scale_up_delay), objects.title_of(pod))
            for pod in pods
            for told in [[objects.condition_of(pod, "PodScheduled"), *events.get(pod["metadata"]["uid"], ())]]
            if any(text in said.get("message", "") for said in told for text in _FOR_A_VOLUME)
        ]
        if not exposures:
            if unplaced:
                return Finding(False, f"{objects.title_of(unplaced[0])} is not scheduled yet", final=False)
            return Finding(True, f"no pod of {len(pods)} was Unschedulable for a volume{remark}", 0, scale_up_delay)
        age, delay, title = max(exposures, key=lambda exposure: exposure[0] - exposure[1])
        safe = max(exposures)[0] + 1  # timestamps have whole seconds
        ok = age < delay and not unplaced
        message = (
            f"{title} was Unschedulable for its volume for {age}s{' so far' if unplaced else ''}, against a scale-up "
            f"delay of {units.format_seconds(delay)}; the smallest safe delay is {safe}s{remark}"
        )
        details = {"smallest_safe_delay": safe, "exposure_only": bool(remark)}
        return Finding(ok, message, age, delay, symptom=None if ok else "volume", final=not unplaced, details=details)

    queries = Query(kube.PODS, ns, str(label_selector)), event_query(ns, reason="FailedScheduling")
    return settle(ctx.api, queries, judge, within)


@probe(
    needs("target", "list", kube.EVENTS)
    | needs("cluster", "get list", kube.NODES, kube.NAMESPACES)
    | _TO_FIND_AUTOSCALER
)
def no_scale_up(ctx: Context, ns: Namespace = "default", look_back: Duration | None = None) -> Finding:
    """True if no pod in `ns` got `TriggeredScaleUp` and no node joined during the run, or in the last `look_back`."""
    since = ctx.since(look_back) if look_back else ctx.started
    if not ctx.api.find(kube.NAMESPACES.at(name=ns)):
        return nothing_matches(f"the namespace {ns}")
    nodes = node_query(EVERYTHING).list(ctx.api)
    signs = [
        f"{objects.subject_of(event)}: {event['message']}"
        for event in event_query(ns, reason="TriggeredScaleUp").list(ctx.api)
        if objects.last_seen(event) >= since
    ]
    signs += [f"{objects.title_of(node)} is new" for node in nodes if objects.created_at(node) >= since]
    if signs:
        return Finding(False, some_of(signs), symptom="volume")
    return Finding(True, f"no scale-up, and still {counted(len(nodes), 'node')}{_without_autoscaler(ctx)}")


def _unscheduled_for(pod: Json, now: float) -> int:
    """From its creation, which is where the autoscaler counts from."""
    scheduled = objects.condition_of(pod, "PodScheduled")
    end = objects.epoch(scheduled["lastTransitionTime"]) if scheduled.get("status") == "True" else now
    return int(end - objects.created_at(pod))


def _delay_for(pod: Json, given: float) -> float:
    """The autoscaler ignores an annotation that is shorter, or that has no unit."""
    text = objects.annotations_of(pod).get(SCALE_UP_DELAY, "")
    with suppress(ValueError):
        return max(units.parse_seconds(text), given) if text.endswith(("s", "m", "h")) else given
    return given


def _without_autoscaler(ctx: Context) -> str:
    with tolerating(403):
        if ctx.api.find(kube.CONFIG_MAPS.at("kube-system", _AUTOSCALER_STATUS)):
            return ""
    return " (no Cluster Autoscaler was found, so this measured exposure only)"
