"""The `long-grace` incident: a pod is replaced, with its own grace period and hooks."""

from chaoskube_faults._faults.activities.probing import Stopwatch
from chaoskube_faults._incidents import Incident, Replay
from chaoskube_faults._incidents.changes import Prediction, patch_pods
from chaoskube_faults._incidents.draft import SELECTION, Draft
from chaoskube_faults._incidents.subject import Subject
from chaoskube_faults._incidents.trial import STOPS_FASTER_BY, Proof, Trial
from chaoskube_faults._kube import Json, limits, objects, units

from ._overflow import explain, overflows

PATIENCE = 600  # Cluster Autoscaler's --max-graceful-termination-sec
_DEFAULT, _AMPLE = 30, 300


def _longest_hook(subject: Subject) -> tuple[float, Json]:
    hooks = ((limits.pre_stop_seconds(container) or 0, container) for container in subject.pod_spec["containers"])
    return max(hooks, key=lambda hook: hook[0])


def _predict(subject: Subject) -> Prediction | None:
    grace, (pause, container) = limits.grace_seconds(subject.written), _longest_hook(subject)
    if grace <= _DEFAULT or (subject.is_job and not overflows(grace)):
        return None
    field = f"{subject.pod_field}.terminationGracePeriodSeconds"
    if overflows(grace):
        reason = f"{field} overflows: {explain(grace)}"
    elif min(pause, grace) > PATIENCE:
        hook = f"{subject.pod_field}.containers[{container['name']}].lifecycle.preStop"
        reason = f"{hook} waits {pause:g} s and {field} allows it. A drain as a rule waits {PATIENCE} s."
    elif grace > PATIENCE:
        return Prediction(
            False, f"{field} is {grace}, but no hook waits {PATIENCE} s. That holds if it exits on SIGTERM."
        )
    else:
        return Prediction(False, f"{field} is {grace}, within the {PATIENCE} s that a drain as a rule waits.")
    # The API server refuses a sleep that is longer than the grace period.
    shorter = [
        {"name": found["name"], "lifecycle": {"preStop": {"sleep": {"seconds": _AMPLE - _DEFAULT}}}}
        for found in subject.pod_spec["containers"]
        if (objects.field_at(found, ["lifecycle", "preStop", "sleep", "seconds"]) or 0) > _AMPLE - _DEFAULT
    ]
    fields = {"terminationGracePeriodSeconds": _AMPLE} | ({"containers": shorter} if shorter else {})
    cost = f"Work that is still under way after {_AMPLE} s is cut off."
    return Prediction(
        True, reason, [patch_pods(subject, "grace", fields, f"Set terminationGracePeriodSeconds: {_AMPLE}.", cost)]
    )


def _write(draft: Draft) -> None:
    draft.values["stop_limit"] = f"{PATIENCE}s"
    draft.replace_a_pod()
    draft.demand("its grace period does not overflow", "termination.probes.no_overflowing_grace_periods", **SELECTION)
    if not draft.subject.is_job:
        draft.demand(
            "its pod stops in time", "termination.probes.no_pods_stuck_terminating", **SELECTION, limit="${stop_limit}"
        )


def _replay(trial: Trial) -> None:
    def stop_a_pod(subject: Subject) -> Proof:
        pod = trial.replace_a_pod(subject).pod if subject.is_job else trial.look(subject).pods[0]
        if not pod:
            return Proof("inconclusive", f"It got no pod. {trial.latest_warning(subject)}")
        grace, title = pod["spec"]["terminationGracePeriodSeconds"], objects.title_of(pod)
        if overflows(grace):
            return Proof("deviated", explain(grace), f"The API server stored {title} with that value.")

        def is_gone() -> bool:
            return pod["metadata"]["uid"] not in (found["metadata"]["uid"] for found in trial.look(subject).pods)

        stopwatch, met = Stopwatch(), f"{title} was deleted. Its hooks' sleeps ran {STOPS_FASTER_BY} times faster."
        trial.delete(pod)
        # A sleep that was shortened is judged by a patience that is shortened alike. A real process gets all of it.
        is_sleep = min(_longest_hook(subject)[0], grace) > PATIENCE
        if trial.until(is_gone, PATIENCE / STOPS_FASTER_BY if is_sleep else PATIENCE + 10):
            return Proof("held", f"{title} stopped in {units.format_seconds(stopwatch.seconds)}.", met)
        return Proof("deviated", f"{title} was still Terminating after a drain's {PATIENCE} s.", met)

    trial.each(stop_a_pod)


LONG_GRACE = Incident(
    "long-grace",
    "A pod is replaced, with its own grace period and hooks.",
    _write,
    _predict,
    Replay(_replay, keeps_long_stops=True),
    takes_jobs=True,
    column=7,
)
