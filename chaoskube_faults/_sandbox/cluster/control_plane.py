"""Starts etcd, the API server, the controller manager and the scheduler, on the machine that joins the nodes."""

import base64
import json
from contextlib import suppress
from pathlib import Path

from chaoskube_faults._kube import Api, ApiError, Json
from chaoskube_faults._kube.certificates import Credentials
from chaoskube_faults._sandbox.images import registry
from chaoskube_faults._sandbox.isolation.machine import Machine
from chaoskube_faults._sandbox.sizing.capacity import COUNTED_ONLY
from chaoskube_faults._sandbox.sizing.node_labels import PREFERENCES_ONLY

ADDRESS = "10.200.0.1"
API_PORT = 6443
SERVICE_NETWORK = "10.96.0.0/20"
AUTHORITY = "/etc/sandbox/ca.crt"
KUBECONFIG = "/etc/sandbox/kubeconfig"
_API_PEM = "/etc/sandbox/api.pem"


def kubeconfig(server: str, authority: Credentials, token: str) -> Json:
    trusted = base64.b64encode(authority.certificate_pem.encode()).decode()
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "sandbox",
        "clusters": [{"name": "sandbox", "cluster": {"server": server, "certificate-authority-data": trusted}}],
        "users": [{"name": "sandbox", "user": {"token": token}}],
        "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": "sandbox"}}],
    }


def prepare(machine: Machine, authority: Credentials, token: str, nodes: list[str]) -> None:
    """Write the /etc that the nodes share, and make the network that they join. It has no route out."""
    identity = authority.issue("127.0.0.1", ADDRESS, "10.96.0.1", "kubernetes.default.svc")
    files = {
        "/etc/hosts": f"127.0.0.1 localhost\n{ADDRESS} {registry.HOST} {registry.TOKEN_HOST}\n",
        "/etc/resolv.conf": "",
        "/etc/nsswitch.conf": "hosts: files\n",
        "/etc/passwd": "root:x:0:0::/run:/bin/sh\n",
        "/etc/group": "root:x:0:\n",
        "/etc/protocols": "icmp 1\ntcp 6\nudp 17\nsctp 132\n",
        "/etc/os-release": Path("/etc/os-release").read_text(),
        "/etc/ssl/certs/ca-certificates.crt": "",
        AUTHORITY: authority.certificate_pem,
        _API_PEM: identity.pem,
    }
    # Each kubelet has the name that it has on any cluster.
    users = {KUBECONFIG: (token, "admin")} | {
        f"{KUBECONFIG}-{node}": (token + node, f"system:node:{node}") for node in nodes
    }
    files["/etc/sandbox/tokens"] = "".join(
        f"{secret},{user},{user},system:masters\n" for secret, user in users.values()
    )
    for path, (secret, _) in users.items():
        files[path] = json.dumps(kubeconfig(f"https://{ADDRESS}:{API_PORT}", authority, secret))
    for path, text in files.items():
        machine.write(path, text)
    # A bridge without a fixed hardware address takes a port's, and its peers lose it when that port goes.
    machine.script(f"""
        busybox hostname control-plane
        ip link set lo up
        ip link add lan address 02:00:00:00:00:01 type bridge
        ip address add {ADDRESS}/24 dev lan
        ip link set lan up
    """)


def start_storage(machine: Machine) -> None:
    # A short election makes the boot quick. Shorter heartbeats than these would cost much of an idle sandbox's CPU.
    machine.start("etcd", data_dir="/var/lib/etcd", heartbeat_interval=30, election_timeout=150)


def start_api_server(machine: Machine) -> int:
    return machine.start(
        "kube-apiserver",
        etcd_servers="http://127.0.0.1:2379",
        advertise_address=ADDRESS,
        secure_port=API_PORT,
        tls_cert_file=_API_PEM,
        tls_private_key_file=_API_PEM,
        token_auth_file="/etc/sandbox/tokens",
        authorization_mode="RBAC",
        service_account_key_file=_API_PEM,
        service_account_signing_key_file=_API_PEM,
        service_account_issuer="https://sandbox",
        service_cluster_ip_range=SERVICE_NETWORK,
        kubelet_client_certificate=_API_PEM,
        kubelet_client_key=_API_PEM,
        kubelet_preferred_address_types="InternalIP",
        enable_aggregator_routing="true",  # no kube-proxy runs beside it
        allow_privileged="true",
    )


def is_ready(api: Api) -> bool:
    with suppress(ApiError), api.open("GET", "/readyz"):
        return True
    return False


def start_controllers(machine: Machine) -> None:
    machine.start(
        "kube-controller-manager",
        service_account_private_key_file=_API_PEM,
        root_ca_file=AUTHORITY,
        flex_volume_plugin_dir="/run/volume-plugins",
        kube_api_qps=200,
        kube_api_burst=400,
        kubeconfig=KUBECONFIG,
        leader_elect="false",
        secure_port=0,
    )
    by_preference = {
        "schedulerName": PREFERENCES_ONLY,
        "plugins": {"score": {"disabled": [{"name": "*"}], "enabled": [{"name": "NodeAffinity"}]}},
        "pluginConfig": [{"name": "NodeResourcesFit", "args": {"ignoredResourceGroups": [COUNTED_ONLY]}}],
    }
    scheduler = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": KUBECONFIG},
        "leaderElection": {"leaderElect": False},
        "profiles": [{"schedulerName": "default-scheduler"}, by_preference],
    }
    machine.write("/etc/sandbox/scheduler.json", json.dumps(scheduler))
    machine.start("kube-scheduler", config="/etc/sandbox/scheduler.json", secure_port=0)
