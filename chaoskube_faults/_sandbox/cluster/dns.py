"""Starts CoreDNS, beside the control plane and not as a pod, so that no drain or fault takes it away."""

from chaoskube_faults._kube import Api, kube
from chaoskube_faults._sandbox.isolation.machine import Machine

from .control_plane import ADDRESS, KUBECONFIG

DOMAIN = "cluster.local"
PORT = 53
_SERVICE_ADDRESS = "10.96.0.10"
_COREFILE = f"""
{DOMAIN} in-addr.arpa {{
    bind {ADDRESS}
    errors
    kubernetes {{
        kubeconfig {KUBECONFIG} sandbox
        pods insecure
    }}
}}
. {{
    bind {ADDRESS}
    template ANY ANY {{
        rcode NXDOMAIN
    }}
}}
"""


def start(control_machine: Machine) -> None:
    control_machine.write("/etc/sandbox/Corefile", _COREFILE)
    control_machine.start("coredns", conf="/etc/sandbox/Corefile")


def add_service(api: Api) -> None:
    """Create the Service kube-dns, which proxies such as nginx are often told to ask by its name."""
    ports = [{"name": "dns", "port": PORT, "protocol": "UDP"}, {"name": "dns-tcp", "port": PORT, "protocol": "TCP"}]
    labels = {"k8s-app": "kube-dns", "kubernetes.io/service-name": "kube-dns"}
    metadata = {"name": "kube-dns", "namespace": "kube-system", "labels": labels}
    api.create(kube.SERVICES, {"metadata": metadata, "spec": {"clusterIP": _SERVICE_ADDRESS, "ports": ports}})
    endpoints = [{"addresses": [ADDRESS], "conditions": {"ready": True}}]
    api.create(
        kube.ENDPOINT_SLICES, {"metadata": metadata, "addressType": "IPv4", "endpoints": endpoints, "ports": ports}
    )
