"""Which images a workload's pods pull: those of its containers, and those that it mounts as volumes."""

from chaoskube_faults._kube import Json
from chaoskube_faults._kube.model import Workload
from chaoskube_faults._kube.model.pods import default_pull_policy


def pull_policy_of(volume: Json) -> str:
    return volume["image"].get("pullPolicy") or default_pull_policy(volume["image"].get("reference", ""))


def pulls_an_image(workload: Workload) -> bool:
    of_containers = (container.pull_policy for container in workload.pod.all_containers)
    return any(policy != "Never" for policy in (*of_containers, *map(pull_policy_of, workload.pod.image_volumes)))
