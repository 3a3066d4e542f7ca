"""Which Services a workload calls: those of its fact `needs`, or else those that its settings name as a host."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from chaoskube_shared import kube, objects
from chaoskube_shared.kube import Json

from .base import Identity
from .services import Service
from .workload import Workload

_HOST = re.compile(r"(?<![\w.-])([a-z0-9][a-z0-9.-]*)(?![\w-])(?::(\d{1,5})\b)?")
# What stands before a host, where no port or domain shows that it is one.
_BEFORE_A_HOST = re.compile(
    r"(://|@|(host|hostname|addr|address|server|endpoint|url|uri|broker|upstream|backend)(e?s)?[\"']?[ :=]+[\"']?)$",
    re.IGNORECASE,
)
_LOOK_BACK = 24


class Calls:
    def __init__(self, workloads: Sequence[Workload], services: Sequence[Service], maps: Mapping[Identity, Json]):
        self._services = {(service.ns, service.name): service for service in services}
        self._names = {service.name for service in services}
        self._maps = maps
        self._in_maps: dict[Identity, dict[str, list[Identity]]] = {}
        self.needs: dict[Identity, list[Identity]] = {}  # the Services, by workload
        self.callers: dict[Identity, list[Identity]] = defaultdict(list)  # the workloads, by Service
        for workload in workloads:
            stated, own = workload.facts.needs, {service.identity for service in workload.services}
            named = self._named_by(workload) if stated is None else stated
            needed = [one for one in dict.fromkeys(named) if one not in own and one[::2] in self._services]
            self.needs[workload.identity] = needed
            for service in needed:
                self.callers[service].append(workload.identity)

    def named_in(self, text: str, ns: str) -> Iterator[Identity]:
        """Yield the Services that a text names as a host, for a pod in `ns`."""
        for match in _HOST.finditer(text):
            labels = match[1].rstrip(".").split(".")
            if self._names.isdisjoint(labels) or not (service := self._resolved(labels, ns)):
                continue
            has_its_port = match[2] and (service.is_headless or int(match[2]) in service.port_numbers)
            before = text[max(match.start() - _LOOK_BACK, 0) : match.start()]
            is_a_scheme = text.startswith("://", match.end())
            if not is_a_scheme and ("svc" in labels or has_its_port or _BEFORE_A_HOST.search(before)):
                yield service.identity

    def _resolved(self, labels: list[str], ns: str) -> Service | None:
        """Resolve a name as the cluster's DNS does. A numbered pod's name may stand before its Service's."""
        if "svc" in labels:
            labels = labels[: labels.index("svc")][-2:]
        elif len(labels) > 1 and re.search(r"-\d+$", labels[0]) and (labels[1], labels[0]) not in self._services:
            labels = labels[1:]
        return self._services.get((labels[1] if labels[1:] else ns, labels[0])) if 0 < len(labels) <= 2 else None

    def _named_by(self, workload: Workload) -> Iterator[Identity]:
        for container in workload.pod.all_containers:
            variables = [f"{name}={value}" for name, value in container.variables.items() if value]
            yield from self.named_in("\n".join([" ".join(container.command_line), *variables]), workload.ns)
            for variable in container.raw.get("env", ()):
                if reference := objects.field_at(variable, ["valueFrom", "configMapKeyRef"]):
                    value = self._data_of(workload.ns, reference).get(reference.get("key"), "")
                    yield from self.named_in(f"{variable.get('name')}={value}", workload.ns)
            for source in container.raw.get("envFrom", ()):
                yield from self._named_in_map(workload.ns, source.get("configMapRef", {}))
        for volume in workload.pod.volumes:
            for source in (volume, *volume.get("projected", {}).get("sources", ())):
                yield from self._named_in_map(workload.ns, source.get("configMap", {}))

    def _named_in_map(self, ns: str, reference: Json) -> Iterator[Identity]:
        if (identity := _map_named(ns, reference)) not in self._in_maps:
            data = self._data_of(ns, reference).items()
            self._in_maps[identity] = {key: list(self.named_in(f"{key}={value}", ns)) for key, value in data}
        by_key = self._in_maps[identity]
        for key in [item.get("key") for item in reference.get("items", ())] or by_key:
            yield from by_key.get(key, ())

    def _data_of(self, ns: str, reference: Json) -> Json:
        data = self._maps.get(_map_named(ns, reference), {}).get("data")
        return data if isinstance(data, dict) else {}


def _map_named(ns: str, reference: Json) -> Identity:
    return Identity(ns, kube.CONFIG_MAPS.kind, reference.get("name", ""))
