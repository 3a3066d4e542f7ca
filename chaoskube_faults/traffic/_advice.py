"""Advises, from a workload's own spec, how it can keep from losing requests while its pods are replaced."""

import math
from collections.abc import Iterator

from chaoskube_faults._faults.activities.family import FailedWorkload
from chaoskube_faults._inputs.selectors import LabelSelector
from chaoskube_faults._kube.model.services import MARGIN_SECONDS
from chaoskube_faults._kube.symptoms import Symptom
from chaoskube_shared.behaviours.endpoints import EndpointLag
from chaoskube_shared.behaviours.service import ServiceDetour


def advise(case: FailedWorkload) -> Iterator[str]:
    if case.symptom != Symptom.LOST_REQUESTS:
        return
    if service := _service_that_we_broke(case):
        yield (
            f"Nothing in {case.title} needs to change: the fault itself made service/{service} fail or answer late. To "
            "learn whether its callers cope, send the test requests to a Service that calls it."
        )
        return
    if not case.lost_pods or case.lowest == 0:
        return
    lag = max((rules.delay for rules in case.rules if isinstance(rules, EndpointLag)), default=0)
    pause, containers = math.ceil(lag) + MARGIN_SECONDS, case.workload.pod.containers
    serving = [found for found in containers if found.ports or found.readiness_probe] or containers
    grace = case.workload.pod.grace_seconds
    for container in serving:
        where = container.field
        if not container.pre_stop:
            yield (
                f"A deleted pod of {case.title} stops serving while its Service still sends requests to it. Keep it "
                f"serving a little longer with a preStop sleep: set {where}.lifecycle.preStop.sleep.seconds: {pause}."
            )
        elif (slept := container.pre_stop_seconds) is None:
            yield (
                f"A deleted pod of {case.title} still gets requests for a few seconds. Make sure that its preStop "
                f"hook keeps the server running for {pause} s ({where}.lifecycle.preStop)."
            )
        elif slept < pause:
            yield (
                f"A deleted pod of {case.title} stops serving while its Service still sends requests to it, because "
                f"its preStop sleep is too short. Raise the sleep in {where}.lifecycle.preStop to {pause} s."
            )
        elif grace > pause and not container.readiness_probe:
            yield (
                f"A new pod of {case.title} gets requests before its server listens, because it has no readiness "
                f"probe. Add {where}.readinessProbe."
            )
        elif grace > pause:
            yield (
                f"{case.title} lost requests although its preStop sleep of {slept:g} s outlasts the {lag:g} s by "
                "which endpoint updates were delayed. Check how the program closes open connections when it stops, "
                "and whether a service that it calls failed. If its nodes are short of CPU, raise the sleep in "
                f"{where}.lifecycle.preStop."
            )
    if grace <= pause:
        yield (
            f"A deleted pod of {case.title} is killed after {grace} s, which is too soon for a preStop sleep of "
            f"{pause} s and a clean shutdown. Set {case.workload.pod.field}.terminationGracePeriodSeconds: "
            f"{pause + 25}."
        )


def _service_that_we_broke(case: FailedWorkload) -> str | None:
    """Return the workload's own Service, if a fault on that explains the lost requests."""
    for rules in case.rules:
        if not isinstance(rules, ServiceDetour) or rules.ns != case.workload.ns:
            continue
        is_its_own = LabelSelector.parse(rules.spec["selector"]).matches(case.workload.pod.labels)
        if is_its_own and (rules.outcome or not case.lost_pods):
            return rules.service
    return None
