"""The fault of `dependency-outage`: each Service that the workload calls is away in turn."""

from collections.abc import Iterator

from chaoskube_faults._inputs import Refused
from chaoskube_faults._kube.model import Service
from chaoskube_faults.traffic._service import why_no_proxy_fits
from chaoskube_faults.traffic.actions import fail_service

from ..shared_steps.draft import NAMESPACE, WORKLOAD, Draft
from ..shared_steps.outages import ComesBackWithoutRestarts, OutageLasts, allow_unready_pods
from ..shared_steps.parts import Fault
from ..shared_steps.scenario import Round, Scenario


class DependenciesFail(Fault):
    def write(self, draft: Draft) -> None:
        for _ in self.turns_in_experiment(draft):
            pass

    def turns_in_experiment(self, draft: Draft) -> Iterator[None]:
        workload, services = draft.workload, _dependencies(draft)
        allow_unready_pods(draft, len(services))
        for service in services:
            arguments = {"ns": NAMESPACE if service.ns == workload.ns else service.ns, "service": service.name}
            arguments["outcome"] = draft.variable("outcome", "hang")
            if service.ns == workload.ns and not workload.blocking_budgets:
                arguments["reconnect"] = WORKLOAD["workload"]
            else:
                draft.notes.append(
                    f"Connections that the workload already has open to {service.title} will not be affected by the "
                    "outage."
                )
            draft.notes.append(f"The outage of {service.title} in {service.ns} reaches all of its callers.")
            draft.do(f"take {service.title} away", fail_service, **arguments)
            yield


def _dependencies(draft: Draft) -> list[Service]:
    workload = draft.workload
    problems = {service: why_no_proxy_fits(service) for service in workload.needs}
    left_out = [f"{service.title} is left out: it {why}." for service, why in problems.items() if why]
    if not (services := [service for service, why in problems.items() if not why]):
        why = (
            " ".join(left_out)
            or "The workload's variables, arguments and ConfigMaps name no Service, so there is no dependency to "
            "take down."
        )
        raise Refused(
            f"There is no dependency of {workload.title} to take away. {why} If it calls another, name that with: "
            f"kubectl annotate {workload.title} -n {workload.ns} chaoskube-faults/needs=service/NAME"
        )
    draft.notes += left_out
    return services


DEPENDENCY_OUTAGE = Scenario(
    name="dependency-outage",
    description="Each Service that the workload calls stops answering for a while, and then comes back. The test "
    "checks that the workload recovers without a container restart.",
    rounds=[Round(fault=DependenciesFail(), trigger=OutageLasts(), criteria=[ComesBackWithoutRestarts()])],
)
