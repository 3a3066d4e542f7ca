"""The fault, trigger and criteria of `rollout`."""

import itertools
import math
import re
import time
from collections.abc import Iterator, Sequence

from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.toolkit import Values
from chaoskube_faults._kube import objects
from chaoskube_faults._kube.model import Service, Workload
from chaoskube_faults.traffic.actions import delay_endpoints
from chaoskube_faults.traffic.probes import requests_succeed
from chaoskube_shared import traffic

from ..audited import LAG
from ..shared_steps.callers import REAL_AT_ONCE, CallersAreServed, CallersAreWatched, in_waves_of_callers
from ..shared_steps.criteria import DoesNotStall, KeepsItsFloor
from ..shared_steps.draft import NAMESPACE, Draft
from ..shared_steps.measuring import await_answers, note_facts
from ..shared_steps.neighbours import are_placed_together
from ..shared_steps.parts import Criterion, Fault
from ..shared_steps.replay import Batch, Deviated, Inconclusive, Replay, ReplayAlone
from ..shared_steps.requests import ask, client_of, replayed_service, start_asking
from ..shared_steps.restarts import NoProbeKills, require_no_kill_at_the_start
from ..shared_steps.scenario import Round, Scenario, TwinNeeds
from ..shared_steps.triggers import RollingUpdate
from .lagging import delay_all_endpoints

ENOUGH_SECONDS = LAG + 1  # for kube-proxy to follow the endpoints on a calm node
LISTENS_AFTER = ENOUGH_SECONDS + 2  # a stand-in's start, where no probe waits for it
_AT_ONCE = 10  # few enough for their clients to leave two cores room to spare
_LAG_TOLERANCE = 0.5
_FINISH_REQUESTS = (
    "Have the program finish the requests in flight on SIGTERM. No preStop pause protects kept connections."
)
_HEED_SIGTERM = "Have the program get SIGTERM and exit after its requests, within terminationGracePeriodSeconds."
_RUN_ONCE = "Run one replica with the strategy Recreate and accept the gap, or have the program elect a leader."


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
        served = [replay for replay in (*batch.open, *batch.controls.values()) if replayed_service(replay.workload)]
        namespaces = sorted({replay.workload.ns for replay in served})
        batch.inject(lambda draft: draft.do("lag", delay_all_endpoints, namespaces=namespaces, delay=LAG), served)
        yield self

    def evidence(self, replay: Replay) -> str:
        service, lags = replayed_service(replay.workload), _lags(replay)
        if not service or not lags:
            return ""
        return f"{service.title} kept sending requests to each stopping pod for up to {max(lags):.1f} s."


def _stops(replay: Replay) -> dict[str, float]:
    """Return when each of its old pods was told to stop, by uid."""
    since = {pod["metadata"]["uid"]: replay.batch.life_of(pod).stopping_since for pod in replay.before.pods}
    return {uid: moment for uid, moment in since.items() if moment < math.inf}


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
        if not replay.runs_only_stand_ins:
            await_answers(replay)
        elif late := re.search(r"--listens-after=([\d.]+)", str(replay.look().workload.pod.spec)):
            replay.until(lambda: time.time() > started + float(late[1]) + ENOUGH_SECONDS)
        try:
            start_asking(replay)
        except Inconclusive:
            require_no_kill_at_the_start(replay)  # without a readiness probe, it was Ready all the same
            raise

    def judge(self, replay: Replay) -> str | None:
        if not (service := replayed_service(replay.workload)):
            return None
        # The last pod's endpoint is yet to follow.
        last_stop = max(_stops(replay).values(), default=0)
        replay.until(lambda: time.time() > last_stop + LAG)
        try:
            held = ask(replay)
        except Inconclusive:
            if replay.is_alone:
                raise
            raise ReplayAlone from None
        except Deviated as failure:
            if replay.has_company:
                raise ReplayAlone from None
            if not _lag_explains_failures(replay):
                raise _named(failure, replay) from None
            if not replay.is_alone:
                raise ReplayAlone from None
            if (lag := max(_lags(replay), default=LAG)) > ENOUGH_SECONDS:
                raise Inconclusive(
                    f"Requests failed, but this machine was too busy: {service.title} kept a stopping pod for "
                    f"{lag:.1f} s, where the replay meant {LAG} s. Run the audit again with less load on the machine."
                ) from None
            raise
        if max(_lags(replay), default=0) < LAG - _LAG_TOLERANCE:
            if not replay.is_alone:
                raise ReplayAlone
            raise Inconclusive(
                f"No request failed, but {service.title} dropped its stopping pods sooner than the {LAG} s that the "
                "replay must test. Run the audit again."
            )
        return held


