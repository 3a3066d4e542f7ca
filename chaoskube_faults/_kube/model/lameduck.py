"""Reads from a Corefile for how long CoreDNS keeps serving after SIGTERM, which is its health plugin's `lameduck`."""

import re
from collections.abc import Callable, Iterator
from pathlib import PurePosixPath

from chaoskube_shared.kube import Json
from chaoskube_shared.units import parse_seconds

from .pods import Container, Pod
from .routes import main_container

_CONF = re.compile(r"(?:^|\s)--?conf[=\s](\S+)")
_LAMEDUCK = re.compile(r"\bhealth\b[^{}\n]*\{\s*lameduck\s+(\S+)")

type ConfigMaps = Callable[[str], Json | None]  # by name, in the pod's namespace


def lameduck_of(pod: Pod, config_map: ConfigMaps) -> float | None:
    """Return the seconds, or None if the program is not CoreDNS or no mounted Corefile gives them."""
    if not any("coredns" in container.image for container in pod.containers):
        return None
    if "coredns" not in (program := main_container(pod)).image.rpartition("/")[2]:
        return None
    given = _CONF.search(" ".join(program.command_line))
    corefile = PurePosixPath("/", given[1] if given else "Corefile")
    text = dict(_mounted_files(program, pod, config_map)).get(corefile, "")
    try:
        return max(map(parse_seconds, _LAMEDUCK.findall(re.sub(r"#.*", "", text))), default=None)
    except ValueError:  # such as a variable, which CoreDNS fills in
        return None


def _mounted_files(container: Container, pod: Pod, config_map: ConfigMaps) -> Iterator[tuple[PurePosixPath, str]]:
    sources = {volume.get("name"): volume["configMap"] for volume in pod.volumes if volume.get("configMap")}
    mounts = container.raw.get("volumeMounts")  # no shape checks this field
    for mount in (one for one in mounts if isinstance(one, dict)) if isinstance(mounts, list) else ():
        source = sources.get(str(mount.get("name")), {})
        if not isinstance(data := (config_map(source.get("name", "")) or {}).get("data"), dict):
            continue
        paths = {str(item.get("path")): item.get("key") for item in source.get("items", ())}
        for path, key in (paths or {str(key): key for key in data}).items():
            place, part = PurePosixPath(str(mount.get("mountPath"))), mount.get("subPath")
            if not part or part == path:
                yield place if part else place / path, str(data.get(key, ""))
