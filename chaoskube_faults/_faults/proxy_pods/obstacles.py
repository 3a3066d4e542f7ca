"""Explains why a pod of ours will not start, and what its user can do about it."""

from chaoskube_faults._kube import Json, objects

_STILL_STARTING = ("ContainerCreating", "PodInitializing")
_HINTS = {
    "hostPath type check": "Set chaoskube_containerd_config_path or chaoskube_containerd_socket to the nodes' path, "
    "which must exist.",
    "PodSecurity": "This fault's pods mount host paths, so set chaoskube_proxy_namespace to a namespace at the "
    "`privileged` Pod Security level.",
    "security context constraint": "Let the service accounts of the proxy pod's namespace use a "
    "SecurityContextConstraints that admits that pod.",
    "PriorityClass": "Set chaoskube_proxy_priority_class to a PriorityClass that exists.",
    "ValidatingAdmissionPolicy": "Exempt a namespace from that policy, and set chaoskube_proxy_namespace to it.",
    "webhook": "An admission webhook rejects the fault's proxy pod: fix that webhook, or exempt "
    "chaoskube_proxy_namespace from it.",
    "OutOf": "That node is full: make room there, or leave it out with node_selector.",
    "quota": "Raise the quota, or set chaoskube_proxy_resources or chaoskube_proxy_namespace.",
    "Image": "Set chaoskube_proxy_image to a copy that the nodes can pull, and chaoskube_proxy_pull_secret if needed.",
    "Unschedulable": "Set chaoskube_proxy_tolerations or chaoskube_proxy_resources.",
}


def problem_of(pod: Json) -> str | None:
    if pod["status"].get("phase") == "Failed" and pod["status"].get("reason"):
        return f"{pod['status']['reason']}: {pod['status'].get('message')}"
    for status in objects.container_statuses(pod):
        if ended := status["state"].get("terminated") or status.get("lastState", {}).get("terminated"):
            return f"it exited with {ended['exitCode']}: {ended.get('message', ended.get('reason', '')).strip()}"
    for state in objects.waiting_states(pod):
        if state.get("reason") not in _STILL_STARTING:
            return f"{state.get('reason')}: {state.get('message')}"
    return None


def explained(obstacle: str) -> str:
    hint = next((hint for cause, hint in _HINTS.items() if cause in obstacle), "")
    return f"The fault's proxy pod cannot start: {obstacle.rstrip('.')}. {hint}".strip()
