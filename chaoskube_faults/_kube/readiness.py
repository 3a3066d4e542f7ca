"""Whether a selection of pods is ready, and if not, which object is to blame and why."""

from collections import Counter
from typing import NamedTuple

from chaoskube_faults._kube.symptoms import PULL_FAILURES, Symptom
from chaoskube_shared import objects
from chaoskube_shared.kube import Json
from chaoskube_shared.units import format_seconds

from . import pulls
from .pod_state import WITHOUT_NODE, State, state_of
from .workloads import Selection

_SCHEDULING_SYMPTOMS = {"Too many pods": Symptom.POD_SLOTS, "PersistentVolumeClaim": Symptom.VOLUME}


class DiagnosedCause(NamedTuple):
    text: str
    symptom: Symptom | None = None


def laggards(selection: Selection) -> list[tuple[Json, str]]:
    """The pods that are not ready, then the workloads that are short of pods or amid a rollout."""
    found = [(pod, "is not ready") for pod in selection.live_pods if not objects.is_ready(pod)]
    # A controller's status lags behind its pods, so they are counted as well.
    ready = Counter((objects.controller_of(pod) or {}).get("uid") for pod in selection.pods if objects.is_ready(pod))
    for controller in selection.controllers:
        ready[controller.owner_uid] += ready[controller.uid]
    for workload in filter(selection.covers, selection.workloads):
        if (count := ready[workload.uid]) < workload.replicas:
            found.append((workload.raw, f"has {count} of {workload.replicas} pods ready"))
        elif not workload.is_rolled_out:
            found.append((workload.raw, "has not finished its rollout"))
    return found


class Diagnosis:
    """Reads causes from a namespace's events."""

    def __init__(self, selection: Selection, events: list[Json], now: float) -> None:
        self._selection = selection
        self._events = objects.events_by_subject(events)
        self._now = now

    def of(self, item: Json, problem: str) -> DiagnosedCause:
        cause = self.of_pod(item) if item["kind"] == "Pod" else self._of_workload(item)
        text = f"{objects.title_of(item)} {problem}"
        return DiagnosedCause(f"{text}: {cause.text}" if cause.text else text, cause.symptom)

    def events_of(self, item: Json) -> list[Json]:
        return self._events.get(item["metadata"]["uid"], [])

    def of_pod(self, pod: Json) -> DiagnosedCause:
        events = self.events_of(pod)
        state, scheduled = state_of(pod), objects.condition_of(pod, "PodScheduled")
        if state == State.SCHEDULING_GATED:
            return DiagnosedCause(f"the scheduling gate {pod['spec']['schedulingGates'][0]['name']} holds it")
        if state == State.READINESS_GATED and (gates := pod["spec"].get("readinessGates")):
            return DiagnosedCause(
                f"it waits for a readiness gate ({', '.join(gate['conditionType'] for gate in gates)})"
            )
        if state in WITHOUT_NODE and scheduled:
            message = scheduled.get("message", "").partition(" preemption:")[0]
            symptom = next((symptom for text, symptom in _SCHEDULING_SYMPTOMS.items() if text in message), None)
            return DiagnosedCause(f"{scheduled.get('reason')}, {message}", symptom)
        if error := pulls.pull_error(pod, events):
            return DiagnosedCause(error, PULL_FAILURES[pulls.cause_of(error)])
        if state == State.CREATING and (pulling := pulls.pull_under_way(events)):
            return self._of_pull(pulling)
        if warning := _latest_warning(events):
            has_no_sandbox = state == State.CREATING and warning.startswith("FailedCreatePodSandBox")
            return DiagnosedCause(warning, Symptom.POD_SANDBOX if has_no_sandbox else None)
        return DiagnosedCause(", ".join(waiting.get("reason", "") for waiting in objects.waiting_states(pod)))

    def _of_pull(self, pulling: Json) -> DiagnosedCause:
        node = pulling.get("source", {}).get("host")
        text = f"{pulling['message']} on {node} for {format_seconds(round(self._now - objects.last_seen(pulling)))}"
        for other in filter(None, map(pulls.pull_under_way, self._events.values())):
            earlier = objects.event_order(other) < objects.event_order(pulling)
            if earlier and other.get("source", {}).get("host") == node and other["message"] != pulling["message"]:
                return DiagnosedCause(f"{text}, behind the pull of {objects.subject_of(other)}", Symptom.PULL_QUEUE)
        return DiagnosedCause(f"{text}, with no error", Symptom.SLOW_PULL)

    def _of_workload(self, workload: Json) -> DiagnosedCause:
        uid = workload["metadata"]["uid"]
        parts = [one.raw for one in self._selection.controllers if one.owner_uid == uid]
        events = sorted((e for item in [workload, *parts] for e in self.events_of(item)), key=objects.event_order)
        refusal = objects.condition_of(workload, "ReplicaFailure").get("message")
        if warning := f"FailedCreate, {refusal}" if refusal else _latest_warning(events[-1:]):
            return DiagnosedCause(warning, Symptom.ADMISSION if "webhook" in warning or "Timeout" in warning else None)
        return DiagnosedCause("")


def _latest_warning(events: list[Json]) -> str | None:
    warnings = [f"{event['reason']}, {event.get('message', '')}" for event in events if event.get("type") == "Warning"]
    return warnings[-1] if warnings else None
