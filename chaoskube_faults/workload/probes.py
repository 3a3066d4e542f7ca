"""Holds the steady-state probes for pods."""

import time
from dataclasses import replace

from chaoskube_faults._faults.activities.activity import probe
from chaoskube_faults._faults.activities.context import Context
from chaoskube_faults._faults.activities.probing import (
    Outage,
    ProbeOutcome,
    Stopwatch,
    nothing_matches,
    nothing_to_check,
    over_limit,
    settle_selection,
    unseen,
)
from chaoskube_faults._faults.activities.readiness import await_ready, await_recovery, ready_since
from chaoskube_faults._faults.lifecycle.observer import Availability
from chaoskube_faults._faults.observers.outages import describe_outage
from chaoskube_faults._faults.observers.readiness import TO_READ_BUDGETS, ReadinessObserver
from chaoskube_faults._faults.observers.ready_counts import enough_since
from chaoskube_faults._inputs.phrases import counted
from chaoskube_faults._inputs.selectors import EVERYTHING, LabelSelector
from chaoskube_faults._inputs.toolkit import Values
from chaoskube_faults._inputs.values import Count, Duration, Namespace, Percentile, Seconds, Selector, Text
from chaoskube_faults._kube import Json, objects, pulls, units
from chaoskube_faults._kube.readiness import DiagnosedCause, Diagnosis, laggards
from chaoskube_faults._kube.symptoms import Symptom
from chaoskube_faults._kube.workloads import TO_READ_WORKLOADS, Selection, selection_name
from chaoskube_shared import samples, spans

from ._jobs import job_starts_within
from ._restarts import no_restarts

__all__ = ["job_starts_within", "no_restarts", "pods_ready", "pods_start_within", "stays_available"]

_LEAVING_OUT = ", leaving out the time in which its pods were replaced to start or end a fault"


def _not_ready_now(ctx: Context, given: Values) -> str | None:
    """Warn if the pods are not Ready now. That is no obstacle, because the probe waits for what is yet to come."""
    ns = given["ns"]
    if ctx.run.preview.upcoming:
        return None
    selector = ctx.workload(ns, given["workload"]).selector if "workload" in given else given["label_selector"]
    if not (selection := Selection.read(ctx.api, ns, selector)):
        return (
            f"Nothing matches {selection_name(ns, selector)}, so a probe of the hypothesis would find no pod, and the "
            "run would be inconclusive. Check its `ns` and `label_selector`."
        )
    if not selection.live_pods and not selection.missing:
        return (
            f"The workloads for {selection_name(ns, selector)} want no pod (they are scaled to zero), so the run "
            "would be inconclusive. Scale them up first."
        )
    enough = given["at_least"] and sum(map(objects.is_ready, selection.pods)) >= given["at_least"]
    if not enough and (behind := laggards(selection)):
        return (
            f"Right now, {objects.title_of(behind[0][0])} {behind[0][1]}. If that is still so when the run starts, "
            "the steady state fails before any fault, and the run is inconclusive."
        )
    return None


def _recovery(ctx: Context, given: Values) -> ProbeOutcome:
    limit = max(ctx.settings.recovery_timeout, given["within"])
    return await_recovery(ctx, given["ns"], given["label_selector"], limit, given["at_least"])


@probe(TO_READ_WORKLOADS, forewarning=_not_ready_now, recovery=_recovery)
def pods_ready(
    ctx: Context,
    ns: Namespace = "default",
    label_selector: Selector = EVERYTHING,
    within: Seconds = 30,
    at_least: Count | None = None,
    hold_for: Seconds = 0,
) -> ProbeOutcome:
    """True once every selected pod is Ready, and its workload has all its replicas and a finished rollout.

    It waits up to `within`, counted from the end of the last action. With `at_least`, that many Ready pods are enough.
    With `hold_for`, the pods must then stay Ready for that long.
    """
    waited, counts_from = ctx.waited(), ctx.run.clock.counts_from()
    finding = await_ready(ctx.api, ns, label_selector, max(within - waited, 0), at_least, hold_for)
    if finding.ok and waited > within:
        # Its answer is late, so what counts is when the pods became Ready.
        taken = _enough_since(ctx, ns, label_selector, at_least) - counts_from
        if taken > within:
            message = (
                f"{finding.message}, but only {units.format_seconds(taken)} after the last "
                f"action{over_limit(taken, within)}"
            )
            return ProbeOutcome(False, message, round(taken, 3), within)
        return replace(finding, measured=round(max(taken, 0), 3), limit=within)
    return replace(
        finding, measured=finding.measured and round(finding.measured + waited, 3), limit=finding.limit and within
    )


