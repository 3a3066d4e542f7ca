"""One incident's replay on many workloads of a sandbox at once. Each gets a verdict of its own, from its own pods."""

import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Literal, NamedTuple, cast

from chaoskube_faults._faults import FaultError
from chaoskube_faults._faults.activities.activity import Activity, activities_of
from chaoskube_faults._faults.activities.context import Context
from chaoskube_faults._faults.activities.probing import ProbeOutcome
from chaoskube_faults._faults.observers.readiness import ReadinessObserver
from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.toolkit import Values
from chaoskube_faults._kube import ApiError, Json, Query, View, kube, limits, objects, pulls
from chaoskube_faults._kube.owners import is_reached, own_pods, resource_of
from chaoskube_faults._kube.pod_state import has_started
from chaoskube_faults._kube.workloads import wanted_replicas
from chaoskube_faults._sources.cluster import WORKLOADS
from chaoskube_shared.lines import Hit

from .subject import Subject

REGISTRY = "registry.sandbox.test"  # the twin has every image there
STAND_INS = "chaoskube-faults/stand-ins"
STOPS_FASTER_BY = 30  # where a twin keeps long stops, its hooks sleep this much shorter
_GLANCE_SECONDS = 0.2


class Proof(NamedTuple):
    verdict: Literal["held", "deviated", "inconclusive"]
    cause: str
    met: str = ""  # how we know that this workload met the fault


class Own(NamedTuple):
    """What is a workload's, at one moment."""

    workload: Json
    pods: list[Json]
    warnings: list[Json]  # about it and all that it made, oldest first

    @property
    def is_whole(self) -> bool:
        return len(self.pods) == sum(map(objects.is_ready, self.pods)) == wanted_replicas(self.workload)


class Replacement(NamedTuple):
    pod: Json | None  # once it runs
    pull_error: str | None = None
    refusal: str | None = None


def release_of(subject: Subject) -> str:
    """The repository of its next release, which no node has."""
    return f"next/{subject.key.replace('.', '-')}"


