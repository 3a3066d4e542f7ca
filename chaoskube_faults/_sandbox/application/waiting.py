"""Waits until each workload is Ready or cannot get there, and says why of those that are not."""

import time
from collections import defaultdict
from typing import NamedTuple

from chaoskube_faults._inputs.selectors import EVERYTHING
from chaoskube_faults._kube import Api, Json, Query, View, kube, objects
from chaoskube_faults._kube.model import Application, workload_of
from chaoskube_faults._kube.readiness import Diagnosis
from chaoskube_faults._kube.workloads import CONTROLLERS, Selection

_OWNERS = (*CONTROLLERS, kube.JOBS)
# Such a state is normal for a moment: a claim binds, or a server crashes until its database is up.
_PATIENCE_SECONDS = 20
_CRASHES = 3
_SETTLING_SECONDS = 3
_STUCK_STATES = ("ErrImage", "ImagePullBackOff", "InvalidImageName", "CreateContainer")
_STUCK_EVENTS = ("FailedMount", "FailedCreatePodSandBox")


class _Problem(NamedTuple):
    cause: str
    patience: float = float("inf")  # for how long it may last before waiting is pointless


def wait_for(api: Api, workloads: list[Json], missing_images: set[str], seconds: float) -> list[str]:
    """`workloads` are as the API server stored them. Returns a line for each that is not Ready, or not done."""
    awaited = {item["metadata"]["uid"] for item in workloads}
    stuck_since: dict[str, float] = {}
    lines: list[str] = []
    with View(api, Query(kube.PODS), Query(kube.EVENTS), *map(Query, _OWNERS)) as view:
        for pods, events, *lists in view.states(seconds):
            owners = [item for found in lists for item in found]
            state, now = _State(pods, events, owners, missing_images), time.monotonic()
            lines, hopeful, earlier, stuck_since = [], False, stuck_since, {}
            for workload in (item for item in owners + pods if item["metadata"]["uid"] in awaited):
                if problem := state.problem_of(workload):
                    uid = workload["metadata"]["uid"]
                    if problem.patience < float("inf"):
                        stuck_since[uid] = earlier.get(uid, now)
                    hopeful |= now - stuck_since.get(uid, now) < problem.patience
                    lines.append(
                        f"{objects.title_of(workload)} in {workload['metadata']['namespace']}: {problem.cause}"
                    )
            if not hopeful:
                break
    return sorted(lines)


class _State:
    def __init__(self, pods: list[Json], events: list[Json], owners: list[Json], missing_images: set[str]) -> None:
        self._missing_images = missing_images
        self._diagnosis = Diagnosis(Selection(EVERYTHING, pods, Application(owners).controllers), events, time.time())
        self._children: dict[str | None, list[Json]] = defaultdict(list)
        for item in pods + owners:
            self._children[(objects.controller_of(item) or {}).get("uid")].append(item)

    def problem_of(self, workload: Json) -> _Problem | None:
        family = self._family(workload)
        pods = [item for item in family if item["kind"] == "Pod" and not objects.is_terminating(item)]
        if _is_done(workload, pods):
            return _Problem("it has only just started") if any(map(_is_unproven, pods)) else None
        if objects.is_true(workload, "Failed"):
            return _Problem(f"it failed: {objects.condition_of(workload, 'Failed').get('message')}", 0)
        spec = workload["spec"] if workload["kind"] == "Pod" else workload["spec"]["template"]["spec"]
        if lacking := [c["image"] for c in objects.containers_of(spec) if c["image"] in self._missing_images]:
            return _Problem(f"the image {lacking[0]} is missing", 0)
        if problems := [self._of_pod(pod) for pod in pods if not objects.is_ready(pod)]:
            return min(problems, key=lambda problem: problem.patience)
        latest = [events[-1] for item in family if (events := self._diagnosis.events_of(item))]
        if refusals := [event for event in latest if event.get("reason") == "FailedCreate"]:
            return _Problem(f"its pods cannot be created: {refusals[-1].get('message')}", _PATIENCE_SECONDS)
        return _Problem("it has not finished" if workload["kind"] == "Job" else "its rollout has not finished")

    def _family(self, item: Json) -> list[Json]:
        return [item, *(member for child in self._children[item["metadata"]["uid"]] for member in self._family(child))]

    def _of_pod(self, pod: Json) -> _Problem:
        for status in objects.container_statuses(pod):
            ended = status.get("state", {}).get("terminated") or status.get("lastState", {}).get("terminated")
            if ended and not status.get("ready") and (ended["exitCode"] or status["restartCount"]):
                cause = (
                    f"its container {status['name']} exits with {ended['exitCode']} {ended.get('message', '')}".strip()
                )
                final = status["restartCount"] >= _CRASHES or (
                    objects.is_finished(pod) and not objects.controller_of(pod)
                )
                return _Problem(cause, 0) if final else _Problem(cause)
        cause = self._diagnosis.of_pod(pod).text or "its pod is still starting: a longer --wait may help"
        events = self._diagnosis.events_of(pod)
        stuck = (
            objects.condition_of(pod, "PodScheduled").get("status") == "False"
            or objects.is_finished(pod)
            or any(state.get("reason", "").startswith(_STUCK_STATES) for state in objects.waiting_states(pod))
            or (events and events[-1].get("reason") in _STUCK_EVENTS)
        )
        return _Problem(cause, _PATIENCE_SECONDS) if stuck else _Problem(cause)


def _is_unproven(pod: Json) -> bool:
    """Without a readiness probe, a container that exits at once is Ready until the kubelet notices."""
    unprobed = {container["name"] for container in pod["spec"]["containers"] if "readinessProbe" not in container}
    states = [status["state"] for status in objects.container_statuses(pod) if status["name"] in unprobed]
    starts = [state["running"].get("startedAt") for state in states if "running" in state]
    return any(time.time() - objects.epoch(start) < _SETTLING_SECONDS for start in starts if start)


def _is_done(workload: Json, pods: list[Json]) -> bool:
    if workload["kind"] == "Pod":
        return objects.is_ready(workload) or workload["status"].get("phase") == "Succeeded"
    if workload["kind"] == "Job":
        return objects.is_true(workload, "Complete") or bool(workload["spec"].get("suspend"))
    if workload["spec"].get("paused"):
        return True
    controller = workload_of(workload)
    return bool(controller and sum(map(objects.is_ready, pods)) >= controller.replicas and controller.is_rolled_out)
