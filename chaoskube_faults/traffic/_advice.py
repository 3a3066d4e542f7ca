"""Advises, from a workload's own spec, how it can keep from losing requests while its pods are replaced."""

import math
from collections.abc import Iterator

from chaoskube_faults._faults.activities.family import FailedWorkload
from chaoskube_faults._kube.symptoms import Symptom
from chaoskube_shared.behaviours.endpoints import EndpointLag

MARGIN_SECONDS = 3  # for kube-proxy to follow the endpoints


def advise(case: FailedWorkload) -> Iterator[str]:
    if case.symptom != Symptom.LOST_REQUESTS or not case.lost_pods or case.lowest == 0:
        return
    lag = max((rules.delay for rules in case.rules if isinstance(rules, EndpointLag)), default=0)
    pause, containers = math.ceil(lag) + MARGIN_SECONDS, case.workload.pod.containers
    serving = [found for found in containers if found.ports or found.readiness_probe] or containers
    grace = case.workload.pod.grace_seconds
    for container in serving:
        where = container.field
        if not container.pre_stop:
            yield (
                f"{case.title} stops serving before its Service has dropped the pod. Add a preStop pause: set "
                f"{where}.lifecycle.preStop.sleep.seconds: {pause}."
            )
        elif (slept := container.pre_stop_seconds) is None:
            yield f"{case.title}: make sure that {where}.lifecycle.preStop keeps the server up for {pause} s."
        elif slept < pause:
            yield f"The pause of {case.title} is too short. Raise {where}.lifecycle.preStop to {pause} s."
        elif grace > pause and not container.readiness_probe:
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
            f"{case.workload.pod.field}.terminationGracePeriodSeconds: {pause + 25}."
        )