class Trial:
    def __init__(self, ctx: Context, subjects: list[Subject], tell: Callable[[Subject, Proof], None]) -> None:
        self.ctx = ctx
        self.open = list(subjects)  # those that have no verdict yet
        self._tell = tell
        self._news = threading.Condition()
        self._jobs: dict[str, str] = {}  # the one that was started last for each Job or CronJob
        warnings = Query(kube.EVENTS, fields="type=Warning")
        queries = (Query(kube.PODS), warnings, Query(kube.REPLICA_SETS), *map(Query, WORKLOADS))
        self._view = View(ctx.api, *queries, listener=self._notice).__enter__()
        for ns in {subject.ns for subject in subjects}:
            ctx.readiness(ns)

    # The ordinary activities, by a path such as `workload.actions.roll_out`.

    def do(self, path: str, /, **arguments: object) -> Values:
        activity = _activity(path)
        return cast(Values, activity.perform(self._context(), activity.arguments(arguments)))

    def judge(self, path: str, /, **arguments: object) -> ProbeOutcome:
        activity = _activity(path)
        finding: ProbeOutcome = activity.function(self._context(), **activity.arguments(arguments))
        return finding

    # Verdicts.

    def each(self, work: Callable[[Subject], Proof | None], subjects: Iterable[Subject] | None = None) -> None:
        """All at once. `work` gives a verdict, or None to leave the workload open for a later stage."""

        def attempt(subject: Subject) -> None:
            try:
                proof = work(subject)
            except (ApiError, FaultError, Refused) as error:
                proof = Proof("inconclusive", str(error))
            if proof:
                self.settle(subject, proof)

        chosen = list(self.open if subjects is None else (found for found in subjects if found in self.open))
        with ThreadPoolExecutor(len(chosen) or 1) as pool:
            list(pool.map(attempt, chosen))

    def settle(self, subject: Subject, proof: Proof) -> None:
        self.open.remove(subject)
        self._tell(subject, proof)

    def begin(self, subjects: Iterable[Subject] | None = None) -> None:
        """From now on a workload's floor counts."""
        for subject in self.open if subjects is None else subjects:
            observer = self.ctx.readiness(subject.ns)
            if track := observer.tracks.get(subject.title):
                observer.wait(lambda: track.points[-1]["ready"] >= track.points[-1]["floor"], 5)
        self.ctx.run.clock.begin_method()

    def floor_kept(self, subject: Subject, met: str) -> Proof:
        found = self.judge("workload.probes.stays_available", ns=subject.ns, workload=subject.title)
        return Proof("held" if found.ok else "deviated", found.message, met)

    def stop_observers(self) -> None:
        """Those that run in the cluster. What they saw has been told by now."""
        observers = self.ctx.run.observers
        done = [observer for observer in observers if not isinstance(observer, ReadinessObserver)]
        for observer in done:
            observers.remove(observer)
        with ThreadPoolExecutor(len(done) or 1) as pool:
            list(pool.map(lambda observer: observer.stop(), done))

    # What a workload's pods do.

    def look(self, subject: Subject) -> Own:
        pods, warnings, replica_sets, *workloads = (
            [item for item in found if item["metadata"]["namespace"] == subject.ns] for found in self._view.lists()
        )
        by_title = {objects.title_of(item): item for found in workloads for item in found}
        if not (workload := by_title.get(subject.title)):
            raise FaultError(f"The sandbox has no {subject.title}.")
        maker = by_title.get(self._jobs.get(subject.key, ""), workload)
        makers = {maker["metadata"]["uid"]}
        makers |= {item["metadata"]["uid"] for item in replica_sets if _controller_of(item) in makers}
        own = (
            [pod for pod in pods if _controller_of(pod) in makers]
            if subject.is_job
            else own_pods(maker, replica_sets, pods)
        )
        subjects = makers | {pod["metadata"]["uid"] for pod in own}
        about = [event for event in warnings if event["involvedObject"].get("uid") in subjects]
        return Own(workload, own, sorted(about, key=objects.event_order))

    def until[T](self, condition: Callable[[], T], seconds: float) -> T:
        """Gives the condition's last value."""
        deadline = time.monotonic() + seconds
        while not (found := condition()) and time.monotonic() < deadline:
            time.sleep(_GLANCE_SECONDS)  # many threads look, and a busy cluster changes without pause
            with self._news:
                self._news.wait(_GLANCE_SECONDS)
        return found

    def hits(self) -> list[Hit]:
        return [hit for fault in self.ctx.run.in_force() for hit in fault.hit_on]

    def was_hit(self, subject: Subject) -> bool:
        """By a fault on the admission of its pods."""
        if job := self._jobs.get(subject.key):
            return Hit("Pod", subject.ns, job.partition("/")[2]) in self.hits()
        return any(hit.kind == "Pod" and is_reached(self.look(subject).workload, hit) for hit in self.hits())

    def runs_stand_ins(self, subject: Subject) -> bool:
        template = objects.field_at(self.look(subject).workload, subject.template_path)
        return STAND_INS in objects.annotations_of(template)

    def patience(self, subject: Subject) -> float:
        return limits.start_seconds(self.look(subject).workload) + 60  # on a machine that all of them keep busy

    # Triggers that would be unsafe anywhere but on a twin.

    def delete(self, pod: Json) -> None:
        path = kube.PODS.at(pod["metadata"]["namespace"], objects.name_of(pod))
        self.ctx.api.delete(path, preconditions={"uid": pod["metadata"]["uid"]})

    def replace_a_pod(self, subject: Subject) -> Replacement:
        """Whatever its budget says. For a Job or a CronJob, it starts one."""
        before = self.look(subject)
        known = {item["metadata"]["uid"]: item.get("count") for item in before.pods + before.warnings}
        if subject.is_job:
            self._jobs[subject.key] = self.do("workload.actions.start_job", ns=subject.ns, workload=subject.title)[
                "job"
            ]
        else:
            self.delete(max(before.pods, key=objects.name_of))

        def outcome() -> Replacement | None:
            own = self.look(subject)
            for pod in (pod for pod in own.pods if pod["metadata"]["uid"] not in known):
                if error := pulls.own_pull_error(pod):
                    return Replacement(None, pull_error=error)
                if has_started(pod) if subject.is_job else own.is_whole:
                    return Replacement(pod)
            news = (event for event in own.warnings if known.get(event["metadata"]["uid"], 0) != event.get("count"))
            return next((Replacement(None, refusal=e["message"]) for e in news if e["reason"] == "FailedCreate"), None)

        if not (found := self.until(outcome, self.patience(subject))):
            raise FaultError(f"Its new pod neither ran nor failed in time. {self.latest_warning(subject)}".strip())
        return found

    def change_pods(self, subject: Subject, pod_spec: Json) -> None:
        """Starts a rollout. `pod_spec` is a strategic merge patch."""
        path = resource_of(subject.written).at(subject.ns, subject.name)
        self.ctx.api.patch(path, {"spec": {"template": {"spec": pod_spec}}}, kube.STRATEGIC_PATCH)

    def release(self, subject: Subject) -> None:
        """Starts a rollout to an image that no node has."""
        image = {"image": f"{REGISTRY}/{release_of(subject)}:1", "imagePullPolicy": "IfNotPresent"}
        self.change_pods(subject, {"containers": [{"name": subject.pod_spec["containers"][0]["name"], **image}]})

    def latest_warning(self, subject: Subject) -> str:
        return next((f"{event['reason']}: {event['message']}" for event in reversed(self.look(subject).warnings)), "")

    def _context(self) -> Context:
        return Context(self.ctx.configuration, None)

    def _notice(self, item: Json, gone: bool) -> None:
        with self._news:
            self._news.notify_all()


def _activity(path: str) -> Activity:
    module, _, name = path.rpartition(".")
    return activities_of(module)[name]


def _controller_of(item: Json) -> str | None:
    return (objects.controller_of(item) or {}).get("uid")
