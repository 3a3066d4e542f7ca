"""Steady-state probes for pods."""

from chaoskube_faults._activities.activity import probe
from chaoskube_faults._activities.context import Context
from chaoskube_faults._activities.findings import Finding, Stopwatch, counted, nothing_matches, settle_selection
from chaoskube_faults._activities.readiness import await_ready, await_recovery
from chaoskube_faults._cluster import Json, objects, pulls, units
from chaoskube_faults._cluster.readiness import Cause, Diagnosis
from chaoskube_faults._cluster.workloads import TO_READ_WORKLOADS, Selection, selection_name
from chaoskube_faults._inputs.selectors import EVERYTHING
from chaoskube_faults._inputs.toolkit import Values
from chaoskube_faults._inputs.values import Count, Duration, Namespace, Percentile, Seconds, Selector
from chaoskube_shared import samples

__all__ = ["pods_ready", "pods_start_within"]


def _matches_nothing(ctx: Context, given: Values) -> str | None:
    """No obstacle, because the probe waits for a workload that is yet to come."""
    ns, selector = given["ns"], given["label_selector"]
    if ctx.run.upcoming or Selection.read(ctx.api, ns, selector):
        return None
    return f"Nothing matches {selection_name(ns, selector)}, so the run would be inconclusive."


def _recovery(ctx: Context, given: Values) -> Finding:
    limit = max(ctx.settings.recovery_timeout, given["within"])
    return await_recovery(ctx, given["ns"], given["label_selector"], limit, given["at_least"])


@probe(TO_READ_WORKLOADS, forewarning=_matches_nothing, recovery=_recovery)
def pods_ready(
    ctx: Context,
    ns: Namespace = "default",
    label_selector: Selector = EVERYTHING,
    within: Seconds = 30,
    at_least: Count | None = None,
    hold_for: Seconds = 0,
) -> Finding:
    """True once every selected pod is Ready and its workload has all its replicas and a finished rollout.

    With `at_least`, that many Ready pods are enough. With `hold_for`, it must then stay true for that long.
    """
    return await_ready(ctx.api, ns, label_selector, within, at_least, hold_for)


@probe(TO_READ_WORKLOADS)
def pods_start_within(
    ctx: Context,
    limit: Duration,
    ns: Namespace = "default",
    label_selector: Selector = EVERYTHING,
    percentile: Percentile = 100,
) -> Finding:
    """True if pods took at most `limit` from creation to Ready, at `percentile`.

    It judges the pods made during the run; if there are none, older pods need only be Ready. A pod that is not Ready
    yet, or not even created, counts with its time so far.
    """
    stopwatch = Stopwatch()

    def judge(selection: Selection, events: list[Json]) -> Finding:
        pods, now = ctx.newest(selection.live_pods), ctx.api.now()
        # A pod keeps only its latest change to Ready, which for an old one may be that of a restart.
        pods = [pod for pod in pods if not objects.is_ready(pod) or objects.created_at(pod) >= ctx.since()]
        if selection.live_pods and not pods and not selection.missing:
            return Finding(True, "no pod is new, and all from before are ready")
        times = [_start_up_time(pod, now) for pod in pods] + [stopwatch.seconds] * selection.missing
        if not times:
            return nothing_matches("the selector: its workloads want no pod")
        measured = samples.percentile(times, percentile)
        # The best case is the times so far, and the worst that the stragglers never start.
        stragglers = selection.missing + sum(not objects.is_ready(pod) for pod in pods)
        done = [_start_up_time(pod, now) for pod in pods if objects.is_ready(pod)]
        ok = samples.percentile(done + [float("inf")] * stragglers, percentile) <= limit
        message = f"p{percentile:g} start-up of {counted(len(times), 'pod')} is {units.format_seconds(measured)}"
        cause = Cause("")
        if not ok and pods:
            cause = _cause(max(pods, key=lambda pod: _start_up_time(pod, now)), Diagnosis(selection, events, now))
        message += cause.text
        if selection.missing:
            message += f"; {counted(selection.missing, 'pod')} not created"
        return Finding(ok, message, measured, limit, symptom=cause.symptom, final=ok or measured > limit)

    return settle_selection(ctx.api, ns, label_selector, judge, limit + 2)


def _start_up_time(pod: Json, now: float) -> float:
    ready = objects.is_ready(pod) and objects.epoch(objects.condition_of(pod, "Ready")["lastTransitionTime"])
    return max(int((ready or now) - objects.created_at(pod)), 0)


def _cause(pod: Json, diagnosis: Diagnosis) -> Cause:
    if not objects.is_ready(pod):
        cause = diagnosis.of(pod, "is not ready")
        return Cause(f" so far; {cause.text}", cause.symptom)
    for pull in filter(None, map(pulls.finished_pull, diagnosis.events_of(pod))):
        if pull.queued + pull.download > 1:
            return Cause(f"; {objects.title_of(pod)} {pull}", pull.symptom)
    return Cause(f"; the slowest is {objects.title_of(pod)}")