def _enough_since(ctx: Context, ns: str, selector: LabelSelector, at_least: int | None) -> float:
    """Return since when enough pods are Ready, by the runner's clock.

    Pods that have gone since may have been enough.
    """
    since = ready_since(ctx.api, ns, selector, at_least) - ctx.api.clock_skew
    if not at_least:
        return since
    tracks = ctx.readiness(ns).tracks.copy()
    titles = [one.title for one in Selection.read(ctx.api, ns, selector).workloads]
    return min(since, enough_since([tracks[title] for title in titles if title in tracks], at_least))


@probe(TO_READ_WORKLOADS)
def pods_start_within(
    ctx: Context,
    limit: Duration,
    ns: Namespace = "default",
    label_selector: Selector = EVERYTHING,
    percentile: Percentile = 100,
) -> ProbeOutcome:
    """True if the selected pods took at most `limit` from their creation until they were Ready.

    With `percentile`, only that percentage of them must. It checks the pods that were created during the run. If there
    are none, the older pods only need to be Ready. A pod that is not Ready yet, or not even created, counts with its
    time so far.
    """
    stopwatch = Stopwatch(ctx.waited())

    def judge(selection: Selection, events: list[Json]) -> ProbeOutcome:
        pods, now = ctx.newest(selection.live_pods), ctx.api.now()
        # A pod keeps only its latest change to Ready, which for an old one may be that of a restart.
        pods = [pod for pod in pods if not objects.is_ready(pod) or objects.created_at(pod) >= ctx.since()]
        if selection.live_pods and not pods and not selection.missing:
            return ProbeOutcome(True, "no pod was created during the run, and all older pods are Ready")
        times = [_start_up_time(pod, now) for pod in pods] + [stopwatch.seconds] * selection.missing
        if not times:
            return nothing_to_check("the selected workloads are scaled to zero, so there is no pod to check")
        measured = samples.percentile(times, percentile)
        # The best case is the times so far, and the worst that the stragglers never start.
        stragglers = selection.missing + sum(not objects.is_ready(pod) for pod in pods)
        done = [_start_up_time(pod, now) for pod in pods if objects.is_ready(pod)]
        ok = samples.percentile(done + [float("inf")] * stragglers, percentile) <= limit
        message = (
            f"the time from creation to Ready (p{percentile:g} of {counted(len(times), 'pod')}) is "
            f"{units.format_seconds(measured)}"
        )
        cause = DiagnosedCause("")
        if not ok and pods:
            cause = _cause(max(pods, key=lambda pod: _start_up_time(pod, now)), Diagnosis(selection, events, now))
        message += cause.text
        if selection.missing:
            message += f"; {counted(selection.missing, 'pod')} not created"
        if not ok:
            message += f"; the probe allows {units.format_seconds(limit)}"
        return ProbeOutcome(ok, message, measured, limit, symptom=cause.symptom, final=ok or measured > limit)

    return settle_selection(ctx.api, ns, label_selector, judge, limit + 2)


def _whole_recovery(ctx: Context, given: Values) -> ProbeOutcome:
    """Wait for recovery, with time for a rollout that the fault stalled to replace every pod."""
    workload = ctx.workload(given["ns"], given["workload"])
    limit = max(ctx.settings.recovery_timeout, workload.step_seconds * workload.replicas)
    return await_recovery(ctx, given["ns"], workload.selector, limit)


