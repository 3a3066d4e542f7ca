"""The fault, trigger and criteria of `rollout`."""

import threading
import time
from collections.abc import Iterator, Sequence

from chaoskube_faults._faults import FaultError
from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.toolkit import Values
from chaoskube_faults._kube import objects
from chaoskube_faults._kube.model import Service, Workload
from chaoskube_faults.traffic._target import ALL_SERVICES
from chaoskube_faults.traffic.actions import delay_endpoints
from chaoskube_faults.traffic.probes import requests_succeed

from ..shared_steps.criteria import DoesNotStall, KeepsItsFloor
from ..shared_steps.draft import NAMESPACE, Draft
from ..shared_steps.neighbours import are_placed_together
from ..shared_steps.parts import Criterion, Fault
from ..shared_steps.replay import Batch, Deviated, Inconclusive, Replay, ReplayAlone, tag_of
from ..shared_steps.scenario import Round, Scenario, TwinNeeds, in_waves
from ..shared_steps.triggers import RollingUpdate

LAG = 2
ENOUGH_SECONDS = LAG + 1  # for kube-proxy to follow the endpoints on a calm node
LISTENS_AFTER = ENOUGH_SECONDS + 2  # a stand-in's start, where no probe waits for it
REPLAYED_PORT = "chaoskube-faults/replayed-port"
_AT_ONCE = 10  # few enough for their clients to leave two cores room to spare
_LAG_TOLERANCE = 0.5
_starting_clients = threading.Semaphore(4)  # more at once would starve the heartbeats of those that run


def _best(workload: Workload, services: list[Service]) -> Service | None:
    """Prefer a Service with an address of its own, and then the one that bears the workload's name."""
    usable = (service for service in services if service.tcp_ports)
    return min(usable, key=lambda service: (service.is_headless, service.name != workload.name), default=None)


def _own_service(workload: Workload) -> Service | None:
    """Return the Service whose failures are the workload's.

    Those of a shared Service may be another workload's, and those of a headless one depend on its clients.
    """
    service = _best(workload, [found for found in workload.services if not workload.others_under(found)])
    return service if service and not service.is_headless else None


def replayed_service(workload: Workload) -> Service | None:
    """Return the Service to which a replay sends requests. What a headless one loses depends on its clients."""
    found = (one for one in workload.services if one.tcp_ports and not one.is_headless)
    return min(
        (one for one in found if one.target_of(one.main_port(workload.pod), workload.pod)),
        key=lambda one: (one.publishes_not_ready, one.name != workload.name),
        default=None,
    )


def _target_of(draft: Draft) -> Values | None:
    workload = draft.workload
    if service := _own_service(workload) or _best(workload, workload.services):
        return {"ns": NAMESPACE, "service": draft.variable("service", service.name)}
    if draft.as_audited:
        return None
    raise Refused(f"No Service with a TCP port selects {workload.title}, so a rollout cannot lose requests to it.")


class EndpointsLag(Fault):
    def write(self, draft: Draft) -> None:
        if target := _target_of(draft):
            draft.do("make the endpoints lag", delay_endpoints, **target, delay=draft.variable("lag", f"{LAG}s"))

    def turns_in_replay(self, batch: Batch) -> Iterator[Fault]:
        served = [replay for replay in batch.open if replayed_service(replay.workload)]
        batch.inject(self.write, served, service=ALL_SERVICES)
        yield self

    def evidence(self, replay: Replay) -> str:
        service, lags = replayed_service(replay.workload), _lags(replay)
        return f"The endpoints of {service.title} lagged by up to {max(lags):.1f} s." if service and lags else ""


def _stops(replay: Replay) -> dict[str, float]:
    """Return when each of its old pods was told to stop, by uid."""
    uids, since = (pod["metadata"]["uid"] for pod in replay.before.pods), replay.batch.stopping_since
    return {uid: since[uid] for uid in uids if uid in since}


def _lags(replay: Replay) -> list[float]:
    """Return how late the endpoints really followed each pod that stopped."""
    dropped = replay.batch.dropped_at
    return [dropped[uid] - since for uid, since in _stops(replay).items() if uid in dropped]


