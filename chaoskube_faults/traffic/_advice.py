"""Advises, from a workload's own spec, how it can keep from losing requests while its pods are replaced."""

import math
from collections.abc import Iterator

from chaoskube_faults._faults.activities.family import FailedWorkload
from chaoskube_faults._kube import limits
from chaoskube_faults._kube.symptoms import Symptom
from chaoskube_faults._kube.workloads import template_of
from chaoskube_shared.behaviours.endpoints import EndpointLag

MARGIN_SECONDS = 3  # for kube-proxy to follow the endpoints


def advise(case: FailedWorkload) -> Iterator[str]:
    if case.symptom != Symptom.LOST_REQUESTS or not case.lost_pods or case.lowest == 0:
        return
    lag = max((rules.delay for rules in case.rules if isinstance(rules, EndpointLag)), default=0)
    pause, containers = math.ceil(lag) + MARGIN_SECONDS, template_of(case.workload)["spec"]["containers"]
    serving = [found for found in containers if found.get("ports") or "readinessProbe" in found] or containers
    grace = limits.grace_seconds(case.workload)
    for container in serving:
        where = f"spec.template.spec.containers[{container['name']}]"
        hook = container.get("lifecycle", {}).get("preStop")
        if not hook:
            yield (
                f"{case.title} stops serving before its Service has dropped the pod. Add a preStop pause: set "
                f"{where}.lifecycle.preStop.sleep.seconds: {pause}."
            )
        elif (slept := limits.pre_stop_seconds(container)) is None:
            yield f"{case.title}: make sure that {where}.lifecycle.preStop keeps the server up for {pause} s."
        elif slept < pause:
            yield f"The pause of {case.title} is too short. Raise {where}.lifecycle.preStop to {pause} s."
        elif grace > pause and "readinessProbe" not in container:
            yield f"A new pod of {case.title} gets requests before it listens. Add {where}.readinessProbe."
        elif grace > pause:
            yield (
                f"{case.title} pauses for {slept:g} s already, which outlasts a lag of {lag:g} s. Look at how it ends "
                f"open connections, and at what it depends on. If its nodes lack CPU, raise "
                f"{where}.lifecycle.preStop."
            )
    if grace <= pause:
        yield (
            f"A pod of {case.title} is killed after {grace} s, pause or not. Set "
            f"spec.template.spec.terminationGracePeriodSeconds: {pause + 25}."
        )
