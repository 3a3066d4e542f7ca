"""Measures how the hypothesis's workloads come back once the faults have ended."""

from chaoskube_faults._faults.activities.context import Context
from chaoskube_faults._faults.activities.probing import ProbeOutcome
from chaoskube_faults._faults.lifecycle.run import Run
from chaoskube_faults._inputs.toolkit import Values
from chaoskube_faults._runs.result import Recovery
from chaoskube_faults._runs.steps import ExperimentStep


def measure_recovery(run: Run, steps: list[ExperimentStep], configuration: Values) -> Recovery | None:
    """Return the worst recovery, or None if the run disturbed nothing or no probe can measure one."""
    if not run.changes and not any(fault.result["began"] for fault in run.faults):
        return None
    outcomes = []
    for step in steps:
        if step.section == "hypothesis" and step.definition and step.definition.recovery:
            ctx = Context(configuration, step.secrets)
            if ctx.settings.recovery_timeout:
                run.progress.begin_step("wait for recovery")
                outcomes.append(step.definition.recovery(ctx, step.arguments))
    return summed_up(outcomes, "the last fault" if any(f.result["ended"] for f in run.faults) else "the method")


def summed_up(outcomes: list[ProbeOutcome], last_to_end: str) -> Recovery | None:
    """Speak of all pods that were checked, and name some only if they were slow or did not recover."""
    if not (worst := max(outcomes, key=lambda outcome: (not outcome.ok, outcome.measured or 0), default=None)):
        return None
    message = worst.message
    if worst.ok and any(outcome.message != message for outcome in outcomes):
        if worst.measured:
            message += ", and no other pod that the probes check took longer"
        else:
            message = f"all pods that the probes check were Ready when {last_to_end} ended"
    return Recovery(ok=worst.ok, message=message, measured=worst.measured, limit=worst.limit)
