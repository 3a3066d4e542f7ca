from collections.abc import Iterator

from chaoskube_faults._faults.activities import guards
from chaoskube_faults._faults.activities.context import Context
from chaoskube_faults._faults.activities.family import IMAGE_PROOF, SELECTS_NOTHING, DoctorCheck, FailedWorkload, Family
from chaoskube_faults._faults.mechanisms.nodes import runs_containerd
from chaoskube_faults._inputs.selectors import EVERYTHING
from chaoskube_faults._inputs.toolkit import Values
from chaoskube_faults._kube import objects
from chaoskube_faults._kube.symptoms import PULL_FAILURES, Symptom
from chaoskube_faults._kube.workloads import node_query

from .actions import throttle_registry

_HOSTNAME = "kubernetes.io/hostname"
_POOL_LABELS = ("nodepool", "nodegroup", "agentpool")  # GKE and Karpenter, EKS, AKS
_KEEP_SERVING = (
    "Set maxUnavailable: 0 in the workload's rolling update, so that old pods keep serving until new ones run."
)
_SECOND_HOST = (
    "Pods could not pull their image from the registry. Give containerd on the nodes a mirror "
    f"to fall back on, as a second host in hosts.toml. {_KEEP_SERVING}"
)
_ADVICE = {
    Symptom.PULL_QUEUE: "A pod waited for another pod's slow pull, because the kubelet pulls one image at a time "
    "by default. In the kubelet's configuration, set serializeImagePulls: false, with "
    "maxParallelImagePulls as a bound. From containerd 2.1 on, also raise its "
    "max_concurrent_downloads. imagePullPolicy: IfNotPresent keeps a cached image out of the "
    "queue.",
    Symptom.SLOW_PULL: "A pod waited long for its image, and Kubernetes never times out a pull while bytes still "
    "arrive. Shrink the image, pull it onto nodes ahead of time, or use a nearby mirror. Alert "
    "on pods that stay in ContainerCreating.",
    Symptom.PULL_AUTH: "The registry denied access to the image. Keep a copy of the image in a registry that you "
    f"control, and pin it by digest with imagePullPolicy: IfNotPresent. {_KEEP_SERVING}",
    Symptom.PULL_RATE_LIMIT: "The registry's rate limit stopped image pulls. Pull with credentials, or through a "
    f"caching mirror. {_KEEP_SERVING}",
    Symptom.PULL_MISSING: "The registry did not have the image. Protect deployed tags from deletion, or mirror them. "
    f"{_KEEP_SERVING}",
    Symptom.PULL_NETWORK: f"{_SECOND_HOST} For an x509 error, renew the registry's certificate, or name its "
    "certificate authority in hosts.toml.",
    Symptom.PULL_SERVER: _SECOND_HOST,
    Symptom.PULL_CORRUPT: _SECOND_HOST,
}


def _advise(case: FailedWorkload) -> Iterator[str]:
    if case.symptom not in (Symptom.PULL_QUEUE, *PULL_FAILURES.values()):
        return
    for container in case.workload.pod.all_containers:
        if container.raw.get("imagePullPolicy") == "Always":
            yield (
                f"A new pod of {case.title} needs the registry even when its node has the "
                f"image, because of imagePullPolicy: Always. In {container.field}, use "
                "imagePullPolicy: IfNotPresent, with a fixed tag or a digest."
            )


def _harmless(ctx: Context, ns: str) -> Values:
    """Return a throttle that selects nothing, on one node of each system and runtime, with containerd if any has it."""
    nodes = [node for node in node_query(EVERYTHING).list(ctx.api) if objects.is_true(node, "Ready")]
    able = [node for node in nodes if runs_containerd(node) and not guards.has_opted_out(node)]
    kinds: dict[tuple[str, ...], str] = {}
    for node in able or nodes[:1]:
        labels, system = objects.labels_of(node), node["status"]["nodeInfo"]
        pools = [value for key, value in labels.items() if key.endswith(_POOL_LABELS)]
        kinds.setdefault((system["osImage"], system["containerRuntimeVersion"], *pools), labels[_HOSTNAME])
    is_large = len(nodes) >= ctx.settings.large_cluster
    names = list(kinds.values())[: max(int(len(nodes) * ctx.settings.max_share), 1) if is_large else None]
    return {
        "registry": ctx.settings.proxy_image.registry,
        "repositories": SELECTS_NOTHING,
        "node_selector": f"{_HOSTNAME} in ({','.join(names)})" if names else {},
        "bandwidth": "1GB/s",
    }


FAMILY = Family(
    "registry",
    doctor_check=DoctorCheck(
        throttle_registry, _harmless, f"{IMAGE_PROOF}, and whether containerd reads hosts.toml files (config_path)"
    ),
    advise=_advise,
    advice=_ADVICE,
)
