"""Holds the probes for image pulls."""

from dataclasses import asdict, replace

from chaoskube_faults._faults import FaultError
from chaoskube_faults._faults.activities.activity import probe
from chaoskube_faults._faults.activities.context import Context
from chaoskube_faults._faults.activities.probing import (
    ProbeOutcome,
    nothing_to_check,
    settle_selection,
)
from chaoskube_faults._faults.activities.readiness import await_recovery
from chaoskube_faults._inputs.phrases import counted, some_of
from chaoskube_faults._inputs.selectors import EVERYTHING, LabelSelector
from chaoskube_faults._inputs.values import Duration, Namespace, Seconds, Selector
from chaoskube_faults._kube import Json, objects, pulls, units
from chaoskube_faults._kube.pod_state import WITHOUT_IMAGE, WITHOUT_NODE, State, state_of, waiting_since
from chaoskube_faults._kube.readiness import Diagnosis
from chaoskube_faults._kube.symptoms import PULL_FAILURES, Symptom
from chaoskube_faults._kube.workloads import TO_READ_WORKLOADS, Selection, selection_name

__all__ = [
    "no_pods_stuck_creating",
    "no_pull_failures",
    "pull_failure_cause",
    "pulls_finish_within",
    "recovers_within",
]


@probe(TO_READ_WORKLOADS)
def pulls_finish_within(
    ctx: Context,
    limit: Duration,
    ns: Namespace = "default",
    label_selector: Selector = EVERYTHING,
    max_queued: Seconds | None = None,
    max_download: Duration | None = None,
) -> ProbeOutcome:
    """True if each image pull of the selected pods during the run took at most `limit`.

    It uses the kubelet's own times. `max_queued` also limits the wait behind other pulls, and `max_download` the
    download itself. It waits for pulls that are under way, and is false if the selected pods pulled nothing.
    """

    def excess(pull: pulls.FinishedPull) -> float:
        parts = [(pull.queued + pull.download, limit), (pull.queued, max_queued), (pull.download, max_download)]
        return max(taken - allowed for taken, allowed in parts if allowed is not None)

    def judge(selection: Selection, events: list[Json]) -> ProbeOutcome:
        diagnosis = Diagnosis(selection, events, ctx.api.now())
        recent = [event for event in selection.concerned_by(events) if objects.last_seen(event) >= ctx.since()]
        done = [(objects.subject_of(event), pull) for event in recent if (pull := pulls.finished_pull(event))]
        if (worst := max(done, key=lambda found: excess(found[1]), default=None)) is None or excess(worst[1]) <= 0:
            for pod in filter(_lacks_image, selection.live_pods):
                cause = diagnosis.of(pod, "has no image yet")
                return ProbeOutcome(False, cause.text, None, limit, symptom=cause.symptom, final=False)
            # The kubelet's event can be lost. Then the time for which the pod waited stands in for it.
            told = {event["involvedObject"].get("uid") for event in recent if event.get("reason") == "Pulled"}
            for stay in ctx.history(ns).ended_stays(State.CREATING, label_selector, 0):
                if stay.seconds > limit and stay.pod["metadata"]["uid"] not in told:
                    message = (
                        f"{objects.title_of(stay.pod)} waited {units.format_seconds(stay.seconds)} for its container "
                        f"to be created, and the probe allows {units.format_seconds(limit)} for an image pull"
                    )
                    return ProbeOutcome(False, message, round(stay.seconds, 3), limit, symptom=Symptom.SLOW_PULL)
        if not worst:
            return nothing_to_check(
                f"no pod for {selection_name(ns, label_selector)} pulled an image, because the images were cached. "
                "Put evict_image or start_canary before this probe"
            )
        subject, pull = worst
        ok, details = excess(pull) <= 0, {"pulls": [{"pod": pod} | asdict(found) for pod, found in done[:100]]}
        finding = ProbeOutcome(ok, f"{subject} {pull}", pull.queued + pull.download, limit, details=details)
        return _never_pulled(selection) or finding if ok else replace(finding, symptom=pull.symptom)

    return settle_selection(ctx.api, ns, label_selector, judge, limit + 2)


@probe(TO_READ_WORKLOADS)
def no_pods_stuck_creating(
    ctx: Context, ns: Namespace = "default", label_selector: Selector = EVERYTHING, limit: Duration = 60
) -> ProbeOutcome:
    """True unless a selected pod stays in `ContainerCreating` for longer than `limit`.

    If pods are in that state when it is called, it waits to see whether they leave it in time.
    """
    counts_from = ctx.run.clock.counts_from()

    def judge(selection: Selection, events: list[Json]) -> ProbeOutcome:
        now = ctx.api.now()
        for stay in ctx.history(ns).ended_stays(State.CREATING, label_selector, counts_from):
            if stay.seconds > limit:
                lasted = units.format_seconds(stay.seconds)
                message = f"{objects.title_of(stay.pod)} was stuck in ContainerCreating for {lasted}"
                return ProbeOutcome(False, message, round(stay.seconds), limit)
        creating = {
            objects.name_of(pod): now - waiting_since(pod) for pod in selection.pods if state_of(pod) == State.CREATING
        }
        if not (stuck := [pod for pod in selection.pods if creating.get(objects.name_of(pod), 0) > limit]):
            calm = ProbeOutcome(
                True, f"none of {counted(len(selection.pods), 'pod')} is stuck in ContainerCreating", final=not creating
            )
            return _never_pulled(selection) or calm
        causes = [Diagnosis(selection, events, now).of(pod, "is stuck in ContainerCreating") for pod in stuck[:5]]
        message = some_of([cause.text for cause in causes], len(stuck))
        return ProbeOutcome(False, message, round(max(creating.values())), limit, symptom=causes[0].symptom)

    return settle_selection(ctx.api, ns, label_selector, judge, limit + 2)


