"""Measures how the hypothesis's workloads come back once the faults have ended."""

from chaoskube_faults._faults.activities.context import Context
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
    if not (worst := max(outcomes, key=lambda outcome: (not outcome.ok, outcome.measured or 0), default=None)):
        return None
    return Recovery(ok=worst.ok, message=worst.message, measured=worst.measured, limit=worst.limit)
