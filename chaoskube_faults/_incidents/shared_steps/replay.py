"""What a replay works with in a sandbox: a batch of workloads under one fault, and each one's own view of it."""

import hashlib
import json
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any, Literal, NamedTuple

from chaoslib import substitute

from chaoskube_faults._faults import FaultError
from chaoskube_faults._faults.activities.activity import Activity, activity_behind
from chaoskube_faults._faults.activities.context import Context
from chaoskube_faults._faults.activities.probing import ProbeOutcome
from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.toolkit import Values
from chaoskube_faults._kube import ApiError, Json, Query, View, kube, objects
from chaoskube_faults._kube.model import KINDS, Identity, Workload, workload_of
from chaoskube_faults._kube.model.nodes import HOST
from chaoskube_faults._kube.owners import own_pods
from chaoskube_faults._kube.symptoms import Symptom
from chaoskube_shared.lines import Hit

from .draft import Draft, Step
from .lives import Life
from .machine import stretched
from .neighbours import are_neighbours

REGISTRY = "registry.sandbox.test"  # the twin has every image there
STAND_INS = "chaoskube-faults/stand-ins"
# What the twin tells a replay, as annotations of a pod.
DOUBT = "chaoskube-faults/doubt"
CALLS_NOTHING = "chaoskube-faults/calls-nothing"
TIMINGS_KEPT = "chaoskube-faults/timings-kept"
CONTROLS, SOUND_CONTROL, WEAK_CONTROL = "chaoskube-faults-controls", "sound", "weak"  # a namespace, and what is in it
UNTIL_THE_END = 3600  # a fault's duration, since the sandbox goes before that
_GLANCE_SECONDS = 0.2

type Writer = Callable[[Draft], None]


class Proof(NamedTuple):
    verdict: Literal["held", "deviated", "inconclusive"]
    cause: str
    met: str = ""  # how we know that this workload met the fault
    symptom: Symptom | None = None
    advice: str | None = None  # where the symptom does not say enough
    name: str | None = None  # the id of its cause, if what was seen tells


class Deviated(Exception):
    """The workload did not withstand the incident."""

    def __init__(
        self, cause: str, symptom: Symptom | None = None, advice: str | None = None, name: str | None = None
    ) -> None:
        super().__init__(cause)
        self.name = name
        self.symptom = symptom
        self.advice = advice


class Inconclusive(Exception):
    """The replay cannot tell whether the workload withstands the incident."""


class ReplayAlone(Exception):
    """The other workloads may have spoilt this one's result, so it gets the round again by itself."""


class Snapshot(NamedTuple):
    """A workload in the sandbox, at one moment."""

    workload: Workload
    pods: list[Json]
    warnings: list[Json]  # about it and all that it made, oldest first

    @property
    def is_whole(self) -> bool:
        return len(self.pods) == sum(map(objects.is_ready, self.pods)) == self.workload.replicas


def release_of(workload: Workload) -> str:
    """Return the repository of its next release, which no node has."""
    return f"next/{workload.key.replace('.', '-')}"


def tag_of(workload: Workload) -> str:
    """Return a short name, fit for a label or a Service, for what the twin has for this workload alone."""
    return f"own-{hashlib.sha256(workload.key.encode()).hexdigest()[:10]}"


def preferring(nodes: Sequence[str]) -> Json:
    """Return the node affinity with which the twin's scheduler takes the first of these nodes that it may."""
    terms = [{"matchExpressions": [{"key": HOST, "operator": "In", "values": [node]}]} for node in nodes]
    ranked = [{"weight": len(terms) - rank, "preference": term} for rank, term in enumerate(terms)]
    return {"preferredDuringSchedulingIgnoredDuringExecution": ranked}


