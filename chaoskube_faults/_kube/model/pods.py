"""A pod as it is specified, in a template or on its own. `_kube.pod_state` reads where a running one is in its life."""

import re
from functools import cached_property
from typing import Literal

from chaoskube_shared import objects
from chaoskube_shared.kube import Json

DEFAULT_GRACE_SECONDS = 30
_SLEEP = re.compile(r"""\bsleep["']?\s+["']?(?:(?P<time>\d*\.?\d+[smhd]?)|\$[({]?(?P<variable>\w+))""")
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}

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

    @property
    def pre_stop_seconds(self) -> float | None:
        """How long its preStop hook delays SIGTERM, or None for a hook that does something other than sleep."""
        if not (hook := self.pre_stop):
            return 0
        if "sleep" in hook:
            return float(hook["sleep"]["seconds"])
        return self.seconds_slept_by(hook.get("exec", {}).get("command", [])) or None

    def seconds_slept_by(self, command: list[str]) -> float:
        """Add up the `sleep`s in a hook's command line."""
        variables = {variable.get("name"): str(variable.get("value")) for variable in self.raw.get("env", ())}
        times = [match["time"] or variables.get(match["variable"], "") for match in _SLEEP.finditer(" ".join(command))]
        parsed = filter(None, (re.fullmatch(r"(\d*\.?\d+)([smhd]?)", time) for time in times))
        return sum(float(match[1]) * _UNITS[match[2] or "s"] for match in parsed)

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
