"""Tells from the manifests who notices when a workload has no pod. In doubt, it assumes that someone does."""

import re
from typing import NamedTuple

from chaoskube_faults._kube.model import Service, Workload, programs
from chaoskube_faults._kube.model.base import HOOK_ANNOTATIONS
from chaoskube_faults._kube.model.routes import is_only_watched, main_container, watches_the_program

from .findings import Severity

_AT_UNINSTALL = {"pre-delete", "post-delete", "PreDelete", "PostDelete"}
_WEBHOOK_PORTS = {443, 8443, 9443}


class Rating(NamedTuple):
    severity: Severity
    reason: str


def rating_of_a_gap(workload: Workload) -> Rating:
    """Rate a time in which it has no pod, or loses requests."""
    if workload.is_job:
        return _of_a_job(workload)
    for service in workload.services:
        if caller := workload.caller_of(service):
            return Rating("high", f"{caller} sends requests to {service.title}, and they would fail.")
    program = main_container(workload.pod)
    offered = [service for service in workload.services if not is_only_watched(service, workload.pod)]
    is_controller = programs.is_controller(program) and programs.elects_a_leader(program)
    if unexplained := next((one for one in offered if not is_controller or _may_be_a_webhook(one)), None):
        return Rating(
            "high",
            f"Requests to {unexplained.title} would fail. The audit assumes that something calls that Service.",
        )
    if port := _port_on_the_node(workload):
        return Rating(
            "high",
            f"The workload listens on port {port} of its node, so it is assumed to have clients that would get errors.",
        )
    if _serves_its_node(workload):
        return Rating(
            "medium", "The workload uses hostNetwork or a hostPath volume, so other pods on its node may depend on it."
        )
    if is_controller:
        return Rating(
            "low", "The workload is a controller that elects a leader, and nothing in the manifests calls it."
        )
    is_background = programs.is_controller(program) or programs.elects_a_leader(program)
    if not workload.services and not is_background and (port := _port_without_a_service(workload)):
        return Rating(
            "medium",
            f"No Service in the input selects the workload, but it listens on port {port}, so it may have clients.",
        )
    if workload.services:
        return Rating(
            "low", f"{workload.services[0].title} is only for metrics or health checks, so no user's request fails."
        )
    return Rating("low", "No Service selects the workload, so no request fails. Only its own work is delayed.")


def _of_a_job(job: Workload) -> Rating:
    hooks = {hook.strip() for key in HOOK_ANNOTATIONS for hook in job.annotations.get(key, "").split(",")} - {""}
    if hooks - _AT_UNINSTALL:
        return Rating(
            "medium", "The workload is a Helm or Argo CD hook, so an install or upgrade cannot finish without it."
        )
    if hooks:
        return Rating("low", "The workload runs only when its release is uninstalled.")
    return Rating("low", "The workload is a Job or CronJob, so no request fails. Only its own work is delayed.")


def _may_be_a_webhook(service: Service) -> bool:
    """A program may register its webhook when it runs, so that no manifest shows it."""
    names = " ".join([service.name, *(port.get("name", "") for port in service.tcp_ports)])
    return bool(re.search("webhook|admission", names) or _WEBHOOK_PORTS.intersection(service.port_numbers))


def _port_on_the_node(workload: Workload) -> int | None:
    pod = workload.pod
    for container in pod.running_containers:
        for port in container.ports:
            is_open = port.get("hostPort") or pod.spec.get("hostNetwork")
            if is_open and not watches_the_program(port.get("name", ""), container, pod):
                return int(port.get("hostPort") or port["containerPort"])
    return None


def _port_without_a_service(workload: Workload) -> int | None:
    pod = workload.pod
    for container in pod.running_containers:
        for port in container.ports:
            is_scraped = str(port["containerPort"]) == pod.annotations.get("prometheus.io/port")
            if not is_scraped and not watches_the_program(port.get("name", ""), container, pod):
                return int(port["containerPort"])
    return None


def _serves_its_node(workload: Workload) -> bool:
    """Tell whether it may be a network or storage plugin, or the like, which pods use without a Service."""
    pod = workload.pod
    has_files = workload.runs_on_every_node and any("hostPath" in volume for volume in pod.volumes)
    return bool(pod.spec.get("hostNetwork") or has_files) and not programs.is_observer(main_container(pod))
