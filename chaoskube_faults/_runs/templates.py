"""Fits a shipped experiment to a workload that runs in the cluster."""

from chaoskube_faults._cluster import Json, Query, kube, objects
from chaoskube_faults._cluster.workloads import CONTROLLERS, template_of, wanted_replicas
from chaoskube_faults._inputs import Refused, suggestion
from chaoskube_faults._inputs.images import Image
from chaoskube_faults._inputs.selectors import LabelSelector
from chaoskube_faults._lifecycle.context import Context

from .experiment import Experiment, shipped_experiments
from .steps import PACKAGE, activities_of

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
    replicas = wanted_replicas(workload)
    if incident == "slow-pull":
        image = Image.parse(canary) if canary else images[0]
        values |= {"registry": image.registry, "canary": str(image)}
        experiment["method"][1] = _canary(spec, "start a cold pull")
        if image.repository in (own.repository for own in images):
            _add_canary_deadline(experiment)
        running = {pod["spec"].get("nodeName") for pod in Query(kube.PODS, ns, str(selector)).list(ctx.api)}
        if not canary and running >= set(map(objects.name_of, ctx.ready_nodes(LabelSelector()))):
            notes.append("Every node runs this image, so none would download it. Name an unused one with --canary.")
    elif incident == "slow-volume":
        action = activities_of("storage.actions")["start_volume_canary"]
        action.prepare(ctx, action.arguments({"ns": ns, "label_selector": given}))  # refuses if it has no claim
    elif incident in ("private-image", "rate-limit"):
        # A workload that no longer needs the registry must pass, so a canary proves that the fault is there.
        values["after_pulls"], experiment["configuration"]["canary"] = 0, str(images[0])
        proof = _canary(spec, "have a canary ask the registry", cold=False)
        experiment["method"][1:1] = [proof, _step("wait until the fault hits", "actions.wait_for_hits")]
        if incident == "private-image" and all(c.get("imagePullPolicy") != "Always" for c in spec["containers"]):
            where = {"image": list(map(str, images)), "node_selector": "${node_selector}"}
            experiment["method"].insert(
                0, _step("make the nodes forget the image", "registry.actions.evict_image", **where)
            )
    elif incident == "grace-capped":
        if workload["kind"] != "Deployment":
            raise Refused(f"grace-capped rolls out a Deployment, and {objects.title_of(workload)} is none.")
        values |= {"deployment": objects.name_of(workload), "replicas": replicas or 1}
    if not replicas:
        notes.append(f"{objects.title_of(workload)} wants no pod. Scale it up before a run.")
    elif replicas == 1 and incident not in ("slow-volume", "grace-capped"):
        notes.append(f"The experiment deletes a pod, and {objects.title_of(workload)} has only one.")
    del experiment["extensions"], experiment["controls"][0]["provider"]["arguments"]
    used = {key: value for key, value in experiment["configuration"].items() if f"${{{key}}}" in str(experiment)}
    configuration = {key: values.get(key, value) for key, value in used.items()}
    title = f"{objects.title_of(workload)} in {ns} withstands the {incident} incident"
    return experiment | {"title": title, "configuration": configuration}, notes


def _step(name: str, path: str, /, **arguments: object) -> Json:
    module, _, func = path.rpartition(".")
    provider = {"type": "python", "module": f"{PACKAGE}.{module}", "func": func, "arguments": arguments}
    return {"type": "probe" if module.endswith("probes") else "action", "name": name, "provider": provider}


def _canary(pod_spec: Json, name: str, **arguments: object) -> Json:
    """It is pulled with the workload's secret, and never run."""
    if secrets := pod_spec.get("imagePullSecrets"):
        arguments["pull_secret"] = secrets[0]["name"]
    where = {"image": "${canary}", "ns": "${namespace}", "node_selector": "${node_selector}"}
    return _step(name, "registry.actions.start_canary", **where, pull_only=True, **arguments)


def _add_canary_deadline(experiment: Json) -> None:
    """The canary stands for a replica on a node that lacks the image."""
    experiment["configuration"]["pull_limit"] = "60s"
    arguments = {"ns": "${namespace}", "label_selector": "app=chaoskube-canary", "limit": "${pull_limit}"}
    deadline = _step("a cold node pulls in time", "registry.probes.pulls_finish_within", **arguments)
    experiment["method"][-1] = deadline | {"tolerance": True}
