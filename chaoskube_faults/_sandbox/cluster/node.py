"""Starts one node, with its own network and mounts, containerd, a kubelet and kube-proxy."""

import json
import shlex
import uuid

from chaoskube_faults._inputs.images import UNPINNED_LABEL, Image
from chaoskube_faults._kube import Json
from chaoskube_faults._sandbox.images import registry
from chaoskube_faults._sandbox.isolation.machine import Machine
from chaoskube_faults._sandbox.programs.fetching import LINKS, Programs, inside

from . import control_plane, dns

_POD_NETWORK = "10.244.0.0/16"
_CONFIG_PATH = "/etc/containerd/certs.d"
_PULL = ("ctr", "--namespace=k8s.io", "images", "pull", f"--hosts-dir={_CONFIG_PATH}")
_KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "featureGates": {"KubeletInUserNamespace": True},
    "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
    "authentication": {"x509": {"clientCAFile": control_plane.AUTHORITY}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "clusterDNS": [control_plane.ADDRESS],  # not the Service's address, so that no fault on Services takes names away
    "clusterDomain": dns.DOMAIN,
    "cgroupsPerQOS": False,
    "enforceNodeAllocatable": [],
    "failSwapOn": False,
    "makeIPTablesUtilChains": False,
    "localStorageCapacityIsolation": False,
    "evictionHard": {"memory.available": "1Mi"},
    "imageGCHighThresholdPercent": 100,
    "volumePluginDir": "/run/volume-plugins",
}
# The kernel allows a user 200 keys, so a keyring for each container would stop all sandboxes at that many containers.
_RUNC_SETTINGS = '{runtime_type = "io.containerd.runc.v2", options = {NoNewKeyring = true}}'
_NO_DOWNLOAD_LIMIT = '[plugins."io.containerd.transfer.v1.local"]\nmax_concurrent_downloads = 0'
# runc ignores a key that it does not know, so renaming one removes it. Within a JSON string, quotes are escaped and
# cannot match.
_RUNC_WITHOUT_CGROUPS = """#!/bin/sh
for argument; do
    if [ "$previous" = --bundle ]; then
        busybox sed -i 's/"cgroupsPath":"/"_cgroupsPath":"/; s/"resources":{/"_resources":{/' "$argument/config.json"
    fi
    previous=$argument
done
exec RUNC "$@"
"""