class Batch:
    def __init__(
        self,
        ctx: Context,
        workloads: list[Workload],
        judged: Sequence[str],
        tell: Callable[["Replay", Proof], None],
        written_as: dict[str, str],
    ) -> None:
        """`written_as` has the real resource, with its group, of each workload that runs as its nearest equal."""
        self.ctx = ctx
        self.written_as = written_as
        self.changes: Counter[str] = Counter()  # by namespace
        self.lives: dict[str, Life] = {}  # by a pod's uid
        self.dropped_at: dict[str, float] = {}  # when the endpoints followed its stop
        self.everyone = [Replay(self, workload) for workload in workloads]  # with neighbours that need no verdict
        self.open = [one for one in self.everyone if one.workload.key in judged]  # those that have none yet
        self.controls = {one.workload.name: one for one in self.everyone if one.workload.ns == CONTROLS}
        self._tell = tell
        self._news = threading.Condition()
        owners = (kind.resource for kind in KINDS.values() if kind.is_built_in and not kind.is_a_single_pod)
        queries = (
            Query(kube.PODS),
            Query(kube.EVENTS, fields="type=Warning"),
            Query(kube.ENDPOINT_SLICES),
            *map(Query, owners),
        )
        self.view = View(ctx.api, *queries, listener=self._notice).__enter__()
        for ns in {workload.ns for workload in workloads}:
            ctx.readiness(ns)

    def call(self, function: Callable[..., Any] | Activity, /, **arguments: object) -> Any:
        """Run one of the ordinary activities. An action returns its output, and a probe its `ProbeOutcome`."""
        activity = function if isinstance(function, Activity) else activity_behind(function)
        ctx, checked = Context(self.ctx.configuration, None), activity.arguments(arguments)
        return activity.function(ctx, **checked) if activity.kind == "probe" else activity.perform(ctx, checked)

    def inject(self, write: Writer, replays: Iterable["Replay"] | None = None, /, **overrides: object) -> None:
        """Run the steps that `write` gives for each workload, with other arguments. Those that are equal run once."""
        owners: dict[tuple[Activity, str], list[Replay]] = defaultdict(list)
        for replay in self.open if replays is None else replays:
            for step in replay.steps(write, **overrides, duration=UNTIL_THE_END):
                owners[step.activity, json.dumps(step.arguments, sort_keys=True)].append(replay)

        def run(activity: Activity, arguments: str) -> None:
            try:
                self.call(activity, **json.loads(arguments))
            except (ApiError, FaultError, Refused) as error:
                for replay in owners[activity, arguments]:
                    self.settle(
                        replay, Proof("inconclusive", f"The incident could not be set up ({activity.name}): {error}")
                    )

        _at_once(lambda key: run(*key), list(owners))

    def each(self, work: Callable[["Replay"], object], replays: Iterable["Replay"] | None = None) -> None:
        """Do `work` for all open workloads at once. One for which it raises has its verdict."""

        def attempt(replay: Replay) -> None:
            try:
                work(replay)
            except Deviated as error:
                self.settle(replay, Proof("deviated", str(error), replay.met, error.symptom, error.advice, error.name))
            except (Inconclusive, ApiError, FaultError, Refused) as error:
                self.settle(replay, Proof("inconclusive", str(error).strip()))

        _at_once(attempt, [replay for replay in (self.open if replays is None else replays) if replay in self.open])

    def settle(self, replay: "Replay", proof: Proof) -> None:
        with self._news:
            if replay not in self.open:
                return
            replay.proof = proof
            self.open.remove(replay)
        if replay.workload.ns != CONTROLS:
            self._tell(replay, proof)

    def reopen_controls(self) -> list["Replay"]:
        """Return the controls, ready for another verdict."""
        for control in self.controls.values():
            control.proof, control.is_alone = None, True
            self.open.append(control)
        return list(self.controls.values())

    def begin_judging(self, replays: Iterable["Replay"]) -> None:
        """Count outages and lost requests from now on."""
        for workload in (replay.workload for replay in replays):
            observer = self.ctx.readiness(workload.ns)
            if track := observer.tracks.get(workload.title):
                observer.wait(lambda: track.points[-1]["ready"] >= track.points[-1]["floor"], 5)
        self.ctx.run.clock.begin_method()

    def pause_judging(self) -> None:
        self.ctx.run.clock.return_to_before_method()

    def stop_clients(self) -> None:
        """Stop the observers that run in the cluster. What they saw has been told by now."""
        done = [observer for observer in self.ctx.run.observers if observer.subject]
        for observer in done:
            self.ctx.run.observers.remove(observer)
        _at_once(lambda observer: observer.stop(), done)

    def hits(self) -> list[Hit]:
        return [hit for fault in self.ctx.run.in_force() for hit in fault.hit_on]

    def until[T](self, condition: Callable[[], T], seconds: float) -> T:
        """Wait until the condition is true, and return its last value."""
        deadline = time.monotonic() + seconds
        while not (found := condition()) and time.monotonic() < deadline:
            time.sleep(_GLANCE_SECONDS)  # many threads look, and a busy cluster changes without pause
            with self._news:
                self._news.wait(_GLANCE_SECONDS)
        return found

    @property
    def warnings(self) -> list[Json]:
        return self.view.lists()[1]

    def life_of(self, pod: Json) -> Life:
        return self.lives.setdefault(pod["metadata"]["uid"], Life(pod, time.time()))

    def _notice(self, item: Json, gone: bool) -> None:
        self.changes[item["metadata"]["namespace"]] += 1
        if item["kind"] == kube.PODS.kind:
            self.life_of(item).note(item, is_gone=gone)
        for endpoint in item.get("endpoints") or ():
            if endpoint["conditions"].get("terminating") and "targetRef" in endpoint:
                self.dropped_at.setdefault(endpoint["targetRef"]["uid"], time.time())
        with self._news:
            self._news.notify_all()


