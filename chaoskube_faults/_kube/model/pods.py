"""A pod as it is specified, in a template or on its own. `_kube.pod_state` reads where a running one is in its life."""

import re
from functools import cached_property
from typing import Literal

from chaoskube_shared import objects
from chaoskube_shared.kube import Json

from .hooks import Hook, read_hook

DEFAULT_GRACE_SECONDS = 30
_PROBES = ("readinessProbe", "startupProbe", "livenessProbe")

type ContainerList = Literal["initContainers", "containers"]


def default_pull_policy(image: str) -> str:
    """Return the policy that the API server gives an image: Always, unless it has a digest or a tag but latest."""
    name, _, digest = image.partition("@")
    tag = name.rpartition("/")[2].partition(":")[2]
    return "Always" if tag == "latest" or not (tag or digest) else "IfNotPresent"


class Container:
    def __init__(self, raw: Json, listed_in: ContainerList = "containers", pod_field: str = "spec") -> None:
        self.raw = raw
        self.name: str = raw["name"]
        self.listed_in = listed_in
        self.field = f"{pod_field}.{listed_in}[{self.name}]"

    @property
    def image(self) -> str:
        return str(self.raw["image"])

    @property
    def pull_policy(self) -> str:
        return self.raw.get("imagePullPolicy") or default_pull_policy(self.image)

    @property
    def ports(self) -> list[Json]:
        return self.raw.get("ports") or []

    @property
    def readiness_probe(self) -> Json:
        return self.raw.get("readinessProbe") or {}

    @property
    def pre_stop(self) -> Json:
        return objects.field_at(self.raw, ["lifecycle", "preStop"]) or {}

    @cached_property
    def pre_stop_hook(self) -> Hook:
        return read_hook(self.pre_stop, self.variables)

    @property
    def post_start_hook(self) -> Hook:
        return read_hook(objects.field_at(self.raw, ["lifecycle", "postStart"]) or {}, self.variables)

    @property
    def pre_stop_seconds(self) -> float | None:
        """For how long its preStop hook keeps it serving at the least, or None if the hook's text does not tell."""
        hook = self.pre_stop_hook
        return hook.pause if hook.is_pause_known or hook.pause else None

    @property
    def is_sidecar(self) -> bool:
        """Whether it is an init container that keeps running beside the others."""
        return self.listed_in == "initContainers" and self.raw.get("restartPolicy") == "Always"

    @property
    def variables(self) -> dict[str, str | None]:
        """The values of its variables, with None for one that comes from elsewhere."""
        found = self.raw.get("env", ())
        return {one.get("name", ""): str(one["value"]) if "value" in one else None for one in found}

    @property
    def command_line(self) -> list[str]:
        return [str(word) for key in ("command", "args") for word in self.raw.get(key, ())]

    @property
    def settings(self) -> list[str]:
        """Its arguments, and the values of its variables."""
        return [*self.command_line, *filter(None, self.variables.values())]

    @property
    def probed_ports(self) -> list[int | str]:
        probes = (self.raw.get(name, {}) for name in _PROBES)
        return [probe[kind]["port"] for probe in probes for kind in ("httpGet", "grpc", "tcpSocket") if kind in probe]

    @property
    def liveness_seconds(self) -> int:
        """How long its liveness probe must fail before the container is killed."""
        if not (probe := self.raw.get("livenessProbe")):
            return 0
        each = max(probe.get("periodSeconds", 10), probe.get("timeoutSeconds", 1))
        return int(probe.get("initialDelaySeconds", 0) + each * (probe.get("failureThreshold", 3) + 1))

    @property
    def start_seconds(self) -> int:
        """How long its startup and readiness probes allow it to take until it is Ready."""

        def allowed_by(probe: Json | None, threshold: str, default: int) -> int:
            if not probe:
                return 0
            tries = probe.get(threshold, default)
            return int(probe.get("initialDelaySeconds", 0) + probe.get("periodSeconds", 10) * tries)

        starting = allowed_by(self.raw.get("startupProbe"), "failureThreshold", 3)
        return starting + allowed_by(self.readiness_probe, "successThreshold", 1)


class Pod:
    def __init__(self, raw: Json, field: str = "spec") -> None:
        """`field` is the path to the pod's spec in the object that holds it."""
        self.raw = raw
        self.field = field
        self.spec: Json = raw.get("spec") or {}
        self.labels = objects.labels_of(raw)
        self.annotations = objects.annotations_of(raw)

    @cached_property
    def init_containers(self) -> list[Container]:
        return [Container(found, "initContainers", self.field) for found in self.spec.get("initContainers", ())]

    @cached_property
    def containers(self) -> list[Container]:
        return [Container(found, "containers", self.field) for found in self.spec.get("containers", ())]

    @property
    def all_containers(self) -> list[Container]:
        return self.init_containers + self.containers

    @property
    def running_containers(self) -> list[Container]:
        """The containers that run for as long as the pod does."""
        return self.containers + [found for found in self.init_containers if found.is_sidecar]

    def ports_asked_by(self, container: Container) -> list[int | None]:
        return list(map(self.port_number, container.probed_ports))

    def container_on(self, port: int) -> Container | None:
        """Return the container that declares a port, or else probes it, or else is told to listen on it."""
        running = self.running_containers
        for found in running:
            if any(one["containerPort"] == port for one in found.ports):
                return found
        for found in running:
            if port in self.ports_asked_by(found):
                return found
        own_address = rf"(^|=|0\.0\.0\.0:|\]:|(^|=):){port}$"
        return next((found for found in running if any(re.search(own_address, text) for text in found.settings)), None)

    @property
    def image_volumes(self) -> list[Json]:
        return [volume for volume in self.volumes if "image" in volume]

    @property
    def service_account(self) -> str:
        return str(self.spec.get("serviceAccountName") or self.spec.get("serviceAccount") or "default")

    @property
    def grace_seconds(self) -> int:
        return int(self.spec.get("terminationGracePeriodSeconds", DEFAULT_GRACE_SECONDS))

    @property
    def start_seconds(self) -> int:
        """How long its probes allow it to take until it is Ready. Init containers start in turn, the others at once."""
        in_turn = sum(container.start_seconds for container in self.init_containers)
        return in_turn + max((container.start_seconds for container in self.containers), default=0)

    @property
    def volumes(self) -> list[Json]:
        return self.spec.get("volumes") or []

    @property
    def ephemeral_claim_templates(self) -> list[Json]:
        return [volume["ephemeral"]["volumeClaimTemplate"] for volume in self.volumes if "ephemeral" in volume]

    def port_number(self, port: int | str) -> int | None:
        """Return the number of a port that is given by its number or its name."""
        if isinstance(port, int):
            return port
        declared = (found for container in self.all_containers for found in container.ports)
        return next((found["containerPort"] for found in declared if found.get("name") == port), None)
