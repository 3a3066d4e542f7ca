"""Holds what a user may choose about a sandbox. It can be imported on any platform."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import yaml

from chaoskube_faults._inputs import Refused
from chaoskube_faults._kube import Json
from chaoskube_faults._sources import Manifest, Reading

from .programs.containerd_versions import DEFAULT_CONTAINERD, SUITE_OF_CONTAINERD
from .sizing import capacity

MAX_NODES = 10
_USUAL_NODES = 2
_USUAL_MAX_PODS = 110
_SLOTS_FOR_FAULTS = 4
# The shipped experiments need one node with each of these. node-1 and any further node keep the kubelet's defaults.
_PRESETS: dict[str, Json] = {"node-2": {"serializeImagePulls": False, "maxPods": 16}}


@dataclass(frozen=True)
class Options:
    kubernetes: str = "1.34"
    nodes: int = _USUAL_NODES
    containerd: str = DEFAULT_CONTAINERD
    kubelet: tuple[str, ...] = ()  # [NODE:]SETTING=VALUE
    archives: tuple[Path, ...] = ()
    application: Reading = field(default_factory=Reading)
    images: str = "loaded"  # or "pull" or "stand-in": where the images that were not loaded come from
    wait: float = 120  # the most seconds to wait for the application
    # For an audit's twin.
    adapt: Callable[[list[Manifest]], None] = lambda manifests: None  # called once their images are settled
    hold_back: Callable[[list[Manifest]], None] = lambda manifests: None  # it may take out prepared workloads
    stand_ins_for: tuple[str, ...] = ()  # whatever `images` says
    pulls_proxy_image: bool = True  # on every node as it boots, and not only once a fault needs it
    caches_images: bool = False  # on every node
    limits_downloads: bool = True  # containerd 2 runs three at a time, for all of a node's pulls together
    releases: tuple[str, ...] = ()  # repositories that get an image to be pulled, and never run

    def __post_init__(self) -> None:
        if not re.fullmatch(r"1\.\d+(\.\d+)?", self.kubernetes) or self.minor_version < 30:
            raise Refused(f"--kubernetes {self.kubernetes}: give 1.30 or later, such as 1.34 or 1.34.3")
        if self.containerd not in SUITE_OF_CONTAINERD:
            raise Refused(f"--containerd {self.containerd}: give one of {', '.join(SUITE_OF_CONTAINERD)}")
        if not 1 <= self.nodes <= MAX_NODES:
            raise Refused(f"--nodes {self.nodes}: a sandbox has 1 to {MAX_NODES} nodes")
        self.kubelet_settings()

    @property
    def minor_version(self) -> int:
        return int(self.kubernetes.split(".")[1])

    def with_enough_nodes(self) -> Self:
        wanted = min(capacity.nodes_wanted(self.application.manifests), MAX_NODES)
        return replace(self, nodes=max(self.nodes, wanted))

    def added_capacity(self) -> list[str]:
        made = (
            [f"{self.nodes} nodes"]
            if _USUAL_NODES < self.nodes <= capacity.nodes_wanted(self.application.manifests)
            else []
        )
        return made + [f"more pod slots on {name}" for name in self.node_names if self._extra_slots_on(name)]

    @property
    def node_names(self) -> list[str]:
        return [f"node-{number}" for number in range(1, self.nodes + 1)]

    def _extra_slots_on(self, node: str) -> Json:
        """Return kubelet settings for a node that the application would crowd: more pods, and no limit on pulls."""
        usual, wanted = (
            _PRESETS.get(node, {}).get("maxPods", _USUAL_MAX_PODS),
            capacity.slots_wanted(self.application.manifests),
        )
        if wanted <= usual - _SLOTS_FOR_FAULTS:
            return {}
        return {"maxPods": min(usual + wanted, capacity.MOST_PODS), "registryPullQPS": 0}

    def kubelet_settings(self) -> dict[str, Json]:
        names = self.node_names
        settings = {name: _PRESETS.get(name, {}) | self._extra_slots_on(name) for name in names}
        for text in self.kubelet:
            if not (match := re.fullmatch(r"(?:([\w-]+):)?(\w+)=(.+)", text.strip())):
                raise Refused(f"--kubelet {text}: give [NODE:]SETTING=VALUE, such as node-1:maxPods=20")
            node, key, value = match.groups()
            if node and node not in settings:
                raise Refused(f"--kubelet {text}: the nodes are {', '.join(names)}")
            try:
                for name in [node] if node else names:
                    settings[name][key] = yaml.safe_load(value)
            except yaml.YAMLError as error:
                raise Refused(f"--kubelet {text}: the value is not YAML or JSON") from error
        return settings
