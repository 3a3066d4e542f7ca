"""Plays a method in the order that its facilitator asks for.

Chaos Toolkit reads the method's list as it goes, so each step is added to that list only once it is chosen.
"""

import time

from chaoslib.exceptions import InterruptExecution

from chaoskube_faults._faults.lifecycle.run import Run
from chaoskube_faults._faults.steering.pacing import StepChoice
from chaoskube_faults._inputs.redaction import OUTPUT
from chaoskube_faults._inputs.toolkit import Document


class SteppedMethod:
    def __init__(self, run: Run, experiment: Document) -> None:
        self._run = run
        self._experiment = experiment
        self._script: list[Document] = experiment.get("method") or []
        self._played: list[Document] = []
        self._next = 0
        self._previous: Document | None = None
        experiment["method"] = self._played

    def add_next(self) -> None:
        """Add the chosen steps, up to one that is not in the background. Only such a step's end calls us again."""
        while step := self._choose():
            self._played.append(step)
            self._previous = step
            if not step.get("background"):
                return

    def close(self) -> None:
        self._experiment["method"] = self._script

    @property
    def _asks_after_last_step(self) -> bool:
        """Return whether to wait for a choice after the last step. A script gives none where no check follows."""
        return self._run.pacing.asks_after_last_step or bool(self._experiment.get("steady-state-hypothesis"))

    def _choose(self) -> Document | None:
        run = self._run
        while True:
            upcoming = self._script[self._next] if self._next < len(self._script) else None
            if not upcoming and not self._asks_after_last_step:
                return None
            choice = self._await_choice(upcoming)
            run.progress.repeat_step(choice is StepChoice.REPEAT and self._previous is not None)
            if run.progress.is_repeating:
                return self._previous
            if choice is not StepChoice.REPEAT and not upcoming:
                return None
            if choice is not StepChoice.REPEAT and upcoming:
                self._next += 1
                if act := upcoming.get("act"):
                    run.progress.queue_act(str(act))
                if choice is StepChoice.GO:
                    return upcoming
                run.steering_log.add("skip", _name_of(upcoming))

    def _await_choice(self, upcoming: Document | None) -> StepChoice:
        run, began = self._run, time.time()
        with run.progress.waiting():
            choice = run.pacing.choose(_name_of(upcoming) if upcoming else None)
        if run.is_stopped():
            raise InterruptExecution(run.stop_reason)
        run.clock.allow_for_pause(time.time() - began)
        return choice


def _name_of(step: Document) -> str:
    return OUTPUT.text(str(step.get("name") or step.get("ref") or ""))
