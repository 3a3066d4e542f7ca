"""Checks the conditions that must stay true while faults are in force."""

import threading
from collections.abc import Callable

from chaoslib.activity import run_activity
from chaoslib.hypothesis import within_tolerance

from chaoskube_faults._faults.activities.context import Context
from chaoskube_faults._inputs.redaction import OUTPUT
from chaoskube_faults._inputs.toolkit import Values
from chaoskube_faults._runs.steps import ExperimentStep
from chaoskube_faults._runs.verdicts.quoting import line_of_error, line_of_output

_PAUSE_SECONDS = 1


class AbortConditions:
    def __init__(self, steps: list[ExperimentStep], configuration: Values, secrets: Values) -> None:
        self._steps = [step for step in steps if step.section == "abort"]
        self._configuration = configuration
        self._secrets = secrets
        self._stopped = threading.Event()

    def first_broken(self) -> str | None:
        return next(filter(None, map(self._problem, self._steps)), None)

    def watch(self, on_trip: Callable[[str], None]) -> None:
        """Keep checking the conditions. Each has a thread, so that a slow probe does not hold up another."""

        def keep_checking(step: ExperimentStep) -> None:
            while not self._stopped.wait(_PAUSE_SECONDS):
                if (problem := self._problem(step)) and not self._stopped.is_set():
                    self.stop()
                    on_trip(problem)

        for step in self._steps:
            threading.Thread(target=keep_checking, args=(step,), daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _problem(self, step: ExperimentStep) -> str | None:
        try:
            if step.definition:
                # Our probes wait for things to come right. Here the first bad sign counts, unless the user says not.
                given = step.activity["provider"].get("arguments", {})
                at_once = {"within": 0} if "within" in step.arguments and "within" not in given else {}
                ctx = Context(self._configuration, step.secrets)
                finding = step.definition.function(ctx, **step.arguments | at_once)
                output, message = (
                    finding.answer or finding.ok,
                    finding.outage.sign if finding.outage else finding.message,
                )
            else:
                output = run_activity(step.activity, self._configuration, self._secrets)
                message = line_of_output(OUTPUT(output))
            if within_tolerance(step.activity.get("tolerance", True), output, self._configuration, self._secrets):
                return None
        except Exception as error:  # a condition that cannot be checked protects nothing
            message = line_of_error(OUTPUT.text(str(error)))
        return f'the abort condition "{step.name}" tripped (a probe under abort_unless failed): {message}'
