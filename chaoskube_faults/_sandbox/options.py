"""What a user may choose about a sandbox. Importable on any platform."""

import re
from dataclasses import dataclass
from pathlib import Path

import yaml

from chaoskube_faults._cluster import Json
from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.documents import read_manifests

MAX_NODES = 10
# The shipped experiments need one node with each of these. node-1 and any further node keep the kubelet's defaults.
_PRESETS: dict[str, Json] = {"node-2": {"serializeImagePulls": False, "maxPods": 16}}


@dataclass(frozen=True)
class Options:
    kubernetes: str = "1.34"
    nodes: int = 2
    kubelet: tuple[str, ...] = ()  # [NODE:]SETTING=VALUE
    archives: tuple[Path, ...] = ()
    manifests: tuple[Path, ...] = ()

    def __post_init__(self) -> None:
        if not re.fullmatch(r"1\.\d+(\.\d+)?", self.kubernetes) or self.minor_version < 30:
            raise Refused(f"--kubernetes {self.kubernetes}: give 1.30 or later, such as 1.34 or 1.34.3")
        if not 1 <= self.nodes <= MAX_NODES:
            raise Refused(f"--nodes {self.nodes}: a sandbox has 1 to {MAX_NODES} nodes")
        self.kubelet_settings()
        self.objects()

    @property
    def minor_version(self) -> int:
        return int(self.kubernetes.split(".")[1])

    def objects(self) -> list[Json]:
        return [item for path in self.manifests for item in read_manifests(path)]

    def kubelet_settings(self) -> dict[str, Json]:
        names = [f"node-{number}" for number in range(1, self.nodes + 1)]
        settings = {name: dict(_PRESETS.get(name, {})) for name in names}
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
