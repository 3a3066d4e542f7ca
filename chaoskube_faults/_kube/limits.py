"""What a workload's own spec and its disruption budgets allow, by Kubernetes's rules. All of it is pure."""

import math
import re
from collections.abc import Iterable

from chaoskube_faults._inputs.selectors import LabelSelector
from chaoskube_shared import objects
from chaoskube_shared.kube import Json

from .workloads import template_of, wanted_replicas

_SCHEDULE_AND_PULL = 30
_DEFAULT_GRACE = 30
_DEFAULT_DEADLINE = 600
_SLEEP = re.compile(r"""\bsleep["']?\s+["']?(?:(?P<time>\d*\.?\d+[smhd]?)|\$[({]?(?P<variable>\w+))""")
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def scaled(value: int | str, total: int, *, up: bool) -> int:
    """A count, or a percentage of `total`."""
    if isinstance(value, int):
        return value
    share = int(value.removesuffix("%")) * total / 100
    return math.ceil(share) if up else math.floor(share)


def budgets_of(workload: Json, budgets: Iterable[Json]) -> list[Json]:
    labels = objects.labels_of(template_of(workload))
    return [
        budget
        for budget in budgets
        if "selector" in budget["spec"] and LabelSelector.from_api(budget["spec"]["selector"]).matches(labels)
    ]


def demand_of(budget: Json, wanted: int) -> int:
    """How many of a workload's pods the budget keeps."""
    if "maxUnavailable" in (spec := budget["spec"]):
        return max(wanted - scaled(spec["maxUnavailable"], wanted, up=True), 0)
    return min(scaled(spec.get("minAvailable", 0), wanted, up=True), wanted)


def budget_floor(workload: Json, budgets: Iterable[Json], neighbours: Iterable[Json] = ()) -> int:
    """What its budgets demand of it. Where one also covers `neighbours`, their pods may make up for its own."""
    others = [item for item in neighbours if objects.title_of(item) != objects.title_of(workload)]
    demands = [0]
    for budget in budgets_of(workload, budgets):
        beside = sum(wanted_replicas(item) for item in others if budgets_of(item, [budget]))
        demands.append(demand_of(budget, wanted_replicas(workload) + beside) - beside)
    return max(demands)


def rolling_update_of(workload: Json) -> Json:
    spec = workload["spec"]
    return (spec.get("strategy") or spec.get("updateStrategy") or {}).get("rollingUpdate") or {}


def strategy_of(workload: Json) -> str:
    spec = workload["spec"]
    return str((spec.get("strategy") or spec.get("updateStrategy") or {}).get("type", "RollingUpdate"))


def lowest_in_rollout(workload: Json) -> int:
    """How few available pods its strategy allows."""
    wanted, given = wanted_replicas(workload), rolling_update_of(workload)
    if strategy_of(workload) == "Recreate":
        return 0
    if workload["kind"] == "Deployment":
        unavailable = scaled(given.get("maxUnavailable", "25%"), wanted, up=False)
        surge = scaled(given.get("maxSurge", "25%"), wanted, up=True)
    elif workload["kind"] == "DaemonSet":
        unavailable = scaled(given.get("maxUnavailable", 1), wanted, up=True)
        surge = scaled(given.get("maxSurge", 0), wanted, up=True)
    else:  # a StatefulSet heeds maxUnavailable only behind a feature gate
        unavailable, surge = scaled(given.get("maxUnavailable", 1), wanted, up=False), 0
    return max(wanted - (unavailable if unavailable or surge else 1), 0)


def start_seconds(workload: Json) -> int:
    """How long a new pod may take to count as available, by its own probes and `minReadySeconds`."""

    def probed(container: Json) -> int:
        seconds = 0
        for kind, threshold, default in [
            ("startupProbe", "failureThreshold", 3),
            ("readinessProbe", "successThreshold", 1),
        ]:
            if probe := container.get(kind):
                seconds += probe.get("initialDelaySeconds", 0) + probe.get("periodSeconds", 10) * probe.get(
                    threshold, default
                )
        return seconds

    spec = template_of(workload)["spec"]
    in_turn = sum(map(probed, spec.get("initContainers", ())))
    return (
        _SCHEDULE_AND_PULL
        + in_turn
        + max(map(probed, spec["containers"]))
        + int(workload["spec"].get("minReadySeconds", 0))
    )


def grace_seconds(workload: Json) -> int:
    return int(template_of(workload)["spec"].get("terminationGracePeriodSeconds", _DEFAULT_GRACE))


def seconds_slept(command: list[str], container: Json) -> float:
    """The sum of the `sleep`s in a hook's command line."""
    variables = {variable.get("name"): str(variable.get("value")) for variable in container.get("env", ())}
    times = [match["time"] or variables.get(match["variable"], "") for match in _SLEEP.finditer(" ".join(command))]
    parsed = filter(None, (re.fullmatch(r"(\d*\.?\d+)([smhd]?)", time) for time in times))
    return sum(float(match[1]) * _UNITS[match[2] or "s"] for match in parsed)


def pre_stop_seconds(container: Json) -> float | None:
    """None for a hook that does something else than sleep."""
    if not (hook := container.get("lifecycle", {}).get("preStop")):
        return 0
    if "sleep" in hook:
        return float(hook["sleep"]["seconds"])
    return seconds_slept(hook.get("exec", {}).get("command", []), container) or None


def progress_deadline(workload: Json) -> int:
    """Only a Deployment has one. The others get its default."""
    return int(workload["spec"].get("progressDeadlineSeconds", _DEFAULT_DEADLINE))


def step_seconds(workload: Json) -> int:
    """How long one pod's replacement may take."""
    return min(
        start_seconds(workload) + grace_seconds(workload), max(progress_deadline(workload), start_seconds(workload))
    )
