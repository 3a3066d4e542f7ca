"""Records every workload's Ready pods against its floor, in one namespace, for a whole run.

It needs only the right to watch pods. What it may not read of controllers and budgets, it does without. Times are when
a watch told us, by the runner's clock.
"""

import threading
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack, suppress

from chaoskube_faults._faults.lifecycle.observer import Availability, Observer
from chaoskube_faults._kube import Api, ApiError, Json, Query, View, kube, objects, tolerating
from chaoskube_faults._kube.model import Application, Identity, Workload, identity_of
from chaoskube_faults._kube.owners import maker_of
from chaoskube_faults._kube.permissions import needs
from chaoskube_faults._kube.workloads import CONTROLLERS, CUSTOM_CONTROLLERS, slim_pod
from chaoskube_shared import spans
from chaoskube_shared.spans import Span

from .history import History
from .ready_counts import ReadyCounts

TO_READ_BUDGETS = needs("target", "list watch", kube.BUDGETS)
_CATCH_UP_SECONDS = 5
_COUNTED_KINDS = {resource.kind for resource in (*CONTROLLERS, *CUSTOM_CONTROLLERS)}


class ReadinessObserver(Observer):
    def __init__(self, api: Api, ns: str, counting: Callable[[list[Span]], list[Span]] = list) -> None:
        """`counting` returns the parts of outages that count."""
        self._counting = counting
        self._api = api
        self._query = Query(kube.PODS, ns, keep=slim_pod)
        self._missed: list[Span] = []
        self.ns = ns
        self.history = History()
        self.tracks: dict[str, ReadyCounts] = defaultdict(ReadyCounts)
        self.named: set[str] = set()  # the workloads that the experiment is about
        self.reported: dict[str, Availability] = {}  # what the run's reports say, once they are made
        self._known: dict[Identity, Json] = {}  # the budgets, and the workloads as they last were
        self._floors: dict[str, int] = {}
        self._parents: dict[str, str] = {}  # the Deployment or the like behind each ReplicaSet
        self._ready: dict[str, set[str]] = defaultdict(set)
        self._counted_for: dict[str, str] = {}  # by a Ready pod's uid
        self._news = threading.Condition()
        self._stack = ExitStack()
        self._began = time.time()
        self._listing = True
        for resource in (kube.BUDGETS, *CONTROLLERS, *CUSTOM_CONTROLLERS):
            with tolerating(403, 404):
                self._watch(View(api, Query(resource, ns), listener=self._notice))
        try:
            self._pods = self._watch(View(api, self._query, listener=self._notice, vigilant=True))
        except BaseException:
            self._stack.close()
            raise
        with self._news:
            self._listing = False
            self._set_floors(self._began)
            for title in self._floors.keys() | self._ready.keys():
                self._note(title, self._began)

    @property
    def workloads(self) -> list[Workload]:
        with self._news:
            return Application(self._known.values()).workloads

    def wait(self, condition: Callable[[], object], seconds: float) -> bool:
        """Wait for at most `seconds` until `condition` is true. Nothing changes while it is evaluated."""
        deadline = time.monotonic() + seconds
        with self._news:
            while not condition():
                if (left := deadline - time.monotonic()) <= 0:
                    return False
                self._news.wait(min(left, 0.1))
        return True

    def catch_up(self) -> None:
        """Wait for the watch to bring what has just happened, such as the eviction of the step before."""
        began, known = time.time(), dict(self._counted_for)
        # A pod that the record counts as Ready, and that the API server no longer does, is yet to be heard of.
        ready = {pod["metadata"]["uid"] for pod in self._query.list(self._api) if objects.is_ready(pod)}
        if not self.wait(lambda: not (known.keys() - ready) & self._counted_for.keys(), _CATCH_UP_SECONDS):
            self._missed.append(Span(began, time.time()))

    @property
    def has_every_change(self) -> bool:
        """Whether its counts are complete, however late it heard of some."""
        return self._pods.has_every_change

    def blind(self, since: float | None) -> list[Span]:
        self._pods.check_sight()
        return spans.since(since or 0, spans.merged([*self._pods.blind_spans(), *self._missed]))

    def report(self, since: float | None) -> list[Availability]:
        """Report on the workloads that the experiment names, and on any other that lost a Ready pod."""
        with suppress(ApiError):  # `blind` tells of that
            self.catch_up()
        blind = self.blind(since)
        with self._news:
            chosen = [title for title, track in self.tracks.items() if title in self.named or track.stops]
            self.reported = {title: self.entry_for(title, since, blind) for title in sorted(chosen)}
        return list(self.reported.values())

    def stop(self) -> list[str]:
        self._stack.close()
        return []

    def entry_for(
        self, title: str, since: float | None, blind: list[Span], at_least: int | None = None
    ) -> Availability:
        """Sum up one workload, against `at_least` Ready pods or else against its floor."""
        track = self.tracks[title]
        every_outage = track.outages(since, time.time(), at_least)
        outages = self._counting(every_outage)
        entry = Availability(
            namespace=self.ns,
            name=title,
            outage_seconds=round(spans.total(outages), 3),
            outages=outages,
            blind=blind,
            floor=at_least or track.points[-1]["floor"],
            lowest=track.lowest(since),
            ready=track.shown(),
        )
        if seconds := round(spans.total(every_outage) - spans.total(outages), 3):
            entry["replacement_seconds"] = seconds
        return entry

    def _watch(self, view: View) -> View:
        return self._stack.enter_context(view)

    def _notice(self, item: Json, gone: bool) -> None:
        with self._news:
            if item["kind"] in _COUNTED_KINDS:
                self.history.notice_controller(item)
            if item["kind"] == "Pod":
                self.history.notice_pod(item, gone)
                self._notice_pod(item, gone)
            elif parent := objects.controller_of(item) if item["kind"] == kube.REPLICA_SETS.kind else None:
                self._parents[objects.name_of(item)] = f"{parent['kind'].lower()}/{parent['name']}"
            else:
                self._notice_workload_or_budget(item, gone)
            self._news.notify_all()

    def _notice_pod(self, pod: Json, gone: bool) -> None:
        uid = pod["metadata"]["uid"]
        title = self._workload_of(pod) if objects.is_ready(pod) and not gone else None
        if title == (before := self._counted_for.get(uid)):
            return
        if before:
            self._ready[self._counted_for.pop(uid)].remove(uid)
            self.tracks[before].stops.append(time.time())
            self._note(before)
        if title:
            self._counted_for[uid] = title
            self._ready[title].add(uid)
            self._floors.setdefault(title, 1)  # until its controller is seen, if it may be
            self._note(title)

    def _notice_workload_or_budget(self, item: Json, gone: bool) -> None:
        def demands(found: Json) -> object:
            return found["spec"], found.get("status", {}).get("desiredNumberScheduled")

        before, self._known[identity_of(item)] = self._known.get(identity_of(item)), item
        if gone and item["kind"] == kube.BUDGETS.kind:
            del self._known[identity_of(item)]
        if not self._listing and (gone or not before or demands(before) != demands(item)):
            self._set_floors()

    def _set_floors(self, at: float | None = None) -> None:
        """Work out each workload's floor. One that wanted pods earlier keeps 1, even if it is scaled to zero."""
        for workload in self.workloads:
            least = min(max(workload.replicas, self._floors.get(workload.title, 0)), 1)
            floor = workload.floor if workload.replicas else least
            if floor != self._floors.get(workload.title):
                self._floors[workload.title] = floor
                self._note(workload.title, at)

    def _note(self, title: str, at: float | None = None) -> None:
        if not self._listing:
            self.tracks[title].note(at or time.time(), len(self._ready[title]), self._floors[title])

    def _workload_of(self, pod: Json) -> str | None:
        if not (owner := objects.controller_of(pod)) or owner["kind"] not in _COUNTED_KINDS:
            return None
        parent = self._parents.get(owner["name"]) if owner["kind"] == kube.REPLICA_SETS.kind else None
        return parent or maker_of(pod)
