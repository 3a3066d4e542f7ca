"""Fits a shipped experiment to a workload that runs in the cluster."""

from chaoskube_faults._cluster import Json, Query, kube, objects
from chaoskube_faults._cluster.workloads import CONTROLLERS, template_of, wanted_replicas
from chaoskube_faults._inputs import Refused, suggestion
from chaoskube_faults._inputs.images import Image
from chaoskube_faults._inputs.selectors import LabelSelector
from chaoskube_faults._lifecycle.context import Context

from .experiment import Experiment, shipped_experiments
from .steps import activities_of

_SHORT_NAMES = {
    "deploy": "deployment",
    "rs": "replicaset",
    "sts": "statefulset",
    "ds": "daemonset",
    "rc": "replicationcontroller",
}


def find_workload(ctx: Context, ns: str, spelling: str) -> Json:
    """`web` or `deployment/web`."""
    ctx.namespace(ns)
    kind, _, name = spelling.rpartition("/")
    kind = kind.lower().partition(".")[0]
    kind = _SHORT_NAMES.get(kind, kind.removesuffix("s"))
    everything = [item for resource in CONTROLLERS for item in Query(resource, ns).list(ctx.api)]
    found = [item for item in everything if objects.name_of(item) == name and kind in ("", item["kind"].lower())]
    if len(found) > 1:
        raise Refused(f"{name} is both {' and '.join(map(objects.title_of, found))}: name one of them")
    if not found:
        raise Refused(
            f"There is no workload {spelling} in {ns}{suggestion(spelling, map(objects.title_of, everything))}"
        )
    return found[0]


def fit(ctx: Context, incident: str, workload: Json, canary: str | None) -> tuple[Json, list[str]]:
    """The experiment, and what its user should know."""
    experiment = Experiment.read(shipped_experiments()[incident]).content
    ns, spec, notes = workload["metadata"]["namespace"], template_of(workload)["spec"], []
    given = workload["spec"]["selector"]
    selector = LabelSelector.parse(given)
    images = [Image.parse(container["image"]) for container in spec["containers"]]
    values = {"namespace": ns, "selector": str(selector), "pods": 1, "node_selector": ""}
    values |= {
        "registry": images[0].registry,
        "repositories": [i.repository for i in images if i.registry == images[0].registry],
    }
    if incident == "slow-pull":
        image = Image.parse(canary) if canary else images[0]
        values |= {"registry": image.registry, "canary": str(image)}
        _add_canary_deadline(experiment, spec)
        running = {pod["spec"].get("nodeName") for pod in Query(kube.PODS, ns, str(selector)).list(ctx.api)}
        if not canary and running >= set(map(objects.name_of, ctx.ready_nodes(LabelSelector()))):
            notes.append("Every node runs this image, so none would download it. Name an unused one with --canary.")
    elif incident == "slow-volume":
        action = activities_of("storage.actions")["start_volume_canary"]
        action.prepare(ctx, action.arguments({"ns": ns, "label_selector": given}))  # refuses if it has no claim
    elif incident in ("private-image", "rate-limit"):
        values["after_pulls"] = 0
        if all(container.get("imagePullPolicy") != "Always" for container in spec["containers"]):
            experiment["method"].insert(0, _eviction(images))
    if wanted_replicas(workload) == 1 and incident != "slow-volume":
        notes.append(f"The experiment deletes a pod, and {objects.title_of(workload)} has only one.")
    configuration = {key: values.get(key, value) for key, value in experiment["configuration"].items()}
    del configuration["manifests"], experiment["extensions"], experiment["controls"][0]["provider"]["arguments"]
    title = f"{objects.title_of(workload)} in {ns} withstands the {incident} incident"
    return experiment | {"title": title, "configuration": configuration}, notes


def _add_canary_deadline(experiment: Json, pod_spec: Json) -> None:
    """The canary stands for a replica on a node that lacks the image. It is pulled and never run."""
    experiment["configuration"]["pull_limit"] = "60s"
    providers = {activity["provider"]["func"]: activity["provider"] for activity in experiment["method"]}
    providers["start_canary"]["arguments"]["pull_only"] = True
    for secret in pod_spec.get("imagePullSecrets", ())[:1]:
        providers["start_canary"]["arguments"]["pull_secret"] = secret["name"]
    arguments = {"ns": "${namespace}", "label_selector": "app=chaoskube-canary", "limit": "${pull_limit}"}
    provider = providers["no_pods_stuck_creating"] | {"func": "pulls_finish_within", "arguments": arguments}
    experiment["method"][-1] = {
        "type": "probe",
        "name": "a cold node pulls in time",
        "tolerance": True,
        "provider": provider,
    }


def _eviction(images: list[Image]) -> Json:
    arguments = {"image": list(map(str, images)), "node_selector": "${node_selector}"}
    provider = {"type": "python", "module": "chaoskube_faults.registry.actions", "func": "evict_image"}
    return {
        "type": "action",
        "name": "make the nodes forget the image",
        "provider": provider | {"arguments": arguments},
    }