class SandboxNode:
    def __init__(self, control_machine: Machine, number: int, count: int) -> None:
        self.name = f"node-{number}"
        self.address = _address(number)
        self.machine = control_machine.nest()
        self._pods = _pod_network(number)
        self.machine.script(f"""
            busybox hostname {self.name}
            for folder in /var/lib /var/log /etc/containerd /etc/cni /etc/node /run/containerd /run/netns /run/nri; do
                mkdir -p $folder; mount -t tmpfs -o mode=755 tmpfs $folder
            done
            echo {uuid.uuid4().hex} > /etc/node/machine-id; ln -sf node/machine-id /etc/machine-id
        """)
        control_machine.script(f"""
            ip link add {self.name} type veth peer name eth0 netns {self.machine.pid}
            ip link set {self.name} master lan up
            ip route add {self._pods} via {self.address}
        """)
        routes = (f"ip route add {_pod_network(n)} via {_address(n)}" for n in range(1, count + 1) if n != number)
        self.machine.script(f"""
            ip link set lo up
            ip address add {self.address}/24 dev eth0
            ip link set eth0 up
            ip link add cni0 address 02:00:00:00:01:{number:02x} type bridge
            ip route add default via {control_plane.ADDRESS}
            {"; ".join(routes)}
        """)

    def start_runtime(self, programs: Programs, limits_downloads: bool) -> None:
        addresses = {"type": "host-local", "ranges": [[{"subnet": self._pods}]], "routes": [{"dst": "0.0.0.0/0"}]}
        bridge = {"type": "bridge", "bridge": "cni0", "isGateway": True, "hairpinMode": True, "ipam": addresses}
        self.machine.write(
            "/etc/cni/net.d/10-pods.conflist", json.dumps({"cniVersion": "1.0.0", "name": "pods", "plugins": [bridge]})
        )
        # `_default` sends every other registry's pulls here too, so loaded images keep their names.
        # containerd 1.6 rejects a file without a [host] table.
        hosts = f'server = "https://{registry.HOST}"\nca = "ca.crt"\n[host]\n'
        for folder in (registry.HOST, "_default"):
            self.machine.write(f"{_CONFIG_PATH}/{folder}/hosts.toml", hosts)
            self.machine.run("busybox", "cp", control_plane.AUTHORITY, f"{_CONFIG_PATH}/{folder}/ca.crt")
        self.machine.write(
            "/etc/containerd/config.toml",
            f"""
            version = 2
            [plugins."io.containerd.grpc.v1.cri"]
            sandbox_image = "{registry.HOST}/pause:1"
            disable_cgroup = true
            disable_apparmor = true
            disable_hugetlb_controller = true
            enable_unprivileged_ports = true
            restrict_oom_score_adj = true
            containerd.runtimes.runc = {_RUNC_SETTINGS}
            cni = {{bin_dir = "{inside(programs.packages)}/usr/lib/cni"}}
            registry = {{config_path = "{_CONFIG_PATH}"}}
            {"" if limits_downloads else _NO_DOWNLOAD_LIMIT}
            """,
        )
        self.machine.start("containerd")

    def pull(self, image: Image) -> None:
        self.machine.run(*_PULL, str(image))

    def start_pulling(self, image: Image) -> None:
        """Pull the image as soon as containerd listens. If that fails, the first pod that needs it pulls it."""
        wait = "until [ -S /run/containerd/containerd.sock ]; do busybox sleep 0.1; done"
        self.machine.script(f"({wait}; {shlex.join([*_PULL, str(image)])}) >/var/log/pull.log 2>&1 &")

    def start_kubelet(self, kubelet_settings: Json) -> None:
        self.machine.write("/etc/node/kubelet.json", json.dumps(_KUBELET | kubelet_settings))
        self.machine.start(
            "kubelet",
            config="/etc/node/kubelet.json",
            kubeconfig=f"{control_plane.KUBECONFIG}-{self.name}",
            node_ip=self.address,
            node_labels=f"{UNPINNED_LABEL}=true",  # the stand-in has another digest
        )

    def start_kube_proxy(self, mode: str) -> None:
        proxy = {
            "apiVersion": "kubeproxy.config.k8s.io/v1alpha1",
            "kind": "KubeProxyConfiguration",
            "clientConnection": {"kubeconfig": control_plane.KUBECONFIG},
            "mode": mode,
            "clusterCIDR": _POD_NETWORK,
            mode: {"masqueradeAll": True},  # replies between pods on one bridge must pass the node's rules too
            "oomScoreAdj": 0,
            "conntrack": {"maxPerCore": 0, "tcpEstablishedTimeout": "0s", "tcpCloseWaitTimeout": "0s"},
        }
        self.machine.write("/etc/node/kube-proxy.json", json.dumps(proxy))
        self.machine.start("kube-proxy", config="/etc/node/kube-proxy.json")


def prepare_runc(control_machine: Machine, programs: Programs, containerd: str) -> None:
    """Put a runc that uses no cgroups first on containerd's PATH, since containerd 2 dropped `disable_cgroup`."""
    if not containerd.startswith("1."):
        control_machine.write(
            f"{LINKS}/runc", _RUNC_WITHOUT_CGROUPS.replace("RUNC", f"{inside(programs.packages)}/usr/sbin/runc")
        )
        control_machine.run("busybox", "chmod", "+x", f"{LINKS}/runc")


def prepare_proxy_mode(control_machine: Machine, programs: Programs, minor_version: int) -> str:
    """Prepare and return a mode of kube-proxy that is stable in its version, since it runs in the host's kernel."""
    if minor_version >= 33:
        return "nftables"
    for name in ("iptables", "iptables-save", "iptables-restore"):  # the nodes share this folder
        control_machine.link(f"{LINKS}/{name}", f"{inside(programs.packages)}/usr/sbin/xtables-legacy-multi")
    return "iptables"


def _address(number: int) -> str:
    return f"10.200.0.{10 + number}"


def _pod_network(number: int) -> str:
    return f"10.244.{number}.0/24"
