"""A pod that makes calls, in a namespace at the `restricted` Pod Security level."""

from chaoskube_faults._faults.proxy_pods.pod_settings import locked_down
from chaoskube_faults._kube import kube

RESTRICTED = {"securityContext": locked_down(1000)}


def restrict(cluster):
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    cluster.api.patch(kube.NAMESPACES.at(name=cluster.ns), {"metadata": {"labels": labels}})


def call(cluster, command, caller="caller"):
    """Gives what the command said, and the seconds that it took by the pod's own clock."""
    script = f"cut -d' ' -f1 /proc/uptime; {command} 2>&1; echo; cut -d' ' -f1 /proc/uptime"
    began, *said, ended = cluster.kubectl("exec", f"deployment/{caller}", "--", "sh", "-c", script).splitlines()
    return "\n".join(said).strip(), round(float(ended) - float(began), 2)