class Replacement(NamedTuple):
    """What became of the pod that should replace a deleted one."""

    pod: Json | None  # once it runs
    pull_error: str | None = None
    refusal: str | None = None


class Replay:
    """One workload on its way through an incident."""

    def __init__(self, batch: Batch, workload: Workload) -> None:
        self.batch = batch
        self.workload = workload  # as it was written
        self.met = ""  # how we know that it met the fault
        self.held = "The incident did not touch anything that the workload needs."  # what the latest criterion saw
        self.proof: Proof | None = None
        self.is_alone = False
        self.has_company = False  # a real program of its namespace moves at the same time, and it may need that
        self.are_ports_watched = False
        self.measured: dict[str, str] = {}  # facts of its program
        self.failed_without: set[Identity] = set()  # Services
        self.asked_callers: list[Replay] = []
        self.failed_callers: dict[Workload, str] = {}
        self.doubt_of_callers: str | None = None
        self._lives: dict[str, Life] = {}
        self._latest: tuple[object, Snapshot] | None = None
        self.doubt: str | None = None  # why it cannot be said to hold
        self.floor: int | None = None  # as it was before the trigger
        # What the latest trigger found and did.
        self.before = Snapshot(workload, [], [])
        self.triggered_at = 0.0
        self.triggered_on = 0.0  # the same, by the clock of events
        self.job: str | None = None  # the title of the Job that it started
        self.replacement: Replacement | None = None
        self.deleted: Json | None = None
        self.was_refused_an_eviction = False
        self.stall: Deviated | None = None  # why what it started cannot finish

    @cached_property
    def neighbours(self) -> list["Replay"]:
        """Itself, and the others whose running pods Kubernetes considers together with its own."""
        running = (one for one in self.batch.everyone if not one.workload.is_job)
        return [one for one in running if one is self or are_neighbours(self.workload, one.workload)]

    def draft(self) -> Draft:
        return Draft(self.workload, canary=f"{REGISTRY}/{release_of(self.workload)}:1", as_audited=True)

    def steps(self, write: Writer, /, **overrides: object) -> list[Step]:
        """Return the steps that `write` would add to an experiment, with their variables filled in."""
        write(draft := self.draft())
        return [
            step._replace(arguments=substitute(step.arguments, draft.values, {}) | overrides)
            for step in draft.hypothesis + draft.method
        ]

    def perform(self, write: Writer, /, **overrides: object) -> list[Values]:
        return [self.batch.call(step.activity, **step.arguments) for step in self.steps(write, **overrides)]

    def demand(self, write: Writer, /, **overrides: object) -> str | None:
        """Run the probes that `write` gives, and return what the last one saw."""
        message = None
        for step in self.steps(write, **overrides):
            outcome: ProbeOutcome = self.batch.call(step.activity, **step.arguments)
            if not outcome.ok:
                raise Deviated(outcome.message, outcome.symptom)
            message = outcome.message
        return message

    def note_the_present(self) -> None:
        self.before, self.triggered_at, self.triggered_on = self.look(), time.monotonic(), time.time()
        self.replacement = self.deleted = self.stall = None
        if track := self.batch.ctx.readiness(self.workload.ns).tracks.get(self.workload.title):
            self.floor = track.points[-1]["floor"]

    def without_deviation(self) -> Proof:
        """Return the verdict of a workload that has come through every round."""
        if doubt := self.doubt or self.look().workload.pod.annotations.get(DOUBT):
            return Proof("inconclusive", doubt, self.met)
        return Proof("held", self.held, self.met)

    @property
    def fell_below_its_floor(self) -> bool:
        track = self.batch.ctx.readiness(self.workload.ns).tracks[self.workload.title]
        return bool(track.outages(self.batch.ctx.run.clock.method_began, time.time(), self.floor))

    def look(self) -> Snapshot:
        """Return its present state, which is worked out again only once something in its namespace has changed."""
        moment, latest = (self.batch.changes[self.workload.ns], self.job), self._latest
        if not latest or latest[0] != moment:
            latest = self._latest = moment, self._snapshot()
        return latest[1]

    def _snapshot(self) -> Snapshot:
        ns = self.workload.ns
        pods, warnings, _, *lists = (
            [i for i in found if i["metadata"]["namespace"] == ns] for found in self.batch.view.lists()
        )
        owners = {objects.title_of(item): item for found in lists for item in found}
        if not (stored := owners.get(self.workload.title)) or not (workload := workload_of(stored)):
            raise FaultError(
                f"{self.workload.title} could not be created in the test cluster, or has gone from it. Run the audit "
                "again."
            )
        maker = owners.get(self.job or "", stored)["metadata"]["uid"]
        makers = {maker, *(item["metadata"]["uid"] for item in owners.values() if _controller_of(item) == maker)}
        own = [pod for pod in pods if _controller_of(pod) in makers]
        own = own if workload.is_job else own_pods(workload, list(owners.values()), own)
        self._lives = self._lives | {pod["metadata"]["uid"]: self.batch.life_of(pod) for pod in own}
        subjects = makers | {pod["metadata"]["uid"] for pod in own}
        about = [event for event in warnings if event["involvedObject"].get("uid") in subjects]
        return Snapshot(workload, own, sorted(about, key=objects.event_order))

    @property
    def lives(self) -> list[Life]:
        """Those of all the pods that it was seen to have."""
        self.look()
        return list(self._lives.values())

    def new_pods(self) -> list[Json]:
        """Return the pods that came after the trigger."""
        known = {pod["metadata"]["uid"] for pod in self.before.pods}
        return [pod for pod in self.look().pods if pod["metadata"]["uid"] not in known]

    def until[T](self, condition: Callable[[], T], seconds: float | None = None) -> T:
        """Wait until the condition is true, by default for as long as a pod may take to start."""
        return self.batch.until(condition, self.patience if seconds is None else seconds)

    @property
    def patience(self) -> float:
        return self.look().workload.start_seconds + stretched(60)

    @property
    def latest_warning(self) -> str:
        return next((f"{event['reason']}: {event['message']}" for event in reversed(self.look().warnings)), "")

    @property
    def stand_ins(self) -> str | None:
        """The images that stand-ins replace in its pods."""
        return self.look().workload.pod.annotations.get(STAND_INS)

    @property
    def runs_only_stand_ins(self) -> bool:
        replaced = (self.stand_ins or "").split(",")
        return all(container.image in replaced for container in self.workload.pod.all_containers)

    @property
    def runs_own_servers(self) -> bool:
        """Whether it runs only the sandbox's built-in web server, which answers at once and calls nothing."""
        return CALLS_NOTHING in self.look().workload.pod.annotations

    @property
    def may_call_others(self) -> bool:
        """Whether it runs a program that could need another workload without any manifest saying so."""
        return not self.runs_only_stand_ins and not self.runs_own_servers

    # Changes that would be unsafe anywhere but on a twin.

    def delete(self, pod: Json) -> None:
        path = kube.PODS.at(self.workload.ns, objects.name_of(pod))
        options = {"preconditions": {"uid": pod["metadata"]["uid"]}}
        self.deleted = self.batch.ctx.api.request("DELETE", path, options, repeatable=True)

    def change(self, patch: Json, **options: object) -> Json:
        """Apply a strategic merge patch to the workload."""
        path = self.workload.resource.at(self.workload.ns, self.workload.name)
        return self.batch.ctx.api.patch(path, patch, kube.STRATEGIC_PATCH, **options)

    def change_pods(self, pod_spec: Json) -> None:
        """Start a rollout with a patch of its pods' spec."""
        self.change(objects.nested([*self.workload.template_path, "spec"], pod_spec))


def _controller_of(item: Json) -> str | None:
    return (objects.controller_of(item) or {}).get("uid")


def _at_once[T](work: Callable[[T], object], items: list[T]) -> None:
    with ThreadPoolExecutor(len(items) or 1) as pool:
        list(pool.map(work, items))
