"""Supervises one experiment for our control, from the checks before it to the cleanup after it."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import ClassVar

from chaoslib.exceptions import InterruptExecution
from chaoslib.exit import exit_gracefully
from chaoslib.types import Dry

from chaoskube_faults._faults import FaultError, log
from chaoskube_faults._faults.activities.context import Context
from chaoskube_faults._faults.lifecycle.run import RUN_KEY, Run
from chaoskube_faults._faults.records import stopping
from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.redaction import OUTPUT
from chaoskube_faults._inputs.toolkit import Document, Values
from chaoskube_faults._kube import ApiError, tolerating

from . import RESULT_KEY, signals
from .activity_hooks import ActivityHooks
from .checks.preflight import check_steps
from .observers.abort import AbortConditions
from .observers.recording import Recording
from .observers.recovery import measure_recovery
from .result import ClusterName, Recovery, Result
from .steps import ExperimentStep, read_steps
from .verdicts import dry_runs
from .verdicts.judging import INTERRUPTED, judge


class Supervisor:
    _by_run: ClassVar[dict[str, "Supervisor"]] = {}

    def __init__(self, run: Run, experiment: Document, configuration: Values, secrets: Values) -> None:
        self._run = run
        self._experiment = experiment
        self._configuration = configuration
        self._secrets = secrets
        OUTPUT.learn(secrets, experiment, configuration)
        self._stack = ExitStack()
        self._steps: list[ExperimentStep] = []
        self._refusal: str | None = None
        self._stopped: str | None = None
        self._dry: Dry | None = None
        self._conditions = AbortConditions([], configuration, secrets)
        self._cluster: ClusterName | None = None
        self.recording = Recording(run, configuration)
        self.activities = ActivityHooks(run, experiment, configuration, secrets, lambda: self.lift(INTERRUPTED))
        self._by_run[run.id] = self

    @classmethod
    def of(cls, run: Run) -> "Supervisor | None":
        return cls._by_run.get(run.id)

    def begin(self, arguments: Values) -> None:
        """Check the experiment and create its own objects. Raise `InterruptExecution` if it must not run."""
        self._experiment.get("configuration", {}).pop(RUN_KEY, None)  # it means nothing in a journal
        self._stack.enter_context(signals.stopping_on_hang_up())
        OUTPUT.guard(logging.getLogger("chaostoolkit"))
        try:
            self._check(arguments)
        except InterruptExecution:
            raise
        except Exception as error:  # Chaos Toolkit would swallow it, and run the experiment unchecked
            self._refusal = (
                str(error)
                if isinstance(error, Refused | ApiError)
                else f"The experiment was not run, because an unexpected error came up while it was checked: {error!r}"
            )
            raise InterruptExecution(self._refusal) from error
        with self._stopping_on_errors():
            self._create_fixtures()

    def before_method(self) -> None:
        if self._run.progress.section != "before":
            return
        self._run.progress.enter("method")
        if self._run.touches_nothing:
            self._run.clock.begin_method()
            return
        with self._stopping_on_errors():
            self.recording.observation.start_watches()
        self._run.clock.begin_method()
        if problem := self._conditions.first_broken():
            self._stopped = f"{problem}. That was before any fault was injected"
            raise InterruptExecution(self._stopped)
        self._conditions.watch(self._abort)
        if self._run.pacing.is_interactive:
            self.activities.start_stepping()

    def after_method(self) -> None:
        self._run.progress.enter("after")
        self.activities.stop_stepping()

    def before_rollbacks(self) -> None:
        self._run.progress.enter("rollback")
        self._run.clock.forget_action()
        self.activities.stop_stepping()
        self.lift()
        if not self.activities.has_acted and (self._refusal or self._stopped):
            raise InterruptExecution("The experiment's rollbacks are skipped, because none of its actions ran.")

    def lift(self, because: str | None = None) -> None:
        self._conditions.stop()
        with signals.shielded():
            if self._run.in_force():
                self._run.progress.begin_step("end the faults")
            self._run.request_stop(because)
            self._run.lift(because=self._run.stop_reason)

    def finish(self, journal: Document) -> None:
        self.activities.stop_stepping()
        self.lift()
        recovery = None
        if journal["status"] == "completed" or journal["deviated"]:
            # The verdict stands without it.
            with suppress(ApiError, Refused, KeyboardInterrupt, SystemExit, InterruptExecution):
                recovery = measure_recovery(self._run, self._steps, self._configuration)
        with signals.shielded():
            result = self._close_and_judge(journal, recovery)
            journal["deviated"] |= result["verdict"] == "deviated"
            is_fine = result["verdict"] in ("held", "deviated") or dry_runs.went_well(journal, result, self._dry)
            if not is_fine and journal["status"] == "completed":
                journal["status"] = "failed"
            journal.update(OUTPUT(journal | {RESULT_KEY: result}))
            logging.getLogger("chaostoolkit").info("%s: %s", result["verdict"].upper(), result["cause"])

    def _close_and_judge(self, journal: Document, recovery: Recovery | None) -> Result:
        try:
            recorded = self.recording.so_far(journal)
        finally:
            residue = self.close()
        result = judge(
            dry_runs.without_unplayed_probes(journal, self._dry),
            faults=[fault.result for fault in self._run.faults if fault.result["began"]],
            residue=residue,
            refusal=self._refusal,
            stopped=self._stopped or self._run.stop_reason,
            run=self._run.id,
            cluster=self._cluster,
            recovery=recovery,
            timeline=recorded.timeline,
            ended=time.time(),
            disturbances=[*recorded.disturbances, *(f"{node} was cordoned" for node in self.recording.cordoned)],
        )
        self.recording.add_to(result, recorded, is_attended=self._is_attended)
        return result

    def close(self) -> list[str]:
        self.lift()
        with signals.shielded():
            self._run.progress.begin_step("clean up")
            left = self._run.close()
        self.recording.close()
        self._stack.close()
        self._by_run.pop(self._run.id, None)
        return left

    @property
    def _is_attended(self) -> bool:
        """Return whether people watch the run, and may want to reach it."""
        return self._run.pacing.is_interactive or any("act" in step.activity for step in self._steps)

    @contextmanager
    def _stopping_on_errors(self) -> Iterator[None]:
        try:
            yield
        except (Refused, FaultError, ApiError) as error:
            self._stopped = str(error).rstrip(".")
            raise InterruptExecution(self._stopped) from error

    def _check(self, arguments: Values) -> None:
        self._dry = dry_runs.dry_mode_of(self._experiment)
        self._run.supervise(dry=dry_runs.touches_nothing(self._dry))
        self._steps = read_steps(self._experiment, self._configuration, self._secrets, arguments)
        self._conditions = AbortConditions(self._steps, self._configuration, self._secrets)
        ours = [step for step in self._steps if step.definition]
        if not (users := ours or [step for step in self._steps if step.uses_kubernetes]):
            return
        try:
            api = (ctx := Context(self._configuration, users[0].secrets)).api
        except (Refused, ApiError) as error:
            if ours:
                raise
            log.warning(
                "The experiment runs, but its report will not show what happens to pods, because the cluster cannot "
                "be read: %s",
                error,
            )  # the experiment itself needs nothing of us
            return
        self._cluster = {"name": str(api), "version": api.version}
        checked = check_steps(self._steps, self._configuration)
        if obstacles := [line for found in checked for line in found.obstacles]:
            raise Refused("\n".join(dict.fromkeys(obstacles)))
        if self._run.touches_nothing:
            return
        if any(step.definition.kind == "fault" for step in ours if step.definition):
            stopping.sweep(api)  # only now, since a refused run touches nothing
        title = OUTPUT.text(str(self._experiment.get("title", "")))
        self._run.progress.describe(title, sorted({step.ns for step in self._steps if step.ns}))
        self.recording.start(api, self._steps, is_attended=self._is_attended)
        if self._is_attended:
            with tolerating(403):  # it injects no fault, and its role may keep no record
                ctx.fixtures.open()

    def _create_fixtures(self) -> None:
        for step in self._steps:
            if step.section == "scene" and step.definition and not self._run.touches_nothing:
                self._run.progress.begin_step(step.name)
                self._run.pacing.announce("set-up")
                step.definition.perform(Context(self._configuration, step.secrets), step.arguments)

    def _abort(self, problem: str) -> None:
        log.warning("Ending all faults now, because %s", problem)
        self._run.abort(problem)
        if self._run.clock.thread is threading.main_thread():
            exit_gracefully()  # in any other thread, it stops before its next step
