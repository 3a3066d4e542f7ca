"""Does what our control must do before and after each activity: progress, pauses, notes and the choice of step."""

import time
from collections.abc import Callable

from chaoslib import substitute
from chaoslib.exceptions import InterruptExecution

from chaoskube_faults._faults.lifecycle.run import Run
from chaoskube_faults._inputs.redaction import OUTPUT
from chaoskube_faults._inputs.toolkit import Document, Values

from . import RESULT_KEY
from .game_days.stepping import SteppedMethod
from .steps import is_ours


class ActivityHooks:
    def __init__(
        self, run: Run, experiment: Document, configuration: Values, secrets: Values, on_interrupt: Callable[[], None]
    ) -> None:
        self._run = run
        self._experiment = experiment
        self._configuration = configuration
        self._secrets = secrets
        self._on_interrupt = on_interrupt
        self._stepped_method: SteppedMethod | None = None
        self._pauses: Document | None = None  # the present activity's own, while its pause after is hidden
        self.has_acted = False  # an action of the method has succeeded

    def start_stepping(self) -> None:
        """From now on, let the facilitator choose each step of the method."""
        self._stepped_method = SteppedMethod(self._run, self._experiment)
        self._stepped_method.add_next()

    def stop_stepping(self) -> None:
        if self._stepped_method:
            self._stepped_method.close()
        self._stepped_method = None

    def before(self, activity: Document) -> None:
        run = self._run
        run.last.note = None
        if not run.clock.in_method_thread:
            if "act" in activity:
                run.progress.begin_act(activity["act"])
            return
        run.progress.begin_step(OUTPUT(str(activity.get("name", ""))))
        if self._must_stop():
            raise InterruptExecution(run.stop_reason)
        run.progress.begin_act(activity.get("act"))
        run.pacing.announce(run.progress.section)
        if activity.get("type") == "probe":
            run.clock.allow_for_pause(self._seconds_of(activity, "before"))
        if "after" in activity.get("pauses", ()) and not (self._experiment.get("dry") or activity.get("dry")):
            # Chaos Toolkit waits this pause out even after a signal, with the faults in force. So we take it over.
            self._pauses = activity["pauses"]
            activity["pauses"] = {key: value for key, value in self._pauses.items() if key != "after"}

    def after(self, activity: Document, entry: Document | None) -> None:
        """Finish an activity. `entry` is its part of the journal, or None if a signal cut it off."""
        run, pause = self._run, 0.0
        if self._pauses and run.clock.in_method_thread:
            activity["pauses"] = (entry or {"activity": {}})["activity"]["pauses"] = self._pauses
            self._pauses = None
            pause = self._seconds_of(activity, "after")
        if entry is None:
            if run.clock.in_method_thread:  # Chaos Toolkit next waits for background activities, which may take long
                self._on_interrupt()
            return
        if note := run.last.note:
            entry[RESULT_KEY] = note
        if activity["type"] == "action" and run.progress.section == "method":
            if entry["status"] == "failed" and is_ours(activity) and not run.pacing.goes_on_after(note):
                raise InterruptExecution(
                    "The run stops here, because this action failed and the later steps would prove nothing without it."
                )
            self.has_acted |= entry["status"] == "succeeded"
        try:
            self._pause_after(activity, pause)
            if self._stepped_method and run.clock.in_method_thread:
                self._stepped_method.add_next()
        except BaseException:
            self._on_interrupt()
            raise

    def _pause_after(self, activity: Document, seconds: float) -> None:
        """Wait out an activity's pause. A probe's limit counts from the end of the last action, without pauses."""
        clock, began = self._run.clock, time.time()
        if seconds:
            self._run.pacing.pause(seconds, self._must_stop)
        if activity["type"] == "action":
            clock.end_action()
        elif clock.in_method_thread:
            clock.allow_for_pause(time.time() - began)

    def _must_stop(self) -> bool:
        return self._run.is_stopped() and self._run.progress.section != "rollback"

    def _seconds_of(self, activity: Document, when: str) -> float:
        return float(substitute(activity.get("pauses") or {}, self._configuration, self._secrets).get(when) or 0)