def _was_cut(replay: Replay) -> bool:
    client = client_of(replay)
    return bool(client and any(kind.startswith(traffic.CUT) for kind in client.summary(None, time.time()).failures))


def _named(failure: Deviated, replay: Replay) -> Deviated:
    """Give lost requests the name of their cause, where what was seen tells it."""
    if not _was_cut(replay):
        return failure
    if any(life.killed_after_its_grace for life in replay.lives):
        cause = f"{failure}. It did not exit within its grace period, and was ended with SIGKILL."
        return Deviated(cause, failure.symptom, _HEED_SIGTERM, "killed-after-grace-period")
    return Deviated(str(failure), failure.symptom, _FINISH_REQUESTS, "requests-cut-off")


class FactsAreMeasured(Criterion):
    """Notes the facts of a real program. It comes before the criteria that can end the replay, and never ends it."""

    def write(self, draft: Draft) -> None:
        """Add nothing: only a sandbox is measured."""

    def judge(self, replay: Replay) -> None:
        if not replay.runs_only_stand_ins and (client := client_of(replay)):
            if not replay.stall:
                replay.until(lambda: replay.look().is_whole)
                await_answers(replay)
            client.await_word_of(time.time())
            note_facts(replay)


class SingletonRunsOnce(Criterion):
    """Where the fact `singleton` forbids it, no two pods run at the same time."""

    def write(self, draft: Draft) -> None:
        """Add nothing: no probe looks for that."""

    def judge(self, replay: Replay) -> None:
        if not replay.workload.facts.singleton or replay.workload.runs_on_every_node:
            return
        for first, second in itertools.combinations(replay.lives, 2):
            both = f"{objects.title_of(first.pod)} and {objects.title_of(second.pod)}"
            if max(first.running_since, second.running_since) < min(first.ended, second.ended):
                cause = f"{both} ran at the same time, although the workload is stated to be a singleton."
                raise Deviated(cause, advice=_RUN_ONCE, name="singleton-runs-twice")
            if max(first.created, second.created) < min(first.ended, second.ended):
                replay.doubt = f"{both} existed at the same time, so with a slower stop both would have run."


def _lag_explains_failures(replay: Replay) -> bool:
    """Tell whether requests may have failed only because a busy machine added a lag of its own."""
    client = client_of(replay)
    outages = [span for entry in client.report(None) for span in entry["outages"]] if client else []
    if _was_cut(replay):  # a kept connection does not follow the endpoints
        return False
    if not outages or not (stops := _stops(replay)) or outages[0].began < min(stops.values()) + ENOUGH_SECONDS:
        return False
    excess = max(_lags(replay), default=LAG) - LAG
    return max(span.seconds for span in outages) < excess + ENOUGH_SECONDS - LAG


def _in_waves(replays: list[Replay]) -> Iterator[Sequence[Replay]]:
    """Replay those of like length together, since a wave lasts as long as its slowest."""
    served = [replay for replay in replays if replayed_service(replay.workload)]
    yield from in_waves_of_callers([replay for replay in replays if replay not in served], are_placed_together)
    by_length = sorted(served, key=lambda replay: replay.workload.replicas)
    # A client of the built-in server sends as many requests as one of a real program.
    at_once = REAL_AT_ONCE if any(replay.runs_own_servers for replay in served) else _AT_ONCE
    yield from in_waves_of_callers(by_length, are_placed_together, at_once)


ROLLOUT = Scenario(
    name="rollout",
    description="The workload is rolled out while its Service learns late that pods have stopped, as in a busy "
    "cluster. The test checks that the rollout finishes, that enough pods stay Ready, and that no "
    "request fails.",
    rounds=[
        Round(
            fault=EndpointsLag(),
            trigger=RollingUpdate(),
            criteria=[
                FactsAreMeasured(),
                CallersAreWatched(counts_starts_and_stops=True),
                NoProbeKills(),
                DoesNotStall(),
                SingletonRunsOnce(),
                KeepsItsFloor(),
                RequestsSucceed(),
                CallersAreServed(),
            ],
            groups=_in_waves,
        )
    ],
    twin=TwinNeeds(serves_requests=True, keeps_quotas=True),
)