@probe(TO_READ_WORKLOADS)
def no_pull_failures(
    ctx: Context, ns: Namespace = "default", label_selector: Selector = EVERYTHING, within: Seconds = 30
) -> ProbeOutcome:
    """True if every selected pod gets its image: no pull fails, and none is still unfinished after `within`.

    The probe's `details` in the journal list the failing pods by cause.
    """
    return _pull_failures(ctx, ns, label_selector, within)


@probe(TO_READ_WORKLOADS)
def pull_failure_cause(
    ctx: Context, ns: Namespace = "default", label_selector: Selector = EVERYTHING, within: Seconds = 30
) -> ProbeOutcome:
    """Return the most common reason why the selected pods cannot pull their images, to compare with a `tolerance`.

    It is one of `auth`, `rate-limit`, `missing`, `corrupt`, `server`, `network`, `still-waiting` (no error, but no
    image after `within` either) and `none`. It returns false if the selector matches no pod.
    """
    finding = _pull_failures(ctx, ns, label_selector, within)
    return replace(finding, answer="none" if finding.ok else next(iter(finding.details), None))


@probe(TO_READ_WORKLOADS)
def recovers_within(
    ctx: Context, ns: Namespace = "default", label_selector: Selector = EVERYTHING, limit: Duration = 60
) -> ProbeOutcome:
    """True if the selected pods are Ready at most `limit` after this run's faults ended.

    Put `lift_faults` before it. If a pull had failed, the time that the kubelet waits before it retries is added to
    `limit`.
    """
    if ctx.run.in_force():
        raise FaultError(
            "The probe recovers_within times the recovery after a fault, but a fault is still in force. Put "
            "lift_faults before this probe."
        )
    return await_recovery(ctx, ns, label_selector, limit)


def _pull_failures(ctx: Context, ns: str, selector: LabelSelector, within: float) -> ProbeOutcome:
    history, counts_from = ctx.history(ns), ctx.run.clock.counts_from()

    def judge(selection: Selection, events: list[Json]) -> ProbeOutcome:
        by_pod, failures = objects.events_by_subject(events), dict[str, list[str]]()
        # A pod that has its image by now is judged as it was when it failed.
        earlier = [stay.pod for stay in history.ended_stays(State.PULL_FAILED, selector, counts_from)]
        for pod in {pod["metadata"]["uid"]: pod for pod in [*selection.live_pods, *earlier]}.values():
            own = by_pod.get(pod["metadata"]["uid"], [])
            if error := pulls.pull_error(pod, own, history.pull_error_of(pod)):
                failures.setdefault(pulls.cause_of(error), []).append(f"{objects.title_of(pod)}: {error}")
            elif state_of(pod) == State.CREATING:
                waits = (pulls.pull_under_way(own) or {}).get("message", "its container has not been created yet")
                failures.setdefault("still-waiting", []).append(f"{objects.title_of(pod)}: {waits}")
        if not failures:
            settled = not any(map(_lacks_image, selection.live_pods))
            calm = ProbeOutcome(
                True, f"no image pull is failing for the {counted(len(selection.pods), 'selected pod')}", final=settled
            )
            return _never_pulled(selection) or calm
        ranked = sorted(failures, key=lambda cause: (cause == "still-waiting", -len(failures[cause])))
        message = some_of(
            [
                f"{counted(len(failures[cause]), 'pod')} did not get an image (cause: {cause}), such as "
                f"{failures[cause][0]}"
                for cause in ranked
            ]
        )
        waiting, details = ranked[0] == "still-waiting", {cause: failures[cause][:100] for cause in ranked}
        symptom = Symptom.SLOW_PULL if waiting else PULL_FAILURES[ranked[0]]
        return ProbeOutcome(False, message, symptom=symptom, final=not waiting, details=details)

    return settle_selection(ctx.api, ns, selector, judge, within)


def _never_pulled(selection: Selection) -> ProbeOutcome | None:
    """Fail if a pod did not get as far as a node, since that says nothing good about its pull."""
    if absent := selection.missing + sum(state_of(pod) in WITHOUT_NODE for pod in selection.live_pods):
        return ProbeOutcome(
            False,
            f"{counted(absent, 'pod')} did not get created or scheduled, so no image pull could start",
            final=False,
        )
    return (
        None
        if selection.live_pods
        else nothing_to_check("the selected workloads are scaled to zero, so there is no pod to check")
    )


def _lacks_image(pod: Json) -> bool:
    return state_of(pod) in WITHOUT_IMAGE
