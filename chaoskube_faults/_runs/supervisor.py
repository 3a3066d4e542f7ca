"""What our control does for one experiment, from the checks before it to the cleanup after it."""

import logging
import threading
import time
from contextlib import ExitStack, suppress

from chaoslib import substitute
from chaoslib.exceptions import InterruptExecution
from chaoslib.exit import exit_gracefully
from chaoslib.types import Dry

from chaoskube_faults._faults import FaultError, log
from chaoskube_faults._faults.activities.context import Context
from chaoskube_faults._faults.lifecycle.run import RUN_KEY, Run
from chaoskube_faults._faults.records import inventory
from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.redaction import OUTPUT
from chaoskube_faults._inputs.toolkit import Document, Values
from chaoskube_faults._kube import ApiError, tolerating

from . import RESULT_KEY, signals
from .checks.preflight import check_steps
from .game_days.debrief import debrief_of
from .game_days.stepping import SteppedMethod
from .game_days.team import TeamChanges
from .observers.abort import AbortConditions
from .observers.observation import Observation
from .observers.timeline import TimelineRecorder
from .result import ClusterName, Recovery, Result
from .steps import Step, is_ours, read_steps
from .verdicts import dry_runs
from .verdicts.judging import INTERRUPTED, judge


class Supervisor:
    def __init__(self, run: Run, experiment: Document, configuration: Values, secrets: Values) -> None:
        self._experiment = experiment
        self._configuration = configuration
        self._secrets = secrets
        OUTPUT.learn(secrets, experiment, configuration)
        self._stack = ExitStack()
        self._steps: list[Step] = []
        self._refusal: str | None = None
        self._stopped: str | None = None
        self._acted = False
        self._dry: Dry | None = None
        self._stepped_method: SteppedMethod | None = None
        self._team: TeamChanges | None = None
        self._pauses: Document | None = None
        self._conditions = AbortConditions([], configuration, secrets)
        self._cluster: ClusterName | None = None
        self._observation = Observation(run, [], configuration)
        self.section = "before"
        self.run, run.supervisor = run, self
        self.recorder: TimelineRecorder | None = None

    @classmethod
    def of(cls, run: Run) -> "Supervisor | None":
        return run.supervisor if isinstance(run.supervisor, cls) else None

    def begin(self, arguments: Values) -> None:
        """Raises `InterruptExecution` if the experiment must not run."""
        self.run.controlled, self.run.title = True, OUTPUT.text(str(self._experiment.get("title", "")))
        self._experiment.get("configuration", {}).pop(RUN_KEY, None)  # it means nothing in a journal
        self._stack.enter_context(signals.stopping_on_hang_up())
        OUTPUT.guard(logging.getLogger("chaostoolkit"))
        try:
            self._check(arguments)
        except InterruptExecution:
            raise
        except Exception as error:  # Chaos Toolkit would swallow it, and run the experiment unchecked
            self._refusal = (
                str(error) if isinstance(error, Refused | ApiError) else f"It could not be checked: {error!r}"
            )
            raise InterruptExecution(self._refusal) from error
        try:
            self._create_fixtures()
        except (Refused, FaultError, ApiError) as error:
            self._stopped = str(error).rstrip(".")
            raise InterruptExecution(self._stopped) from error

    def before_method(self) -> None:
        if self.section != "before":
            return
        self.section = "method"
        if self.run.touches_nothing:
            self.run.method_began = time.time()
            return
        try:
            self._observation.start_watches()
        except (Refused, FaultError, ApiError) as error:
            self._stopped = str(error).rstrip(".")
            raise InterruptExecution(self._stopped) from error
        self.run.method_began = time.time()
        if problem := self._conditions.first_broken():
            self._stopped = f"{problem}, before any fault"
            raise InterruptExecution(self._stopped)
        self._conditions.watch(self._trip)
        if self.run.pacing.is_interactive:
            self._stepped_method = SteppedMethod(self.run, self._experiment)
            self._stepped_method.add_next()

    def before_activity(self, activity: Document) -> None:
        self.run.last.note = None
        if not self._in_turn:
            if "act" in activity:
                self._begin_act(activity)
            return
        self.run.step = OUTPUT(str(activity.get("name", "")))
        if self.run.is_stopped() and self.section != "rollback":
            raise InterruptExecution(self.run.closed_to_faults)
        self._begin_act(activity)
        self.run.pacing.announce(self.section)
        if self.run.acted_at and activity.get("type") == "probe":
            pauses = substitute(activity.get("pauses") or {}, self._configuration, self._secrets)
            self.run.acted_at += float(pauses.get("before") or 0)
        if "after" in activity.get("pauses", ()) and not (self._dry or activity.get("dry")):
            # Chaos Toolkit sits this pause out even after a signal, with the faults in force. So we take it over.
            self._pauses = activity["pauses"]
            activity["pauses"] = {key: value for key, value in self._pauses.items() if key != "after"}

    def _begin_act(self, activity: Document) -> None:
        run = self.run
        act, run.upcoming_act = str(activity.get("act") or run.upcoming_act), ""
        if act and self.section == "method" and not run.repeating:
            run.act = run.steering_log.add("act", act)["text"]

    def after_activity(self, activity: Document, run: Document | None) -> None:
        pause = 0.0
        if self._pauses and self._in_turn:
            activity["pauses"] = (run or {"activity": {}})["activity"]["pauses"] = self._pauses
            self._pauses = None
            pause = float(substitute(activity["pauses"], self._configuration, self._secrets)["after"] or 0)
        if run is None:  # cut off by a signal. Background activities are waited for next, which may take long.
            if self._in_turn:
                self.lift(INTERRUPTED)
            return
        if note := getattr(self.run.last, "note", None):
            run[RESULT_KEY] = note
        if activity["type"] == "action" and self.section == "method":
            if run["status"] == "failed" and is_ours(activity) and not self.run.pacing.goes_on_after(note):
                raise InterruptExecution("The rest of the method would prove nothing without this action.")
            self._acted |= run["status"] == "succeeded"
        try:
            began = time.time()
            if pause:
                self.run.pacing.pause(pause, lambda: self.section != "rollback" and self.run.is_stopped())
            self._move_the_clock(activity, time.time() - began)
            if self._stepped_method and self._in_turn:
                self._stepped_method.add_next()
        except BaseException:
            self.lift(INTERRUPTED)
            raise

    def _move_the_clock(self, activity: Document, pause_after: float) -> None:
        """A probe's limit counts from the end of the last action. A pause is the user's own choice, and delays that."""
        if activity["type"] == "action":
            self.run.acted_at = time.time()
        elif self.run.acted_at and self._in_turn:
            self.run.acted_at += pause_after

    def after_method(self) -> None:
        self.section = "after"
        self._stop_stepping()

    def _stop_stepping(self) -> None:
        if self._stepped_method:
            self._stepped_method.close()
        self._stepped_method = None

    def before_rollbacks(self) -> None:
        self.section, self.run.acted_at = "rollback", None
        self._stop_stepping()
        self.lift()
        if not self._acted and (self._refusal or self._stopped):
            raise InterruptExecution("Nothing was done, so nothing is rolled back.")

    def lift(self, because: str | None = None) -> None:
        self._conditions.stop()
        with signals.shielded():
            if self.run.in_force():
                self.run.step = "lift the faults"
            self.run.closed_to_faults = self.run.closed_to_faults or because
            self.run.lift(because=self.run.closed_to_faults)

    def finish(self, journal: Document) -> None:
        self._stop_stepping()
        self.lift()
        recovery = None
        if journal["status"] == "completed" or journal["deviated"]:
            # The verdict stands without it.
            with suppress(ApiError, Refused, KeyboardInterrupt, SystemExit, InterruptExecution):
                recovery = self._measure_recovery()
        with signals.shielded():
            result = self._close_and_judge(journal, recovery)
            journal["deviated"] |= result["verdict"] == "deviated"
            is_fine = result["verdict"] in ("held", "deviated") or dry_runs.went_well(journal, result, self._dry)
            if not is_fine and journal["status"] == "completed":
                journal["status"] = "failed"
            journal.update(OUTPUT(journal | {RESULT_KEY: result}))
            logging.getLogger("chaostoolkit").info("%s: %s", result["verdict"].upper(), result["cause"])

    def _close_and_judge(self, journal: Document, recovery: Recovery | None) -> Result:
        recorder, observation = self.recorder, self._observation
        faults = [fault.result for fault in self.run.faults if fault.result["began"]]
        try:
            availability, disturbances = observation.availability(), observation.disturbances()
            timeline, observed_until = recorder.timeline() if recorder else None, time.time()
            changes = list(self._team.entries(journal, faults)) if self._team else []
        finally:
            residue = self.close()
        cordoned = recorder.cordoned if recorder else {}
        result = judge(
            dry_runs.without_unplayed_probes(journal, self._dry),
            faults=faults,
            residue=residue,
            refusal=self._refusal,
            stopped=self._stopped or self.run.closed_to_faults,
            run=self.run.id,
            cluster=self._cluster,
            recovery=recovery,
            timeline=timeline,
            ended=time.time(),
            disturbances=[*disturbances, *(f"{node} was cordoned" for node in cordoned)],
        )
        result["availability"] = availability
        result["changes"] = [change.text for change in self.run.changes]
        result["left_cordoned"] = sorted(node for node, still in cordoned.items() if still)
        if recorder and recorder.stand_ins:
            result["stand_ins"] = sorted(recorder.stand_ins)
        entries = [*self.run.steering_log.entries, *changes]
        if self._is_attended or any(entry["kind"] != "adjustment" or "by" in entry for entry in entries):
            result["debrief"] = debrief_of(
                result, entries, [*self._team.unwatched] if self._team else [], observed_until
            )
        if result["verdict"] == "deviated":
            result["advice"] = observation.advice(result["probes"], changes)
        elif result["verdict"] == "held":
            result["cause"] = " ".join(
                [result["cause"], *dict.fromkeys(observation.remarks(result["probes"], availability))]
            )
        return result

    def close(self) -> list[str]:
        self.lift()
        with signals.shielded():
            self.run.step = "clean up"
            left = self.run.close()
        self._stack.close()
        self.run.supervisor = None
        return left

    @property
    def _is_attended(self) -> bool:
        """People watch it, and may want to reach it."""
        return self.run.pacing.is_interactive or any("act" in step.activity for step in self._steps)

    @property
    def _in_turn(self) -> bool:
        """False for an activity in the background, or a hypothesis that runs all along."""
        return threading.current_thread() is self.run.thread

    def _check(self, arguments: Values) -> None:
        self._dry = dry_runs.dry_mode_of(self._experiment)
        self.run.touches_nothing = dry_runs.touches_nothing(self._dry)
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
            log.warning("Nothing is observed: %s", error)  # the experiment itself needs nothing of us
            return
        self._cluster = {"name": str(api), "version": api.version}
        checked = check_steps(self._steps, self._configuration)
        if obstacles := [line for found in checked for line in found.obstacles]:
            raise Refused("\n".join(dict.fromkeys(obstacles)))
        if self.run.touches_nothing:
            return
        if any(step.definition.kind == "fault" for step in ours if step.definition):
            inventory.sweep(api)  # only now, since a refused run touches nothing
        self.run.namespaces = sorted({step.ns for step in self._steps if step.ns})
        self.recorder = self._stack.enter_context(TimelineRecorder(api, self.run.namespaces))
        self._observation = Observation(self.run, self._steps, self._configuration)
        self._observation.begin()
        if self._is_attended or any(step.activity.get("pauses") for step in self._steps):
            self._team = self._stack.enter_context(TeamChanges(api, self.run.namespaces))
        if self._is_attended:
            with tolerating(403):  # it injects no fault, and its role may keep no record
                ctx.fixtures.open()

    def _create_fixtures(self) -> None:
        for step in self._steps:
            if step.section == "scene" and step.definition and not self.run.touches_nothing:
                self.run.step = step.name
                self.run.pacing.announce("scene")
                step.definition.perform(Context(self._configuration, step.secrets), step.arguments)

    def _trip(self, problem: str) -> None:
        log.warning("Lifting all faults: %s", problem)
        self.run.closed_to_faults = problem
        threading.Thread(target=self.run.abort, args=(problem,)).start()
        if self.run.thread is threading.main_thread():
            exit_gracefully()  # in any other thread, it stops before its next step

    def _measure_recovery(self) -> Recovery | None:
        findings = []
        for step in self._steps:
            if step.section == "hypothesis" and step.definition and step.definition.recovery:
                ctx = Context(self._configuration, step.secrets)
                if ctx.settings.recovery_timeout and (
                    self.run.changes or any(f.result["began"] for f in self.run.faults)
                ):
                    self.run.step = "wait for recovery"
                    findings.append(step.definition.recovery(ctx, step.arguments))
        if not (worst := max(findings, key=lambda finding: (not finding.ok, finding.measured or 0), default=None)):
            return None
        return Recovery(ok=worst.ok, message=worst.message, measured=worst.measured, limit=worst.limit)
