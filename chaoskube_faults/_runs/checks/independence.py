"""Tells whether an experiment can run on a sandbox of its own, with no other before or after it."""

from chaoskube_faults._inputs import Refused
from chaoskube_faults._kube import kube
from chaoskube_faults._kube.permissions import needs
from chaoskube_faults._runs import CONTROL
from chaoskube_faults._runs.experiment import Experiment

_TO_DO_REAL_WORK = needs("target", "create", kube.JOBS)


def is_self_contained(experiment: Experiment) -> bool:
    """Return whether it can neither prepare anything for a later experiment, nor reach beyond the given cluster."""
    try:
        steps = experiment.steps()
    except Refused:  # a probe provides a value
        return False
    holders = [experiment.content, experiment.content.get("steady-state-hypothesis") or {}]
    holders += [step.activity for step in steps]
    controls = (control for holder in holders for control in holder.get("controls") or ())
    return all(control.get("provider", {}).get("module") == CONTROL for control in controls) and all(
        step.definition
        and not step.definition.needs & _TO_DO_REAL_WORK
        and not any(key.startswith("KUBERNETES_") for key in step.secrets)
        for step in steps
    )
