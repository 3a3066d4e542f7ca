"""The program that replays one incident inside a sandbox. It adds a line to a file for each verdict, as it falls."""

import json
import os
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from chaoskube_faults._audit.findings import Evidence
from chaoskube_faults._families import AUDITED, GUARDS
from chaoskube_faults._faults import FaultError, log
from chaoskube_faults._faults.activities.context import Context
from chaoskube_faults._faults.lifecycle.run import Run
from chaoskube_faults._incidents.subject import Subject, subjects_of
from chaoskube_faults._incidents.trial import STAND_INS, Proof, Trial
from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.selectors import LabelSelector
from chaoskube_faults._inputs.toolkit import Values
from chaoskube_faults._kube import ApiError, Json, objects

_SHOWN_WARNINGS = 5


@dataclass(frozen=True)
class Order:
    incident: str
    keys: list[str]
    items: list[Json]  # the objects that predictions look at, as they were written
    verdicts: str  # the file


class _Replay:
    def __init__(self, order: Order) -> None:
        configuration: Values = {"chaoskube_allow": GUARDS, "chaoskube_proxy_resources": {}}
        Run().adopt(configuration)
        self._order = order
        self._ctx = Context(configuration, None)
        self._ctx.run.supervise()
        self._began = time.time()
        self._writing = threading.Lock()
        self._trial = Trial(
            self._ctx, [found for found in subjects_of(order.items) if found.key in order.keys], self._tell
        )

    def run(self) -> None:
        replay = AUDITED[self._order.incident].replay
        assert replay
        self._trial.each(self._is_unfit)
        try:
            if self._trial.open:
                replay.run(self._trial)
        except (ApiError, FaultError, Refused) as error:
            stopped = Proof("inconclusive", f"The replay stopped: {error}")
            self._trial.each(lambda _: stopped)

    def _is_unfit(self, subject: Subject) -> Proof | None:
        if subject.is_job or self._trial.until(lambda: self._trial.look(subject).is_whole, 5):
            return None
        selector = str(LabelSelector.parse(subject.written["spec"]["selector"]))
        why = self._trial.judge("workload.probes.pods_ready", ns=subject.ns, label_selector=selector, within=0)
        return Proof("inconclusive", f"It was not Ready before any fault: {why.message}")

    def _tell(self, subject: Subject, proof: Proof) -> None:
        run, ended = self._ctx.run, [found.result for found in self._ctx.run.faults if found.result["ended_early"]]
        if ended and proof.verdict == "held":
            proof = Proof("inconclusive", f"{ended[0]['action']} ended early: {ended[0]['ended_because']}.")
        own = {subject.title, *map(objects.title_of, subject.services)}
        (readiness := self._ctx.readiness(subject.ns)).named.add(subject.title)
        clients = [found for found in run.observers if found.subject in {(subject.ns, name) for name in own}]
        seen = [*clients, readiness]
        warnings, stand_ins = [], None
        with suppress(FaultError):  # the sandbox lacks the workload, and the proof says so
            found = self._trial.look(subject)
            warnings = [f"{event['reason']}: {event['message']}" for event in found.warnings]
            stand_ins = objects.annotations_of(objects.field_at(found.workload, subject.template_path)).get(STAND_INS)
        rests_on = (
            f"A stand-in for {stand_ins.replace(',', ', ')}, so not on its own start-up and shutdown."
            if stand_ins
            else "Its real images."
        )
        evidence = Evidence(
            cause=proof.cause,
            met=proof.met,
            rests_on=rests_on,
            warnings=list(dict.fromkeys(warnings))[-_SHOWN_WARNINGS:],
            availability=[
                entry for observer in seen for entry in observer.report(run.clock.method_began) if entry["name"] in own
            ],
            began=(run.clock.method_began or self._began) - 1,
            ended=time.time(),
        )
        with self._writing, Path(self._order.verdicts).open("a") as file:
            print(json.dumps({"key": subject.key, "verdict": proof.verdict, "evidence": evidence}), file=file)


def main(path: str) -> None:
    log.disabled = True
    try:
        _Replay(Order(**json.loads(Path(path).read_text()))).run()
    except KeyboardInterrupt:
        os._exit(130)
    os._exit(0)  # nothing is undone, since the sandbox goes next


if __name__ == "__main__":
    main(sys.argv[1])
