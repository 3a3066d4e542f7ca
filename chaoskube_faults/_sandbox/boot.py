"""Brings a sandbox up, in order, and takes it down."""

import json
import os
import secrets
import socket
import ssl
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import urllib3

from chaoskube_faults._inputs.images import STOCK_PROXY_IMAGE, Image
from chaoskube_faults._kube import ApiError, Json, Query, View, kube, objects
from chaoskube_faults._kube.certificates import Credentials
from chaoskube_faults._kube.client.pooled import PooledApi
from chaoskube_faults._sources.programs import cache_folder

from . import SandboxError
from .cluster import control_plane, dns
from .cluster.node import SandboxNode, prepare_proxy_mode, prepare_runc
from .images.building import builtin_images, controller_image
from .images.registry import SandboxRegistry
from .isolation.machine import Machine, check_id_mapping, isolated_machine
from .isolation.sockets import relay, serving
from .options import Options
from .programs.fetching import Programs, fetch_programs
from .storage import csi
from .storage.provisioner import provisioning

_START_SECONDS = 120


@dataclass(frozen=True)
class Sandbox:
    folder: Path
    programs: Programs
    api: PooledApi
    control_machine: Machine
    nodes: list[SandboxNode]
    registry: SandboxRegistry


def environment_for(folder: Path) -> dict[str, str]:
    """Return the variables that point a command at the sandbox in `folder`."""
    return {
        "KUBECONFIG": str(folder / "kubeconfig"),
        "KUBERNETES_CONTEXT": "sandbox",
        "CHAOSKUBE_SANDBOX": str(folder),
        "PATH": f"{folder / 'bin'}{os.pathsep}{os.environ.get('PATH', os.defpath)}",
        "NO_PROXY": ",".join(filter(None, ["127.0.0.1", os.environ.get("NO_PROXY")])),
    }


@contextmanager
def boot(options: Options, folder: Path) -> Iterator[Sandbox]:
    """Run a sandbox. Its kubeconfig and a link to kubectl go into `folder`, which the caller makes and removes."""
    check_id_mapping()
    programs = fetch_programs(options.kubernetes, options.containerd)
    images = builtin_images(programs), controller_image(programs)
    authority, token = Credentials.authority("sandbox"), secrets.token_hex()
    with ExitStack() as stack:
        control_machine = stack.enter_context(isolated_machine(cache_folder(), programs.environment))
        try:
            control_plane.prepare(control_machine, authority, token, options.node_names)
            control_plane.start_storage(control_machine)
            _await_port(control_machine, 2379)
            control_plane.start_api_server(control_machine)

            registry = SandboxRegistry(control_machine, authority)
            stack.enter_context(registry.running())
            for blobs, tags in images:
                _fill(registry, blobs, tags)
            registry.mark_as_built_in()
            nodes = [SandboxNode(control_machine, number, options.nodes) for number in range(1, options.nodes + 1)]
            prepare_runc(control_machine, programs, options.containerd)
            for node in nodes:
                node.start_runtime(programs, options.limits_downloads)
                # Faults will follow, and the API server's start leaves a core idle.
                if options.application.manifests and options.pulls_proxy_image:
                    node.start_pulling(Image.parse(STOCK_PROXY_IMAGE))

            api = _expose_api(stack, control_machine, authority, token)
            _poll("the API server", control_machine, partial(control_plane.is_ready, api))
            control_plane.start_controllers(control_machine)
            kubelet_settings = options.kubelet_settings()
            proxy_mode = prepare_proxy_mode(control_machine, programs, options.minor_version)
            for node in nodes:
                node.start_kubelet(kubelet_settings[node.name])
                node.start_kube_proxy(proxy_mode)
            stack.enter_context(provisioning(api, control_machine))
            stack.enter_context(csi.driving(api, nodes))
            dns.start(control_machine)
            _await_nodes(api, control_machine, nodes)
            _await_port(control_machine, dns.PORT, control_plane.ADDRESS)
            dns.add_service(api)
            api.create(kube.SECRETS, registry.pull_secret)
        except (OSError, ApiError) as error:
            raise SandboxError(f"The sandbox did not start: {error}") from error

        (folder / "bin").mkdir()
        (folder / "bin/kubectl").symlink_to(programs.kubectl)
        (folder / "kubeconfig").touch(0o600)
        (folder / "kubeconfig").write_text(json.dumps(control_plane.kubeconfig(api.address, authority, token)))
        yield Sandbox(folder, programs, api, control_machine, nodes, registry)


def _fill(registry: SandboxRegistry, blobs: Path, tags: dict[str, str]) -> None:
    for blob in blobs.glob("sha256:*"):
        registry.add_cached_blob(blob)
    for name, digest in tags.items():
        repository, tag = name.split(":")
        served_tag = Image.parse(STOCK_PROXY_IMAGE).tag if tag == "stock" else tag
        registry.add_manifest(repository, digest, json.loads((blobs / digest).read_bytes()), served_tag)


def _expose_api(stack: ExitStack, control_machine: Machine, authority: Credentials, token: str) -> PooledApi:
    listener = socket.socket()
    forward = partial(relay, new_socket=control_machine.socket, address=("127.0.0.1", control_plane.API_PORT))
    stack.enter_context(serving(listener, ("127.0.0.1", 0), forward))
    pool = urllib3.PoolManager(maxsize=16, ssl_context=ssl.create_default_context(cadata=authority.certificate_pem))
    address = f"https://127.0.0.1:{listener.getsockname()[1]}"
    return PooledApi(address, stack.enter_context(pool), {"Authorization": f"Bearer {token}"})


def _await_port(machine: Machine, port: int, address: str = "127.0.0.1") -> None:
    def accepts() -> bool:
        with machine.socket() as probe:
            return probe.connect_ex((address, port)) == 0

    _poll(f"port {port}", machine, accepts)


def _poll(what: str, machine: Machine, ready: Callable[[], bool]) -> None:
    """Wait by asking again and again, since there is nothing to watch before the API server answers."""
    deadline = time.monotonic() + _START_SECONDS
    while not ready():
        machine.check_programs()
        if time.monotonic() > deadline:
            raise SandboxError(f"In the sandbox, {what} did not come up within {_START_SECONDS} s.")
        time.sleep(0.05)


def _await_nodes(api: PooledApi, control_machine: Machine, nodes: list[SandboxNode]) -> None:
    def usable(registered: list[Json], accounts: list[Json], authorities: list[Json]) -> bool:
        for machine in [control_machine, *(node.machine for node in nodes)]:
            machine.check_programs()
        ready = [
            node
            for node in registered
            if objects.is_true(node, "Ready")
            and not any(taint["key"].startswith("node.kubernetes.io/") for taint in node["spec"].get("taints", ()))
        ]
        return len(ready) == len(nodes) and bool(accounts and authorities)

    queries = Query(kube.NODES), Query(kube.SERVICE_ACCOUNTS, "default"), Query(kube.CONFIG_MAPS, "default")
    with View(api, *queries) as view:
        if not view.until(usable, _START_SECONDS):
            log = nodes[0].machine.run("busybox", "tail", "-n5", "/var/log/kubelet.log")
            raise SandboxError(f"The sandbox's nodes were not ready within {_START_SECONDS} s:\n{log}")
    for node in nodes:
        if "unknown field" in (log := node.machine.run("busybox", "head", "-n20", "/var/log/kubelet.log")):
            setting = log.split("unknown field")[1].split()[0].strip('\\"')
            raise SandboxError(f"The kubelet has no setting called {setting}. Check the spelling of --kubelet.")
