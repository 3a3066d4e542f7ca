"""Finds a Service's pods as its controller does, since its EndpointSlices now name the proxy."""

import random

from chaoskube_shared.behaviours.service import FIRST_PORT, ServiceDetour
from chaoskube_shared.kube import PODS, Api, Json
from chaoskube_shared.objects import containers_of, is_finished, is_ready, is_true
from chaoskube_shared.view import Query, View

from .relay import Address


class ServicePods:
    def __init__(self, api: Api, rules: ServiceDetour) -> None:
        self._spec = rules.spec
        selector = ",".join(f"{key}={value}" for key, value in rules.spec["selector"].items())
        self._view = View(api, Query(PODS, rules.ns, selector), listener=lambda *_: None).__enter__()

    def choose(self, own_port: int, caller: str) -> Address | None:
        """Return where a connection to one of the proxy's ports goes."""
        target = self._spec["ports"][own_port - FIRST_PORT]["targetPort"]
        pods = [pod for pod in self._view.lists()[0] if self._address_of(pod) and _port_of(pod, target)]
        ready = pods if self._spec.get("publishNotReadyAddresses") else list(filter(is_ready, pods))
        # As kube-proxy does, it falls back on pods that still serve while they stop.
        if not (serving := ready or [pod for pod in pods if is_true(pod, "Ready")]):
            return None
        is_sticky = self._spec.get("sessionAffinity") == "ClientIP"
        pod = (random.Random(caller) if is_sticky else random).choice(serving)
        return self._address_of(pod), _port_of(pod, target)

    def _address_of(self, pod: Json) -> str:
        addresses = [] if is_finished(pod) else [found["ip"] for found in pod["status"].get("podIPs", ())]
        return next((one for one in addresses if (":" in one) == (":" in self._spec["clusterIP"])), "")


def _port_of(pod: Json, target: int | str) -> int:
    if isinstance(target, int):
        return target
    ports = (port for container in containers_of(pod["spec"]) for port in container.get("ports", ()))
    return next((int(port["containerPort"]) for port in ports if port.get("name") == target), 0)
