"""The program that replays one incident inside a sandbox. It adds a line to a file for each verdict, as it falls."""

import json
import os
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from chaoskube_faults._audit.findings import Evidence
from chaoskube_faults._audit.fleet import USUAL_NODES
from chaoskube_faults._families import ADVICE, FAMILIES, GUARDS
from chaoskube_faults._faults import FaultError, log
from chaoskube_faults._faults.activities.context import Context
from chaoskube_faults._faults.activities.family import FailedWorkload
from chaoskube_faults._faults.lifecycle.run import Run
from chaoskube_faults._incidents.rollout.upgrade import scenario_of
from chaoskube_faults._incidents.scenarios import AUDITED
from chaoskube_faults._incidents.shared_steps.draft import SELECTION, Draft
from chaoskube_faults._incidents.shared_steps.replay import Batch, Deviated, Inconclusive, Proof, Replay, tag_of
from chaoskube_faults._incidents.shared_steps.requests import replayed_service
from chaoskube_faults._incidents.shared_steps.restarts import has_killing_probes, kill_of, require_no_kill_at_the_start
from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.toolkit import Values
from chaoskube_faults._kube import ApiError, Json
from chaoskube_faults._kube.model import Application
from chaoskube_faults._kube.model.base import version_of
from chaoskube_faults.workload.probes import pods_ready

from .outcomes import resting_on_stand_ins

_NEVER_READY = "The workload did not get Ready in the test cluster, so the incident was not tried on it"
_SHOWN_WARNINGS = 5
_SILENCE_SECONDS = 300  # a busy machine must end no fault, and the sandbox goes with its runner anyway


@dataclass(frozen=True)
class ReplayRequest:
    incident: str
    keys: list[str]  # of the workloads to judge
    neighbours: list[str]
    written_as: dict[str, str]
    items: list[Json]  # the objects of the model, as they were written
    verdicts: str  # the file
    upgrades: str | None = None  # the file, for the rollout of a change