class RequestsSucceed(Criterion):
    def write(self, draft: Draft) -> None:
        if target := _target_of(draft):
            draft.expect("its requests succeed", requests_succeed, **target)

    def before_the_trigger(self, replay: Replay) -> None:
        if not replayed_service(replay.workload):
            return
        states = (status["state"] for pod in replay.look().pods for status in objects.container_statuses(pod))
        started = max((objects.epoch(one["running"]["startedAt"]) for one in states if "running" in one), default=0)
        if "--listens-after" in str(replay.look().workload.pod.spec):
            replay.until(lambda: time.time() > started + LISTENS_AFTER + ENOUGH_SECONDS)
        try:
            with _starting_clients:
                self._ask(replay)
        except Deviated as failure:
            raise Inconclusive(f"Before any fault, {failure}") from None

    def judge(self, replay: Replay) -> str | None:
        if not (service := replayed_service(replay.workload)):
            return None
        # The last pod's endpoint is yet to follow.
        last_stop = max(_stops(replay).values(), default=0)
        replay.until(lambda: time.time() > last_stop + LAG)
        try:
            held = self._ask(replay)
        except Inconclusive:
            if replay.is_alone:
                raise
            raise ReplayAlone from None
        except Deviated:
            if not _lag_explains_failures(replay):
                raise
            if not replay.is_alone:
                raise ReplayAlone from None
            if (lag := max(_lags(replay), default=LAG)) > ENOUGH_SECONDS:
                raise Inconclusive(f"This machine was too busy: the endpoints lagged by {lag:.1f} s.") from None
            raise
        if max(_lags(replay), default=0) < LAG - _LAG_TOLERANCE:
            if not replay.is_alone:
                raise ReplayAlone
            raise Inconclusive(f"The endpoints of {service.title} did not lag by {LAG} s.")
        return held

    def _ask(self, replay: Replay) -> str | None:
        """Judge the requests to the twin's copy of the Service, and speak of it by the real one's name."""
        workload, service = replay.workload, replayed_service(replay.workload)
        assert service
        client: Values = {"service": tag_of(workload), "rate": min(max(4 * workload.replicas, 10), 50), "timeout": 5}
        if replay.runs_only_stand_ins:
            client["protocol"] = "http"
        try:
            return (replay.demand(self.write, **client) or "").replace(tag_of(workload), service.name)
        except Deviated as failure:
            raise Deviated(str(failure).replace(tag_of(workload), service.name), failure.symptom) from None
        except FaultError as error:  # the client was not heard all the time
            raise Inconclusive(str(error).replace(tag_of(workload), service.name)) from None


def _lag_explains_failures(replay: Replay) -> bool:
    """Tell whether requests may have failed only because a busy machine added a lag of its own."""
    subject = replay.workload.ns, f"service/{tag_of(replay.workload)}"
    clients = (observer for observer in replay.batch.ctx.run.observers if observer.subject == subject)
    outages = [span for client in clients for entry in client.report(None) for span in entry["outages"]]
    if not outages or not (stops := _stops(replay)) or outages[0].began < min(stops.values()) + ENOUGH_SECONDS:
        return False
    excess = max(_lags(replay), default=LAG) - LAG
    return max(span.seconds for span in outages) < excess + ENOUGH_SECONDS - LAG


def _in_waves(replays: list[Replay]) -> Iterator[Sequence[Replay]]:
    """Replay those of like length together, since a wave lasts as long as its slowest."""
    served = [replay for replay in replays if replayed_service(replay.workload)]
    yield from in_waves((replay for replay in replays if replay not in served), are_placed_together)
    yield from in_waves(sorted(served, key=lambda replay: replay.workload.replicas), are_placed_together, _AT_ONCE)


ROLLOUT = Scenario(
    name="rollout",
    description="A rolling update, while the Service's endpoints follow its pods late.",
    rounds=[
        Round(
            fault=EndpointsLag(),
            trigger=RollingUpdate(),
            criteria=[DoesNotStall(), KeepsItsFloor(), RequestsSucceed()],
            groups=_in_waves,
        )
    ],
    twin=TwinNeeds(serves_requests=True, keeps_quotas=True),
)