@probe(TO_READ_WORKLOADS | TO_READ_BUDGETS, forewarning=_not_ready_now, recovery=_whole_recovery, looks_back=True)
def stays_available(
    ctx: Context,
    ns: Namespace,
    workload: Text,
    at_least: Count | None = None,
    max_outage: Seconds = 0,
    within: Seconds = 60,
) -> ProbeOutcome:
    """True if the workload has had `at_least` Ready pods ever since the experiment's method began.

    By default `at_least` is what its PodDisruptionBudget demands, or else 1. `max_outage` is the total time for which
    it may have had fewer. Before the method, the probe waits up to `within` for the workload to be Ready.

    If the pods could not be watched for long enough to hide such an outage, the probe neither passes nor fails, and the
    run is inconclusive.
    """
    is_first = not ctx.run.clock.method_began and (
        ctx.run.controlled or not ctx.run.observers.find(ReadinessObserver, ns)
    )
    observer, found, since = ctx.readiness(ns), ctx.workload(ns, workload), ctx.run.clock.method_began
    title = found.title
    settled = await_ready(ctx.api, ns, found.selector, within) if is_first else None
    if not observer.wait(lambda: title in observer.tracks, within):
        return nothing_matches(f"{title} in {ns}")
    track = observer.tracks[title]
    if not (floor := at_least or track.points[-1]["floor"]):
        return nothing_to_check(f"{title} is scaled to zero, so there is no pod to check")
    if settled:
        if not observer.wait(lambda: track.points[-1]["ready"] >= floor, 2 if settled.ok else 0):
            return replace(
                settled,
                ok=False,
                message=f"{title} needs {counted(floor, 'Ready pod')}, and has fewer: {settled.message}",
            )
        return ProbeOutcome(True, f"{title} has {counted(track.points[-1]['ready'], 'Ready pod')}, and needs {floor}")

    def outages() -> list[spans.Span]:
        return ctx.run.without_replacements(track.outages(since, time.time(), at_least))

    observer.catch_up()
    # An outage that still goes on may yet outgrow its limit.
    observer.wait(lambda: track.points[-1]["ready"] >= floor or spans.total(outages()) > max_outage, max_outage + 1)
    so_far = observer.entry_for(title, since, [], at_least)
    down = spans.total(so_far["outages"])

    def outcome(ok: bool, entry: Availability) -> ProbeOutcome:
        seconds, symptom = entry["outage_seconds"], None if ok else Symptom.BELOW_FLOOR
        message = availability_told(entry, max_outage)
        return ProbeOutcome(ok, message, seconds, max_outage, symptom=symptom, details={"floor": floor})

    def as_reported() -> ProbeOutcome:
        entry = observer.reported.get(title)
        is_same_floor = entry and entry["floor"] == floor
        return outcome(False, entry if entry and is_same_floor else observer.entry_for(title, since, [], floor))

    if down > max_outage:
        failure = outcome(False, so_far)
        still = ", and has not recovered yet" if track.points[-1]["ready"] < floor else ""
        outage = Outage(
            f"{title} has had too few Ready pods", as_reported, since is not None and so_far["outages"][0].began > since
        )
        return replace(failure, message=failure.message + still, outage=outage)
    if (blind := observer.blind(since)) and down + spans.total(blind) > max_outage:
        raise unseen(title, blind)
    return outcome(True, so_far)


def availability_told(entry: Availability, max_outage: float) -> str:
    """Say how a workload fared against what `stays_available` allows."""
    name, floor = entry["name"], entry["floor"]
    remark = _LEAVING_OUT if "replacement_seconds" in entry else ""
    if entry["outages"]:
        allowed = f", and the probe allows {units.format_seconds(max_outage)}" if max_outage else ""
        return describe_outage(entry) + allowed + remark
    if remark:
        return f"{name} always had at least {counted(floor, 'Ready pod')}{remark}"
    return f"{name} never had fewer than {counted(entry['lowest'], 'Ready pod')}, and needs {floor}"


def _start_up_time(pod: Json, now: float) -> float:
    ready = objects.is_ready(pod) and objects.epoch(objects.condition_of(pod, "Ready")["lastTransitionTime"])
    return max(int((ready or now) - objects.created_at(pod)), 0)


def _cause(pod: Json, diagnosis: Diagnosis) -> DiagnosedCause:
    if not objects.is_ready(pod):
        cause = diagnosis.of(pod, "is not ready")
        return DiagnosedCause(f" so far; {cause.text}", cause.symptom)
    for pull in filter(None, map(pulls.finished_pull, diagnosis.events_of(pod))):
        if pull.queued + pull.download > 1:
            return DiagnosedCause(f"; {objects.title_of(pod)} {pull}", pull.symptom)
    return DiagnosedCause(f"; the slowest is {objects.title_of(pod)}")
