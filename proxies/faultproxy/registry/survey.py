"""Looks at a node, and changes nothing. Its answer is the pod's termination message."""

import codecs
import json
import os
import re
import sys
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

from chaoskube_shared.layout import Layout

from . import containerd_config, cri
from .chain import real_upstreams
from .folder import base_of

_K3S_SOCKET = "/run/k3s/containerd/containerd.sock"
# Each socket, with the configuration of the containerd behind it.
_RUNTIMES = [
    (_K3S_SOCKET, "/var/lib/rancher/k3s/agent/etc/containerd/config.toml"),
    (_K3S_SOCKET, "/var/lib/rancher/rke2/agent/etc/containerd/config.toml"),
    ("/run/k0s/containerd.sock", "/etc/k0s/containerd.toml"),
    ("/var/snap/microk8s/common/run/containerd.sock", "/var/snap/microk8s/current/args/containerd.toml"),
    ("/run/containerd/containerd.sock", "/etc/containerd/config.toml"),
]
_BUNDLES = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
]


def main() -> None:
    """Survey the node. The arguments are where its files are mounted, containerd's version, and the registry."""
    mount, version, registry = sys.argv[1:]
    codecs.lookup("utf-8-sig")  # Python's own files are out of reach afterwards
    sys.path.clear()  # and the node's are not ours to run
    with Path("/dev/termination-log").open("w") as answer:
        os.chroot(mount)  # so that the node's links lead where they do for containerd
        answer.write(json.dumps(asdict(survey(os.environ["POD_UID"], version, registry))))


def survey(pod: str, version: str, registry: str) -> Layout:
    runtimes = [(socket, config) for socket, config in _RUNTIMES if _runs(socket, pod)]
    if not runtimes:
        sys.exit(
            "the containerd that runs this node's pods has its socket in none of the usual places. "
            "Set chaoskube_containerd_socket and chaoskube_containerd_config_path in the experiment's configuration."
        )
    socket, config = max(runtimes, key=lambda runtime: Path(runtime[1]).exists())
    layout = Layout(socket=socket, config_file=config, authorities=next(filter(os.path.isfile, _BUNDLES), ""))
    try:
        return _with_registry(layout, tuple(map(int, re.findall(r"\d+", version)[:2])), registry)
    except (OSError, ValueError) as error:
        return replace(layout, problem=str(error)[:500])


def _runs(socket: str, pod: str) -> bool:
    """Return whether the runtime on this socket runs our pod. A node may have a second containerd, such as Docker's."""
    with suppress(OSError):
        return cri.runs_pod(socket, pod)
    return False


def _with_registry(layout: Layout, version: tuple[int, ...], registry: str) -> Layout:
    if version < (2,):
        settings = containerd_config.from_status(cri.configuration(layout.socket))
    else:  # its status no longer tells
        settings = containerd_config.from_files(Path(layout.config_file), version)
    if not (folder := settings.folder_for(registry)):
        return replace(layout, inline_mirrors=settings.inline_mirrors)
    base = base_of(folder)
    named = {
        os.path.normpath(name) for host in real_upstreams(folder, registry) for name in host.authorities + host.client
    }
    outside = sorted(name for name in named if not Path(name).is_relative_to(base) and Path(name).is_file())
    return replace(layout, config_path=str(folder), base=str(base), certificates=outside)
