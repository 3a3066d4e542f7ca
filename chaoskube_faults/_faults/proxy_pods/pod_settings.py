"""Holds the settings that get any pod of ours past a cluster's policies and service meshes."""

import re

from chaoskube_faults._inputs.settings import Settings
from chaoskube_faults._kube import Json, objects, record

USER_RANGE = "openshift.io/sa.scc.uid-range"
MESH_LABELS = {
    "sidecar.istio.io/inject": "false",
    "istio.io/dataplane-mode": "none",
    "kuma.io/sidecar-injection": "disabled",
}
MESH_ANNOTATIONS = {
    "linkerd.io/inject": "disabled",
    "consul.hashicorp.com/connect-inject": "false",
    "openservicemesh.io/sidecar-injection": "disabled",
    "appmesh.k8s.aws/sidecarInjectorWebhook": "disabled",
}
_SMALL = {"requests": {"cpu": "1m", "memory": "16Mi"}, "limits": {"cpu": "500m", "memory": "128Mi"}}


def outside_meshes(metadata: Json) -> Json:
    return metadata | {
        "labels": metadata.get("labels", {}) | MESH_LABELS,
        "annotations": metadata.get("annotations", {}) | MESH_ANNOTATIONS,
    }


def small_resources(settings: Settings) -> Json:
    """Return resources for a pod that does next to nothing, unless the user chose some that their cluster admits."""
    return settings.proxy_resources if "proxy_resources" in settings.model_fields_set else _SMALL


def user_in(namespace: Json) -> int:
    """Return the user that a pod runs as. OpenShift admits only the users of a range that it gives each namespace."""
    first = re.match(r"\d+", objects.annotations_of(namespace).get(USER_RANGE, ""))
    return int(first[0]) if first else record.USUAL_USER


def locked_down(user: int) -> Json:
    return {
        "runAsUser": user,
        "runAsNonRoot": user != 0,
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    }


def on_a_node() -> Json:
    """Return the security context of a pod on a node. containerd's files need root, and SELinux's `spc_t`."""
    return locked_down(0) | {"seLinuxOptions": {"type": "spc_t"}}


def tracing() -> Json:
    """Return the same for a pod that traces a process of its node, which the usual AppArmor profile forbids."""
    capabilities = {"drop": ["ALL"], "add": ["SYS_PTRACE"]}
    return on_a_node() | {"capabilities": capabilities, "appArmorProfile": {"type": "Unconfined"}}


def shared_spec(proxy: record.ProxySpec) -> Json:
    """Return what every pod in the proxies' namespace takes from the settings."""
    return {
        "enableServiceLinks": False,
        "tolerations": proxy.tolerations,
        "priorityClassName": proxy.priority_class,
        "imagePullSecrets": [{"name": proxy.pull_secret}] if proxy.pull_secret else [],
    }
