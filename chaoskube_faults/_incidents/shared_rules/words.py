"""The phrases that several rules share.

A reason leads with the effect, names its workload, and ends with the field in brackets. A fix or an advice names the
workload too. The terminal tells remedies once if they differ in nothing but that name.
"""

from chaoskube_faults._inputs.phrases import counted
from chaoskube_faults._kube.model import Workload
from chaoskube_faults._kube.model.facts import PREFIX

ACCEPT = "accept the finding in the audit's --baseline file"


def declared(fact: str) -> str:
    """Say where a fact comes from. It may be an annotation, or an entry of the config file."""
    return f"declared in {PREFIX}{fact}"


def annotate(fact: str, value: str) -> str:
    return f"annotate the workload with {PREFIX}{fact}: {value}"


def why_it_serves_on(workload: Workload) -> str:
    """Say how it is known that its program keeps serving after SIGTERM."""
    is_declared = f"{PREFIX}serves-after-sigterm" in workload.template_source.annotations | workload.annotations
    return declared("serves-after-sigterm") if is_declared else "set by lameduck in its Corefile"


def too_few_pods(workload: Workload, left: int) -> str:
    """Return a phrase such as `only 1 Ready pod, fewer than the 2 that poddisruptionbudget/web requires`."""
    if not left:
        return "no Ready pod"
    if workload.pods_kept_by_budgets >= workload.pods_needed:
        why = f"{max(workload.budgets, key=workload.pods_kept_by).title} requires"
    else:
        why = f"it needs ({declared('at-least')})" if workload.facts.at_least else "it needs for a quorum"
    return f"only {counted(left, 'Ready pod')}, fewer than the {workload.floor} that {why}"
