"""The fault, trigger and criteria of `rollout`."""

import itertools
from collections.abc import Iterator, Sequence

from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.toolkit import Values
from chaoskube_faults._kube.model import Service, Workload
from chaoskube_faults.traffic._target import ALL_SERVICES
from chaoskube_faults.traffic.actions import delay_endpoints
from chaoskube_faults.traffic.probes import requests_succeed

from ..shared_steps.criteria import KeepsItsFloor
from ..shared_steps.draft import NAMESPACE, Draft
from ..shared_steps.parts import Criterion, Fault
from ..shared_steps.replay import Deviated, Inconclusive, Replay, ReplayAlone
from ..shared_steps.scenario import Round, Scenario
from ..shared_steps.triggers import RollingUpdate

LAG = 2
ENOUGH_SECONDS = LAG + 1  # for kube-proxy to follow the endpoints on a calm node
# Few enough for their clients to leave two cores room to spare.
_AT_ONCE, _GENTLE_CLIENT = 8, {"rate": 10, "timeout": 5}


def _best(workload: Workload, services: list[Service]) -> Service | None:
    """Prefer a Service with an address of its own, and then the one that bears the workload's name."""
    usable = (service for service in services if service.tcp_ports)
    return min(usable, key=lambda service: (service.is_headless, service.name != workload.name), default=None)


def own_service(workload: Workload) -> Service | None:
    """Return the Service whose failures are the workload's.

    Those of a shared Service may be another workload's, and those of a headless one depend on its clients.
    """
    service = _best(workload, [found for found in workload.services if not workload.others_under(found)])
    return service if service and not service.is_headless else None


def _target_of(draft: Draft) -> Values | None:
    workload = draft.workload
    if service := own_service(workload) or _best(workload, workload.services):
        return {"ns": NAMESPACE, "service": draft.variable("service", service.name)}
    if draft.as_audited:
        return None
    raise Refused(f"No Service with a TCP port selects {workload.title}, so a rollout cannot lose requests to it.")


class EndpointsLag(Fault):
    def write(self, draft: Draft) -> None:
        if target := _target_of(draft):
            draft.do("make the endpoints lag", delay_endpoints, **target, delay=draft.variable("lag", f"{LAG}s"))

    def for_a_whole_batch(self) -> Values:
        return {"service": ALL_SERVICES}

    def evidence(self, replay: Replay) -> str:
        if not (service := own_service(replay.workload)) or replay.stalled_because:
            return ""
        if all((hit.ns, hit.name.rpartition("-")[0]) != (service.ns, service.name[:57]) for hit in replay.batch.hits()):
            raise Inconclusive(f"No change of the endpoints of {service.title} was delayed.")
        return f"The endpoints of {service.title} lagged by {LAG} s."


class RolloutFinishes(Criterion):
    def write(self, draft: Draft) -> None:
        """Add nothing: an experiment's recovery check waits for the rollout."""

    def judge(self, replay: Replay) -> None:
        if replay.stalled_because:
            raise Inconclusive(f"Its rollout did not finish: {replay.stalled_because}. {replay.latest_warning}")


class RequestsSucceed(Criterion):
    def write(self, draft: Draft) -> None:
        if target := _target_of(draft):
            draft.expect("its requests succeed", requests_succeed, **target)

    def before_the_trigger(self, replay: Replay) -> None:
        try:
            if own_service(replay.workload):
                replay.demand(self.write, **_GENTLE_CLIENT)
        except Deviated as failure:
            raise Inconclusive(f"Before any fault, {failure}") from None

    def judge(self, replay: Replay) -> str | None:
        if not (service := own_service(replay.workload)):
            return None
        try:
            return replay.demand(self.write, **_GENTLE_CLIENT)
        except Deviated:
            pause = service.serving_container(replay.workload.pod).pre_stop_seconds
            if replay.stand_ins and pause is None:
                raise Inconclusive("A stand-in cannot run its preStop hook. Load or pull the real image.") from None
            if replay.stand_ins and pause and pause >= ENOUGH_SECONDS and not replay.is_alone:
                raise ReplayAlone from None  # a busy machine adds a lag of its own
            raise


def _in_waves(replays: list[Replay]) -> Iterator[Sequence[Replay]]:
    served = [replay for replay in replays if own_service(replay.workload)]
    yield [replay for replay in replays if replay not in served]
    yield from itertools.batched(served, _AT_ONCE)


ROLLOUT = Scenario(
    name="rollout",
    description="A rolling update, while the Service's endpoints follow its pods late.",
    rounds=[
        Round(
            fault=EndpointsLag(),
            trigger=RollingUpdate(),
            criteria=[KeepsItsFloor(), RolloutFinishes(), RequestsSucceed()],
            groups=_in_waves,
        )
    ],
)