class _Replayer:
    def __init__(self, request: ReplayRequest) -> None:
        configuration: Values = {"chaoskube_allow": GUARDS, "chaoskube_proxy_resources": {}}
        Run().adopt(configuration)
        self._request = request
        self._ctx = Context(configuration, None)
        self._ctx.run.supervise()
        self._ctx.run.silence_seconds = _SILENCE_SECONDS
        self._began = time.time()
        self._writing = threading.Lock()
        version = version_of(self._ctx.api.version)
        workloads = Application(request.items, node_count=USUAL_NODES, kubernetes=version).workloads
        present = [one for one in workloads if one.key in {*request.keys, *request.neighbours}]
        self._batch = Batch(self._ctx, present, request.keys, self._tell, request.written_as)

    def run(self) -> None:
        Path(self._request.verdicts).touch()
        self._batch.each(partial(_require_ready, AUDITED[self._request.incident].twin.serves_requests))
        try:
            if self._batch.open:
                upgrades = self._request.upgrades and json.loads(Path(self._request.upgrades).read_text())
                (scenario_of(upgrades) if upgrades else AUDITED[self._request.incident]).replay(self._batch)
        except (ApiError, FaultError, Refused) as error:
            for replay in list(self._batch.open):
                self._batch.settle(
                    replay,
                    Proof(
                        "inconclusive",
                        "An error in the audit's own test cluster ended the replay before it had a result, which "
                        f"says nothing about your workload. Run the audit again. The error was: {error}",
                    ),
                )

    def _tell(self, replay: Replay, proof: Proof) -> None:
        ended = [fault.result for fault in self._ctx.run.faults if fault.result["ended_early"]]
        is_measured = AUDITED[self._request.incident].twin.serves_requests  # each workload's own lag is
        if ended and proof.verdict == "held" and not is_measured:
            cause = f"The fault {ended[0]['action']} ended before the replay did: {ended[0]['ended_because']}."
            proof = Proof("inconclusive", f"{cause} Run the audit again.")
        line: Json = {"key": replay.workload.key, "verdict": proof.verdict, "evidence": self._evidence(replay, proof)}
        own = replay.workload.ns
        affects = [caller.title if caller.ns == own else caller.key for caller in replay.failed_callers]
        line |= {"advice": _advice(replay, proof), "name": proof.name, "affects": affects}
        with self._writing, Path(self._request.verdicts).open("a") as file:
            print(json.dumps(line), file=file)

    def _evidence(self, replay: Replay, proof: Proof) -> Evidence:
        workload, began = replay.workload, self._ctx.run.clock.method_began
        service = replayed_service(workload)
        own = {workload.title: workload.title} | ({f"service/{tag_of(workload)}": service.title} if service else {})
        (readiness := self._ctx.readiness(workload.ns)).named.add(workload.title)
        clients = [found for found in self._ctx.run.observers if found.subject in {(workload.ns, name) for name in own}]
        reports = (entry for observer in [*clients, readiness] for entry in observer.report(began))
        warnings, rests_on = [], "Its real images ran."
        with suppress(FaultError):  # the sandbox lacks the workload, and the proof says so
            warnings = [f"{event['reason']}: {event['message']}" for event in replay.look().warnings]
            warnings += [
                f"The container {name} did not exit within its grace period, and was ended with SIGKILL."
                for life in replay.lives
                for name in life.killed_after_its_grace
            ]
            if images := replay.stand_ins:
                rests_on = resting_on_stand_ins(images.split(","))
        evidence = Evidence(
            cause=proof.cause,
            met=proof.met,
            rests_on=rests_on,
            warnings=list(dict.fromkeys(warnings))[-_SHOWN_WARNINGS:],
            availability=[entry | {"name": own[entry["name"]]} for entry in reports if entry["name"] in own],
            began=(began or self._began) - 1,
            ended=time.time(),
        )
        if replay.measured and not replay.stand_ins:
            images = ", ".join(dict.fromkeys(container.image for container in workload.pod.running_containers))
            evidence["measured"] = replay.measured | {"measured-on": images}
        return evidence


def _advice(replay: Replay, proof: Proof) -> str | None:
    """Return what would help, from what was seen: the scenario's own advice, the families', or that for the symptom."""
    if proof.advice or not proof.symptom:
        return proof.advice
    run, workload = replay.batch.ctx.run, replay.workload
    lines: list[str] = []
    if track := replay.batch.ctx.readiness(workload.ns).tracks.get(workload.title):
        case = FailedWorkload(
            workload=workload,
            symptom=proof.symptom,
            floor=replay.floor or 1,
            lowest=track.lowest(run.clock.method_began),
            lost_pods=bool(track.stops),
            triggers={"deletion" if replay.deleted else "rollout"},
            lost_nodes=[],
            rules=[fault.mechanism.rules for fault in run.faults],
        )
        lines = [line for family in FAMILIES.values() for line in family.advise(case)]
    return " ".join(lines) or ADVICE.get(proof.symptom)


def _require_ready(judges_starts: bool, replay: Replay) -> None:
    def write(draft: Draft) -> None:
        draft.demand("its pods are ready", pods_ready, **SELECTION, within=0)

    if not replay.workload.is_job and not replay.until(lambda: replay.look().is_whole, 5):
        if judges_starts:
            require_no_kill_at_the_start(replay)
        elif has_killing_probes(replay) and (kill := kill_of(replay)):
            raise Inconclusive(f"{_NEVER_READY}. {kill} The incident rollout reports that failure.")
        try:
            why = replay.demand(write)
        except Deviated as failure:
            why = str(failure)
        raise Inconclusive(f"{_NEVER_READY}: {why}")


def main(path: str) -> None:
    log.disabled = True
    _Replayer(ReplayRequest(**json.loads(Path(path).read_text()))).run()
    os._exit(0)  # nothing is undone, since the sandbox goes next
