"""Holds the probe for containers that restart, and the record of restarts that it judges."""

import threading
import time
from contextlib import ExitStack
from typing import NamedTuple

from chaoskube_faults._faults.activities.activity import probe
from chaoskube_faults._faults.activities.context import Context
from chaoskube_faults._faults.activities.probing import ProbeOutcome, nothing_to_check, unseen
from chaoskube_faults._faults.lifecycle.observer import Observer
from chaoskube_faults._inputs.phrases import counted
from chaoskube_faults._inputs.toolkit import Values
from chaoskube_faults._inputs.values import Namespace, Text
from chaoskube_faults._kube import Api, Json, Query, View, kube, objects
from chaoskube_faults._kube.owners import maker_of
from chaoskube_faults._kube.symptoms import Symptom
from chaoskube_faults._kube.workloads import TO_READ_WORKLOADS, event_query, slim_pod
from chaoskube_shared import spans

_STATUSES = ("initContainerStatuses", "containerStatuses")
_CREATION_SECONDS = 10  # for the controller of a new workload to make its first pod


class Restart(NamedTuple):
    at: float
    pod: Json
    container: str
    times: int  # several can come in one change of the status
    ending: Json  # the container's last `terminated` state


class RestartObserver(Observer):
    """This records the restarts in one namespace, so that those of a pod that has gone since still count."""

    def __init__(self, api: Api, ns: str) -> None:
        self.restarts: list[Restart] = []
        self._api = api
        self._query = Query(kube.PODS, ns, keep=_with_whole_statuses)
        self._lock = threading.Lock()
        self._counts = {
            (pod["metadata"]["uid"], status["name"]): status["restartCount"]
            for pod in self._query.list(api)
            for key in _STATUSES
            for status in pod["status"][key]
        }
        self._stack = ExitStack()
        self.view = self._stack.enter_context(View(api, self._query, listener=self._notice, vigilant=True))

    def catch_up(self) -> None:
        """Take in what the watch has yet to bring."""
        for pod in self._query.list(self._api):
            self._notice(pod, False)
        self.view.check_sight()

    def stop(self) -> list[str]:
        self._stack.close()
        return []

    def _notice(self, pod: Json, gone: bool) -> None:
        may_restart = not (gone or objects.is_terminating(pod) or pod["status"].get("phase") in ("Succeeded", "Failed"))
        with self._lock:
            for key in _STATUSES:
                for status in pod["status"][key]:
                    state = status.get("state", {})
                    ending = state.get("terminated") or status.get("lastState", {}).get("terminated", {})
                    has_done_its_job = key == "initContainerStatuses" and not ending.get("exitCode")
                    # The kubelet counts a restart only after its back-off, which can take minutes.
                    is_down = "terminated" in state or state.get("waiting", {}).get("reason") == "CrashLoopBackOff"
                    is_due = may_restart and is_down and not has_done_its_job
                    identity = pod["metadata"]["uid"], status["name"]
                    if (times := status["restartCount"] + is_due - self._counts.get(identity, 0)) > 0:
                        self._counts[identity] = status["restartCount"] + is_due
                        self.restarts.append(Restart(time.time(), pod, status["name"], times, ending))


def _with_whole_statuses(pod: Json) -> Json:
    slim = slim_pod(pod)
    slim["status"] |= {key: pod.get("status", {}).get(key, []) for key in _STATUSES}
    return slim


def _observer(ctx: Context, given: Values) -> RestartObserver:
    return ctx.run.observers.find_or_start(RestartObserver, given["ns"], lambda: RestartObserver(ctx.api, given["ns"]))


@probe(TO_READ_WORKLOADS, observe=_observer, looks_back=True)
def no_restarts(ctx: Context, ns: Namespace, workload: Text) -> ProbeOutcome:
    """True if no container of the workload has restarted since the experiment's method began.

    Restarts in pods that have since been deleted count too. If there was one, it says whether a liveness probe, a
    startup probe or a lack of memory killed the container. It is false if the workload has no pod.
    """
    observer, found, since = _observer(ctx, {"ns": ns}), ctx.workload(ns, workload), ctx.run.clock.method_began or 0

    def is_own(pod: Json) -> bool:
        return maker_of(pod) == found.title or (objects.controller_of(pod) or {}).get("uid") == found.uid

    has_pods = observer.view.until(lambda pods: any(map(is_own, pods)), _CREATION_SECONDS if found.replicas else 0)
    observer.catch_up()
    if restarts := [restart for restart in observer.restarts if restart.at >= since and is_own(restart.pod)]:
        kills = event_query(ns, reason="Killing").list(ctx.api)
        causes = [(restart, *_cause(restart, kills)) for restart in restarts]
        restart, symptom, cause = min(causes, key=lambda entry: entry[1] is Symptom.RESTARTED)  # a known cause first
        count = sum(restart.times for restart in restarts)
        message = f"{found.title} had {counted(count, 'restart')}: "
        message += f"the container {restart.container} of {objects.title_of(restart.pod)} {cause}"
        details = {"restarts": count, "container": restart.container}
        return ProbeOutcome(False, message, symptom=symptom, details=details)
    if not has_pods:
        return nothing_to_check(f"{found.title} has no pod, so there are no restarts to count")
    if blind := spans.since(since, observer.view.blind_spans()):
        raise unseen(found.title, blind)
    return ProbeOutcome(True, f"no container of {found.title} has restarted", details={"restarts": 0})


def _cause(restart: Restart, kills: list[Json]) -> tuple[Symptom, str]:
    if restart.ending.get("reason") == "OOMKilled":
        return Symptom.OOM_KILL, "ran out of memory, and was killed (OOMKilled)"
    # A status shows only the exit code, so only an event tells that a probe was the cause.
    began = restart.ending.get("startedAt") or ""
    told = " ".join(
        event.get("message", "")
        for event in kills
        if event["involvedObject"].get("uid") == restart.pod["metadata"]["uid"]
        and (event.get("lastTimestamp") or began) >= began
    )
    for name, symptom in (("liveness", Symptom.LIVENESS_KILL), ("startup", Symptom.STARTUP_KILL)):
        if f"Container {restart.container} failed {name} probe" in told:
            return symptom, f"failed its {name} probe, and was killed"
    code = restart.ending.get("exitCode")
    return Symptom.RESTARTED, "ended" if code is None else f"exited with code {code}"
