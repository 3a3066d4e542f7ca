"""A Service, and the way from its ports to a pod's containers."""

from functools import cached_property

from chaoskube_faults._inputs.selectors import LabelSelector
from chaoskube_shared import kube
from chaoskube_shared.kube import Json

from .base import KubeObject
from .pods import Container, Pod

MARGIN_SECONDS = 3  # for kube-proxy to follow the endpoints


class Service(KubeObject):
    resource = kube.SERVICES

    @cached_property
    def selector(self) -> LabelSelector | None:
        """The pods that it selects, or None if its endpoints are kept by something else.

        A label of one revision is left out: Argo Rollouts adds one, and moves it on with each release.
        """
        written = (self.spec.get("selector") or {}).items()
        lasting = {key: value for key, value in written if not key.endswith("pod-template-hash")}
        return LabelSelector.from_api({"matchLabels": lasting}) if lasting else None

    @property
    def is_headless(self) -> bool:
        return self.spec.get("clusterIP") == "None"

    @property
    def is_reached_from_outside(self) -> bool:
        return self.spec.get("type") in ("LoadBalancer", "NodePort") or bool(self.spec.get("externalIPs"))

    @property
    def publishes_not_ready(self) -> bool:
        return bool(self.spec.get("publishNotReadyAddresses"))

    @property
    def port_numbers(self) -> list[int]:
        return [port["port"] for port in self.spec.get("ports", ())]

    @property
    def tcp_ports(self) -> list[Json]:
        return [port for port in self.spec.get("ports", ()) if port.get("protocol", "TCP") == "TCP"]

    def main_port(self, pod: Pod) -> Json:
        """Return the first TCP port whose target has a readiness probe, or else the first."""
        return next((port for port in self.tcp_ports if self.probe_behind(port, pod)), self.tcp_ports[0])

    def target_of(self, port: Json, pod: Pod) -> int | None:
        return pod.port_number(port.get("targetPort") or port["port"])

    def probe_behind(self, port: Json, pod: Pod) -> Json:
        """Return the readiness probe that asks the target of `port`, or an empty one."""
        for probe in (container.readiness_probe for container in pod.all_containers):
            handler = probe.get("httpGet") or probe.get("grpc") or probe.get("tcpSocket")
            if handler and pod.port_number(handler["port"]) == self.target_of(port, pod):
                return probe
        return {}

    def serving_container(self, pod: Pod) -> Container:
        """Return the container that listens on the target of the main port, or else the first."""
        number = self.target_of(self.main_port(pod), pod)
        return (number and pod.container_on(number)) or pod.containers[0]
